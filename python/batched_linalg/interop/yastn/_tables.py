"""YASTN's `meta`, as copies and products on its flat arrays.

Each function serves the back end's function of that name. A block is given
by its (start, stop) in the flat array, and by its shape.
"""

from collections.abc import Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.layout import Layout
from ..._base.types import Array, Integers
from ..._blocks.copying import Copying, block_copies, move_table
from ..._blocks.linear import Apply, Linear
from ..._blocks.products import Products, ProductTable
from .._tables import fusing_table, integers, splitting_table


def _layout(meta: Any, bounds: int, shape: int | None = None) -> Layout:
    """The blocks that these columns describe. Without a `shape` they are vectors."""
    starts, stops = integers(meta, bounds).T
    shapes = (stops - starts)[:, None] if shape is None else integers(meta, shape)
    layout = Layout(shapes, starts.copy())
    if not np.array_equal(layout.sizes, stops - starts):
        raise ValueError("a block's bounds contradict its shape")
    return layout


def _windows(meta: Any, column: int) -> tuple[Integers, Integers]:
    """The starts and the sides, from a (start, stop) per axis."""
    ends = integers(meta, column, depth=2)
    return ends[:, ::2], ends[:, 1::2] - ends[:, ::2]


def transpose(meta: Any, axes: Any, size: int) -> Copying:
    return block_copies(_layout(meta, 2, 3), _layout(meta, 0, 1), size, list(axes))


def transpose_and_merge(meta: Any, order: Any, size: int, merged: Any) -> Copying:
    """The rows of `meta` and of the `merged` blocks begin with the latter's charges."""
    numbers = dict(zip(map(itemgetter(0), merged), count()))
    owners = np.fromiter(map(numbers.get, map(itemgetter(0), meta)), np.int64)
    pieces, wholes = _layout(meta, 1, 2), _layout(merged, 2, 1)
    table = fusing_table(pieces, list(order), wholes, owners, *_windows(meta, 3))
    return Copying(table, pieces.reach, size)


def unmerge(meta: Any, size: int) -> Copying:
    wholes, targets = _layout(meta, 2, 3), integers(meta, 0)[:, 0]
    table = splitting_table(wholes, slice(None), *_windows(meta, 4), targets)
    return Copying(table, wholes.reach, size)


def negate_blocks(bounds: Any, size: int) -> Copying:
    cuts = np.concatenate([[0], integers(sorted(bounds)).ravel(), [size]])
    sides, ones = np.diff(cuts)[:, None], np.ones((len(cuts) - 1, 1), np.int64)
    signs = 1.0 - 2 * (np.arange(len(sides)) % 2)
    return Copying(move_table(sides, cuts[:-1], ones, cuts[:-1], ones), size, size, signs)


def dot(meta: Any) -> Products:
    return Products((_layout(meta, 2, 3), _layout(meta, 4, 5)), ProductTable(), _layout(meta, 0, 1))


class Chain(NamedTuple):
    """A copy of each of two arrays, and then their products, or else their entrywise product."""

    copies: Sequence[Copying]
    products: Products | None

    @property
    def nbytes(self) -> int:
        steps: list[Linear | None] = [*self.copies, self.products]
        return sum(step.nbytes for step in steps if step is not None)

    def apply(self, a: Array, b: Array, apply: Apply) -> Array:
        a, b = apply(self.copies[0], a), apply(self.copies[1], b)
        return a * b if self.products is None else apply(self.products, a, b)


def transpose_dot_sum(meta: Any, *others: Any) -> Chain:
    """`others` has the order of A's axes and of B's, and then the blocks of each."""
    copies, matrices = [], []
    for blocks, order in zip(others[2:], map(list, others[:2]), strict=True):
        source = _layout(blocks, 0, 1)
        target = Layout(source.shapes[:, order])
        copies.append(block_copies(source, target, target.reach, order))
        matrices.append(Layout(integers([row[2:] for row in blocks])))
    terms = list(map(itemgetter(2), meta))
    sums = np.arange(len(terms)).repeat(list(map(len, terms)))
    pairs = np.column_stack([integers([terms], depth=3).reshape(-1, 2), sums])
    return Chain(copies, Products(matrices, ProductTable(pairs), _layout(meta, 0, 1)))


def dot_diag(meta: Any, size: int, axis: int) -> Chain:
    """Both are laid out like the result, with the diagonal repeated, and multiplied entrywise."""
    target, source, vectors = _layout(meta, 0, 2), _layout(meta, 1, 2), _layout(meta, 3)
    steps = np.zeros_like(target.shapes)
    steps[:, axis] = 1
    table = move_table(target.shapes, vectors.offsets, steps, target.offsets, target.strides)
    copies = Copying(table, vectors.reach, size), block_copies(source, target, size)
    return Chain(copies, None)


class Factoring:
    """Where the blocks lie, and for each factor any copy that puts its blocks in YASTN's order.

    `columns` of `meta` has the bounds of each factor.
    """

    def __init__(self, meta: Any, columns: Sequence[int], sizes: Sequence[int]) -> None:
        self.blocks, targets = _layout(meta, 0, 1), [_layout(meta, column) for column in columns]
        self.copies = [
            None
            if target.is_back_to_back and target.reach == size
            else block_copies(Layout(target.shapes), target, size)
            for target, size in zip(targets, sizes, strict=True)
        ]
        self.nbytes = 16384 + 1024 * len(meta)
