"""A stand-in for the device calls of a GPU build of torch, on top of any real torch.

A device tensor is a real tensor whose storage lies at a simulated device's address. So shapes,
strides, views and lazy bits are torch's own, and whatever would read the data is done here.
"""

import ctypes
import functools
import math
import types

import numpy as np
import torch

from gpu_sim.simulator import core
from gpu_sim.stand_ins.device import Buffer, Runtime, check

_runtime = None
_host_empty, _host_eigvalsh = torch.empty, torch.linalg.eigvalsh

# Attributes and methods that touch no data.
_DESCRIPTIONS = {
    *("shape", "ndim", "dtype", "layout", "requires_grad", "is_nested", "_version", "__len__"),
    *("stride", "data_ptr", "element_size", "is_contiguous", "is_conj", "is_neg", "numel"),
}
_VIEWS = {"as_strided", "view", "unbind", "detach", "mT", "mH", "conj", "imag"}
_VIEWS |= {"narrow", "split_with_sizes", "unsafe_split_with_sizes", "permute"}
_VIEWS |= {"reshape", "__getitem__"}  # as we call them, on a vector


def _numpy_dtype(dtype):
    return _host_empty(0, dtype=dtype).numpy().dtype


def _ordinal(device):
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return _runtime.ordinal if device.index is None else device.index


def _is_on_device(device):
    return device is not None and torch.device(device).type == "cuda"


class DeviceTensor(torch.Tensor):
    is_cuda, is_cpu = True, False

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name not in _DESCRIPTIONS | _VIEWS:
            raise NotImplementedError(f"the stand-in for torch has no {name} on the device")
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs or {})
            if name in _DESCRIPTIONS:
                return result
            if isinstance(result, torch.Tensor):
                return _adopt(result, args[0].buffer)
            return tuple(_adopt(view, args[0].buffer) for view in result)

    @property
    def device(self):
        return torch.device("cuda", self.buffer.ordinal)

    def __repr__(self):
        return f"<tensor of shape {tuple(self.shape)} on simulated {self.device}>"

    def new_empty(self, size, *, dtype=None):
        return empty(size, dtype=dtype or self.dtype, device=self.device)

    def to(self, dtype):
        return self if dtype == self.dtype else self._copy(dtype)

    def resolve_conj(self):
        return self._copy(self.dtype) if self.is_conj() else self

    def resolve_neg(self):
        return self._copy(self.dtype) if self.is_neg() else self

    def cpu(self):
        return torch.from_numpy(self.numpy(force=True))

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        plain = self.resolve_conj().resolve_neg()
        return plain.buffer.download(*plain._layout())

    def _layout(self):
        strides = [stride * self.element_size() for stride in self.stride()]
        return self.data_ptr(), tuple(self.shape), strides, _numpy_dtype(self.dtype)

    def _copy(self, dtype):
        result = _allocate(self.shape, dtype, self.device)
        sign = -1 if self.is_neg() else 1
        signs = sign, -sign if self.is_conj() else sign
        result.buffer.gather(_numpy_dtype(dtype), *self._layout(), signs)
        return result


def _adopt(tensor, buffer):
    adopted = torch.Tensor._make_subclass(DeviceTensor, tensor)
    adopted.buffer = buffer
    return adopted


def _allocate(shape, dtype, device, left_empty=False):
    buffer = Buffer(_runtime, _ordinal(device), math.prod(shape) * dtype.itemsize, left_empty)
    if not buffer.size:
        return _adopt(_host_empty(shape, dtype=dtype), buffer)
    memory = (ctypes.c_char * buffer.size).from_address(buffer.ptr)
    return _adopt(torch.frombuffer(memory, dtype=dtype).view(tuple(shape)), buffer)


@functools.wraps(_host_empty)
def empty(*size, device=None, **keywords):
    if not _is_on_device(device):
        return _host_empty(*size, device=device, **keywords)
    like = _host_empty(*size, device="meta", **keywords)
    return _allocate(like.shape, like.dtype, device, left_empty=True)


def _uploading(create_on_host):
    @functools.wraps(create_on_host)
    def create(*arguments, device=None, **keywords):
        if not _is_on_device(device):
            return create_on_host(*arguments, device=device, **keywords)
        host = create_on_host(*arguments, **keywords)
        result = _allocate(host.shape, host.dtype, device)
        result.buffer.upload(np.ascontiguousarray(host.numpy()))
        return result

    return create


def eigvalsh(a, **keywords):
    """torch may load the solver only when it is first called. Nothing is computed."""
    return _runtime.load("solver") if a.is_cuda else _host_eigvalsh(a, **keywords)


class Stream:
    def __init__(self, device="cuda", *, handle=None):
        self.device_index = _ordinal(device)
        self.handle = _runtime.create_stream(self.device_index) if handle is None else handle

    @property
    def cuda_stream(self):
        return _runtime.reported_stream(self.device_index, self.handle)


def current_stream(device=None):
    ordinal = _ordinal("cuda" if device is None else device)
    return Stream(ordinal, handle=_runtime.stream(ordinal))


def get_device_properties(device="cuda"):
    name = f"simulated device {_ordinal(device)}"
    return types.SimpleNamespace(
        name=name, major=8, minor=0, multi_processor_count=108, total_memory=16 << 30
    )


def install(vendor, folder=None):
    """Make torch act as a build for `vendor` with the libraries in `folder`."""
    global _runtime
    _runtime = Runtime(vendor, torch.OutOfMemoryError, folder=folder)
    _runtime.load("compiler")
    torch.empty, torch.linalg.eigvalsh = empty, eigvalsh
    torch.tensor, torch.full, torch.ones = map(_uploading, (torch.tensor, torch.full, torch.ones))
    torch.version.cuda, torch.version.hip = ("13.0", None) if vendor == "cuda" else (None, "7.0")
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 2,
        get_device_properties=get_device_properties,
        get_device_name=lambda device="cuda": get_device_properties(device).name,
        synchronize=lambda: check(
            core.gpusim_synchronize_device(_runtime.vendor, _runtime.ordinal)
        ),
        current_device=lambda: _runtime.ordinal,
        device=lambda device: _runtime.on_device(_ordinal(device)),
        Stream=Stream,
        current_stream=current_stream,
        stream=lambda stream: _runtime.on_stream(stream.device_index, stream.handle),
    )
