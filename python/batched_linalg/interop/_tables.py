"""From the libraries' nested tuples to tables of moves, with no Python code per block."""

from collections.abc import Collection, Iterable
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from .._arrays.layout import Layout, dense_strides
from .._base.types import Integers
from .._blocks.copying import move_table


def integers(rows: Collection[Any], column: int | None = None, depth: int = 1) -> Integers:
    """A row for each of `rows`, or for that `column` of each: tuples nested `depth` deep."""
    entries: Iterable[Any] = rows if column is None else map(itemgetter(column), rows)
    for _ in range(depth):
        entries = chain.from_iterable(entries)
    return np.fromiter(entries, np.int64).reshape(len(rows), -1)


def fusing_table(
    pieces: Layout, order: Any, wholes: Layout, owners: Integers, starts: Integers, sides: Integers
) -> Integers:
    """Moves that put each piece into a window of the whole that owns it.

    The piece's axes are taken in this `order` and reshaped to the window's `sides`.
    """
    is_long = (pieces.shapes != 1).any(0)
    order = [axis for axis in order if is_long[axis]]
    shapes, strides = pieces.shapes[:, order], wholes.strides[owners]
    # An axis of the piece lies within the outermost axis of the window that steps no further.
    steps, window_steps = dense_strides(shapes), np.maximum(dense_strides(sides), 1)
    target_strides = np.zeros_like(shapes)
    for axis in reversed(range(sides.shape[1])):
        step = window_steps[:, axis, None]
        np.copyto(target_strides, steps // step * strides[:, axis, None], where=steps >= step)
    targets = wholes.offsets[owners] + (starts * strides).sum(1)
    return move_table(shapes, pieces.offsets, pieces.strides[:, order], targets, target_strides)


def splitting_table(
    wholes: Layout,
    owners: Any,
    starts: Integers,
    sides: Integers,
    targets: Integers,
    order: Any = slice(None),
) -> Integers:
    """Moves that take windows of the wholes out, each to its target, with its axes in `order`."""
    strides = wholes.strides[owners]
    sources, shapes = wholes.offsets[owners] + (starts * strides).sum(1), sides[:, order]
    return move_table(shapes, sources, strides[:, order], targets, dense_strides(shapes))
