"""The GPU benchmark: `python -m benchmarks.gpu`. It skips without a device.

Each time is end to end from Python, with outputs and the final wait. The peers are torch and CuPy,
each as a loop and stacked by shape; stacking is done beforehand, and a truncation costs them only
their compact SVD. Our results are checked in the same run. It has four parts: against the peers,
by driver, the recorded products and copies, and the first call.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import subprocess
import sys
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import checks, gpu_products, markdown, timing, workloads
from benchmarks.gpu_libraries import Library, libraries, map_arrays, waited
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

ROWS = [
    *(("svd_compact", name) for name in (*workloads.SVD_LISTS, *STACKS)),
    ("svd_trunc", "dmrg_cylinder_u1u1z4"),
    ("svd_trunc", "ctmrg_unitcell_u1u1"),
    ("eigh_full", workloads.EIGH_LIST),
    ("qr_compact", workloads.QR_LIST),
]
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
    batch = STACKS.get(name) or LARGE.get(name)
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
    factor = getattr(library.linalg, function.partition("_")[0])
    if function.startswith("svd"):
        factor = functools.partial(factor, full_matrices=False)
    by_shape = workloads.by_shape(workload.blocks)
    layouts = {"stacked": [np.stack(blocks) for blocks in by_shape.values()]}
    if isinstance(workload.blocks, list):
        layouts["loop"] = workload.blocks

    def contender(arrays: list[Any]) -> timing.Contender:
        on_device = map_arrays(library.upload, arrays)
        return waited(library, lambda: list(map(factor, on_device)))

    short_name = library.name.split()[0]
    return {f"{short_name} {layout}": contender(arrays) for layout, arrays in layouts.items()}


def against_peers(found: list[Library], data: Path | None) -> str:
    rows, gains, first = [], [], found[0]
    for function, name in ROWS:
        print(f"{function} on {name}", file=sys.stderr)
        workload = load(function, name, data)
        rivals = {k: v for each in found for k, v in peers(each, function, workload).items()}
        our_calls = {library.name: ours(library, function, workload, "auto") for library in found}
        our_calls |= {
            driver: ours(first, function, workload, driver) for driver in ("device", "host")
        }
        if isinstance(workload.blocks, list):
            our_calls["Packed"] = ours(first, function, workload, "auto", packed=True)
        best = timing.race(our_calls | rivals, EFFORT, rivals=rivals)
        winner = min(rivals, key=best.__getitem__)
        keys = (*(library.name for library in found), "Packed", "device", "host", winner)
        times = [markdown.duration(best[key]) if key in best else "" for key in keys]
        seconds = best["Packed" if "unitcell" in name else first.name]
        loop = min((best[key] for key in rivals if key.endswith("loop")), default=None)
        over_loop = markdown.ratio(loop / seconds) if loop else ""
        gain = best[winner] / seconds
        rows.append([function, name, *times, winner, markdown.ratio(gain), over_loop])
        gains += [gain] * (function == "svd_compact" and name in workloads.SVD_LISTS)
    columns = [f"Ours, {library.name.split()[0]}" for library in found]
    columns += [
        "`Packed`",
        "`device`",
        "`host`",
        "Fastest peer",
        "Which",
        "Speed-up",
        "Over a loop",
    ]
    return (
        f"{markdown.table(['Function', 'Blocks', *columns], rows)}\n\n"
        f"The real lists, with the unit cell as `Packed`: {markdown.mean_ratio(gains)}. "
        "The targets are 8× for this geometric mean, and 3× for the least."
    )


def _has_driver(driver: str) -> bool:
    try:
        bl.plan(bl.batched_svd_compact, [], "float64", driver=driver, device="cuda")
    except ValueError:
        return False
    return True


def by_driver(library: Library, data: Path | None) -> str:
    drivers = list(filter(_has_driver, DRIVERS))
    rows = []
    for name in (
        "dmrg_cylinder_u1u1z4",
        "dmrg_hubbard_u1u1",
        "ctmrg_heisenberg_u1",
        *STACKS,
        *LARGE,
    ):
        print(f"drivers on {name}", file=sys.stderr)
        workload = load("svd_compact", name, data)
        # These are not made for thousands of small blocks, and would take seconds.
        looped = ("gesvd", "gesvdp", "block_jacobi") if len(workload.blocks) > 256 else ()
        our_calls = {
            d: ours(library, "svd_compact", workload, d) for d in drivers if d not in looped
        }
        best = timing.race(our_calls, timing.QUICK)
        rows.append([name, *(markdown.duration(best[d]) if d in best else "" for d in drivers)])
    return markdown.table(["Blocks", *(f"`{driver}`" for driver in drivers)], rows)


FIRST_CALL = """
import time, numpy
from benchmarks.gpu_libraries import bl, libraries
library = next(libraries())
blocks = [library.upload(numpy.eye(8))] * 100
library.wait()
start = time.perf_counter()
bl.batched_svd_compact([numpy.eye(2)])
middle = time.perf_counter()
bl.batched_svd_compact(blocks)
print(middle - start, time.perf_counter() - middle)
"""


def first_call() -> str:
    """In new processes whose array library is ready. The first of them fills the kernels' cache."""
    command = [sys.executable, "-c", FIRST_CALL]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(4)]
    core, gpu = np.median(np.array(runs[1:], float), axis=0)
    rows = [["Starting the core", core], ["Then the first call on the GPU (target: 0.5 s)", gpu]]
    cells = [[name, markdown.duration(seconds)] for name, seconds in rows]
    return markdown.table(["With a warm cache", "Median of 3"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of original lists, as NAME.npz")
    parser.add_argument("--drivers", action="store_true", help="only compare our SVD drivers")
    options = parser.parse_args()
    found = list(libraries())
    if not found:
        print("Skipped: neither torch nor CuPy finds a GPU.")
        return
    show = functools.partial(print, end="\n\n", flush=True)
    show(f"{found[0].device_name}; {', '.join(library.name for library in found)}")
    if not options.drivers:
        show(against_peers(found, options.data))
        for library in found:
            if library.name.startswith("torch"):
                show(gpu_products.report(library))
        show(first_call())
    show(by_driver(found[0], options.data))


if __name__ == "__main__":
    main()
