"""What the core needs of an array library: addresses, a stream and an allocator."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._base.types import NumPyArray, Shape
from .layout import Layout

Native = TypeVar("Native")  # the type of one library's arrays

_NOTHING_TO_DO = contextlib.nullcontext()


class DType(IntEnum):
    """Bit 0 says double and bit 1 complex, so `|` promotes."""

    FLOAT32 = 0
    FLOAT64 = 1
    COMPLEX64 = 2
    COMPLEX128 = 3

    @functools.cached_property
    def real_type(self) -> "DType":
        return DType(self & 1)


class Platform(IntEnum):
    CPU = 0
    CUDA = 1
    ROCM = 2


class Device(NamedTuple):
    platform: Platform
    ordinal: int
    stream: int


HOST = Device(Platform.CPU, 0, 0)


class Memory(NamedTuple):
    """Where one array lies."""

    address: int
    itemsize: int
    shape: Shape
    strides: tuple[int, ...]  # in bytes


class Strided(NamedTuple):
    """Any library's arrays, an entry each. Axes before a block's own count blocks."""

    unit: int  # of the strides, in bytes
    addresses: list[int]
    shapes: list[Shape]
    strides: list[tuple[int, ...]]  # none at all for C order


# A list holds NumPy arrays, one per block. A pair is an address or array, and the bytes of a table
# with each block's offset, sides and strides.
Operand: TypeAlias = list[NumPyArray] | Strided | tuple[int | NumPyArray, bytes]


class TracedError(RuntimeError):
    """The library is recording its operations, and would miss those of the core."""


class UnreadableError(Exception):
    """An array that cannot be a block. The message goes on where the block's name ends."""

    def __init__(self, message: str, kind: type[Exception] = TypeError) -> None:
        super().__init__(message)
        self.kind = kind

    @classmethod
    def for_dtype(cls, dtype: object) -> "UnreadableError":
        return cls(f"has dtype {dtype}; convert it to float32, float64, complex64 or complex128")


class Library(ABC, Generic[Native]):
    """One library's arrays on one device."""

    name: str
    # Whether results are NumPy arrays that the core creates, passed through `from_core`.
    wraps_core_arrays = False

    @abstractmethod
    def adopt(self, item: Any) -> Native:
        """`item` as an array of this library and device, or `UnreadableError`."""

    @abstractmethod
    def working_dtype(self, array: Native) -> DType:
        """The dtype in which `array` is computed, or `UnreadableError`."""

    @abstractmethod
    def readable(self, array: Native, dtype: DType) -> Native:
        """`array` itself if its memory holds its values as `dtype`, or else a copy."""

    @abstractmethod
    def are_writable(self, arrays: list[Native], dtype: DType) -> bool:
        """Whether all of these can take results of this dtype."""

    @abstractmethod
    def operand(self, arrays: list[Native], ndim: int) -> Operand:
        """Describe arrays to the core. Axes before the last `ndim` count blocks."""

    @abstractmethod
    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[Native]: ...

    @abstractmethod
    def scalar(self, value: float, dtype: DType) -> Native | float: ...

    @abstractmethod
    def addresses(self, arrays: list[Native]) -> list[int]: ...

    @abstractmethod
    def to_numpy(self, array: Native) -> NumPyArray: ...

    def are_plain(self, items: list[Any], ndim: int) -> bool:
        """A quick test that the items are blocks of one dtype, and need no conversion."""
        return False

    def own_their_memory(self, arrays: list[Native]) -> bool:
        """Whether each array has memory wherever its address and strides reach."""
        return True

    def materialized(self, array: Native) -> Native:
        """`array`, or its values in memory, or `UnreadableError` if it has none."""
        if not self.own_their_memory([array]):
            raise UnreadableError("has no data, or less than its shape needs; pass a real array")
        return array

    def refuse_tracing(self) -> None:
        """Raise if the library is recording its operations, and would miss those of the core."""

    @abstractmethod
    def memory(self, array: Native) -> Memory: ...

    def flat_operand(self, flat: Native, layout: Layout) -> Operand:
        address, _, _, (step,) = self.memory(flat)
        return address, layout.records(step)

    @abstractmethod
    def views(self, flat: Native, layout: Layout) -> list[Native]: ...

    def concatenate(self, arrays: list[Native]) -> Native:
        """Their entries in C order, end to end. Only for arrays on the CPU or with derivatives."""
        raise NotImplementedError

    def split(self, flat: Native, layout: Layout) -> list[Native]:
        """The blocks of a new flat array that nothing else holds, as independent arrays."""
        return self.views(flat, layout)

    def from_core(self, arrays: list[NumPyArray]) -> list[Native]:
        raise NotImplementedError

    def device(self) -> Device:
        return HOST

    def load_solver(self) -> None:
        """Have the library load its copy of the vendor's solver. The core reports a missing one."""

    def in_use(self) -> contextlib.AbstractContextManager[object]:
        """Make the device current, and turn the library's errors into ours."""
        return _NOTHING_TO_DO

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)

    def needs_derivatives(self, arrays: list[Native]) -> bool:
        return False

    def asks_for_derivatives(self, array: Native) -> bool:
        """Whether this very array does, whatever transformation is active."""
        return False

    def is_traced(self, array: Native) -> bool:
        """Whether it only stands for an array, so that its entries cannot be read."""
        return False

    def untransformed(self) -> contextlib.AbstractContextManager[object]:
        """Set the library's transformations aside, for work on arrays that they do not follow."""
        return _NOTHING_TO_DO

    def unwrapped(self, array: Native) -> Native:
        """The array that lies under those transformations."""
        return array

    def native_dtype(self, dtype: DType) -> Any:
        return np.dtype(dtype.name.lower())

    def mark_written(self, arrays: list[Native]) -> None:
        """Tell the library that the core has changed these arrays."""
