"""Reads the shapes, the dtype and the device that `plan` is given in place of arrays."""

import operator
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._arrays import numpy
from .._arrays.library import HOST, Device, DType, Platform, UnreadableError
from .._arrays.structure import StructuredArray
from .._call.containers import AbstractArray, unwrap
from ..packed import Packed


def abstract_container(shapes: Any) -> Any:
    """A list or mapping of abstract blocks, or one abstract stack."""
    shapes = shapes.shapes if isinstance(shapes, Packed) else shapes
    blocks = unwrap(shapes.tolist() if isinstance(shapes, np.ndarray) else shapes, 2)
    items: list[Any] = blocks.arrays
    if items and not isinstance(shapes, Mapping) and not isinstance(items[0], Iterable):
        return _abstract_array(items, "the stack", max(len(items), 2))
    arrays = [_abstract_array(item, blocks.label(i), 2) for i, item in enumerate(items)]
    return blocks.container.wrap(arrays)


def abstract_tensor(shapes: Any) -> Any:
    """From a mapping of labels to shapes. A `BlockTensor` has its shapes itself."""
    if isinstance(shapes, StructuredArray) or not isinstance(shapes, Mapping):
        return shapes
    return {
        key: _abstract_array(shape, f"block {key!r}", len(key) if isinstance(key, tuple) else -1)
        for key, shape in shapes.items()
    }


def _abstract_array(item: Any, label: str, ndim: int) -> AbstractArray:
    try:
        shape = tuple(map(operator.index, item))
    except TypeError:
        shape = (-1,)
    if len(shape) != ndim or not all(0 <= side < 2**31 for side in shape):
        wanted = "(rows, columns)" if ndim == 2 else "a side for each axis"
        raise ValueError(f"{label} has shape {item!r}; pass {wanted}")
    return AbstractArray(shape)


def as_dtype(dtype: Any) -> DType:
    try:
        if type(dtype).__module__ == "torch":
            from .._arrays import torch

            return torch.working_dtype(dtype)
        return numpy.working_dtype(np.dtype(dtype))
    except UnreadableError as error:
        raise TypeError(f"a block {error}") from None


def as_device(device: Any) -> Device:
    is_cupys = hasattr(device, "id")
    kind, _, ordinal = (f"cuda:{device.id}" if is_cupys else str(device)).partition(":")
    if kind not in ("cpu", "cuda", "rocm") or not (ordinal or "0").isdecimal():
        raise ValueError(f"device must be 'cpu', 'cuda', 'rocm' or like 'cuda:1', not {device!r}")
    if kind == "cpu":
        return HOST
    # ROCm builds of torch and CuPy call their devices "cuda" too.
    torch, cupy = None if is_cupys else sys.modules.get("torch"), sys.modules.get("cupy")
    is_rocm = kind == "rocm" or (torch and torch.version.hip) or (cupy and cupy.cuda.runtime.is_hip)
    return Device(Platform.ROCM if is_rocm else Platform.CUDA, int(ordinal or 0), 0)
