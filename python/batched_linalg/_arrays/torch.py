"""torch, on the CPU and in its CUDA and ROCm builds."""

import contextlib
import itertools
from collections.abc import Sequence
from operator import attrgetter, mul
from typing import Any

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch._subclasses.fake_tensor import is_fake

from .._base.types import NumPyArray, Shape
from ..errors import DeviceError, SetupError
from .layout import Layout
from .library import (
    HOST,
    Device,
    DType,
    Library,
    Memory,
    Operand,
    Platform,
    Strided,
    TracedError,
    UnreadableError,
)
from .numpy import NUMPY
from .torch_results import empty_tensors, split_into_blocks

DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
_WORKING = {dtype: DType(number) for number, dtype in enumerate(DTYPES)}
_STORAGE = attrgetter("device", "dtype", "layout", "is_nested")
_SHAPE = attrgetter("shape")
_REQUIRES_GRAD = attrgetter("requires_grad")
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}
_PROXY_MODE, _FAKE_MODE = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE
_UNTRACEABLE = "this call of batched_linalg cannot be traced; make it outside the trace"


def working_dtype(dtype: torch.dtype) -> DType:
    if dtype in _WORKING:
        return _WORKING[dtype]
    if dtype.is_floating_point or dtype.is_complex or str(dtype).startswith("torch.q"):
        raise UnreadableError.for_dtype(dtype)
    return DType.FLOAT64


def _fit_their_storages(tensors: list[Tensor]) -> bool:
    """A storage may have been freed or shrunk under its tensor, as FSDP does."""
    try:
        for tensor in tensors:
            storage, span = tensor.untyped_storage(), tensor.numel()
            if span and not tensor.is_contiguous():  # from its first entry to its last
                strides = tensor.stride()
                span = 1 + sum(map(mul, tensor.shape, strides)) - sum(strides)
            room = storage.nbytes() if storage.data_ptr() else 0
            if span and (tensor.storage_offset() + span) * tensor.itemsize > room:
                return False
    except RuntimeError:  # a wrapper around other tensors
        return False
    return True


def is_tracing() -> bool:
    pre_dispatch: Any = torch._ops._get_dispatch_mode_pre_dispatch
    if torch._C._get_tracing_state() is not None or pre_dispatch(_PROXY_MODE) is not None:
        return True
    return torch._C._len_torch_dispatch_stack() > 0 and any(
        torch._C._get_dispatch_mode(key) is not None for key in (_PROXY_MODE, _FAKE_MODE)
    )


