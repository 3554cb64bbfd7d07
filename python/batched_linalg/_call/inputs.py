"""Checks the arrays of a call, and makes them ones that the core can read."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import library_of
from .._arrays.layout import vector
from .._arrays.library import DType, Library, UnreadableError
from .._arrays.numpy import DTYPES, NUMPY
from .._base.types import Array
from ..packed import checked
from .containers import Blocks, Flat, Stacked

_NATIVE = {dtype: DType(number) for number, dtype in enumerate(DTYPES)}
_ANY_VECTOR = Flat(vector(0))


class Prepared(NamedTuple):
    """Inputs of one library and device, in the one dtype in which the call computes."""

    library: Library[Any]
    inputs: list[Blocks]
    dtype: DType
    are_in_memory: bool = False  # whether each is known to pass `in_memory`

    @property
    def arrays(self) -> list[Array]:
        return [array for blocks in self.inputs for array in blocks.arrays]

    @property
    def needs_derivatives(self) -> bool:
        return self.library is not NUMPY and self.library.needs_derivatives(self.arrays)


def prepare(inputs: Sequence[Blocks], least: int = 0) -> Prepared:
    """The dtype includes `least`. Only the arrays that need it are converted."""
    if len(inputs) == 1 and not least and (native := _native_dtype(inputs[0])) is not None:
        return Prepared(NUMPY, list(inputs), native, are_in_memory=True)
    libraries = [library_of(blocks.arrays[0]) for blocks in inputs if blocks.arrays] or [NUMPY]
    library = libraries[0]
    library.refuse_tracing()
    if libraries.count(library) < len(libraries):
        names = " and ".join(library.name for library in libraries)
        raise TypeError(f"the inputs belong to {names}; move them to one library and device")
    with library.in_use():
        inputs = [_in_one_dtype(library, blocks) for blocks in inputs]
        dtypes = {library.working_dtype(blocks.arrays[0]) for blocks in inputs if blocks.arrays}
        dtype = DType(functools.reduce(operator.or_, dtypes or [DType.FLOAT64], least))
        if dtypes != {dtype}:
            inputs = [
                blocks.with_arrays([library.readable(array, dtype) for array in blocks.arrays])
                for blocks in inputs
            ]
    return Prepared(library, inputs, dtype)


def _native_dtype(blocks: Blocks) -> DType | None:
    """That of a stack or flat array of NumPy's, if the core can read it as it is."""
    if blocks.container.has_array_per_block or type(array := blocks.arrays[0]) is not np.ndarray:
        return None
    check_shape(blocks, 0, array)
    return _NATIVE.get(array.dtype)


def _in_one_dtype(library: Library[Any], blocks: Blocks) -> Blocks:
    container = blocks.container
    if container.has_array_per_block and library.are_plain(blocks.arrays, blocks.ndim):
        return blocks
    arrays, promoted, checked_type = [], 0, None
    for position, given in enumerate(blocks.arrays):
        try:
            if type(given) is not checked_type:
                _check_library(library, given, blocks)
                checked_type = type(given)
            array = library.adopt(given)
            promoted |= library.working_dtype(array)
        except UnreadableError as error:
            raise error.kind(f"{blocks.label(position)} {error}") from None
        check_shape(blocks, position, array)
        arrays.append(array)
    dtype = DType(promoted)
    return blocks.with_arrays([library.readable(array, dtype) for array in arrays])


def check_shape(blocks: Blocks, position: int, array: Array) -> None:
    """Refuse an array that cannot stand at this position among the blocks' arrays."""
    container = blocks.container
    if isinstance(container, Flat):
        checked(array, container.layout)
    elif array.ndim != blocks.ndim + (len(container.axes) if isinstance(container, Stacked) else 0):
        shape = tuple(array.shape)
        raise ValueError(f"{blocks.label(position)} has shape {shape}; pass {blocks.ndim}-D blocks")


def _check_library(library: Library[Any], array: object, blocks: Blocks) -> None:
    found = library_of(array)
    if type(found) is not type(library):
        raise UnreadableError(
            f"belongs to {found.name}, but {blocks.label(0)} to {library.name}; "
            "convert all blocks to one library"
        )


def in_memory(library: Library[Any], blocks: Blocks) -> Blocks:
    """Prepared blocks, each known to own the memory that its address and strides reach."""
    if library.own_their_memory(blocks.arrays):
        return blocks
    arrays = []
    for position, array in enumerate(blocks.arrays):
        try:
            arrays.append(library.materialized(array))
        except UnreadableError as error:
            raise error.kind(f"{blocks.label(position)} {error}") from None
    return blocks.with_arrays(arrays)


def as_vector(array: Array) -> Blocks:
    """A flat array whose layout is checked elsewhere."""
    return Blocks(_ANY_VECTOR, [array], 1)


def prepare_flat(
    arrays: Sequence[Array], least: int = 0
) -> tuple[Library[Any], Sequence[Array], DType]:
    """`prepare` for flat arrays. Plain ones of NumPy's take a shortcut."""
    for array in arrays:
        if type(array) is not np.ndarray or array.ndim != 1 or array.dtype != arrays[0].dtype:
            break
    else:
        dtype = _NATIVE.get(arrays[0].dtype)
        if dtype is not None and dtype | least == dtype:
            return NUMPY, arrays, dtype
    prepared = prepare(list(map(as_vector, arrays)), least)
    return prepared.library, prepared.arrays, prepared.dtype
