"""Factorizations on a GPU: against the peers, by driver, and the first call.

Each time is end to end from Python, with outputs and the final wait. The peers are torch and CuPy,
each as a loop and stacked by shape; stacking is done beforehand, and a truncation costs them only
their compact SVD. Our results are checked in the same run.
"""

from __future__ import annotations

import dataclasses
import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import checks, timing, workloads
from benchmarks.gpu_journal import Result
from benchmarks.gpu_libraries import Items, Library, Setting, map_arrays, waited
from benchmarks.workloads import Batch, Workload

STACKS = {
    f"stack_{count}x{side}x{side}_{dtype}": Batch(count, side, side, dtype, stacked=True)
    for count, side, dtype in [
        (4096, 8, "float64"),
        (4096, 16, "float64"),
        (100, 32, "float64"),
        (4096, 32, "float64"),
        (4096, 32, "float32"),
        (4096, 32, "complex128"),
        (256, 64, "float64"),
    ]
}
LARGE = {f"one_{side}x{side}": Batch(1, side, side) for side in (150, 300, 600)}

LIST_ROWS = [
    *(("svd_compact", name) for name in workloads.SVD_LISTS),
    ("svd_trunc", "dmrg_cylinder_u1u1z4"),
    ("svd_trunc", "ctmrg_unitcell_u1u1"),
    ("eigh_full", workloads.EIGH_LIST),
    ("qr_compact", workloads.QR_LIST),
]
DRIVER_ROWS = ["dmrg_cylinder_u1u1z4", "dmrg_hubbard_u1u1", "ctmrg_heisenberg_u1", *STACKS, *LARGE]
TINY_LIST, TINY_STACK = "ntu_hubbard_thermal_u1u1", "stack_3x4x4_float64"  # for a rehearsal

# Turns are long enough for a second call of the slowest of ours, on warm caches.
EFFORT = dataclasses.replace(timing.THOROUGH, turn_seconds=0.06)
DRIVERS = (
    "auto",
    "device",
    "jacobi",
    "block_jacobi",
    "gesvdj",
    "gesvd",
    "gesvdx",
    "gesdd",
    "gesvda",
    "gesvdp",
    "host",
)


def load(function: str, name: str, data: Path | None) -> Workload:
    batch = (STACKS | LARGE | {TINY_STACK: Batch(3, 4, 4, stacked=True)}).get(name)
    hermitian = function.startswith("eigh")
    if batch is not None:
        return workloads.draw_batch(name, batch, hermitian=hermitian)
    return workloads.load(name, data, hermitian=hermitian)


def ours(
    library: Library, function: str, workload: Workload, driver: str, packed: bool = False
) -> timing.Contender:
    rule = workload.rule if function.endswith("_trunc") else {}
    blocks = map_arrays(library.upload, bl.pack(workload.blocks) if packed else workload.blocks)
    call = functools.partial(getattr(bl, f"batched_{function}"), blocks, driver=driver, **rule)
    # Some of the vendors' drivers are held to a wider contract.
    if driver in ("auto", "device", "host", "jacobi", "block_jacobi"):
        checks.check(function, workload, map_arrays(library.download, call()))
    return waited(library, call)


def peers(library: Library, function: str, workload: Workload) -> dict[str, timing.Contender]:
    factor = getattr(library.xp.linalg, function.partition("_")[0])
    if function.startswith("svd"):
        factor = functools.partial(factor, full_matrices=False)
    by_shape = workloads.by_shape(workload.blocks)
    layouts = {"stacked": [np.stack(blocks) for blocks in by_shape.values()]}
    if isinstance(workload.blocks, list):
        layouts["loop"] = workload.blocks

    def contender(arrays: list[Any]) -> timing.Contender:
        on_device = map_arrays(library.upload, arrays)
        return waited(library, lambda: list(map(factor, on_device)))

    return {f"{library.name} {layout}": contender(arrays) for layout, arrays in layouts.items()}


def against_peers(setting: Setting, function: str, name: str) -> Result:
    found, first = setting.libraries, setting.libraries[0]
    workload = load(function, name, setting.data)
    rivals = {k: v for each in found for k, v in peers(each, function, workload).items()}
    our_calls = {library.name: ours(library, function, workload, "auto") for library in found}
    our_calls |= {driver: ours(first, function, workload, driver) for driver in ("device", "host")}
    if isinstance(workload.blocks, list):
        our_calls["Packed"] = ours(first, function, workload, "auto", packed=True)
    best = timing.race(our_calls | rivals, setting.effort(EFFORT), rivals=rivals)
    return {
        # The docs tell users to pack hundreds of tiny blocks.
        "seconds": best["Packed" if "unitcell" in name else first.name],
        "auto": best[first.name],
        "ours": {key: best[key] for key in our_calls},
        "peers": {key: best[key] for key in rivals},
    }


def _rows(setting: Setting, rows: list[tuple[str, str]]) -> Items:
    return {" ".join(row): functools.partial(against_peers, setting, *row) for row in rows}


def lists(setting: Setting) -> Items:
    tiny = [("svd_compact", TINY_LIST), ("svd_trunc", TINY_LIST)]
    return _rows(setting, tiny if setting.is_rehearsal else LIST_ROWS)


def stacks(setting: Setting) -> Items:
    names = [TINY_STACK] if setting.is_rehearsal else STACKS
    return _rows(setting, [("svd_compact", name) for name in names])


def _has_driver(driver: str) -> bool:
    try:
        bl.plan(bl.batched_svd_compact, [(2, 2)], "float64", driver=driver, device="cuda")
    except (ValueError, bl.SetupError):
        return False
    return True


def by_driver(setting: Setting, name: str) -> Result:
    workload, library = load("svd_compact", name, setting.data), setting.libraries[0]
    # These are not made for thousands of small blocks, and would take seconds.
    looped = ("gesvd", "gesvdp", "block_jacobi") if len(workload.blocks) > 256 else ()
    our_calls = {
        driver: ours(library, "svd_compact", workload, driver)
        for driver in filter(_has_driver, DRIVERS)
        if driver not in looped
    }
    return timing.race(our_calls, setting.effort(timing.QUICK))


def drivers(setting: Setting) -> Items:
    names = [TINY_STACK] if setting.is_rehearsal else DRIVER_ROWS
    return {name: functools.partial(by_driver, setting, name) for name in names}


FIRST_CALL = """
import sys, time, numpy
from benchmarks.gpu_libraries import bl, libraries, start_simulator
if sys.argv[1] == "True":
    start_simulator()
library = next(libraries())
blocks = [library.upload(numpy.eye(8))] * 100
library.wait()
start = time.perf_counter()
bl.batched_svd_compact([numpy.eye(2)])
middle = time.perf_counter()
bl.batched_svd_compact(blocks)
print(middle - start, time.perf_counter() - middle)
"""


def first_call(setting: Setting) -> Items:
    """In new processes whose array library is ready. The first of them fills the kernels' cache."""

    def measure() -> Result:
        command = [sys.executable, "-c", FIRST_CALL, str(setting.is_rehearsal)]
        count = 2 if setting.is_rehearsal else 4
        runs = [subprocess.check_output(command, text=True).split() for _ in range(count)]
        core, gpu = np.median(np.array(runs[1:], float), axis=0)
        return {"core": core, "gpu": gpu}

    return {"warm cache": measure}
