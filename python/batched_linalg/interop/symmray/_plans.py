"""Tables that fuse, unfuse and contract those of symmray's arrays that are dicts of blocks.

A sector is a block's key, with a charge per axis. An index maps an axis's charges to their sizes.
"""

from collections.abc import Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from symmray.sparse.sparse_array_common import calc_fuse_block_info

from ..._arrays.layout import Layout
from ..._base.types import Array, Integers
from ..._blocks.contraction import (
    Contraction,
    Matching,
    Tensor,
    expand_ranges,
    pair_count,
    row_keys,
)
from ..._blocks.copying import Copying
from ..._blocks.linear import Apply
from .._tables import fusing_table, splitting_table

_SECTOR_BYTES = 128
# With more products than this for each block, it is faster to fuse first.
_MOST_PRODUCTS_PER_BLOCK = 16


class SectorPlan(NamedTuple):
    step: "Copying | Padded | None"  # from the flat inputs to the result; None if it does not pay
    sizes: list[int]  # of the inputs
    layout: Any
    sectors: list[Any]
    indices: tuple[Any, ...]
    nbytes: int


class Alignment(NamedTuple):
    """For each of two arrays, which blocks meet one of the other's, and its indices then."""

    kept: list[bytes]
    indices: list[tuple[Any, ...]]
    nbytes: int


class Padded(NamedTuple):
    """A contraction whose result is followed by zeros, up to this `size`."""

    contraction: Contraction
    size: int

    @property
    def nbytes(self) -> int:
        return self.contraction.nbytes

    def apply(self, a: Array, b: Array, apply: Apply) -> Any:
        data: Any = self.contraction.apply(a, b, apply)
        return data if len(data) == self.size else np.pad(data, (0, self.size - len(data)))


class _Charges:
    """Numbers the charges, so that sectors become the rows of a table."""

    def __init__(self, *indices: Any) -> None:
        self.numbers: dict[Any, int] = {}
        self.learn(indices)

    def learn(self, indices: Sequence[Any]) -> None:
        for charge in chain.from_iterable(index.chargemap for index in indices):
            self.numbers.setdefault(charge, len(self.numbers))

    def table(self, sectors: Sequence[Any]) -> Integers:
        charges = map(self.numbers.__getitem__, chain.from_iterable(sectors))
        return np.fromiter(charges, np.int64).reshape(len(sectors), -1)

    def layout(self, table: Integers, indices: Sequence[Any]) -> Layout:
        sizes = [[index.chargemap.get(charge, 0) for charge in self.numbers] for index in indices]
        return Layout(np.array(sizes, np.int64)[np.arange(len(indices)), table])

    def narrowed(self, indices: Sequence[Any], table: Integers) -> list[Any]:
        """The indices without the charges that no row has."""
        result = []
        for index, column in zip(indices, table.T, strict=True):
            counts = np.bincount(column, minlength=len(self.numbers))
            absent = {charge for charge in index.charges if not counts[self.numbers[charge]]}
            result.append(index.drop_charges(absent) if absent else index)
        return result

    def plan(
        self,
        step: Copying | Padded,
        inputs: list[Layout],
        table: Integers,
        layout: Layout,
        indices: Any,
    ) -> SectorPlan:
        columns = np.fromiter(self.numbers, object)[table.T].tolist()
        sectors = list(zip(*columns, strict=True)) if columns else [()] * len(table)
        size = step.nbytes + _SECTOR_BYTES * (2 * len(table) + sum(map(len, inputs)))
        return SectorPlan(
            step, [given.reach for given in inputs], layout, sectors, tuple(indices), size
        )


