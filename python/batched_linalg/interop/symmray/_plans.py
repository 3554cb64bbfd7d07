"""Tables that fuse, unfuse and contract those of symmray's arrays that are dicts of blocks.

A sector is a block's key, with a charge per axis. An index maps an axis's charges to their sizes.
"""

from collections.abc import Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from symmray.sparse.sparse_array_common import calc_fuse_block_info

from ..._arrays.layout import Layout, expand_ranges, find_rows, row_keys
from ..._base.types import Array, Integers
from ..._blocks.contracting import Contracting, Indexed, Wiring
from ..._blocks.copying import Copying
from ..._blocks.linear import Apply
from .._tables import fusing_table, splitting_table

_SECTOR_BYTES = 128
_PLAN_GROWTH = 3  # about what the core's plan adds to a contraction's own tables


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

    contracting: Contracting
    size: int

    @property
    def nbytes(self) -> int:
        return _PLAN_GROWTH * self.contracting.nbytes

    def apply(self, a: Array, b: Array, apply: Apply) -> Any:
        data: Any = apply(self.contracting, a, b)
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

    def sizes(self, indices: Sequence[Any]) -> Integers:
        """A row for each index."""
        sizes = [[index.chargemap.get(charge, 0) for charge in self.numbers] for index in indices]
        return np.array(sizes, np.int64).reshape(len(indices), len(self.numbers))

    def layout(self, table: Integers, indices: Sequence[Any]) -> Layout:
        return Layout(self.sizes(indices)[np.arange(len(indices)), table])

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
    sizes, of_b = charges.sizes(a.indices), charges.sizes(b.indices)
    # Either side may have charges that the other lacks.
    ours, theirs = sizes[inner_a], of_b[inner_b]
    meeting = find_rows(A[:, inner_a], B[:, inner_b])
    if ((ours != theirs) & (ours * theirs > 0)).any() or (meeting < 0).all():
        return declined
    sizes[inner_a] = np.maximum(ours, theirs)
    # The indices count a's axes, and then b's free ones.
    in_b = np.empty(b.ndim, np.int64)
    in_b[inner_b], in_b[right] = inner_a, a.ndim + np.arange(len(right))
    inputs = [charges.layout(A, a.indices), charges.layout(B, b.indices)]
    operands = [Indexed(range(a.ndim), A, inputs[0]), Indexed(in_b.tolist(), B, inputs[1])]
    step = Contracting(Wiring([*sizes, *of_b[right]], operands, [*left, *in_b[right].tolist()]))
    indices = [*(a.indices[axis] for axis in left), *(b.indices[axis] for axis in right)]
    sectors, layout = step.result
    indices = charges.narrowed(indices, sectors)
    if may_fuse and len(left) > 1 and len(right) > 1:
        zeros = _zero_sectors(a, inner_a, A[:, left], sectors)
        if len(zeros):
            sectors = np.concatenate([sectors, zeros])
            layout = charges.layout(sectors, indices)
    return charges.plan(Padded(step, layout.reach), inputs, sectors, layout, indices)


def _zero_sectors(a: Any, inner: list[int], free: Integers, present: Integers) -> Integers:
    """The sectors that get no product, but a block of zeros where symmray fuses first.

    They count: symmray subtracts only arrays with equal sectors. The result's first axes are `a`'s
    `free` ones, and such a row meets every column with the same charge on the fused inner axes.
    """
    rows, columns = np.split(present, [free.shape[1]], axis=1)
    (row_leaders, row_kinds), (column_leaders, _) = _classes(rows), _classes(columns)
    sectors, duals, symmetry = a.sectors, a.duals, a.symmetry
    fused = [
        symmetry.combine(*[symmetry.sign(sectors[block][axis], duals[axis]) for axis in inner])
        for block in find_rows(rows[row_leaders], free).tolist()
    ]
    numbers: dict[Any, int] = {}
    row_charges = np.array([numbers.setdefault(charge, len(numbers)) for charge in fused])
    column_charges = row_charges[row_kinds[column_leaders]]
    counts = np.bincount(column_charges, minlength=len(numbers))
    if counts[row_charges].sum() == len(present):
        return present[:0]
    i, j = expand_ranges((counts.cumsum() - counts)[row_charges], counts[row_charges])
    partners = column_leaders[column_charges.argsort(kind="stable")[j]]
    every = np.hstack([rows[row_leaders[i]], columns[partners]])
    return every[find_rows(every, present) < 0]


def aligning(a: Any, b: Any, axes: Any) -> Alignment:
    charges = _Charges(*a.indices, *b.indices)
    A, B = charges.table(a.sectors), charges.table(b.sectors)
    keys = row_keys(np.concatenate([A[:, list(axes[0])], B[:, list(axes[1])]]))
    keys_a, keys_b = np.split(keys, [len(A)])
    kept = np.isin(keys_a, keys_b), np.isin(keys_b, keys_a)
    indices = map(charges.narrowed, (a.indices, b.indices), (A[kept[0]], B[kept[1]]))
    masks = [mask.tobytes() for mask in kept]
    return Alignment(masks, list(map(tuple, indices)), 4096 + _SECTOR_BYTES * len(keys))
