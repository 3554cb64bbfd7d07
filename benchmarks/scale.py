"""Time on very long batches, and memory on large and on many calls. Needs Linux's /proc."""

from __future__ import annotations

import itertools
import re
from functools import partial
from pathlib import Path

import batched_linalg as bl
import numpy as np

from benchmarks import cases, markdown, timing, workloads
from benchmarks.processes import in_fresh_process


def tenfold_time_ratios(count: int = 20_000) -> dict[str, float]:
    """How much longer 10 × `count` small blocks take than `count`."""
    many = workloads.draw_batch("scale", workloads.Batch(10 * count, 2, 8)).blocks
    contenders = {}
    for label, blocks in (("few", many[:count]), ("many", many)):
        compact = partial(bl.batched_svd_compact, blocks)
        trunc = partial(bl.batched_svd_trunc, blocks, maxrank=len(blocks))
        contenders[f"svd_compact {label}"] = timing.Contender(compact)
        contenders[f"svd_trunc {label}"] = timing.Contender(trunc)
    seconds = timing.race(contenders, timing.QUICK)
    return {
        function: seconds[f"{function} many"] / seconds[f"{function} few"]
        for function in ("svd_compact", "svd_trunc")
    }


def megabytes_beyond_outputs(count: int = 50_000) -> float:
    """The peak memory of the SVD of a `count`×32×32 array, less its input and outputs."""
    bl.batched_svd_compact(np.eye(2))  # starts Julia
    stack = np.random.default_rng(0).standard_normal((count, 32, 32))
    before = _megabytes("VmRSS")
    factors = bl.batched_svd_compact(stack)
    return _megabytes("VmHWM") - before - sum(factor.nbytes for factor in factors) / 1e6


def megabytes_of_growth(calls: int = 20_000) -> float:
    """How much the process grows over calls of all functions and dtypes with changing shapes."""
    rng = np.random.default_rng(0)
    dtypes = ("float32", "float64", "complex64", "complex128")
    squares = [workloads.gaussian(rng, (48, 48), dtype) for dtype in dtypes]
    kinds = itertools.product(cases.FUNCTIONS, [square + square.conj().T for square in squares])
    bl.batched_svd_compact(np.eye(2))  # starts Julia
    before = _megabytes("VmRSS")
    for function, source in itertools.islice(itertools.cycle(kinds), calls):
        shapes = rng.integers(1, len(source), (rng.integers(1, 5), 2), endpoint=True)
        blocks = [source[:m, : m if function.startswith("eigh") else n] for m, n in shapes]
        cases.bind(function, workloads.Workload("changing", blocks, {"maxrank": 16}), None)()
    return _megabytes("VmRSS") - before


def report() -> str:
    rows = [
        [f"{function}: time of 200,000 small blocks over 20,000", markdown.ratio(ratio)]
        for function, ratio in tenfold_time_ratios().items()
    ]
    for name, measure in (
        ("svd_compact on a 50,000×32×32 array: peak beyond the outputs", megabytes_beyond_outputs),
        ("20,000 calls with changing shapes: growth of the process", megabytes_of_growth),
    ):
        # Memory that earlier work has freed would hide growth, and its peak would hide ours.
        rows.append([name, f"{in_fresh_process(measure):.1f} MB"])
    return markdown.table(["Figure", "Measured"], rows)


def _megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    print(report())
