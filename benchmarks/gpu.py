"""The GPU benchmark: `python -m benchmarks.gpu`. It skips without a device.

Each time is end to end from Python, with outputs and the final wait. The peers are torch and CuPy,
each as a loop and stacked by shape; stacking is done beforehand, and a truncation costs them only
their compact SVD. Our results are checked in the same run.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import checks, markdown, timing, workloads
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
DRIVERS = ("jacobi", "gesvdj", "gesvd", "gesvdx", "gesdd", "gesvda", "gesvdp", "host")


@dataclasses.dataclass(frozen=True)
class Library:
    name: str
    device_name: str
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    wait: Callable[[], None]
    linalg: Any


def _torch() -> Library | None:
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return None
    return Library(
        f"torch {torch.__version__}",
        torch.cuda.get_device_name(),
        functools.partial(torch.tensor, device="cuda"),
        lambda tensor: tensor.cpu().numpy(),
        torch.cuda.synchronize,
        torch.linalg,
    )


def _cupy() -> Library | None:
    cupy = importlib.import_module("cupy")
    if not cupy.cuda.is_available():
        return None
    return Library(
        f"CuPy {cupy.__version__}",
        cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        cupy.asarray,
        cupy.asnumpy,
        cupy.cuda.runtime.deviceSynchronize,
        cupy.linalg,
    )


def libraries() -> Iterator[Library]:
    for find in (_torch, _cupy):
        try:
            library = find()
        except ImportError:
            continue
        if library is not None:
            yield library


def load(function: str, name: str, data: Path | None) -> Workload:
    batch = STACKS.get(name) or LARGE.get(name)
    hermitian = function.startswith("eigh")
    if batch is not None:
        return workloads.draw_batch(name, batch, hermitian=hermitian)
    return workloads.load(name, data, hermitian=hermitian)


def _map_arrays(convert: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _map_arrays(convert, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_map_arrays(convert, value) for value in tree]
    return convert(tree)


def _waited(library: Library, call: Callable[[], Any]) -> timing.Contender:
    def run() -> None:
        call()
        library.wait()

    run()
    return timing.Contender(run, may_leave_threads_spinning=False)


def ours(library: Library, function: str, workload: Workload, driver: str) -> timing.Contender:
    rule = workload.rule if function.endswith("_trunc") else {}
    blocks = _map_arrays(library.upload, workload.blocks)
    call = functools.partial(getattr(bl, f"batched_{function}"), blocks, driver=driver, **rule)
    if driver in ("auto", "host"):
        checks.check(function, workload, _map_arrays(library.download, call()))
    return _waited(library, call)


def peers(library: Library, function: str, workload: Workload) -> dict[str, timing.Contender]:
    factor = getattr(library.linalg, function.partition("_")[0])
    if function.startswith("svd"):
        factor = functools.partial(factor, full_matrices=False)
    by_shape = collections.defaultdict(list)
    for block in workload.blocks:
        by_shape[block.shape].append(block)
    layouts = {"stacked": [np.stack(blocks) for blocks in by_shape.values()]}
    if isinstance(workload.blocks, list):
        layouts["loop"] = workload.blocks

    def contender(arrays: list[Any]) -> timing.Contender:
        on_device = _map_arrays(library.upload, arrays)
        return _waited(library, lambda: list(map(factor, on_device)))

    short_name = library.name.split()[0]
    return {f"{short_name} {layout}": contender(arrays) for layout, arrays in layouts.items()}


def against_peers(found: list[Library], data: Path | None) -> str:
    rows = []
    for function, name in ROWS:
        print(f"{function} on {name}", file=sys.stderr)
        workload = load(function, name, data)
        rivals = {k: v for each in found for k, v in peers(each, function, workload).items()}
        own = {library.name: ours(library, function, workload, "auto") for library in found}
        host = ours(found[0], function, workload, "host")
        best = timing.race({**own, "host": host, **rivals}, EFFORT, rivals=rivals)
        winner = min(rivals, key=best.__getitem__)
        times = [markdown.duration(best[key]) for key in (*own, "host", winner)]
        ratio = markdown.ratio(best[winner] / best[found[0].name])
        loop = min((best[key] for key in rivals if key.endswith("loop")), default=None)
        over_loop = markdown.ratio(loop / best[found[0].name]) if loop else ""
        rows.append([function, name, *times, winner, ratio, over_loop])
    columns = [f"Ours, {library.name.split()[0]}" for library in found]
    columns += ["`host`", "Fastest peer", "Which", "Speed-up", "Over a loop"]
    header = ["Function", "Blocks", *columns]
    return markdown.table(header, rows)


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
        # A loop of unbatched calls would take seconds.
        looped = ("gesvd", "gesvdp") if len(workload.blocks) > 256 else ()
        own = {d: ours(library, "svd_compact", workload, d) for d in drivers if d not in looped}
        best = timing.race(own, timing.QUICK)
        rows.append([name, *(markdown.duration(best[d]) if d in best else "" for d in drivers)])
    return markdown.table(["Blocks", *(f"`{driver}`" for driver in drivers)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of original lists, as NAME.npz")
    parser.add_argument("--drivers", action="store_true", help="compare our SVD drivers instead")
    options = parser.parse_args()
    found = list(libraries())
    if not found:
        print("Skipped: neither torch nor CuPy finds a GPU.")
        return
    print(f"{found[0].device_name}; {', '.join(library.name for library in found)}\n")
    print(
        by_driver(found[0], options.data) if options.drivers else against_peers(found, options.data)
    )


if __name__ == "__main__":
    main()
