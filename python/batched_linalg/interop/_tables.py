"""Tables of integers with a row per block, with no Python code per block."""

import math
from collections.abc import Callable, Iterable, Sized
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = NDArray[np.int64]


def integers(rows: Sized, entries: Iterable[Any] | None = None) -> Table:
    """From tuples of one length, or from the `entries` of so many `rows`."""
    nested: Any = rows
    flat = chain.from_iterable(nested) if entries is None else entries
    return np.fromiter(flat, np.int64).reshape(len(rows), -1)


def starts_of(sizes: Table) -> Table:
    """Of pieces that lie back to back."""
    starts: Table = sizes.cumsum() - sizes
    return starts


def row_major(shapes: Table) -> Table:
    """The strides of blocks without gaps."""
    strides = np.ones_like(shapes)
    np.cumprod(shapes[:, :0:-1], axis=1, out=strides[:, -2::-1])
    return strides


def sort_keys(rows: Table) -> Table:
    """A number for each row, in the order of tuples. No entry may be negative."""
    counts = (rows.max(0, initial=0) + 1).tolist()
    if math.prod(counts) < 2**62:
        return rows @ row_major(np.array([counts], np.int64)).reshape(-1)
    return np.unique(rows, axis=0, return_inverse=True)[1].reshape(-1)


def distinct(rows: Table) -> tuple[Table, Table]:
    """The first row of each kind, in the order of tuples, and the kind of each row."""
    return np.unique(sort_keys(rows), return_index=True, return_inverse=True)[1:]


def members(groups: Table, wanted: Table) -> tuple[Table, Table]:
    """All pairs (i, j), in ascending order, where `wanted[i]` equals `groups[j]`."""
    order = groups.argsort(kind="stable")
    starts, stops = (groups[order].searchsorted(wanted, side) for side in ("left", "right"))
    i = np.arange(len(wanted)).repeat(stops - starts)
    return i, order[np.arange(len(i)) + (starts - starts_of(stops - starts))[i]]


def lacking_blocks(labels: Table, cut: int, charges: Callable[[Table], Any]) -> Table:
    """The blocks of a product that get no term, but zeros where a library fuses it to a matrix.

    The first `cut` axes of these `labels` are the rows. `charges` gives a row of numbers for each
    of some rows, and a row meets every column that goes with its charge.
    """
    (rows, row_kinds), (columns, column_kinds) = map(distinct, np.split(labels, [cut], axis=1))
    found = np.asarray(charges(labels[rows, :cut]), np.int64).reshape(len(rows), -1)
    row_charges = distinct(found - found.min(initial=0))[1]
    i, j = members(row_charges[row_kinds[columns]], row_charges)
    if len(i) == len(labels):
        return labels[:0]
    lacks = ~np.isin(i * len(columns) + j, row_kinds * len(columns) + column_kinds)
    return np.hstack([labels[rows[i[lacks]], :cut], labels[columns[j[lacks]], cut:]])
