"""Checks a container's items, and makes them arrays that the core can read."""

from typing import Any

from .._arrays import library_of
from .._arrays.library import DType, Library, UnreadableError
from .containers import Container, Stacked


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
