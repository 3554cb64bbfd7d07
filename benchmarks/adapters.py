"""Whole simulations on one thread, with and without their adapters.

Each side has a fresh process. They prepare their states together, and then take turns. YASTN is not
on PyPI: put a checkout on PYTHONPATH, or its rows are left out.
"""

from __future__ import annotations

import contextlib
import importlib.util
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import threadpoolctl
from batched_linalg import batched_svd_vals, interop

from benchmarks import markdown, simulations, timing

ROUNDS, REPEATS = 2, 3

# The adapter, and the run with its arguments.
CASES: dict[str, tuple[Any, ...]] = {
    "YASTN: CTMRG, D = 6, χ = 36": ("yastn", simulations.yastn_ctmrg, 6, 36),
    "YASTN: DMRG, 10 sites, χ = 128": ("yastn", simulations.yastn_dmrg, 10, 128),
    "YASTN: neighbourhood update, D = 6": ("yastn", simulations.yastn_update, 6),
    "TeNPy: DMRG, 16 sites, χ = 128": ("tenpy", simulations.tenpy_dmrg, 16, 128),
    "TeNPy: TEBD, 16 sites, χ = 128": ("tenpy", simulations.tenpy_tebd, 16, 128),
    "quimb: boundary contraction, D = 6": ("symmray", simulations.quimb_boundary, 4, 6, 36),
}

_process: dict[str, Any] = {}


def _prepare(name: str, adapted: bool) -> None:
    warnings.simplefilter("ignore")
    library, prepare, *arguments = CASES[name]
    stack = _process["stack"] = contextlib.ExitStack()
    if adapted:
        batched_svd_vals([[[1.0]]])  # starts Julia
        stack.enter_context(getattr(interop, library).enabled(threads=1))
    importlib.import_module("scipy.linalg")  # whose BLAS is to be limited too
    stack.enter_context(threadpoolctl.threadpool_limits(1))
    _process["work"] = prepare(*arguments)


def _run() -> tuple[float, Any]:
    timing.wait_until_idle()
    start = time.perf_counter()
    result = _process["work"]()
    return time.perf_counter() - start, result


def measure(name: str) -> Any:
    """The best times, by first or repeated run, and then without or with the adapter."""
    times, context = np.empty((ROUNDS, 1 + REPEATS, 2)), multiprocessing.get_context("spawn")
    for runs in times:
        with ProcessPoolExecutor(1, context) as plain, ProcessPoolExecutor(1, context) as adapted:
            for ready in plain.submit(_prepare, name, False), adapted.submit(_prepare, name, True):
                ready.result()
            for pair in runs:
                pair[:], results = zip(
                    *(x.submit(_run).result() for x in (plain, adapted)), strict=True
                )
                np.testing.assert_allclose(*results, rtol=1e-6, atol=1e-6, err_msg=name)
    return np.array([times[:, 0].min(0), times[:, 1:].min((0, 1))])


def figures() -> dict[str, str]:
    """The whole table, and the README's summary by library."""
    rows, gains = [], dict[str, list[Any]]()
    for name, (library, *_) in CASES.items():
        if importlib.util.find_spec(library):
            times = measure(name)
            gains.setdefault(name.partition(":")[0], []).append(times[:, 0] / times[:, 1])
            cells = [(markdown.duration(x), markdown.ratio(x / y)) for x, y in times]
            rows.append([name, *cells[0], *cells[1]])
    summary = [
        [library, *map(markdown.mean_ratio, np.transpose(ratios))]
        for library, ratios in gains.items()
    ]
    return {
        "adapters": markdown.table(
            ["Run", "First, without", "Gain", "Again, without", "Gain"], rows
        ),
        "simulations": markdown.table(["Library", "First run", "Run again"], summary),
    }


if __name__ == "__main__":
    print(figures()["adapters"])
