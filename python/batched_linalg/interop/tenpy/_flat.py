"""TeNPy arrays whose blocks lie in one flat array, until somebody asks for them.

An array object per block costs more than multiplying a small block, and most results of a
contraction only enter the next one.

Any number of threads may read an array. So reading never reorders its blocks, and the two things
that it may do, `Storage.share` and `as_plain`, keep it whole at every step and may happen twice.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from tenpy.linalg.np_conserved import Array
from tenpy.tools import optimization

from ..._arrays.layout import Layout, row_keys
from ..._arrays.numpy import NUMPY
from ..._base.cache import CACHE
from ..._base.types import Integers
from ..._blocks.copying import Copying, block_copies
from ..._eager.multilinear import apply_linear

_DTYPE = attrgetter("dtype")


class FlatBlocks(NamedTuple):
    data: Any
    layout: Layout
    order: list[int]  # for each of the array's axes, the one of the layout

    def in_order(self, blocks: Any = None) -> "FlatBlocks":
        """With the axes as the array has them, and its `blocks` in this order, if given."""
        data, old, order = self
        plain = sorted(order)
        if order == plain and blocks is None:
            return self

        def plan() -> Reshape:
            source = old if blocks is None else Layout(old.shapes[blocks], old.offsets[blocks])
            new = Layout(source.shapes[:, order])
            return Reshape(block_copies(source, new, new.reach, order), new)

        key = ("order", old, blocks is None or blocks.tobytes(), *order)
        reshape: Reshape = CACHE.made(key, plan)
        return reshape(data, 1)


class Reshape(NamedTuple):
    copy: Copying
    layout: Layout
    sectors: Any = None

    @property
    def nbytes(self) -> int:
        return self.copy.nbytes + 2 * self.layout.nbytes

    def __call__(self, data: Any, threads: int) -> FlatBlocks:
        plain = list(range(self.layout.shapes.shape[1]))
        return FlatBlocks(apply_linear(self.copy, data, threads=threads), self.layout, plain)


class Storage:
    """Holds an array's `FlatBlocks`. An array that changes its shape or order gets a new one."""

    def __init__(self, flat: FlatBlocks) -> None:
        self.flat = flat

    @property
    def is_shared(self) -> bool:
        """Whether others may see the memory, so that the entries have to stay where they are."""
        return "_shared" in vars(self)

    def share(self) -> FlatBlocks:
        """The memory that views and shallow copies get, with any transposition carried out."""
        # Of threads that get here at once, `setdefault` gives all the first one's result.
        shared: FlatBlocks = vars(self).setdefault("_shared", self.flat.in_order())
        self.flat = shared
        return shared


def block_shapes(legs: list[Any], sectors: Any) -> Any:
    shapes = np.empty(sectors.shape, np.int64)
    for axis, leg in enumerate(legs):
        shapes[:, axis] = leg.get_block_sizes()[sectors[:, axis]]
    return shapes


def flat_of(array: Any) -> FlatBlocks:
    """The flat form that the array has, or else a copy in that form."""
    storage: Storage | None = vars(array).get("_storage")
    if storage is not None:
        return storage.flat
    key = ("layout", array._qdata.tobytes(), *[leg.slices.tobytes() for leg in array.legs])
    layout = CACHE.made(key, lambda: Layout(block_shapes(array.legs, array._qdata)))
    data = joined(array)
    if len(data) != layout.reach:
        raise ValueError("the blocks of a TeNPy array contradict its legs; see its test_sanity()")
    return FlatBlocks(data, layout, list(range(array.rank)))


def joined(array: Any) -> Any:
    blocks = array._data
    if len(set(map(_DTYPE, blocks))) > 1:
        return np.concatenate(blocks, axis=None)
    return NUMPY.concatenate(blocks)


def make_flat(array: Any, flat: FlatBlocks) -> Any:
    """Give the array these blocks in place of its own."""
    if type(array) in (Array, FlatArray):
        array.__class__, array._storage = FlatArray, Storage(flat)
        vars(array).pop("_data", None)
    else:  # a user's class has to stay
        array._data = NUMPY.views(*flat.in_order()[:2])
    return array


def like(array: Any, flat: FlatBlocks, **changes: Any) -> Any:
    """A new array, without the checks of TeNPy's constructor."""
    new = object.__new__(FlatArray)
    state = new.__dict__
    state.update(vars(array), legs=list(array.legs), _labels=list(array._labels))
    state.update(changes, dtype=flat.data.dtype, _storage=Storage(flat))
    state.pop("_data", None)
    if "legs" in changes:
        new._set_shape()
    return new


def keeps_dtype(array: Any, number: Any, *dtypes: Any) -> bool:
    return bool(np.isscalar(number) and np.result_type(array.dtype, *dtypes, number) == array.dtype)


def as_plain(array: Any) -> Any:
    """Turn a `FlatArray` into TeNPy's own class, with views of its memory for blocks."""
    state = vars(array)
    if (storage := state.get("_storage")) is not None:
        state.setdefault("_data", NUMPY.views(*storage.share()[:2]))
        state.pop("_storage", None)
    array.__class__ = Array
    return array


