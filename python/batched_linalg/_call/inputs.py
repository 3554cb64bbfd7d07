"""Checks a container's items, and makes them arrays that the core can read."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import library_of
from .._arrays.library import DType, Library, UnreadableError
from .._arrays.numpy import DTYPES, NUMPY
from .containers import Container, Named, Stacked

FLAT_ARRAY = Named(1, "the flat array")
_NATIVE = {dtype: DType(number) for number, dtype in enumerate(DTYPES)}


def prepare(library: Library, container: Container, items: list[Any], ndim: int) -> list[Any]:
    """The items as arrays of their common dtype. Only those that need it are converted."""
    if library.are_plain(items, ndim):
        return items
    arrays, promoted, checked_type = [], 0, None
    for position, item in enumerate(items):
        try:
            if type(item) is not checked_type:
                _check_library(library, item, container)
                checked_type = type(item)
            array = library.adopt(item)
            promoted |= library.working_dtype(array)
            if array.ndim != ndim and not (array.ndim > ndim and isinstance(container, Stacked)):
                message = f"has shape {tuple(array.shape)}; pass {ndim}-D blocks"
                raise UnreadableError(message, ValueError)
        except UnreadableError as error:
            raise error.kind(f"{container.item_label(position)} {error}") from None
        arrays.append(array)
    dtype = DType(promoted)
    return [library.readable(array, dtype) for array in arrays]


def in_memory(library: Library, container: Container, arrays: list[Any]) -> list[Any]:
    """Prepared arrays, each known to own the memory that its address and strides reach."""
    if library.own_their_memory(arrays):
        return arrays
    checked = []
    for position, array in enumerate(arrays):
        try:
            checked.append(library.materialized(array))
        except UnreadableError as error:
            raise error.kind(f"{container.item_label(position)} {error}") from None
    return checked


def common_dtype(library: Library, arrays: list[Any]) -> DType:
    """The dtype of what `prepare` returned."""
    return library.working_dtype(arrays[0]) if arrays else DType.FLOAT64


def _check_library(library: Library, item: Any, container: Container) -> None:
    own = library_of(item)
    if type(own) is not type(library):
        raise UnreadableError(
            f"belongs to {own.name}, but {container.label(0)} to {library.name}; "
            "convert all blocks to one library"
        )


def prepare_all(
    groups: Sequence[tuple[Container, list[Any]]], ndims: Sequence[int], least: int = 0
) -> tuple[Library, list[list[Any]], DType]:
    """Several inputs, of one library and promoted to one dtype, which includes `least`."""
    firsts = [items[0] for _, items in groups if items]
    library = library_of(firsts[0] if firsts else None)
    library.refuse_tracing()
    if any(library_of(first) is not library for first in firsts):
        names = " and ".join(library_of(first).name for first in firsts)
        raise TypeError(f"the inputs belong to {names}; move them to one library and device")
    with library.in_use():
        lists = [prepare(library, *own, ndim) for own, ndim in zip(groups, ndims, strict=False)]
        own = [common_dtype(library, arrays) for arrays in lists if arrays] or [DType.FLOAT64]
        dtype = DType(functools.reduce(operator.or_, own, least))
        if set(own) != {dtype}:
            lists = [[library.readable(array, dtype) for array in arrays] for arrays in lists]
    return library, lists, dtype


def prepare_flat(arrays: Sequence[Any], least: int = 0) -> tuple[Library, Sequence[Any], DType]:
    """The same for one or two flat arrays. Plain ones of NumPy's take a shortcut."""
    first, last = arrays[0], arrays[-1]
    if type(first) is type(last) is np.ndarray and first.ndim == last.ndim == 1:
        dtype = _NATIVE.get(first.dtype)
        if dtype is not None and first.dtype == last.dtype and dtype >= least:
            return NUMPY, arrays, dtype
    library, lists, dtype = prepare_all([(FLAT_ARRAY, [array]) for array in arrays], (1, 1), least)
    return library, [array for (array,) in lists], dtype
