"""All of torch's functions on the stand-in's tensors, so that whole programs run on it.

The host does the work, in the device's memory. Only what a real torch would move across the bus is
counted. Each function waits for the stream, so this says nothing about order or waits.
"""

import contextlib
import functools

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from gpu_sim.simulator import core
from gpu_sim.stand_ins import torch_cuda
from gpu_sim.stand_ins.device import check
from gpu_sim.stand_ins.torch_cuda import DeviceTensor

_strict = DeviceTensor.__torch_function__
_FACTORIES = ("zeros", "eye", "rand", "randn", "arange")


@contextlib.contextmanager
def _open_memory():
    check(core.gpusim_open_memory(True))
    try:
        yield
    finally:
        check(core.gpusim_open_memory(False))


def _plain(tensor):
    return torch.Tensor._make_subclass(torch.Tensor, tensor)


def _placed(result, device):
    """A tensor that the device is taken to have computed."""
    placed = torch_cuda._allocate(result.shape, result.dtype, device)
    with _open_memory():
        _plain(placed).copy_(result)
    return placed


def _compute(cls, function, types, args=(), kwargs=None):
    name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
    if name in torch_cuda._DESCRIPTIONS:
        return _strict(function, types, args, kwargs)
    kwargs = {key: value for key, value in (kwargs or {}).items() if key != "device"}
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    buffers = [x.buffer for x in tensors if isinstance(x, DeviceTensor)]
    crossing = [x for x in tensors if name == "tolist" or not isinstance(x, DeviceTensor)]
    for tensor in crossing:
        core.gpusim_count_copy(tensor.numel() * tensor.element_size())
    first = buffers[0]
    check(core.gpusim_synchronize(first.runtime.vendor, first.ordinal, first.stream))
    args, kwargs = tree_map_only(DeviceTensor, _plain, (args, kwargs))
    with _open_memory():
        result = function(*args, **kwargs)

    def on_device(tensor):
        for buffer in buffers:
            if buffer.size and buffer.ptr == tensor.untyped_storage().data_ptr():
                return torch_cuda._adopt(tensor, buffer)
        return _placed(tensor, first.ordinal)

    return tree_map_only(torch.Tensor, on_device, result)


def _to(tensor, *arguments, device=None, dtype=None):
    for argument in arguments:
        dtype, device = (argument, device) if type(argument) is torch.dtype else (dtype, argument)
    goes_there = tensor.is_cuda if device is None else torch_cuda._is_on_device(device)
    if goes_there and not tensor.is_cuda:
        tensor = torch.tensor(tensor.numpy(force=True), device=device)
    elif tensor.is_cuda and not goes_there:
        tensor = tensor.cpu()
    return tensor if dtype is None else tensor.type(dtype)


def _making(create):
    @functools.wraps(create)
    def make(*arguments, device=None, **keywords):
        if not torch_cuda._is_on_device(device):
            return create(*arguments, device=device, **keywords)
        return _placed(create(*arguments, **keywords), device)

    return make


def install():
    """After `torch_cuda.install`, and for the rest of the process."""
    DeviceTensor.__torch_function__ = classmethod(_compute)
    DeviceTensor.to = _to
    for name in _FACTORIES:
        setattr(torch, name, _making(getattr(torch, name)))
    as_tensor = torch.as_tensor

    def as_tensor_on(data, dtype=None, device=None):
        return _to(
            data if torch.is_tensor(data) else as_tensor(data, dtype=dtype), device, dtype=dtype
        )

    torch.as_tensor = as_tensor_on
