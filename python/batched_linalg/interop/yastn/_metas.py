"""YASTN's `meta`s, as copies and products on its flat arrays.

A block is given by its bounds in the flat array, and by its shape. Bounds are a start and a stop,
and since July 2026 mostly a slice.
"""

from collections.abc import Sequence
from itertools import chain, count
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from ...copies import Moves, batched_copy
from ...packed import Packed
from ...products import batched_matmul
from .._tables import Table, integers, row_major, starts_of

_ROW_BYTES = 400


def _ends(bounds: list[Any]) -> Table:
    are_slices = type(bounds[0]) is slice
    return integers(list(map(attrgetter("start", "stop"), bounds)) if are_slices else bounds)


def _column(meta: Any, column: int) -> list[Any]:
    return list(map(itemgetter(column), meta))


def bounds_in(meta: Any, column: int) -> Table:
    return _ends(_column(meta, column))


def _places(meta: Any, bounds: int, shape: int | None = None) -> tuple[Table, Table]:
    """The shapes and offsets in these columns. Without a `shape` the blocks are vectors."""
    starts, stops = bounds_in(meta, bounds).T
    shapes = (stops - starts)[:, None] if shape is None else integers(_column(meta, shape))
    if not np.array_equal(shapes.prod(1), stops - starts):
        raise ValueError("a block's bounds contradict its shape")
    return shapes, starts


def _packed(shapes: Table, offsets: Table) -> Packed[Any]:
    return Packed(np.broadcast_to(0.0, (offsets + shapes.prod(1)).max()), shapes, offsets)


def blocks_in(meta: Any, bounds: int, shape: int) -> Packed[Any]:
    return _packed(*_places(meta, bounds, shape))


def _windows(meta: Any, column: int) -> tuple[Table, Table]:
    """The starts and the sides, from bounds per axis."""
    ends = _ends(list(chain.from_iterable(_column(meta, column)))).reshape(len(meta), -1, 2)
    return ends[..., 0], ends[..., 1] - ends[..., 0]


def _transposes(shapes: Table, sources: Table, targets: Table, axes: Any = slice(None)) -> Moves:
    sides = shapes[:, axes]
    return Moves(sides, sources, row_major(shapes)[:, axes], targets, row_major(sides))


def _placing(sizes: Table, offsets: Table, size: int) -> Moves | None:
    """From blocks that lie back to back to these offsets in an array of this `size`."""
    if np.array_equal(offsets, starts_of(sizes)) and size == sizes.sum():
        return None
    return _transposes(sizes[:, None], starts_of(sizes), offsets)


def transposing(meta: Any, axes: Any) -> Moves:
    return _transposes(*_places(meta, 2, 3), bounds_in(meta, 0)[:, 0], list(axes))


def merging(meta: Any, order: Any, merged: Any = None) -> Moves:
    """Where the `merged` blocks stand apart, both tables' rows begin with their charges."""
    if merged is None:
        return Moves.fusing(*_places(meta, 2, 3), *_places(meta, 0, 1), *_windows(meta, 4), order)
    numbers = dict(zip(_column(merged, 0), count()))
    owners = np.fromiter(map(numbers.get, _column(meta, 0)), np.int64)
    shapes, offsets = _places(merged, 2, 1)
    wholes = shapes[owners], offsets[owners]
    return Moves.fusing(*_places(meta, 1, 2), *wholes, *_windows(meta, 3), order)


def unmerging(meta: Any) -> Moves:
    (shapes, offsets), (starts, sides) = _places(meta, 2, 3), _windows(meta, 4)
    strides, targets = row_major(shapes), bounds_in(meta, 0)[:, 0]
    return Moves(sides, offsets + (starts * strides).sum(1), strides, targets, row_major(sides))


def negating(bounds: Any, size: int) -> Moves:
    cuts = np.concatenate([[0], np.sort(_ends(list(bounds)), axis=None), [size]])
    sides, ones = np.diff(cuts)[:, None], np.ones((len(cuts) - 1, 1), np.int64)
    return Moves(sides, cuts[:-1], ones, cuts[:-1], ones, 1 - 2 * (np.arange(len(sides)) % 2))


