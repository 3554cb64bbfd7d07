"""torch, on the CPU and in its CUDA and ROCm builds."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from operator import add, attrgetter, le, mul, sub
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

from .._layout import Layout
from ..errors import DeviceError, SetupError
from .library import (
    HOST,
    Device,
    DType,
    Library,
    Platform,
    Shape,
    Strided,
    TracedError,
    UnreadableError,
)
from .numpy import NUMPY
from .torch_results import empty_tensors

DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_WORKING = {dtype: DType(number) for number, dtype in enumerate(DTYPES)}
_STORAGE = attrgetter("device", "dtype", "layout", "is_nested")
_SHAPE = attrgetter("shape")
_REQUIRES_GRAD = attrgetter("requires_grad")
_ITEMSIZE, _NBYTES = attrgetter("itemsize"), attrgetter("nbytes")
_PLAIN_TYPES = {torch.Tensor, torch.nn.Parameter}
_PROXY_MODE, _FAKE_MODE = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE
_UNTRACEABLE = "this call of batched_linalg cannot be traced; make it outside the trace"


def working_dtype(dtype: torch.dtype) -> DType:
    if dtype in _WORKING:
        return _WORKING[dtype]
    if dtype.is_floating_point or dtype.is_complex or str(dtype).startswith("torch.q"):
        raise UnreadableError.of_dtype(dtype)
    return DType.FLOAT64


def _spans(tensors: list[Any]) -> Iterable[int]:
    """For each tensor that is not empty, the entries of storage from its first to its last."""
    if all(map(torch.Tensor.is_contiguous, tensors)):
        return map(torch.Tensor.numel, tensors)
    shapes, strides = map(_SHAPE, tensors), list(map(torch.Tensor.stride, tensors))
    products = map(sum, map(map, itertools.repeat(mul), shapes, strides))
    return map(sub, products, map((-1).__add__, map(sum, strides)))


def _fit_their_storages(tensors: list[Any]) -> bool:
    try:
        storages = list(map(torch.Tensor.untyped_storage, tensors))
        starts = list(map(torch.UntypedStorage.data_ptr, storages))
    except RuntimeError:  # a wrapper around other tensors
        return False
    # By whole columns, so that the loops over the blocks run in C.
    room = map(mul, map(bool, starts), map(torch.UntypedStorage.nbytes, storages))
    ends = map(add, map(torch.Tensor.storage_offset, tensors), _spans(tensors))
    needed = map(mul, map(mul, ends, map(_ITEMSIZE, tensors)), map(bool, map(_NBYTES, tensors)))
    return all(map(le, needed, room))


def is_tracing() -> bool:
    pre_dispatch: Any = torch._ops._get_dispatch_mode_pre_dispatch
    if torch._C._get_tracing_state() is not None or pre_dispatch(_PROXY_MODE) is not None:
        return True
    return torch._C._len_torch_dispatch_stack() > 0 and any(
        torch._C._get_dispatch_mode(key) is not None for key in (_PROXY_MODE, _FAKE_MODE)
    )


class Torch(Library):
    def __init__(self, device: torch.device) -> None:
        self.place = device
        self.name = f"torch on {device}"
        self.wraps_core_arrays = self.on_cpu = device.type == "cpu"

    def adopt(self, item: Any) -> Any:
        if item.device != self.place or not (self.on_cpu or self.place.type == "cuda"):
            raise UnreadableError(
                f"is on {item.device}; move all blocks to the CPU or to one CUDA or ROCm device"
            )
        if item.layout != torch.strided or item.is_nested:
            raise UnreadableError("is sparse or nested; convert it to a dense tensor")
        if type(item).__name__ == "MaskedTensor":
            raise UnreadableError("is masked; fill it first, with .to_tensor(0)")
        if type(item) is not torch.Tensor and is_fake(item):
            raise TracedError(_UNTRACEABLE)
        return item

    def working_dtype(self, array: Any) -> DType:
        return working_dtype(array.dtype)

    def readable(self, array: Any, dtype: DType) -> Any:
        if array.dtype != DTYPES[dtype]:
            array = array.to(DTYPES[dtype])
        # These views only set a flag, which the memory does not show.
        if array.is_conj() or array.is_neg():
            array = array.resolve_conj().resolve_neg()
        return array

    def are_plain(self, items: list[Any], ndim: int) -> bool:
        return (
            set(map(type, items)) == {torch.Tensor}
            and (self.on_cpu or self.place.type == "cuda")
            and items[0].dtype in _WORKING
            and self._hold_their_values(items, items[0].dtype)
            and set(map(torch.Tensor.dim, items)) == {ndim}
        )

    def are_writable(self, arrays: list[Any], dtype: DType) -> bool:
        return (
            all(issubclass(kind, torch.Tensor) for kind in set(map(type, arrays)))
            and self._hold_their_values(arrays, DTYPES[dtype])
            and not self.needs_derivatives(arrays)
            and self.own_their_memory(arrays)
        )

    def _hold_their_values(self, tensors: list[Any], dtype: torch.dtype) -> bool:
        """Whether strided memory on this device holds each tensor's values as `dtype`."""
        return (
            set(map(_STORAGE, tensors)) <= {(self.place, dtype, torch.strided, False)}
            and not any(map(torch.Tensor.is_neg, tensors))
            and not (dtype.is_complex and any(map(torch.Tensor.is_conj, tensors)))
        )

    def own_their_memory(self, arrays: list[Any]) -> bool:
        if set(map(type, arrays)) <= _PLAIN_TYPES:
            return _fit_their_storages(arrays)
        # A subclass may claim a device and an address. Only its storage tells the truth.
        with torch._C.DisableTorchFunctionSubclass():
            are_real = all(x.untyped_storage().device.type != "meta" for x in arrays)
            return are_real and _fit_their_storages(arrays)

    def materialized(self, array: Any) -> Any:
        # Autograd stands for some zeros by a flag, without memory.
        if array._is_zerotensor():
            return torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        return super().materialized(array)

    def refuse_tracing(self) -> None:
        if is_tracing():
            raise TracedError(_UNTRACEABLE)

    def layout(self, array: Any) -> tuple[int, int, Shape, Shape]:
        size = array.element_size()
        strides = tuple(size * stride for stride in array.stride())
        return array.data_ptr(), size, tuple(array.shape), strides

    def operand(self, arrays: list[Any], ndim: int) -> Strided:
        unit = arrays[0].element_size() if arrays else 0
        strides = list(map(torch.Tensor.stride, arrays))
        return Strided(unit, self.addresses(arrays), list(map(_SHAPE, arrays)), strides)

    def views(self, flat: Any, layout: Layout) -> list[Any]:
        shapes, sizes = layout.shape_list, layout.sizes.tolist()
        if layout.is_back_to_back:  # one node, whose backward pass fills one gradient
            pieces = flat.narrow(0, 0, layout.reach).split_with_sizes(sizes)
        else:
            pieces = map(flat.narrow, itertools.repeat(0), layout.offsets.tolist(), sizes)
        if layout.order == "C":
            return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        axes = tuple(reversed(range(layout.shapes.shape[1])))
        return [x.view(shape[::-1]).permute(axes) for x, shape in zip(pieces, shapes, strict=True)]

    def concatenate(self, arrays: list[Any]) -> Any:
        return torch.cat([array.reshape(-1) for array in arrays])

    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[Any]:
        if self.on_cpu:
            return self.from_core(NUMPY.empty(shapes, dtype))
        if len(shapes) == 1:
            return [torch.empty(shapes[0], dtype=DTYPES[dtype], device=self.place)]
        return empty_tensors(torch.empty(0, dtype=DTYPES[dtype], device=self.place), shapes)

    def scalar(self, value: float, dtype: DType) -> Any:
        return torch.full((), value, dtype=DTYPES[dtype], device=self.place)

    def addresses(self, arrays: list[Any]) -> list[int]:
        return list(map(torch.Tensor.data_ptr, arrays))

    def to_numpy(self, array: Any) -> Any:
        return array.detach().cpu().numpy()

    def from_core(self, arrays: list[Any]) -> list[Any]:
        return list(map(torch.from_numpy, arrays))

    def device(self) -> Device:
        if self.on_cpu:
            return HOST
        platform = Platform.ROCM if torch.version.hip else Platform.CUDA
        return Device(platform, self.place.index, torch.cuda.current_stream(self.place).cuda_stream)

    def load_solver(self) -> None:
        with contextlib.suppress(RuntimeError):
            torch.linalg.eigvalsh(torch.ones((2, 2), dtype=torch.float32, device=self.place))

    def in_use(self) -> "Torch":
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, RuntimeError) or isinstance(error, DeviceError | SetupError):
            return
        if self.is_out_of_memory(error):
            raise MemoryError(f"{error}; free memory or pass fewer blocks") from error
        if str(error).startswith(("CUDA error", "HIP error")):
            raise DeviceError(f"{error}; restart the process if it persists") from error

    def is_out_of_memory(self, error: Exception) -> bool:
        is_typed = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
        return is_typed or "can't allocate memory" in str(error)

    def needs_derivatives(self, arrays: list[Any]) -> bool:
        if torch._C._are_functorch_transforms_active():
            return True
        if torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, arrays)):
            return True
        forward: Any = torch.autograd.forward_ad
        return forward._current_level >= 0 and any(
            forward.unpack_dual(array).tangent is not None for array in arrays
        )

    def mark_written(self, arrays: list[Any]) -> None:
        torch.autograd.graph.increment_version(arrays)
