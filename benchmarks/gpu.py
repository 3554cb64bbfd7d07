"""All that needs a GPU, in one command: `python -m benchmarks.gpu`. It skips without a device.

It runs the tests and then the benchmarks, the most telling first. No part takes ten minutes. Each
result is written as it comes, and a crash costs only the item that crashed. Run it again to go on
with what is left. `python -m benchmarks.gpu_publish` then refits the cost model and the docs.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import gpu_tables
from benchmarks.gpu_journal import NO_GPU, Journal

ROOT = Path(__file__).resolve().parents[1]
PARTS = (
    "machine",
    "tests",
    "accuracy",
    "more-tests",
    "lists",
    "networks",
    "products",
    "costs",
    "first-call",
    "stacks",
    "drivers",
)
# A part starts no further item after the first, and is ended at the second.
STARTING_SECONDS, MOST_SECONDS = 360, 570


def run_part(part: str, worker: Sequence[str], journal: Journal, variables: dict[str, str]) -> int:
    """Start the `worker` again after each crash, until it has no item left. Return its status."""
    start = time.monotonic()
    while True:
        elapsed = time.monotonic() - start
        command = [*worker, "--seconds", str(STARTING_SECONDS - elapsed), part]
        status = _run_for(MOST_SECONDS - elapsed, command, variables)
        cause = (
            "it ran out of time" if status is None else f"its process ended with status {status}"
        )
        if not journal.fail_unfinished(part, cause) or status is None:
            return 1 if status is None else status


def _run_for(seconds: float, command: Sequence[str], variables: dict[str, str]) -> int | None:
    """The status, or `None` if it had to be ended, along with the processes that it has started."""
    with subprocess.Popen(command, cwd=ROOT, env=variables, start_new_session=True) as process:
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _variables(wheel: Path | None, is_rehearsal: bool) -> dict[str, str]:
    variables, first = dict(os.environ), [ROOT / "tests"] if is_rehearsal else []
    if wheel:
        first.insert(0, ROOT / "build" / "gpu_wheel" / f"{wheel.stat().st_mtime_ns}")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(first[0])
        variables["BATCHED_LINALG_RUNTIME"] = "bundled"
    paths = [*map(str, first), *filter(None, [variables.get("PYTHONPATH")])]
    return variables | {"PYTHONPATH": os.pathsep.join(paths)}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, help="for the results (default: build/gpu_results)")
    parser.add_argument("--wheel", type=Path, help="use this wheel, which need not be installed")
    parser.add_argument("--data", type=Path, help="a folder of original lists, as NAME.npz")
    parser.add_argument("--drivers", action="store_true", help="the same as the part `drivers`")
    parser.add_argument("--rehearse", action="store_true", help="a little, on a simulated device")
    options = parser.parse_args()
    options.parts += ["drivers"] * options.drivers
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if options.wheel and not zipfile.is_zipfile(options.wheel):
        parser.error(f"{options.wheel} is no wheel; pass the file that `make wheel` puts in dist/")
    default = ROOT / "build" / ("gpu_rehearsal" if options.rehearse else "gpu_results")
    options.out = (options.out or default).resolve()
    machine = Journal(options.out).results("machine").get("description")
    if machine and machine["is_simulated"] != options.rehearse:
        parser.error(f"{options.out} would mix a rehearsal with a real run; pass another --out")
    return options


def main() -> int:
    options = _parse()
    journal, variables = Journal(options.out), _variables(options.wheel, options.rehearse)
    worker = [sys.executable, "-m", "benchmarks.gpu_parts", "--out", str(options.out)]
    worker += ["--rehearse"] * options.rehearse
    worker += ["--data", str(options.data.resolve())] if options.data else []
    broken = []
    for part in PARTS:
        if part == "machine" or part in (options.parts or PARTS):
            status = run_part(part, worker, journal, variables)
            if status == NO_GPU:
                print("Skipped: neither torch nor CuPy finds a GPU.")
                return 0
            if not journal.results("machine"):
                print("Nothing can run. Mend the error above, and pass a new --out.")
                return 1
            broken += [part] * (status != 0)
            journal.write_file("report.md", gpu_tables.report(journal))
    print(f"\n{gpu_tables.report(journal)}\nAll of this is in {options.out}.")
    if broken:
        print(f"These parts did not end by themselves: {', '.join(broken)}.")
    return int(bool(broken or journal.failures()))


if __name__ == "__main__":
    sys.exit(main())
