"""TeNPy arrays whose blocks lie in one flat array, until somebody asks for them.

An array object per block costs more than multiplying a small block, and most results of a
contraction only enter the next one.
"""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from tenpy.linalg.np_conserved import Array

from .._arrays.numpy import NUMPY
from .._cache import TABLES
from .._contraction import row_keys
from .._layout import Layout
from .._linear import Copying, relaying

_DTYPE = attrgetter("dtype")


class Flat(NamedTuple):
    data: Any
    layout: Layout
    order: list[int]  # for each of the array's axes, the one of the layout
    is_shared: bool = False  # with a shallow copy

    def in_order(self, blocks: Any = None) -> "Flat":
        """With the axes as the array has them, and its `blocks` in this order, if given."""
        data, old, order, _ = self
        plain = sorted(order)
        if order == plain and blocks is None:
            return self

        def plan() -> Reshape:
            source = old if blocks is None else Layout(old.shapes[blocks], old.offsets[blocks])
            new = Layout(source.shapes[:, order])
            return Reshape(relaying(source, new, new.reach, order), new)

        key = ("order", old, blocks is None or blocks.tobytes(), *order)
        reshape: Reshape = TABLES.made(key, plan)
        return reshape(data, 1)


class Reshape(NamedTuple):
    copy: Copying
    layout: Layout
    sectors: Any = None

    @property
    def nbytes(self) -> int:
        return self.copy.nbytes + 2 * self.layout.nbytes

    def __call__(self, data: Any, threads: int) -> Flat:
        plain = list(range(self.layout.shapes.shape[1]))
        return Flat(self.copy(data, threads=threads), self.layout, plain)


def block_shapes(legs: list[Any], sectors: Any) -> Any:
    shapes = np.empty(sectors.shape, np.int64)
    for axis, leg in enumerate(legs):
        shapes[:, axis] = leg.get_block_sizes()[sectors[:, axis]]
    return shapes


def flat_of(array: Any) -> Flat:
    """The flat form that the array has, or else a copy in that form."""
    state = vars(array)
    flat: Flat | None = state.get("_flat")
    if flat is not None and "_data" not in state:
        return flat
    key = ("layout", array._qdata.tobytes(), *[leg.slices.tobytes() for leg in array.legs])
    layout = TABLES.made(key, lambda: Layout(block_shapes(array.legs, array._qdata)))
    data = joined(array)
    if len(data) != layout.reach:
        raise ValueError("the blocks of a TeNPy array contradict its legs; see its test_sanity()")
    return Flat(data, layout, list(range(array.rank)))


def joined(array: Any) -> Any:
    blocks = array._data
    if len(set(map(_DTYPE, blocks))) > 1:
        return np.concatenate(blocks, axis=None)
    return NUMPY.concatenate(blocks)


def make_flat(array: Any, flat: Flat) -> Any:
    """Give the array these blocks in place of its own."""
    if type(array) in (Array, FlatArray):
        array.__class__, array._flat = FlatArray, flat
        vars(array).pop("_data", None)
    else:  # a user's class has to stay
        array._data = NUMPY.views(*flat.in_order()[:2])
    return array


def like(array: Any, flat: Flat, **changes: Any) -> Any:
    """A new array, without the checks of TeNPy's constructor."""
    new = object.__new__(FlatArray)
    state = new.__dict__
    state.update(vars(array), legs=list(array.legs), _labels=list(array._labels), _flat=flat)
    state.update(changes, dtype=flat.data.dtype)
    state.pop("_data", None)
    if "legs" in changes:
        new._set_shape()
    return new


def keeps_dtype(array: Any, number: Any, *dtypes: Any) -> bool:
    return bool(np.isscalar(number) and np.result_type(array.dtype, *dtypes, number) == array.dtype)


def aligned(array: Any, other: Any) -> Any:
    """If both have the same blocks, sort the flat `array`, and return the other's data to match."""
    if array._qdata.shape != other._qdata.shape:
        return None
    array.isort_qdata()
    other.isort_qdata()
    if not np.array_equal(array._qdata, other._qdata):
        return None
    flat = flat_of(other).in_order()
    return flat.data if flat.layout == flat_of(array).layout else None


class FlatArray(Array):  # type: ignore[misc]
    """Turns into a plain `Array` as soon as its `_data` is read or written."""

    legs: list[Any]
    _labels: list[Any]
    _qdata: Any
    _qdata_sorted: bool

    @property
    def _data(self) -> Any:
        state = self.__dict__
        if (flat := state.get("_flat")) is not None:
            state.setdefault("_data", NUMPY.views(*flat.in_order()[:2]))
            self._become_plain()
        return state["_data"]

    @_data.setter
    def _data(self, blocks: Any) -> None:
        self.__dict__["_data"] = blocks
        self._become_plain()

    def _become_plain(self) -> None:
        state, self.__class__ = self.__dict__, Array
        state.pop("_flat", None)

    def _plain(self) -> Any:
        self._data = self._data
        return self

    @property
    def stored_blocks(self) -> int:
        return len(self._qdata)

    def copy(self, deep: bool = True) -> Any:
        flat = flat_of(self)
        if deep:
            flat = Flat(flat.data.copy(), flat.layout, flat.order)
            return like(self, flat, _qdata=self._qdata.copy(), qtotal=self.qtotal.copy())
        # A shallow copy shares the blocks, which a pending transposition would copy.
        self._flat = flat.in_order()._replace(is_shared=True)
        return like(self, self._flat)

    def itranspose(self, axes: Any = None) -> Any:
        plain = list(range(self.rank))
        order = plain[::-1] if axes is None else self.get_leg_indices(axes)
        if sorted(order) != plain:
            return self._plain().itranspose(axes)  # for TeNPy's error
        if order != plain:
            flat = flat_of(self)
            turned = Flat(flat.data, flat.layout, [flat.order[axis] for axis in order])
            # TeNPy's transposition copies, after which a shallow copy no longer shares blocks.
            self._flat = turned.in_order() if flat.is_shared else turned
            self.legs = [self.legs[axis] for axis in order]
            self._labels = [self._labels[axis] for axis in order]
            self._qdata, self._qdata_sorted = self._qdata.take(order, axis=1), False
            self._set_shape()
        return self

    def isort_qdata(self) -> None:
        """This also carries out a pending transposition."""
        blocks = None if self._qdata_sorted else row_keys(self._qdata).argsort()
        self._flat, self._qdata_sorted = flat_of(self).in_order(blocks), True
        self._qdata = self._qdata if blocks is None else self._qdata[blocks]

    def iscale_prefactor(self, prefactor: Any) -> Any:
        if not (keeps_dtype(self, prefactor) and prefactor != 0):
            return self._plain().iscale_prefactor(prefactor)
        flat_of(self).data[:] *= prefactor
        return self

    def iadd_prefactor_other(self, prefactor: Any, other: Any) -> Any:
        fits = self._labels == other._labels and keeps_dtype(self, prefactor, other.dtype)
        addend = aligned(self, other) if fits else None
        if addend is None or prefactor == 0 or (self.qtotal != other.qtotal).any():
            return self._plain().iadd_prefactor_other(prefactor, other)
        for ours, theirs in zip(self.legs, other.legs, strict=True):
            ours.test_equal(theirs)
        flat_of(self).data[:] += prefactor * addend
        return self

    # What is stored is TeNPy's own class.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __getstate__(self) -> Any:
        return self._plain().__getstate__()

    @property
    def save_hdf5(self) -> Any:
        return self._plain().save_hdf5