def _sorted(array: Any) -> tuple[Integers, FlatBlocks]:
    """The array's `_qdata` and blocks in TeNPy's order, which may be a copy."""
    if array._qdata_sorted:
        return array._qdata, flat_of(array).in_order()
    blocks = row_keys(array._qdata).argsort()
    return array._qdata[blocks], flat_of(array).in_order(blocks)


def aligned(a: Any, b: Any) -> tuple[Any, Any] | None:
    """If both have the same blocks, their entries in one order, for reading."""
    if a._qdata.shape != b._qdata.shape:
        return None
    if a._qdata.tobytes() == b._qdata.tobytes():
        left, right = flat_of(a), flat_of(b)
        if left.order != right.order:
            left, right = left.in_order(), right.in_order()
    else:
        (sectors_a, left), (sectors_b, right) = _sorted(a), _sorted(b)
        if sectors_a.tobytes() != sectors_b.tobytes():
            return None
    return (left.data, right.data) if left.layout == right.layout else None


def sorted_copy(array: Any) -> Any:
    """For TeNPy's sums, which would sort the array that they only read."""
    copy = array.copy(deep=False)
    copy.isort_qdata()
    return copy


class FlatArray(Array):  # type: ignore[misc]
    """Turns into a plain `Array` as soon as its `_data` is read or written.

    Another thread's reading may do that in the middle of a method that reads.
    """

    legs: list[Any]
    _labels: list[Any]
    _qdata: Integers
    _qdata_sorted: bool
    _storage: Storage

    @property
    def _data(self) -> Any:
        return vars(as_plain(self))["_data"]

    @_data.setter
    def _data(self, blocks: Any) -> None:
        state = self.__dict__
        state["_data"] = blocks
        state.pop("_storage", None)
        self.__class__ = Array

    @property
    def stored_blocks(self) -> int:
        return len(self._qdata)

    def copy(self, deep: bool = True) -> Any:
        if (storage := vars(self).get("_storage")) is None:
            return as_plain(self).copy(deep)
        if deep:
            data, layout, order = storage.flat
            flat = FlatBlocks(data.copy(), layout, order)
            return like(self, flat, _qdata=self._qdata.copy(), qtotal=self.qtotal.copy())
        copy = like(self, storage.share())
        copy._storage = storage
        return copy

    def itranspose(self, axes: Any = None) -> Any:
        plain = list(range(self.rank))
        order = plain[::-1] if axes is None else self.get_leg_indices(axes)
        if sorted(order) != plain:
            return as_plain(self).itranspose(axes)  # for TeNPy's error
        if order != plain:
            data, layout, stored = self._storage.flat
            turned = FlatBlocks(data, layout, [stored[axis] for axis in order])
            # TeNPy's transposition copies, after which a shallow copy no longer shares blocks.
            self._storage = Storage(turned.in_order() if self._storage.is_shared else turned)
            self.legs = [self.legs[axis] for axis in order]
            self._labels = [self._labels[axis] for axis in order]
            self._qdata, self._qdata_sorted = self._qdata.take(order, axis=1), False
            self._set_shape()
        return self

    def isort_qdata(self) -> None:
        """This also carries out a pending transposition."""
        if not self._storage.is_shared:
            self._qdata, flat = _sorted(self)
            self._storage, self._qdata_sorted = Storage(flat), True
        elif not self._qdata_sorted:
            as_plain(self).isort_qdata()

    def _is_writable(self) -> bool:
        """TeNPy's arithmetic writes into the blocks of shallow copies only if it is compiled."""
        return bool(optimization.have_cython_functions) or not self._storage.is_shared

    def iscale_prefactor(self, prefactor: Any) -> Any:
        if not (keeps_dtype(self, prefactor) and prefactor != 0 and self._is_writable()):
            return as_plain(self).iscale_prefactor(prefactor)
        self._storage.flat.data[:] *= prefactor
        return self

    def iadd_prefactor_other(self, prefactor: Any, other: Any) -> Any:
        if (
            self._labels == other._labels
            and keeps_dtype(self, prefactor, other.dtype)
            and prefactor != 0
            and self._is_writable()
            and np.array_equal(self.qtotal, other.qtotal)
        ):
            for ours, theirs in zip(self.legs, other.legs, strict=True):
                ours.test_equal(theirs)
            self.isort_qdata()  # after which `aligned` has no need to copy this array
            if type(self) is FlatArray and (entries := aligned(self, other)):
                entries[0][:] += prefactor * entries[1]
                return self
        return as_plain(self).iadd_prefactor_other(prefactor, other)

    # What is stored is TeNPy's own class.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return as_plain(self).__reduce_ex__(protocol)

    def __getstate__(self) -> Any:
        return as_plain(self).__getstate__()

    @property
    def save_hdf5(self) -> Any:
        return as_plain(self).save_hdf5
