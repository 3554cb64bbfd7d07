"""Which of symmray's reshapes and contractions we stand in for, and when.

Each takes the thread count and then symmray's arguments, and declines few or large blocks.
"""

from functools import partial
from itertools import compress
from operator import attrgetter
from typing import Any

from symmray.sparse import sparse_array_common as sparse

from ..._arrays.numpy import NUMPY
from ..._base.cache import CACHE
from ..._eager.multilinear import on_threads
from .._hooks import Hook
from .._report import DeclinedError
from . import _plans as plans

# With fewer blocks, or larger ones, symmray's loops are as fast.
FEWEST_BLOCKS, _MOST_MEAN_ENTRIES = 32, 2048

# Our plans take the place of symmray's own for fusing, which have the same bound.
CACHE.reserve(512 << 20)
_SIZE = attrgetter("size")


def _planned(planner: Any, arrays: list[Any], how: Any) -> Any:
    indices = [index.hashkey() for array in arrays for index in array.indices]
    key = (planner, how, arrays[0].symmetry, *[array.sectors for array in arrays], *indices)
    return CACHE.made(key, lambda: planner(*arrays, how))


def _applied(planner: Any, arrays: list[Any], how: Any, work: int, threads: int) -> Any:
    """The result's indices and blocks. `work` is about the number of blocks to handle."""
    if work < FEWEST_BLOCKS or not all(array.ndim for array in arrays):
        raise DeclinedError("few blocks")
    lists = [list(array.get_all_blocks()) for array in arrays]
    if not all(map(NUMPY.are_plain, lists, [array.ndim for array in arrays])):
        raise DeclinedError("not NumPy's blocks of one dtype")
    sizes = [sum(map(_SIZE, blocks)) for blocks in lists]
    if sum(sizes) > _MOST_MEAN_ENTRIES * work:
        raise DeclinedError("large blocks")
    plan: plans.SectorPlan = _planned(planner, arrays, how)
    if plan.step is None or plan.sizes != sizes:
        raise DeclinedError("no blocks that fit")
    flats, apply = list(map(NUMPY.concatenate, lists)), on_threads(threads)
    step = plan.step
    data: Any = (
        step.apply(flats[0], flats[1], apply)
        if isinstance(step, plans.Padded)
        else apply(step, *flats)
    )
    blocks = dict(zip(plan.sectors, NUMPY.views(data, plan.layout), strict=True))
    return {"indices": plan.indices, "blocks": blocks}


def _fuse(
    threads: int, self: Any, *axes_groups: Any, mode: str = "auto", inplace: bool = False
) -> Any:
    if mode not in ("auto", "insert") or not any(axes_groups):
        raise DeclinedError("another mode")
    groups = tuple(tuple(group) for group in axes_groups if group)
    parts = _applied(plans.fusing, [self], groups, self.num_blocks, threads)
    return self._modify_or_copy(**parts, inplace=inplace)


def _unfuse(threads: int, self: Any, axis: int, inplace: bool = False) -> Any:
    if (fused := self.indices[axis].subinfo) is None or not fused.extents:
        raise DeclinedError("no blocks that fit")
    pieces = self.num_blocks * sum(map(len, fused.extents.values())) // len(fused.extents)
    parts = _applied(plans.unfusing, [self], axis % self.ndim, pieces, threads)
    return self._modify_or_copy(**parts, inplace=inplace)


def _contract(
    may_fuse: bool,
    threads: int,
    a: Any,
    b: Any,
    left_axes: Any,
    axes_a: Any,
    axes_b: Any,
    right_axes: Any,
) -> Any:
    # symmray's loop over matrices takes a fraction of the time of that over tensors.
    work = (a.num_blocks + b.num_blocks) // (4 if max(a.ndim, b.ndim) <= 2 else 1)
    how = (*map(tuple, (left_axes, axes_a, axes_b, right_axes)), may_fuse)
    parts = _applied(plans.contracting, [a, b], how, work, threads)
    label = sparse.maybe_keep_label(a.label, b.label)
    return a.new_with(**parts, charge=a.symmetry.combine(a.charge, b.charge), label=label)


def _align(_: int, a: Any, b: Any, axes_a: Any, axes_b: Any, inplace: bool = False) -> Any:
    if not (a.num_blocks + b.num_blocks >= 32 * FEWEST_BLOCKS and a.num_blocks and b.num_blocks):
        raise DeclinedError("few blocks")
    plan: plans.Alignment = _planned(plans.aligning, [a, b], (tuple(axes_a), tuple(axes_b)))
    return tuple(
        array._modify_or_copy(
            blocks=dict(array.blocks if all(kept) else compress(array.blocks.items(), kept)),
            indices=indices,
            inplace=inplace,
        )
        for array, kept, indices in zip((a, b), plan.kept, plan.indices, strict=True)
    )


HOOKS = [
    Hook("fusion", sparse.SparseArrayCommon, "_fuse_core_abelian", _fuse),
    Hook("fusion", sparse.SparseArrayCommon, "_unfuse_abelian", _unfuse),
    Hook("alignment", sparse, "drop_misaligned_sectors", _align),
    Hook("contraction", sparse, "_tensordot_blockwise", partial(_contract, False)),
    Hook("contraction", sparse, "_tensordot_via_fused", partial(_contract, True)),
]
