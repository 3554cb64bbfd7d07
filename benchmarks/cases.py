"""Which function is timed on which workload, in which table, and the speed-up it aims at."""

from __future__ import annotations

import dataclasses
import itertools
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
    "large_lists": "Lists with blocks of up to 1200 rows",
    "few_kept": "One large block of which few values are kept",
    "sizes": "Lists of equal Gaussian blocks, by side",
    "family": "The other functions on the small batches",
    "crossed": "The SVD lists under other factorizations",
    "shapes": "One Gaussian block, from 1×1 to 10⁶×1 and 2000×2000",
}
DEFAULT_TABLES = ("lists", "small", "large", "few_kept", "sizes")

# For the geometric mean over all of `workloads.SVD_LISTS`.
MEAN_TARGETS = {"svd_compact": 5.0, "svd_trunc": 8.0}

_LARGE_TARGETS = {
    ("svd_trunc", "real_half_kept"): 3.0,
    ("svd_trunc", "complex_quarter_kept"): 4.0,
    ("svd_compact", "complex_quarter_kept"): 2.0,
    ("qr_compact", "real_half_kept"): 1.5,
    ("eigh_trunc", "real_half_kept"): 2.5,
}
_SIDES = (1, 4, 16, 64, 256, 1000, 2000)
_OBLONG = ((10**6, 1), (80_000, 4), (300, 2), (2000, 8), (20_000, 16), (10_000, 64), (2000, 300))
SHAPES = [(n, n) for n in _SIDES] + [*_OBLONG, (4, 80_000), (64, 5000)]
DTYPES = ("float32", "float64", "complex64", "complex128")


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
    for name in workloads.SVD_LISTS:
        yield Case("lists", "svd_compact", name, 3.0)
    for name in workloads.SVD_LISTS:
        yield Case("lists", "svd_trunc", name, 4.5)
    yield Case("lists", "eigh_full", workloads.EIGH_LIST, 1.5)
    yield Case("lists", "qr_compact", workloads.QR_LIST, 3.0)
    for name, target in zip(workloads.SMALL_BATCHES, (10.0, 4.0, 2.5), strict=True):
        yield Case("small", "svd_compact", name, target)
    yield Case("large", "svd_compact", workloads.LARGE_BLOCK, 1.0, numpy_only=True)
    for name, target in zip(workloads.FEW_KEPT, (12.0, 12.0, 2.5), strict=True):
        yield Case("few_kept", "svd_trunc", name, target)
        yield Case("few_kept", "eigh_trunc", name)
    for name in (*workloads.DECAYING, *workloads.LARGE_LISTS):
        for function in ("svd_compact", "svd_trunc", "eigh_trunc", "qr_compact"):
            yield Case("large_lists", function, name, _LARGE_TARGETS.get((function, name)))
    for name in workloads.SIZE_SWEEP:
        yield Case("sizes", "svd_compact", name)
    for function in FUNCTIONS[1:]:
        for name in workloads.SMALL_BATCHES:
            yield Case("family", function, name, 2.0)
    for function in ("svd_vals", "eigh_full", "qr_compact"):
        for name in workloads.SVD_LISTS:
            yield Case("crossed", function, name)
    for function, dtype, (m, n) in itertools.product(FUNCTIONS, DTYPES, SHAPES):
        needs_square = function.startswith("eigh") or (function == "svd_full" and max(m, n) > 2000)
        if m == n or not needs_square:
            target = 1.5 if (function, m, n) == ("svd_compact", 80_000, 4) else 1.0
            yield Case("shapes", function, f"{dtype}_{m}x{n}", target)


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
