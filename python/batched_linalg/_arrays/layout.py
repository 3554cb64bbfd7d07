"""Where the blocks of a `Packed` lie in its flat array."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._base.cache import CACHE, Shelf, Variants
from .._base.types import Integers, Shape

# A layout's order, number of axes, shapes and offsets. torch.compile takes these for constants.
Identity: TypeAlias = tuple[str, int, bytes, bytes]

# No array has as many, and sums of floats below it are exact.
_MOST_ENTRIES = 2**52
_SHAPE_BYTES = 128  # as a tuple in a key, and in `shape_list`


def on_host(table: Any) -> ArrayLike:
    """A caller's table as NumPy can read it, also if it is a tensor on a GPU."""
    readable: ArrayLike = table.tolist() if hasattr(table, "is_cuda") else table
    return readable


def as_integers(given: object, name: str, ndim: int) -> Integers:
    """A caller's table, as a new array."""
    try:
        array = np.array(on_host(given), order="C")
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; give all the same") from None
    if array.shape == (0,):
        return np.zeros((0,) * ndim, np.int64)
    if array.ndim != ndim or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be a {ndim}-D array of 64-bit integers, not {array.dtype} {array.shape}"
        )
    if array.dtype == np.uint64:  # what would wrap around stays out of range
        array = np.minimum(array, np.uint64(2**63 - 1))
    return array.astype(np.int64, copy=False)


def dense_strides(shapes: Integers, order: str = "C") -> Integers:
    """The strides, in entries, of blocks without gaps."""
    strides, axes = np.ones_like(shapes), range(shapes.shape[1] - 1)
    for axis in axes if order == "F" else ():
        strides[:, axis + 1] = strides[:, axis] * shapes[:, axis]
    for axis in reversed(axes) if order == "C" else ():
        strides[:, axis] = strides[:, axis + 1] * shapes[:, axis + 1]
    return strides


def row_products(table: Integers, columns: Iterable[int]) -> Integers:
    """NumPy's own reduction along so short an axis takes several times as long."""
    products = np.ones(len(table), table.dtype)
    for column in columns:
        products *= table[:, column]
    return products


def row_keys(rows: Integers) -> Integers:
    """A number for each row, which orders them like `numpy.lexsort`. No entry may be negative."""
    radix, width = int(rows.max(initial=0)) + 1, rows.shape[1]
    if radix**width < 2**62:
        return rows @ radix ** np.arange(width, dtype=np.int64)
    return np.unique(rows[:, ::-1], axis=0, return_inverse=True)[1].reshape(-1)


def find_rows(wanted: Integers, table: Integers) -> Integers:
    """For each of the `wanted` rows, the first that is like it in the `table`, or -1."""
    keys, sought = np.split(row_keys(np.concatenate([table, wanted])), [len(table)])
    order = keys.argsort(kind="stable")
    found = np.append(order, -1)[keys.searchsorted(sought, sorter=order)]
    return np.where(np.append(keys, -1)[found] == sought, found, -1)