class Torch(Library[Tensor]):
    def __init__(self, device: torch.device) -> None:
        self.place = device
        self.name = f"torch on {device}"
        self.wraps_core_arrays = self.on_cpu = device.type == "cpu"

    def adopt(self, item: Tensor) -> Tensor:
        if item.device != self.place or not (self.on_cpu or self.place.type == "cuda"):
            raise UnreadableError(
                f"is on {item.device}; move all blocks to the CPU or to one CUDA or ROCm device"
            )
        if item.layout != torch.strided or item.is_nested:
            raise UnreadableError("is sparse or nested; convert it to a dense tensor")
        if type(item).__name__ == "MaskedTensor":
            raise UnreadableError("is masked; fill it first, with .to_tensor(0)")
        if type(item) is not Tensor and is_fake(item):
            raise TracedError(_UNTRACEABLE)
        return item

    def working_dtype(self, array: Tensor) -> DType:
        return working_dtype(array.dtype)

    def readable(self, array: Tensor, dtype: DType) -> Tensor:
        if array.dtype != DTYPES[dtype]:
            array = array.to(DTYPES[dtype])
        # These views only set a flag, which the memory does not show.
        if array.is_conj() or array.is_neg():
            array = array.resolve_conj().resolve_neg()
        return array

    def are_plain(self, items: list[Any], ndim: int) -> bool:
        return (
            set(map(type, items)) == {Tensor}
            and (self.on_cpu or self.place.type == "cuda")
            and items[0].dtype in _WORKING
            and self._hold_their_values(items, items[0].dtype)
            and set(map(Tensor.dim, items)) == {ndim}
        )

    def are_writable(self, arrays: list[Tensor], dtype: DType) -> bool:
        return (
            all(issubclass(kind, Tensor) for kind in set(map(type, arrays)))
            and self._hold_their_values(arrays, DTYPES[dtype])
            and not self.needs_derivatives(arrays)
            and self.own_their_memory(arrays)
        )

    def _hold_their_values(self, tensors: list[Tensor], dtype: torch.dtype) -> bool:
        """Whether strided memory on this device holds each tensor's values as `dtype`."""
        return (
            set(map(_STORAGE, tensors)) <= {(self.place, dtype, torch.strided, False)}
            and not any(map(Tensor.is_neg, tensors))
            and not (dtype.is_complex and any(map(Tensor.is_conj, tensors)))
        )

    def own_their_memory(self, arrays: list[Tensor]) -> bool:
        if set(map(type, arrays)) <= _PLAIN_TYPES:
            return _fit_their_storages(arrays)
        # A subclass may claim a device and an address. Only its storage tells the truth.
        with torch._C.DisableTorchFunctionSubclass():
            are_real = all(x.untyped_storage().device.type != "meta" for x in arrays)
            return are_real and _fit_their_storages(arrays)

    def materialized(self, array: Tensor) -> Tensor:
        # Autograd stands for some zeros by a flag, without memory.
        if array._is_zerotensor():
            return torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        return super().materialized(array)

    def refuse_tracing(self) -> None:
        if is_tracing():
            raise TracedError(_UNTRACEABLE)

    def memory(self, array: Tensor) -> Memory:
        size = array.element_size()
        strides = tuple(size * stride for stride in array.stride())
        return Memory(array.data_ptr(), size, tuple(array.shape), strides)

    def flat_operand(self, flat: Tensor, layout: Layout) -> Operand:
        return flat.data_ptr(), layout.records(flat.stride(0) * flat.element_size())

    def operand(self, arrays: list[Tensor], ndim: int) -> Strided:
        unit = arrays[0].element_size() if arrays else 0
        strides = list(map(Tensor.stride, arrays))
        return Strided(unit, self.addresses(arrays), list(map(_SHAPE, arrays)), strides)

    def views(self, flat: Tensor, layout: Layout) -> list[Tensor]:
        shapes, sizes = layout.shape_list, layout.sizes.tolist()
        if layout.is_back_to_back:  # one node, whose backward pass fills one gradient
            pieces = list(flat.narrow(0, 0, layout.reach).split_with_sizes(sizes))
        else:
            pieces = list(map(flat.narrow, itertools.repeat(0), layout.offsets.tolist(), sizes))
        if layout.order == "C":
            return [piece.view(shape) for piece, shape in zip(pieces, shapes, strict=True)]
        axes = tuple(reversed(range(layout.shapes.shape[1])))
        return [x.view(shape[::-1]).permute(axes) for x, shape in zip(pieces, shapes, strict=True)]

    def split(self, flat: Tensor, layout: Layout) -> list[Tensor]:
        return split_into_blocks(flat, layout, self.needs_derivatives([flat]))

    def concatenate(self, arrays: list[Tensor]) -> Tensor:
        is_mapped = torch._C._are_functorch_transforms_active()
        if is_mapped or any(map(torch._C._functorch.is_legacy_batchedtensor, arrays)):
            return torch.cat([array.reshape(-1) for array in arrays])
        # The same in C++, for which vmap has no rule. Of a single tensor it gives a view.
        flat: Tensor = torch._utils._flatten_dense_tensors(arrays)  # type: ignore[no-untyped-call]
        return flat if len(arrays) > 1 else flat.clone()

    def empty(self, shapes: Sequence[Shape], dtype: DType) -> list[Tensor]:
        if self.on_cpu:
            return self.from_core(NUMPY.empty(shapes, dtype))
        if len(shapes) == 1:
            return [torch.empty(shapes[0], dtype=DTYPES[dtype], device=self.place)]
        return empty_tensors(torch.empty(0, dtype=DTYPES[dtype], device=self.place), shapes)

    def scalar(self, value: float, dtype: DType) -> Tensor:
        return torch.full((), value, dtype=DTYPES[dtype], device=self.place)

    def addresses(self, arrays: list[Tensor]) -> list[int]:
        return list(map(Tensor.data_ptr, arrays))

    def to_numpy(self, array: Tensor) -> NumPyArray:
        return array.numpy(force=True)

    def from_core(self, arrays: list[NumPyArray]) -> list[Tensor]:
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

    def needs_derivatives(self, arrays: list[Tensor]) -> bool:
        if torch._C._are_functorch_transforms_active():
            return True
        if torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, arrays)):
            return True
        forward: Any = torch.autograd.forward_ad
        return forward._current_level >= 0 and any(
            forward.unpack_dual(array).tangent is not None for array in arrays
        )

    def asks_for_derivatives(self, array: Tensor) -> bool:
        forward: Any = torch.autograd.forward_ad
        return array.requires_grad or (
            forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None
        )

    def is_traced(self, array: Tensor) -> bool:
        return is_tracing() or is_fake(array) or torch._C._functorch.is_batchedtensor(array)

    def untransformed(self) -> Any:
        return temporarily_clear_interpreter_stack()

    def unwrapped(self, array: Tensor) -> Tensor:
        while torch._C._functorch.is_functorch_wrapped_tensor(array):
            array = torch._C._functorch.get_unwrapped(array)  # as `debug_unwrap`, which 2.5 lacks
        return array

    def native_dtype(self, dtype: DType) -> torch.dtype:
        return DTYPES[dtype]

    def mark_written(self, arrays: list[Tensor]) -> None:
        torch.autograd.graph.increment_version(arrays)
