"""A whole TeNPy DMRG run and symmray's splits, with and without their adapters.

Both sides get one BLAS thread and all in turn, and count with the faster.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import symmray
import tenpy
from batched_linalg import interop

from benchmarks import machine, markdown, peers, timing

EFFORT = timing.Effort((2.0, 2.0, 2.0), turn_seconds=0.1)
# Returns numbers that the adapter must not change.
Work = Callable[[], Any]


def hubbard_dmrg(sites: int, chi: int) -> Work:
    model = tenpy.FermiHubbardChain({"L": sites, "U": 4.0, "bc_MPS": "finite"})

    def run() -> float:
        state = tenpy.MPS.from_lat_product_state(model.lat, [["up"], ["down"]])
        options = {
            "trunc_params": {"chi_max": chi, "svd_min": 1e-10},
            "mixer": "DensityMatrixMixer",
            "mixer_params": {"disable_after": 2},
            "min_sweeps": 5,
            "max_sweeps": 5,
            "max_trunc_err": 1.0,
        }
        return float(tenpy.TwoSiteDMRGEngine(state, model, options).run()[0])

    return run


def symmray_split(symmetry: str, side: int, max_bond: int) -> Work:
    duals = [False, False, True, True]
    tensor = symmray.utils.get_rand(symmetry, (side,) * 4, duals, seed=0, subsizes="maximal")
    matrix = tensor.fuse((0, 1), (2, 3))
    return lambda: np.sort(matrix.svd_truncated(max_bond=max_bond, absorb=None)[1].to_dense())


def measure(work: Work, adapter: Any, threads: int) -> tuple[float, float]:
    """The time without the adapter and with it."""

    @contextlib.contextmanager
    def setting(adapted: bool, blas_threads: int) -> Iterator[None]:
        route = adapter.enabled(threads=threads) if adapted else contextlib.nullcontext()
        with peers.blas_threads(blas_threads), route:
            yield

    expected = work()
    with adapter.enabled():
        np.testing.assert_allclose(work(), expected, rtol=0, atol=1e-8)
    contenders = {
        f"{adapted} {count}": timing.Contender(work, functools.partial(setting, adapted, count))
        for adapted in (False, True)
        for count in {1, threads}
    }
    times = timing.race(contenders, EFFORT)
    without, adapted = (
        min(times[f"{adapted} {count}"] for count in (1, threads)) for adapted in (False, True)
    )
    return without, adapted


def report(threads: int) -> str:
    cases = {
        "TeNPy: DMRG, Hubbard chain of 12 sites, χ = 256": (hubbard_dmrg(12, 256), interop.tenpy),
        "symmray: U(1), sides 8, keep 16": (symmray_split("U1", 8, 16), interop.symmray),
        "symmray: U(1), sides 32, keep 64": (symmray_split("U1", 32, 64), interop.symmray),
        "symmray: U(1)×U(1), sides 32, keep 64": (symmray_split("U1U1", 32, 64), interop.symmray),
        "symmray: Z2, sides 20, keep 64": (symmray_split("Z2", 20, 64), interop.symmray),
    }
    rows = []
    for name, (work, adapter) in cases.items():
        with warnings.catch_warnings(action="ignore"):
            without, adapted = measure(work, adapter, threads)
        times = map(markdown.duration, (without, adapted))
        rows.append([name, *times, markdown.ratio(without / adapted)])
    return markdown.table(["Work", "Without", "With the adapter", "Gain"], rows)


if __name__ == "__main__":
    print(report(machine.usable_cores()))
