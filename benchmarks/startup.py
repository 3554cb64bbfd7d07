"""What an installation costs: the first compilation, a new process's first result, and memory."""

from __future__ import annotations

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import batched_linalg as bl
import numpy as np
from batched_linalg import _runtime

from benchmarks import markdown

RUNS = 9
FIRST_RESULT = """
import time
start = time.perf_counter()
import numpy
imported = time.perf_counter()
import batched_linalg
batched_linalg.batched_svd_compact([numpy.eye(2)])
end = time.perf_counter()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(end - start, imported - start, peak.split()[1])
"""
FIRST_USES = "from benchmarks.startup import first_uses; print(*first_uses())"


def first_uses() -> tuple[float, float]:
    """The slowest first call of a function on lists, in any dtype, and Julia's compile time."""
    bl.batched_svd_vals([np.eye(1)])
    julia = _runtime.current_session().library
    julia.jl_cumulative_compile_timing_enable()
    julia.jl_cumulative_compile_time_ns.restype = ctypes.c_uint64
    names = {name for name in bl.__all__ if name.startswith("batched_")}
    tabled = {"batched_copy", "batched_einsum", "batched_tensordot"}
    paired = {
        "batched_matmul": lambda blocks: bl.batched_matmul(blocks, blocks),
        "batched_solve": lambda blocks: bl.batched_solve(blocks, blocks),
        "batched_product_svd_trunc": lambda blocks: bl.batched_product_svd_trunc([blocks] * 2),
    }
    functions = [paired.get(name, getattr(bl, name)) for name in sorted(names - tabled)]
    slowest = 0.0
    for dtype in "fdFD":
        blocks = [np.eye(side, dtype=dtype) + 1 for side in (4,) * 16 + (60,)]
        for function in functions:
            start = time.perf_counter()
            function(blocks)
            slowest = max(slowest, time.perf_counter() - start)
    return slowest, julia.jl_cumulative_compile_time_ns() / 1e9


def _python(*arguments: str | Path, **variables: str) -> str:
    environment = {**os.environ, **variables}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def _install(source: Path, site: Path, route: str) -> list[str]:
    """The figures of an installation with an empty depot."""
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", site]
    _python("-m", "pip", "install", *options, source)
    variables = {
        "BATCHED_LINALG_RUNTIME": route,
        "PYTHONPATH": str(site),
        "JULIA_DEPOT_PATH": f"{site}/depot:",
    }
    start = time.perf_counter()
    _python("-m", "batched_linalg", "setup", **variables)
    setup = time.perf_counter() - start
    runs = [map(float, _python("-c", FIRST_RESULT, **variables).split()) for _ in range(RUNS)]
    first, numpy, kilobytes = map(statistics.median, zip(*runs, strict=True))
    slowest, compiling = map(float, _python("-c", FIRST_USES, **variables).split())
    times = map(markdown.duration, (setup, first, numpy, slowest, compiling))
    return [*times, f"{kilobytes * 1024 / 1e6:.0f} MB"]


def report() -> str:
    repository = Path(__file__).parents[1]
    subprocess.run(["make", "wheel"], cwd=repository, stdout=sys.stderr, check=True)
    (wheel,) = repository.glob("dist/*manylinux*.whl")
    _runtime.current_session()  # installs Julia, which is not timed
    with tempfile.TemporaryDirectory() as scratch:
        bundled = _install(wheel, Path(scratch, "wheel"), "bundled")
        direct = _install(repository, Path(scratch, "source"), "libjulia")
    names = [
        "`setup`, once",
        f"From `import` to the first result, median of {RUNS}",
        "of which NumPy's import",
        "Slowest first use of another function or dtype",
        "Julia's compiler, over all of those",
        "Resident memory at the first result",
    ]
    heads = ["Figure", f"Wheel of {wheel.stat().st_size / 1e6:.0f} MB", "Source install"]
    return markdown.table(heads, [list(row) for row in zip(names, bundled, direct, strict=True)])


if __name__ == "__main__":
    print(report())
