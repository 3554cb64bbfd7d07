"""A contraction of block-sparse tensors as tables: which blocks meet, and where each result lies.

Labels are integers here, a row per block. Building the tables loops over no block in Python.
"""

from typing import NamedTuple

import numpy as np

from .._arrays.layout import Layout, dense_strides, row_products
from .._base.types import Array, Integers
from .copying import Copying, move_table
from .linear import Apply
from .products import AS_IS, TRANSPOSE, Form, Products, ProductTable


class Tensor(NamedTuple):
    """A tensor's blocks, in C order, with the axes that stay and those that are contracted."""

    layout: Layout
    free: list[int]
    inner: list[int]


def row_keys(rows: Integers) -> Integers:
    """A number for each row, which orders them like `numpy.lexsort` of their columns."""
    radix, width = int(rows.max(initial=0)) + 1, rows.shape[1]
    if radix**width < 2**62:
        return rows @ radix ** np.arange(width, dtype=np.int64)
    return np.unique(rows[:, ::-1], axis=0, return_inverse=True)[1].reshape(-1)


def expand_ranges(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """For each member of the ranges with these `starts` and `counts`: its range, and itself."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]


def _ranks(keys: Integers) -> Integers:
    return np.sort(keys).searchsorted(keys)


def pair_count(inner_a: Integers, inner_b: Integers) -> int:
    """How many pairs of blocks have equal labels on the contracted axes."""
    keys_a, keys_b = np.split(row_keys(np.concatenate([inner_a, inner_b])), [len(inner_a)])
    keys_b.sort()
    return int((keys_b.searchsorted(keys_a, "right") - keys_b.searchsorted(keys_a)).sum())


class Matching:
    """What follows from the labels alone, which must not be negative.

    The result's blocks are sorted by their labels, with the last axis the most significant.
    """

    def __init__(
        self, free_a: Integers, inner_a: Integers, inner_b: Integers, free_b: Integers
    ) -> None:
        keys = row_keys(np.concatenate([inner_a, inner_b]))
        keys_a, keys_b = keys[: len(inner_a)], keys[len(inner_a) :]
        by_key = keys_b.argsort(kind="stable")
        first, last = (keys_b.searchsorted(keys_a, side, by_key) for side in ("left", "right"))
        i, places = expand_ranges(first, last - first)
        j = by_key[places]
        results = _ranks(row_keys(free_b))[j] * len(keys_a) + _ranks(row_keys(free_a))[i]
        _, leaders, k = np.unique(results, return_index=True, return_inverse=True)
        self.leaders = i[leaders], j[leaders]  # a pair for each block of the result
        self.labels = np.concatenate(
            [free_a.take(i[leaders], 0), free_b.take(j[leaders], 0)], axis=1
        )
        # `pairs` counts only the blocks that meet another.
        used = last > first, np.bincount(j, minlength=len(keys_b)) > 0
        self.used = used[0].nonzero()[0], used[1].nonzero()[0]
        self.pairs = np.column_stack([used[0].cumsum()[i] - 1, used[1].cumsum()[j] - 1, k])
        self.nbytes = 2048 + self.pairs.nbytes + 2 * self.labels.nbytes + 64 * len(keys)


def _matrices(rows: Integers, columns: Integers, offsets: Integers | None = None) -> Layout:
    return Layout(np.array([rows, columns]).T, offsets, sizes=rows * columns)


def _as_matrices(
    tensor: Tensor, used: Integers, is_left: bool
) -> tuple[Copying | None, Layout, Form]:
    """Any copy that it takes to make matrices of the `used` blocks; those; and their form."""
    rows, columns = (tensor.free, tensor.inner) if is_left else (tensor.inner, tensor.free)
    order, shapes, offsets = rows + columns, tensor.layout.shapes, tensor.layout.offsets
    if len(used) < len(shapes):
        shapes, offsets = shapes.take(used, axis=0), offsets[used]
    sides = row_products(shapes, rows), row_products(shapes, columns)
    if order == sorted(order):
        return None, _matrices(*sides, offsets), AS_IS
    # The kernel reads a transposed left factor in place, but would copy a right one for each use.
    if is_left and columns + rows == sorted(order):
        return None, _matrices(*sides[::-1], offsets), TRANSPOSE
    matrices, strides, shapes = _matrices(*sides), dense_strides(shapes)[:, order], shapes[:, order]
    table = move_table(shapes, offsets, strides, matrices.offsets, dense_strides(shapes))
    return Copying(table, tensor.layout.reach, matrices.reach), matrices, AS_IS


class Contraction:
    def __init__(self, matching: Matching, a: Tensor, b: Tensor) -> None:
        # The contracted axes may come in any order. One in which a tensor has them spares its copy.
        lead = a.inner if a.layout.reach >= b.layout.reach else b.inner
        order = sorted(range(len(lead)), key=lead.__getitem__)
        a, b = (tensor._replace(inner=[tensor.inner[i] for i in order]) for tensor in (a, b))
        self.matching, self.tensors = matching, (a, b)
        shapes, sides = [], []
        for tensor, leaders in zip((a, b), matching.leaders, strict=True):
            shapes.append(tensor.layout.shapes.take(tensor.free, axis=1).take(leaders, axis=0))
            sides.append(row_products(tensor.layout.shapes, tensor.free)[leaders])
        output = _matrices(*sides)
        self.layout = Layout(np.concatenate(shapes, axis=1), output.offsets, sizes=output.sizes)
        steps = map(_as_matrices, (a, b), matching.used, (True, False))
        self._copies, matrices, forms = zip(*steps, strict=True)
        self._products = Products(matrices, ProductTable(matching.pairs, forms), output)
        copies = sum(copy.nbytes for copy in self._copies if copy is not None)
        self.nbytes: int = self._products.nbytes + self.layout.nbytes + copies

    def first_misfit(self) -> tuple[int, int] | None:
        """A pair of blocks whose sides contradict each other's, or those of their sum."""
        (a, b), (i, j, k), used = self.tensors, self.matching.pairs.T, self.matching.used
        i, j = used[0][i], used[1][j]
        left, right = a.layout.shapes[i], b.layout.shapes[j]
        result = np.concatenate([left[:, a.free], right[:, b.free]], axis=1)
        wrong = (left[:, a.inner] != right[:, b.inner]).any(1)
        wrong |= (result != self.layout.shapes[k]).any(1)
        return (int(i[wrong.argmax()]), int(j[wrong.argmax()])) if wrong.any() else None

    def apply(self, a: Array, b: Array, apply: Apply) -> Array:
        """From the flat arrays of the two tensors to that of the result."""
        left, right = self._copies
        a = a if left is None else apply(left, a)
        b = b if right is None else apply(right, b)
        return apply(self._products, a, b)
