"""The commands `python -m batched_linalg doctor` and `setup`."""

import argparse
import os
import sys

from . import _doctor
from ._runtime import current_session, install, start
from .errors import SetupError


def _setup(juliacall: bool) -> int:
    # Scripts read the path from stdout, so whatever an installer prints there goes to stderr.
    with open(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        try:
            if juliacall:
                install.with_juliapkg()
                os.environ["BATCHED_LINALG_RUNTIME"] = "juliacall"
            start()
        except SetupError as error:
            print(f"batched_linalg: {error}", file=sys.stderr)
            return 1
        print(current_session().executable(), file=stdout)
    return 0


def _main() -> int:
    parser = argparse.ArgumentParser(prog="python -m batched_linalg")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="check the setup and each device; exit with 1 on a fault")
    setup = commands.add_parser("setup", help="install Julia, compile the core, print Julia's path")
    setup.add_argument("--juliacall", action="store_true", help="prepare the juliacall route")
    arguments = parser.parse_args()
    return _doctor.run() if arguments.command == "doctor" else _setup(arguments.juliacall)


if __name__ == "__main__":
    sys.exit(_main())
