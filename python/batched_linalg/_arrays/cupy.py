"""CuPy, in its CUDA and ROCm builds."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import cupy

from .._base.types import NumPyArray, Shape
from ..errors import DeviceError
from .layout import Layout
from .library import Device, DType, Library, Memory, Operand, Platform, Strided, UnreadableError
from .numpy import DTYPES, working_dtype

_KIND = attrgetter("dtype", "ndim", "data.device_id")
_ADDRESS, _SHAPE, _STRIDES = map(attrgetter, ("data.ptr", "shape", "strides"))


@functools.cache
def _load_compiler() -> None:
    """CuPy loads it at first use. The core reports one that stays missing."""
    with contextlib.suppress(ImportError, RuntimeError, OSError):
        cupy.cuda.nvrtc.getVersion()


class CuPy(Library[cupy.ndarray]):
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"CuPy on device {ordinal}"

    def adopt(self, item: Any) -> cupy.ndarray:
        if item.device.id != self.ordinal:
            raise UnreadableError(f"is on device {item.device.id}; move all blocks to one device")
        return item

    def working_dtype(self, array: cupy.ndarray) -> DType:
        return working_dtype(array.dtype)

    def readable(self, array: cupy.ndarray, dtype: DType) -> cupy.ndarray:
        return array if array.dtype == DTYPES[dtype] else array.astype(DTYPES[dtype])

    def are_writable(self, arrays: list[cupy.ndarray], dtype: DType) -> bool:
        wanted = (self.ordinal, DTYPES[dtype])
        return all(
            isinstance(array, cupy.ndarray) and (array.device.id, array.dtype) == wanted
            for array in arrays
        ) and self.own_their_memory(arrays)

    def own_their_memory(self, arrays: list[cupy.ndarray]) -> bool:
        return all(map(_ADDRESS, arrays)) or all(x.data.ptr or not x.size for x in arrays)

    def are_plain(self, items: list[Any], ndim: int) -> bool:
        return (
            set(map(type, items)) == {cupy.ndarray}
            and items[0].dtype in DTYPES
            and set(map(_KIND, items)) == {(items[0].dtype, ndim, self.ordinal)}
        )

    def operand(self, arrays: list[cupy.ndarray], ndim: int) -> Operand:
        shapes, strides = list(map(_SHAPE, arrays)), list(map(_STRIDES, arrays))
        return Strided(1, self.addresses(arrays), shapes, strides)

    def views(self, flat: cupy.ndarray, layout: Layout) -> list[cupy.ndarray]:
        (step,), dtypes = flat.strides, itertools.repeat(flat.dtype)
        starts = map(flat.data.__add__, (layout.offsets * step).tolist())
        strides = map(tuple, (layout.strides * step).tolist())
        return list(map(cupy.ndarray, layout.shape_list, dtypes, starts, strides))

    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[cupy.ndarray]:
        """The arrays share one allocation, which halves the time per array."""
        element = DTYPES[dtype]
        sizes = map(element.itemsize.__mul__, map(math.prod, shapes))
        *offsets, total = itertools.accumulate(sizes, initial=0)
        if len(shapes) == 1 or not total:
            return [cupy.empty(shape, element) for shape in shapes]
        memory = cupy.empty((total // element.itemsize,), element).data
        pointers = map(memory.__add__, offsets)
        return list(map(cupy.ndarray, shapes, itertools.repeat(element), pointers))

    def scalar(self, value: float, dtype: DType) -> cupy.ndarray:
        return cupy.full((), value, DTYPES[dtype])

    def addresses(self, arrays: list[cupy.ndarray]) -> list[int]:
        return list(map(_ADDRESS, arrays))

    def memory(self, array: cupy.ndarray) -> Memory:
        return Memory(array.data.ptr, array.itemsize, array.shape, array.strides)

    def to_numpy(self, array: cupy.ndarray) -> NumPyArray:
        on_host: NumPyArray = array.get()
        return on_host

    def device(self) -> Device:
        _load_compiler()
        platform = Platform.ROCM if cupy.cuda.runtime.is_hip else Platform.CUDA
        return Device(platform, self.ordinal, cupy.cuda.get_current_stream().ptr)

    def load_solver(self) -> None:
        with contextlib.suppress(ImportError, RuntimeError, OSError):
            cupy.linalg.eigvalsh(cupy.ones((2, 2), DTYPES[DType.FLOAT32]))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.ordinal):
                yield
        except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise DeviceError(f"{error}; restart the process if it persists") from error
