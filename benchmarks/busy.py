"""What the default threads cost over `threads=1` while other processes keep every core busy."""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import cases, machine, markdown, options, workloads

LIST_FUNCTIONS = ("svd_compact", "svd_trunc")
# A function, a workload and a driver.
OTHER_CALLS = (
    ("svd_compact", "stack_4096x8x8", "auto"),
    ("svd_compact", "float64_300x300", "auto"),
    ("svd_compact", "float64_1000x1000", "auto"),
    ("svd_compact", "float64_1000x1000", "gesdd"),
    ("svd_compact", "float64_80000x4", "auto"),
    ("eigh_vals", "complex128_2049x2049", "auto"),
    ("qr_compact", "float64_3000x3000", "auto"),
    ("left_polar", "float64_650x130", "auto"),
)
ROUNDS, TURN_SECONDS = 6, 0.25


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    command = [sys.executable, "-c", "while True: pass"]
    spinners = [subprocess.Popen(command) for _ in range(machine.usable_cores())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def mean_time(call: Callable[[], Any]) -> float:
    """Not the best time, which would be that of a call that nothing has interrupted."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        call()
        count += 1
    return elapsed / count


def cost_of_threads(function: str, name: str, driver: str, data: Path | None) -> float:
    workload = workloads.load(name, data, hermitian=function.startswith("eigh"))
    shared, alone = (partial(cases.bind(function, workload, n), driver=driver) for n in (None, 1))
    shared()
    with busy_cores():
        turns = [(mean_time(shared), mean_time(alone)) for _ in range(ROUNDS)]
    with_threads, without = map(statistics.mean, zip(*turns, strict=True))
    return with_threads / without


def report(data: Path | None) -> str:
    rows = []
    for function in LIST_FUNCTIONS:
        costs = [cost_of_threads(function, name, "auto", data) for name in workloads.SVD_LISTS]
        rows.append([function, f"the {len(costs)} real lists", markdown.mean_ratio(costs)])
    for function, name, driver in OTHER_CALLS:
        label = name if driver == "auto" else f"{name}, by {driver}"
        rows.append(
            [function, label, markdown.ratio(cost_of_threads(function, name, driver, data))]
        )
    return markdown.table(["Function", "Input", "Time over `threads=1`"], rows)


if __name__ == "__main__":
    print(report(options.parser("busy", __doc__).parse_args().data))
