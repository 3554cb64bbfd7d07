"""Fusing and unfusing, as one copy each."""

from itertools import chain
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from symmray.sparse import sparse_array_common as sparse

from ...copies import Moves
from .._tables import distinct, members, starts_of
from ..hooks import DeclinedError
from ._blocks import SECTOR_BYTES, Charges, Joined, Result, planned
from ._signs import Exchange, Signs
from ._sizes import pieces

# With larger blocks of NumPy's, our joining them first costs more than symmray's loop.
_MOST_MEAN_ENTRIES = 2048


class _Reshaping(NamedTuple):
    moves: Moves
    size: int  # of the input
    result: Result
    signs: Signs | None = None

    @property
    def nbytes(self) -> int:
        return self.moves.nbytes + 3 * SECTOR_BYTES * len(self.moves)


def fuse(
    threads: int | None, self: Any, *axes_groups: Any, mode: str = "auto", inplace: bool = False
) -> Any:
    if mode not in ("auto", "insert", "concat") or not any(axes_groups):
        raise DeclinedError("another mode")
    groups = tuple(tuple(group) for group in axes_groups if group)
    parts = _reshaped(self, self.num_blocks, threads, _fusing, groups, False)
    return self._modify_or_copy(**parts, inplace=inplace)


def fuse_fermions(threads: int | None, self: Any, *axes_groups: Any, inplace: bool = False) -> Any:
    parts = _reshaped(self, self.num_blocks, threads, _fusing, axes_groups, True)
    return self._modify_or_copy(**parts, phases={}, inplace=inplace)


def unfuse(threads: int | None, self: Any, axis: int, inplace: bool = False) -> Any:
    if (fused := self.indices[axis].subinfo) is None or not fused.extents:
        raise DeclinedError("no blocks")
    parts = _reshaped(self, pieces(self, axis), threads, _unfusing, axis % self.ndim)
    return self._modify_or_copy(**parts, inplace=inplace)


def _reshaped(array: Any, count: float, threads: int | None, planner: Any, *how: Any) -> Any:
    """The result's indices and blocks, from a copy of about so many pieces."""
    blocks = list(array.get_all_blocks())
    if type(array.get_any_array()) is np.ndarray:
        size = sum(map(attrgetter("size"), blocks))
        if size > _MOST_MEAN_ENTRIES * count:
            raise DeclinedError("large blocks")
    joined = Joined(blocks)
    plan: _Reshaping = planned(planner, [array], *how)
    joined.require_sizes([plan.size])
    (flat,), functions = joined.flats, joined.functions
    flat = plan.signs.apply(array, flat, functions, threads) if plan.signs else flat
    flat = functions.batched_copy(flat, plan.moves, size=plan.result.size, threads=threads)
    return {"indices": plan.result.indices, "blocks": plan.result.blocks(flat, functions)}


def _fusing(array: Any, groups: Any, has_signs: bool) -> _Reshaping:
    charges, sectors = Charges(*array.indices), array.sectors
    old = charges.table(sectors)
    # symmray works out the fused indices. For that it needs to see each subsector only once.
    classes = [distinct(old[:, list(group)]) for group in groups]
    examples = [[sectors[row] for row in firsts.tolist()] for firsts, _ in classes]
    sample = SimpleNamespace(
        sectors=list(dict.fromkeys(chain(*examples))),
        **{name: getattr(array, name) for name in ("duals", "indices", "symmetry")},
    )
    info = sparse.calc_fuse_block_info(sample, groups)
    _, _, order, first, before, after, _, indices, windows, fused = info
    charges.learn(indices)
    shapes = charges.shapes(old, array.indices)
    axes = [*before, *(group[0] for group in groups), *after]
    new, sides = old[:, axes], shapes[:, axes]
    starts = np.zeros_like(sides)
    for group, (shown, (_, kinds)) in enumerate(zip(examples, classes, strict=True)):
        if windows[group] is not None:
            axis = first + group
            rows = [
                (charges.numbers[sector[axis]], *windows[group][subsectors[group]])
                for _, sector, subsectors in map(fused.get, shown)
            ]
            new[:, axis], starts[:, axis], stops = np.array(rows)[kinds].T
            sides[:, axis] = stops - starts[:, axis]
    # The fused blocks come in the order of their first pieces, as symmray's do.
    leaders, owners = distinct(new)
    result, sizes = Result(charges, new[np.sort(leaders)], indices), shapes.prod(1)
    owners = leaders.argsort().argsort()[owners]
    wholes = result.like.shapes[owners], result.like.offsets[owners]
    moves, signs = Moves.fusing(shapes, starts_of(sizes), *wholes, starts, sides, order), None
    if has_signs:
        exchange = _fusing_exchange(array.duals, groups, list(order))
        signs = Signs(exchange, charges.parities(old, array.symmetry), shapes)
    return _Reshaping(moves, int(sizes.sum()), result, signs)


def _fusing_exchange(duals: Any, groups: Any, order: list[int]) -> Exchange:
    """A dual group counts as reversed, and its members that are not dual give their parities."""
    flipped: list[int] = []
    for group in groups:
        if duals[group[0]]:
            flipped += [axis for axis in group if not duals[axis]]
            start = order.index(group[0])
            order[start : start + len(group)] = group[::-1]
    return Exchange(tuple(order), tuple(flipped))


def _unfusing(array: Any, axis: int) -> _Reshaping:
    parts = array.indices[axis].subinfo
    charges = Charges(*array.indices, *parts.indices)
    old = charges.table(array.sectors)
    splits = [parts.splits.get(charge, ()) for charge in charges.numbers]
    subsectors, *bounds, _ = zip(*chain(*splits), strict=True)
    owners, rows = members(np.arange(len(splits)).repeat(list(map(len, splits))), old[:, axis])
    wholes, (start, stop) = charges.shapes(old, array.indices), np.array(bounds)[:, rows]
    sides, sizes = wholes[owners], wholes.prod(1)
    starts = np.zeros_like(sides)
    starts[:, axis], sides[:, axis] = start, stop - start
    new = np.hstack([old[owners, :axis], charges.table(subsectors)[rows], old[owners, axis + 1 :]])
    indices = (*array.indices[:axis], *parts.indices, *array.indices[axis + 1 :])
    result = Result(charges, new, indices)
    places = wholes[owners], starts_of(sizes)[owners], starts, sides
    moves = Moves.splitting(result.like.shapes, result.like.offsets, *places)
    return _Reshaping(moves, int(sizes.sum()), result)
