"""How soon a new process has its first result, and whether any first use compiles."""

from __future__ import annotations

import ctypes
import os
import statistics
import subprocess
import sys
import time

import batched_linalg as bl
import numpy as np
from batched_linalg import _runtime

from benchmarks import markdown

LIMIT_SECONDS = 1.5
FIRST_RESULT = """
import os, batched_linalg, numpy
batched_linalg.batched_svd_compact([numpy.eye(2)])
os._exit(0)
"""


def first_uses() -> tuple[float, float]:
    """The slowest first call of any function and dtype, and Julia's compile time over all."""
    bl.batched_svd_vals([np.eye(1)])
    julia = _runtime.current_session().library
    julia.jl_cumulative_compile_timing_enable()
    julia.jl_cumulative_compile_time_ns.restype = ctypes.c_uint64
    names = {name for name in bl.__all__ if name.startswith("batched_")}
    tabled = {"batched_matmul", "batched_copy", "batched_tensordot"}
    functions = [getattr(bl, name) for name in sorted(names - tabled)]
    functions += [lambda blocks: bl.batched_matmul(blocks, blocks)]
    slowest = 0.0
    for dtype in "fdFD":
        blocks = [np.ones((side, side), dtype) for side in (4,) * 16 + (60,)]
        for function in functions:
            start = time.perf_counter()
            function(blocks)
            slowest = max(slowest, time.perf_counter() - start)
    return slowest, julia.jl_cumulative_compile_time_ns() / 1e9


def _in_new_process(code: str) -> tuple[float, str]:
    environment = {**os.environ, "BATCHED_LINALG_RUNTIME": "libjulia"}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    return time.perf_counter() - start, output


def report() -> str:
    _, output = _in_new_process("from benchmarks.startup import *; print(*first_uses())")
    slowest, compiling = map(float, output.split())
    first = statistics.median(_in_new_process(FIRST_RESULT)[0] for _ in range(7))
    verdict = f"{LIMIT_SECONDS} s {'met' if first <= LIMIT_SECONDS else 'MISSED'}"
    rows = [
        ["From starting Python to the first result, median of 7", first, verdict],
        ["Slowest first use of another function or dtype", slowest, ""],
        ["Julia's compiler, over all 36 of them", compiling, ""],
    ]
    cells = [[str(name), markdown.duration(value), limit] for name, value, limit in rows]
    return markdown.table(["Figure", "Measured", "Limit"], cells)


if __name__ == "__main__":
    print(report())