def expand_ranges(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """For each member of the ranges with these `starts` and `counts`: its range, and itself."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners]


def _checked_sizes(shapes: Integers, offsets: Integers | None) -> Integers:
    sizes = shapes.prod(1, dtype=float)
    starts = sizes.cumsum() - sizes if offsets is None else offsets
    ends = starts + sizes
    if ends.max(initial=0) < _MOST_ENTRIES and starts.min(initial=0) == shapes.min(initial=0) == 0:
        return np.asarray(sizes, np.int64)
    block = ((ends >= _MOST_ENTRIES) | (starts < 0) | (shapes < 0).any(1)).argmax()
    raise ValueError(
        f"block {block}, of shape {tuple(shapes[block].tolist())} at offset "
        f"{int(starts[block])}, lies in no array; check shapes and offsets"
    )


class Layout:
    """It never changes, so it keeps all that is worked out from it."""

    def __init__(
        self,
        shapes: Integers,
        offsets: Integers | None = None,
        order: str = "C",
        sizes: Integers | None = None,
    ) -> None:
        """`sizes`, the entries of each block, vouches for shapes that come from other layouts."""
        self.shapes, self.order = shapes, order
        self.sizes: Integers = _checked_sizes(shapes, offsets) if sizes is None else sizes
        ends = self.sizes.cumsum() if offsets is None else offsets + self.sizes
        self.offsets: Integers = ends - self.sizes if offsets is None else offsets
        self.shapes.flags.writeable = self.offsets.flags.writeable = False
        self.reach = int(ends.max(initial=0))  # the least length of an array that holds it
        self._records = Variants[bytes]()
        self.identity: Identity = order, shapes.shape[1], shapes.tobytes(), self.offsets.tobytes()

    def __len__(self) -> int:
        return len(self.identity[3]) // 8

    @property
    def nbytes(self) -> int:
        """With the strides, and the copies that `identity` and a cache's key hold."""
        return 2048 + 4 * self.shapes.nbytes + 3 * self.offsets.nbytes

    def __reduce__(self) -> tuple[object, ...]:
        return Layout, (self.shapes, self.offsets, self.order)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Layout) and self.identity == other.identity)

    def __hash__(self) -> int:
        return hash(self.identity)

    @functools.cached_property
    def shelf(self) -> Shelf:
        """For the plans that follow from this layout.

        A plan holds the layout of its result, and that the plans for the next call. Since equal
        layouts share a shelf, a loop that feeds results back closes this chain to a ring.
        """
        return CACHE.shared_shelf(self.identity)

    def holding_plans(self) -> Self:
        """For a result. It may be fed back only after the equal layout of the input has gone."""
        self.shelf = CACHE.shared_shelf(self.identity)
        return self

    def densely(self) -> "Layout":
        """The same blocks, back to back."""
        return self if self.is_back_to_back else Layout(self.shapes, None, self.order, self.sizes)

    def repeated(self, times: int) -> "Layout":
        """The blocks of a dense layout, so many `times` in a row."""
        return Layout(
            np.tile(self.shapes, (times, 1)), None, self.order, np.tile(self.sizes, times)
        )

    @functools.cached_property
    def strides(self) -> Integers:
        return dense_strides(self.shapes, self.order)

    @functools.cached_property
    def is_back_to_back(self) -> bool:
        return np.array_equal(self.offsets + self.sizes, self.sizes.cumsum())

    @functools.cached_property
    def shape_list(self) -> list[Shape]:
        """Equal shapes share a tuple, which spares memory and the garbage collector's time."""
        if not self.shapes.size:
            return [()] * len(self)
        shapes = list(zip(*self.shapes.T.tolist(), strict=True))
        return list(map(dict[Shape, Shape]().setdefault, shapes, shapes))

    def records(self, step: int) -> bytes:
        """The core's table of these vectors or matrices, for entries `step` bytes apart."""
        if (records := self._records.get(step)) is None:
            # Offset, rows, columns, and their strides. Filling by columns is the fastest way.
            table = np.empty((len(self), 5), np.int64)
            rows, cols = (*self.shapes.T, 1)[:2]
            table[:, 0], table[:, 1], table[:, 2] = self.offsets * step, rows, cols
            table[:, 3] = cols * step if self.order == "C" else step
            table[:, 4] = (
                0 if self.shapes.shape[1] == 1 else step if self.order == "C" else rows * step
            )
            records = self._records.add(step, table.tobytes())
        return records


class Recalled(Layout):
    """A layout that torch.compile can make, since only its first use calls NumPy."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    def __getattr__(self, name: str) -> Any:
        return getattr(recall(self.identity), name)


def recall(identity: Identity) -> Layout:
    def make() -> Layout:
        order, axes, *tables = identity
        shapes, offsets = (np.frombuffer(table, np.int64) for table in tables)
        return Layout(shapes.reshape(len(offsets), axes), offsets, order)

    return CACHE.made(identity, make)


def back_to_back(shapes: Sequence[Shape], ndim: int, times: int = 1) -> Layout:
    """The layout of blocks with these shapes, so many `times` in a row."""
    key = ("layout", tuple(shapes), ndim, times)
    layout: Layout | None = CACHE.get(key)
    if layout is None:
        table = np.array(shapes, np.int64).reshape(len(shapes), ndim)
        layout = Layout(np.tile(table, (times, 1)))
        CACHE.put(key, layout, layout.nbytes + _SHAPE_BYTES * len(shapes))
    return layout


@functools.lru_cache(maxsize=1024)
def vector(size: int) -> Layout:
    """The layout with one block, which is the array's start."""
    return Layout(np.array([[size]]))
