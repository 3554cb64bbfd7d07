"""CuPy, in its CUDA and ROCm builds."""

import contextlib
import functools
from array import array as packed
from collections.abc import Iterator, Sequence
from typing import Any

import cupy

from .._protocol import Device, DType, Operand, Platform
from ..errors import DeviceError
from .library import Library, Shape, UnreadableError
from .numpy import DTYPES, working_dtype


@functools.cache
def _load_libraries() -> None:
    """CuPy loads its compiler and solver at first use. The core reports one that stays missing."""
    with contextlib.suppress(ImportError, RuntimeError, OSError):
        cupy.cuda.nvrtc.getVersion()
        cupy.linalg.eigvalsh(cupy.ones((2, 2), DTYPES[DType.FLOAT32]))


class CuPy(Library):
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"CuPy on device {ordinal}"

    def adopt(self, item: Any) -> Any:
        if item.device.id != self.ordinal:
            raise UnreadableError(f"is on device {item.device.id}; move all blocks to one device")
        return item

    def working_dtype(self, array: Any) -> DType:
        return working_dtype(array.dtype)

    def readable(self, array: Any, dtype: DType) -> Any:
        return array if array.dtype == DTYPES[dtype] else array.astype(DTYPES[dtype])

    def are_writable(self, arrays: list[Any], dtype: DType) -> bool:
        wanted = (self.ordinal, DTYPES[dtype])
        return all(
            isinstance(array, cupy.ndarray) and (array.device.id, array.dtype) == wanted
            for array in arrays
        )

    def operand(self, arrays: list[Any], ndim: int) -> Operand:
        words: list[int] = []
        for array in arrays:
            words += (array.data.ptr, 1, array.ndim, *array.shape, *array.strides)
        return packed("q", words).tobytes()

    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[Any]:
        return [cupy.empty(shape, DTYPES[dtype]) for shape in shapes]

    def scalar(self, value: float, dtype: DType) -> Any:
        return cupy.full((), value, DTYPES[dtype])

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def to_numpy(self, array: Any) -> Any:
        return array.get()

    def device(self) -> Device:
        _load_libraries()
        platform = Platform.ROCM if cupy.cuda.runtime.is_hip else Platform.CUDA
        return Device(platform, self.ordinal, cupy.cuda.get_current_stream().ptr)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.ordinal):
                yield
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise DeviceError(f"{error}; restart the process if it persists") from error
