"""Which function is timed on which workload, in which table, and the speed-up it aims at."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from functools import partial
from typing import Any

import batched_linalg

from benchmarks import workloads

FUNCTIONS = (
    "svd_compact",
    "svd_trunc",
    "svd_full",
    "svd_vals",
    "eigh_full",
    "eigh_trunc",
    "eigh_vals",
    "qr_compact",
    "lq_compact",
)

TABLES = {
    "lists": "Block lists of real simulations",
    "small": "Batches of small Gaussian blocks",
    "large": "One large block, against NumPy with all its threads",
    "sizes": "Lists of equal Gaussian blocks, by side",
    "family": "The other functions on the small batches",
    "crossed": "The SVD lists under other factorizations",
}
DEFAULT_TABLES = ("lists", "small", "large", "sizes")

# For the geometric mean over all of `workloads.SVD_LISTS`.
MEAN_TARGETS = {"svd_compact": 2.0, "svd_trunc": 3.0}


@dataclasses.dataclass(frozen=True)
class Case:
    """One row of a table. With `numpy_only`, the one peer is NumPy with all its threads."""

    table: str
    function: str
    workload: str
    target: float | None = None
    numpy_only: bool = False


def bind(function: str, workload: workloads.Workload, threads: int | None) -> Callable[[], Any]:
    """The call of `batched_<function>` on `workload`; a truncation gets the workload's rule."""
    rule = workload.rule if function.endswith("_trunc") else {}
    public = getattr(batched_linalg, f"batched_{function}")
    return partial(public, workload.blocks, threads=threads, **rule)


def all_cases() -> Iterator[Case]:
    mostly_small = ("dmrg_cylinder_u1u1z4", "ctmrg_unitcell_u1u1")
    for name in workloads.SVD_LISTS:
        yield Case("lists", "svd_compact", name, 1.5 if name in mostly_small else 1.25)
    for name in workloads.SVD_LISTS:
        yield Case("lists", "svd_trunc", name, 1.5)
    yield Case("lists", "eigh_full", workloads.EIGH_LIST, 1.5)
    yield Case("lists", "qr_compact", workloads.QR_LIST, 1.5)
    for name, target in zip(workloads.SMALL_BATCHES, (10.0, 4.0, 2.5), strict=True):
        yield Case("small", "svd_compact", name, target)
    yield Case("large", "svd_compact", workloads.LARGE_BLOCK, 1.0, numpy_only=True)
    for name in workloads.SIZE_SWEEP:
        yield Case("sizes", "svd_compact", name)
    for function in FUNCTIONS[1:]:
        for name in workloads.SMALL_BATCHES:
            yield Case("family", function, name, 2.0)
    for function in ("svd_vals", "eigh_full", "qr_compact"):
        for name in workloads.SVD_LISTS:
            yield Case("crossed", function, name)


def select(
    tables: Sequence[str] = (), functions: Sequence[str] = (), patterns: Sequence[str] = ()
) -> list[Case]:
    """The cases that pass all the filters given; workloads are matched by shell patterns.

    Without `tables`, the default tables are searched, and the others only if those have no match.
    """
    matching = [
        case
        for case in all_cases()
        if (not functions or case.function in functions)
        and (not patterns or any(fnmatch(case.workload, pattern) for pattern in patterns))
    ]
    chosen = [case for case in matching if case.table in (tables or DEFAULT_TABLES)]
    return chosen if chosen or tables else matching
