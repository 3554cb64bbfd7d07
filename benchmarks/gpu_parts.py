"""The process that `benchmarks.gpu` starts for a part. It works through that part's items."""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import batched_linalg as bl

from benchmarks import gpu_costs, gpu_factorizations, gpu_networks, gpu_products
from benchmarks.gpu_journal import NO_GPU, Journal, Result
from benchmarks.gpu_libraries import Items, Setting, libraries, start_simulator

# Each group has a process, since a dead context fails all later tests. The newest code is first.
_FIRST_TESTS = {
    "streams and graphs": ["tests/test_real_streams.py", "tests/runtime/test_doctor.py"],
    "products, copies and contractions": ["tests/blocks"],
    "truncations and tensors": [
        f"tests/test_{name}.py" for name in ("truncation", "product_svd", "by_axes", "block_tensor")
    ],
}
_ACCURACY = "tests/test_accuracy.py"


def _logged(journal: Journal, name: str, arguments: Sequence[str]) -> Result:
    """Run Python, whose output goes to a file line by line. A failure names that file."""
    log = journal.folder / f"{'_'.join(name.replace(',', '').split())}.log"
    with log.open("w") as file:
        command = [sys.executable, "-u", *arguments]
        status = subprocess.call(command, stdout=file, stderr=subprocess.STDOUT)
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2].strip("= ")
    if status:
        raise RuntimeError(f"status {status}, {last_line}; see {log.name}")
    return {"summary": last_line}


def _tests(groups: dict[str, list[str]], setting: Setting, journal: Journal) -> Items:
    chosen = ["-m", "gpu"]
    if setting.is_rehearsal:
        chosen = ["--backends", "gpu_sim.backends"]
        groups = dict.fromkeys(list(groups)[:1], ("tests/test_block_tensor.py",))
    items: Items = {}
    for library in setting.libraries:
        selector = "cupy" if library.name == "CuPy" else "not cupy"
        for group, paths in groups.items():
            name = f"{group}, {library.name}"
            arguments = ["-m", "pytest", "-v", "-p", "no:cacheprovider", "-k", selector]
            items[name] = partial(_logged, journal, name, [*arguments, *chosen, *paths])
    return items


def _other_tests() -> dict[str, list[str]]:
    earlier = [_ACCURACY, *(path for paths in _FIRST_TESTS.values() for path in paths)]
    return {"all other tests": ["tests", *(f"--ignore={path}" for path in earlier)]}


def _describe(setting: Setting) -> Result:
    first = setting.libraries[0]
    return {
        "is_simulated": setting.is_rehearsal,
        "device": first.device_name,
        "processors": first.processors,
        "cores": len(os.sched_getaffinity(0)),
        "software": ", ".join(
            [
                f"batched-linalg {bl.__version__}",
                f"Python {platform.python_version()}",
                *(f"{library.name} {library.xp.__version__}" for library in setting.libraries),
            ]
        ),
    }


def items_of(part: str, setting: Setting, journal: Journal) -> Items:
    doctor = partial(_logged, journal, "doctor", ["-m", "batched_linalg", "doctor"])
    makers: dict[str, Callable[[Setting], Items]] = {
        "machine": lambda _: {"description": partial(_describe, setting)},
        "tests": lambda _: {"doctor": doctor} | _tests(_FIRST_TESTS, setting, journal),
        "accuracy": lambda _: _tests({"accuracy": [_ACCURACY]}, setting, journal),
        "more-tests": lambda _: _tests(_other_tests(), setting, journal),
        "lists": gpu_factorizations.lists,
        "networks": gpu_networks.items,
        "products": gpu_products.items,
        "costs": gpu_costs.items,
        "first-call": gpu_factorizations.first_call,
        "stacks": gpu_factorizations.stacks,
        "drivers": gpu_factorizations.drivers,
    }
    return makers[part](setting)


def work_through(part: str, items: Items, journal: Journal, seconds: float) -> None:
    """Start items for so many `seconds`. A failure ends the process, whose context may be dead."""
    deadline = time.monotonic() + seconds
    ended = journal.having("done") | journal.failures()
    due = [item for item in items if (part, item) not in ended]
    for item in due:
        journal.note(part, item, "due")
    for item in due:
        if time.monotonic() > deadline:
            break
        print(f"{part}: {item}", file=sys.stderr, flush=True)
        journal.note(part, item, "started")
        try:
            journal.note(part, item, "done", items[item]())
        except Exception as error:
            # It stays "started", for the command to blame it and start another process.
            journal.note(part, item, "started", f"{type(error).__name__}: {error}")
            raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    if options.rehearse:
        start_simulator()
    if not (found := list(libraries())):
        return NO_GPU
    journal = Journal(options.out)
    items = items_of(options.part, Setting(found, options.data, options.rehearse), journal)
    work_through(options.part, items, journal, options.seconds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
