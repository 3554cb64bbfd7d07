"""The command-line options that the comparing benchmarks share."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks import machine, timing


def parser(command: str, description: str | None) -> argparse.ArgumentParser:
    """A parser for `python -m benchmarks.<command>` that yields `data`, `threads` and `effort`."""
    options = argparse.ArgumentParser(f"python -m benchmarks.{command}", description=description)
    options.add_argument(
        "--data", type=_directory, metavar="DIR", help="read the original lists from DIR/NAME.npz"
    )
    options.add_argument(
        "--threads",
        type=_count,
        default=machine.usable_cores(),
        help="for us and for the peers (default: all usable cores)",
    )
    options.add_argument(
        "--quick",
        dest="effort",
        action="store_const",
        const=timing.QUICK,
        default=timing.THOROUGH,
        help="fewer and shorter rounds, with more noise",
    )
    return options


def _directory(text: str) -> Path:
    if not any(Path(text).glob("*.npz")):
        raise argparse.ArgumentTypeError(f"{text} is not a directory with .npz files")
    return Path(text)


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a positive integer")
    return int(text)