def _classes(table: Integers) -> tuple[Integers, Integers]:
    """The first row of each kind, in the table's order, and the kind of each row."""
    _, firsts, kinds = np.unique(row_keys(table), return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[kinds]


def fusing(array: Any, groups: Any) -> SectorPlan:
    charges, sectors = _Charges(*array.indices), array.sectors
    old = charges.table(sectors)
    # symmray works out the fused indices. For that it needs to see each subsector only once.
    classes = [_classes(old[:, list(group)]) for group in groups]
    examples = [[sectors[row] for row in firsts.tolist()] for firsts, _ in classes]
    sample = SimpleNamespace(
        sectors=list(dict.fromkeys(chain(*examples))),
        **{name: getattr(array, name) for name in ("duals", "indices", "symmetry")},
    )
    _, _, order, first, before, after, _, indices, windows, fused = calc_fuse_block_info(
        sample, groups
    )
    charges.learn(indices)
    pieces = charges.layout(old, array.indices)
    axes = [*before, *(group[0] for group in groups), *after]
    new, sides = old[:, axes], pieces.shapes[:, axes]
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
    leaders, owners = _classes(new)
    wholes = charges.layout(new[leaders], indices)
    moves = fusing_table(pieces, list(order), wholes, owners, starts, sides)
    copy = Copying(moves, pieces.reach, wholes.reach)
    return charges.plan(copy, [pieces], new[leaders], wholes, indices)


def unfusing(array: Any, axis: int) -> SectorPlan:
    parts = array.indices[axis].subinfo
    charges = _Charges(*array.indices, *parts.indices)
    old = charges.table(array.sectors)
    splits = [parts.splits.get(charge, ()) for charge in charges.numbers]
    subsectors, *bounds, _ = zip(*chain(*splits), strict=True)
    counts, wholes = np.array(list(map(len, splits))), charges.layout(old, array.indices)
    owners, rows = expand_ranges((counts.cumsum() - counts)[old[:, axis]], counts[old[:, axis]])
    sides, (start, stop) = wholes.shapes[owners], np.array(bounds)[:, rows]
    starts = np.zeros_like(sides)
    starts[:, axis], sides[:, axis] = start, stop - start
    new = np.hstack([old[owners, :axis], charges.table(subsectors)[rows], old[owners, axis + 1 :]])
    indices = (*array.indices[:axis], *parts.indices, *array.indices[axis + 1 :])
    pieces = charges.layout(new, indices)
    moves = splitting_table(wholes, owners, starts, sides, pieces.offsets)
    return charges.plan(Copying(moves, wholes.reach, pieces.reach), [wholes], new, pieces, indices)


def contracting(a: Any, b: Any, how: Any) -> SectorPlan:
    """`how` has the four lists of axes that symmray passes, and whether it may fuse instead."""
    (left, inner_a, inner_b, right), may_fuse = map(list, how[:4]), how[4]
    charges = _Charges(*a.indices, *b.indices)
    A, B = charges.table(a.sectors), charges.table(b.sectors)
    declined = SectorPlan(None, [], None, [], (), _SECTOR_BYTES * (len(A) + len(B)))
    count = pair_count(A[:, inner_a], B[:, inner_b])
    if count == 0 or (may_fuse and count > _MOST_PRODUCTS_PER_BLOCK * (len(A) + len(B))):
        return declined
    matching = Matching(A[:, left], A[:, inner_a], B[:, inner_b], B[:, right])
    inputs = [charges.layout(A, a.indices), charges.layout(B, b.indices)]
    blocks = Tensor(inputs[0], left, inner_a), Tensor(inputs[1], right, inner_b)
    contraction = Contraction(matching, *blocks)
    if contraction.first_misfit():
        return declined
    indices = [*(a.indices[axis] for axis in left), *(b.indices[axis] for axis in right)]
    indices = charges.narrowed(indices, matching.labels)
    sectors, layout = matching.labels, contraction.layout
    if may_fuse and len(left) > 1 and len(right) > 1:
        zeros = _zero_sectors(a, inner_a, matching, len(left))
        if len(zeros):
            sectors = np.concatenate([sectors, zeros])
            layout = charges.layout(sectors, indices)
    plan = charges.plan(Padded(contraction, layout.reach), inputs, sectors, layout, indices)
    return plan._replace(
        nbytes=plan.nbytes + matching.nbytes + sum(given.nbytes for given in inputs)
    )


def _zero_sectors(a: Any, inner: list[int], matching: Matching, cut: int) -> Integers:
    """The sectors that get no product, but a block of zeros where symmray fuses first.

    They count: symmray subtracts only arrays with equal sectors. The first `cut` axes of the result
    are `a`'s, and such a row meets every column with the same charge on the fused inner axes.
    """
    rows, columns = matching.labels[:, :cut], matching.labels[:, cut:]
    (row_leaders, row_kinds), (column_leaders, _) = _classes(rows), _classes(columns)
    sectors, duals, symmetry = a.sectors, a.duals, a.symmetry
    fused = [
        symmetry.combine(*[symmetry.sign(sectors[block][axis], duals[axis]) for axis in inner])
        for block in matching.leaders[0][row_leaders].tolist()
    ]
    numbers: dict[Any, int] = {}
    row_charges = np.array([[numbers.setdefault(charge, len(numbers))] for charge in fused])
    column_charges = row_charges[row_kinds[column_leaders]]
    if pair_count(row_charges, column_charges) == len(rows):
        return matching.labels[:0]
    every = Matching(rows[row_leaders], row_charges, column_charges, columns[column_leaders]).labels
    keys, present = np.split(row_keys(np.concatenate([every, matching.labels])), [len(every)])
    return every[~np.isin(keys, present)]


def aligning(a: Any, b: Any, axes: Any) -> Alignment:
    charges = _Charges(*a.indices, *b.indices)
    A, B = charges.table(a.sectors), charges.table(b.sectors)
    keys = row_keys(np.concatenate([A[:, list(axes[0])], B[:, list(axes[1])]]))
    keys_a, keys_b = np.split(keys, [len(A)])
    kept = np.isin(keys_a, keys_b), np.isin(keys_b, keys_a)
    indices = map(charges.narrowed, (a.indices, b.indices), (A[kept[0]], B[kept[1]]))
    masks = [mask.tobytes() for mask in kept]
    return Alignment(masks, list(map(tuple, indices)), 4096 + _SECTOR_BYTES * len(keys))
