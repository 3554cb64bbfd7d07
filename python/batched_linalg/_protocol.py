"""The core's C interface. julia/src/abi is the other side, and julia/src/job has the enums."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ._runtime import calling_threads, forks, start


class Operation(IntEnum):
    SVD_COMPACT = 0
    SVD_FULL = 1
    SVD_VALS = 2
    SVD_TRUNC = 3
    EIGH_FULL = 4
    EIGH_VALS = 5
    EIGH_TRUNC = 6
    QR_COMPACT = 7
    LQ_COMPACT = 8


class DType(IntEnum):
    """Bit 0 says double and bit 1 complex, so `|` promotes."""

    FLOAT32 = 0
    FLOAT64 = 1
    COMPLEX64 = 2
    COMPLEX128 = 3

    @property
    def real_type(self) -> "DType":
        return DType(self & 1)


class Platform(IntEnum):
    CPU = 0
    CUDA = 1
    ROCM = 2


class Status(IntEnum):
    SUCCESS = 0
    NONFINITE_INPUT = 1
    OVERFLOW = 2
    NOT_HERMITIAN = 3
    NOT_CONVERGED = 4
    NOT_SQUARE = 5
    OUT_OF_MEMORY = 6
    OUTPUT_OVERLAPS_INPUT = 7
    OUTPUTS_OVERLAP = 8
    UNKNOWN_DRIVER = 9
    DEVICE_FAULT = 10
    MISSING_LIBRARY = 11
    NEEDS_CONVERSION = 12
    CALLER_RAISED = 13
    INTERNAL_ERROR = 14


class OutputSource(IntEnum):
    CORE = 0
    HOOKS = 1
    USER = 2


_DRIVER_NAMES = (
    "auto", "gesvdj", "gesvdx", "gesvd", "gesdd", "gesvda", "gesvdp", "jacobi", "host", "syevd",
)  # fmt: skip
DRIVERS = {name: number for number, name in enumerate(_DRIVER_NAMES)}
# No function has this driver, so the core answers with those that it does have.
NO_SUCH_DRIVER = len(DRIVERS)
DETECT_DTYPE = -1


class Device(NamedTuple):
    platform: Platform
    ordinal: int
    stream: int


HOST = Device(Platform.CPU, 0, 0)

# operation, dtype, driver, fix_gauge, threads, triangle, gives_nan, blocks, output source, and the
# fields of a Device
pack_request = struct.Struct("11qQ").pack


class Strided(NamedTuple):
    """Any library's arrays, an entry each. Axes before a block's own count blocks."""

    unit: int  # of the strides, in bytes
    addresses: list[int]
    shapes: list[tuple[int, ...]]
    strides: list[tuple[int, ...]]  # none at all for C order


# A list holds NumPy arrays, one per block.
Operand: TypeAlias = list[Any] | Strided


class Hooks(Protocol):
    """What the core calls back, with the GIL."""

    def outputs(self, ranks: bytes) -> list[Operand]:
        """One operand per factor. `ranks` holds an int64 per block after a truncation."""

    def allocate(self, size: int) -> int:
        """The address of so many bytes on the device, or 0 if there is no room."""

    def free(self, address: int) -> None: ...

    def warn(self, message: bytes) -> None: ...


# (request, inputs, rule, hooks, results) -> status
EntryPoint: TypeAlias = Callable[[bytes, Operand, list[Any], Hooks | None, list[Any]], int]


class Core(NamedTuple):
    factorize: EntryPoint
    ranks: EntryPoint
    plan: EntryPoint
    pullback: EntryPoint
    register_bytes: int


def _numpy_c_api() -> object:
    package = "numpy._core" if int(np.__version__.split(".")[0]) >= 2 else "numpy.core"
    return __import__(f"{package}.multiarray", fromlist=["_ARRAY_API"])._ARRAY_API


_this_thread = threading.local()


def core() -> Core:
    """The entry points, in the form that the calling thread may use."""
    found: Core | None = getattr(_this_thread, "core", None)
    if found is None:
        admitted = calling_threads().admit()
        found = _connect()
        if not admitted:
            delegating = [functools.partial(_delegate, entry) for entry in found[:-1]]
            found = Core._make([*delegating, found.register_bytes])
        _this_thread.core = found
    return found


# This handle names another stream on each thread, in CUDA and in HIP.
_PER_THREAD_STREAM = struct.pack("Q", 2)


def _delegate(entry: Callable[..., int], request: bytes, *arguments: Any) -> int:
    if request.endswith(_PER_THREAD_STREAM):
        return entry(request, *arguments)
    return calling_threads().delegate(entry, request, *arguments)


@functools.cache
def _connect() -> Core:
    """Start Julia if need be. The core releases the GIL itself, once it has read its arguments."""
    py_object, size = ctypes.py_object, ctypes.c_ssize_t
    connect = ctypes.PYFUNCTYPE(size, ctypes.c_void_p, size, py_object, py_object)(start())
    table = (ctypes.c_size_t * 5)()
    arguments = (table, object.__basicsize__, list, _numpy_c_api())
    register_bytes = calling_threads().run(functools.partial(connect, *arguments))
    *addresses, fork_barrier = table
    forks.hold_back_at(fork_barrier)
    entry_points = map(ctypes.PYFUNCTYPE(ctypes.c_int32, *[py_object] * 5), addresses)
    return Core._make([*entry_points, register_bytes])