class BlockProducts:
    """A row has the result, and the two factors."""

    def __init__(self, meta: Any, size: int) -> None:
        self._factors, self._pairs = [blocks_in(meta, 2, 3), blocks_in(meta, 4, 5)], None
        self._place(meta, size)

    def _place(self, meta: Any, size: int) -> None:
        sizes, offsets = _places(meta, 0)
        self._placing, self._size = _placing(sizes[:, 0], offsets, size), size
        self.nbytes = 8192 + 2 * _ROW_BYTES * len(meta)

    def apply(self, A: Any, B: Any, threads: int | None) -> Any:
        left, right = map(Packed.with_data, self._factors, (A, B))
        data = batched_matmul(left, right, pairs=self._pairs, threads=threads).data
        if self._placing is None:
            return data
        return batched_copy(data, self._placing, size=self._size, threads=threads)


class SumsOfProducts(BlockProducts):
    """A row has the result and all its pairs of transposed `blocks`, or since July 2026 one."""

    def __init__(self, meta: Any, size: int, orders: Any, blocks: Any) -> None:
        self._transposes, self._factors = [], []
        for rows, order in zip(blocks, orders, strict=True):
            shapes, offsets = _places(rows, 0, 1)
            targets = starts_of(shapes.prod(1))
            self._transposes.append(_transposes(shapes, offsets, targets, list(order)))
            self._factors.append(_packed(integers([row[2:] for row in rows]), targets))
        if len(meta[0]) == 3:
            terms = _column(meta, 2)
            pairs = integers(list(chain.from_iterable(terms)))
            sums = np.arange(len(terms)).repeat(list(map(len, terms)))
        else:
            pairs = integers(list(map(itemgetter(2, 3), meta)))
            _, firsts, sums = np.unique(bounds_in(meta, 0)[:, 0], True, True)
            meta = list(map(meta.__getitem__, firsts.tolist()))
        self._pairs = np.column_stack([pairs, sums])  # type: ignore[assignment]
        self._place(meta, size)
        self.nbytes += 4 * pairs.nbytes + sum(moves.nbytes for moves in self._transposes)

    def apply(self, A: Any, B: Any, threads: int | None) -> Any:
        pairs = zip((A, B), self._transposes, strict=True)
        A, B = (batched_copy(data, moves, threads=threads) for data, moves in pairs)
        return super().apply(A, B, threads)


class Scaling:
    """Both are laid out like the result, with the diagonal repeated, and multiplied entrywise."""

    def __init__(self, meta: Any, size: int, axis: int) -> None:
        (shapes, targets), self._size = _places(meta, 0, 2), size
        steps = np.zeros_like(shapes)
        steps[:, axis] = 1
        self._repeating = Moves(shapes, bounds_in(meta, 3)[:, 0], steps, targets, row_major(shapes))
        self._copying = _transposes(*_places(meta, 1), targets)
        self.nbytes = self._repeating.nbytes + self._copying.nbytes

    def apply(self, diagonal: Any, data: Any, threads: int | None) -> Any:
        factors = batched_copy(diagonal, self._repeating, size=self._size, threads=threads)
        return factors * batched_copy(data, self._copying, size=self._size, threads=threads)


class Factoring:
    """Where the blocks lie, and for each factor any moves that put its blocks in YASTN's order.

    `columns` of `meta` has the bounds of each factor.
    """

    def __init__(self, meta: Any, columns: Sequence[int], sizes: Sequence[int]) -> None:
        self.blocks, places = blocks_in(meta, 0, 1), [_places(meta, column) for column in columns]
        pairs = zip(places, sizes, strict=True)
        self.moves = [_placing(lengths[:, 0], offsets, size) for (lengths, offsets), size in pairs]
        self.nbytes = 16384 + 3 * _ROW_BYTES * len(meta)
