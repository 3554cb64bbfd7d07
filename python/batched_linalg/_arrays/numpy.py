"""NumPy, which also takes in nested lists and other libraries' arrays on the CPU."""

import sys
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any, cast

import numpy as np

from .._base.types import NumPyArray, Shape
from .layout import Layout
from .library import DType, Library, Memory, Operand, Strided, UnreadableError

DTYPES = tuple(np.dtype(dtype.name.lower()) for dtype in DType)
_BY_CODE = {dtype.char: DType(number) for number, dtype in enumerate(DTYPES)}
_DLPACK_CPU = 1
_KIND = attrgetter("dtype", "ndim")
_ACCESS = attrgetter("dtype", "flags.writeable")


def working_dtype(dtype: np.dtype[Any]) -> DType:
    if dtype.kind in "biu":
        return DType.FLOAT64
    if dtype.char not in _BY_CODE:
        raise UnreadableError.for_dtype(dtype)
    return _BY_CODE[dtype.char]


def as_numpy(item: Any) -> NumPyArray:
    if hasattr(item, "__dlpack__") and not hasattr(item, "__array__"):
        return np.from_dlpack(item)
    return np.asarray(item)


class NumPy(Library[NumPyArray]):
    name = "NumPy"
    wraps_core_arrays = True

    def adopt(self, item: Any) -> NumPyArray:
        if type(item) is np.ndarray:
            return item
        if isinstance(item, getattr(sys.modules.get("juliacall"), "ArrayValue", ())):
            return np.asarray(item)  # each attribute that it lacks would cost an exception in Julia
        if isinstance(item, np.ndarray) and hasattr(item, "mask"):
            raise UnreadableError("is a masked array; fill it first, with .filled(0)")
        if self.is_traced(item):
            raise UnreadableError("is traced by JAX; use the functions of batched_linalg.jax")
        if hasattr(item, "nnz"):
            raise UnreadableError("is sparse; convert it to a dense array")
        if hasattr(item, "__dlpack_device__") and item.__dlpack_device__()[0] != _DLPACK_CPU:
            raise UnreadableError("is not on the CPU; pass GPU arrays through torch or CuPy")
        try:
            return as_numpy(item)
        except ValueError as error:
            raise UnreadableError(f"is not a regular array: {error}", ValueError) from error

    def is_traced(self, array: object) -> bool:
        return isinstance(array, getattr(sys.modules.get("jax.core"), "Tracer", ()))

    def working_dtype(self, array: NumPyArray) -> DType:
        return working_dtype(array.dtype)

    def readable(self, array: NumPyArray, dtype: DType) -> NumPyArray:
        return array.astype(DTYPES[dtype], copy=False)

    def are_plain(self, items: list[Any], ndim: int) -> bool:
        if set(map(type, items)) != {np.ndarray}:
            return False
        (dtype, found), *others = set(map(_KIND, items))
        return not others and found == ndim and dtype in DTYPES

    def are_writable(self, arrays: list[NumPyArray], dtype: DType) -> bool:
        return all(
            issubclass(kind, np.ndarray) and not hasattr(kind, "mask")
            for kind in set(map(type, arrays))
        ) and set(map(_ACCESS, arrays)) <= {(DTYPES[dtype], True)}

    def operand(self, arrays: list[NumPyArray], ndim: int) -> Operand:
        if len(arrays) == 1 and arrays[0].ndim > ndim:
            (stack,) = arrays
            return Strided(1, self.addresses(arrays), [stack.shape], [stack.strides])
        return list(map(np.asarray, arrays))

    def flat_operand(self, flat: NumPyArray, layout: Layout) -> Operand:
        return np.asarray(flat), layout.records(flat.strides[0])

    def views(self, flat: NumPyArray, layout: Layout) -> list[NumPyArray]:
        shapes, order = layout.shape_list, layout.order
        if type(flat) is np.ndarray and flat.flags.c_contiguous and order == "C":
            starts = (layout.offsets * flat.itemsize).tolist()
            view: Any = np.ndarray
            return list(map(view, shapes, repeat(flat.dtype), repeat(flat), starts))
        pieces = zip(shapes, layout.offsets.tolist(), layout.sizes.tolist(), strict=True)
        if order == "C":
            return [flat[at : at + size].reshape(shape) for shape, at, size in pieces]
        return [flat[at : at + size].reshape(shape, order="F") for shape, at, size in pieces]

    def concatenate(self, arrays: list[NumPyArray]) -> NumPyArray:
        try:  # This takes a fifth of NumPy's time per block, but only contiguous ones.
            return np.frombuffer(bytearray().join(cast(list[bytes], arrays)), arrays[0].dtype)
        except TypeError:
            return np.concatenate(arrays, axis=None)

    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[NumPyArray]:
        return [np.empty(shape, DTYPES[dtype]) for shape in shapes]

    def scalar(self, value: float, dtype: DType) -> float:
        return value

    def addresses(self, arrays: list[NumPyArray]) -> list[int]:
        return [array.ctypes.data for array in arrays]

    def memory(self, array: NumPyArray) -> Memory:
        return Memory(array.ctypes.data, array.itemsize, array.shape, array.strides)

    def to_numpy(self, array: NumPyArray) -> NumPyArray:
        return array

    def from_core(self, arrays: list[NumPyArray]) -> list[NumPyArray]:
        return arrays


NUMPY = NumPy()
