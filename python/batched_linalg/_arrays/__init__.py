"""The array libraries. torch and CuPy are imported only by a caller who passes their arrays."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .library import Library
from .numpy import NUMPY

_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__cuda_array_interface__")


def is_array(candidate: object) -> bool:
    kind = type(candidate)
    if kind is list or kind is tuple:
        return False
    if isinstance(candidate, (np.ndarray, memoryview)):
        return True
    return not _is_julia_list(candidate) and any(
        hasattr(kind, name) or name in getattr(candidate, "__dict__", ()) for name in _PROTOCOLS
    )


def _is_julia_list(candidate: object) -> bool:
    """juliacall offers every Julia vector as an array, also one of matrices."""
    if not _is_instance(candidate, "juliacall", "VectorValue"):
        return False
    base = sys.modules["juliacall"].Base
    return not getattr(base, "<:")(base.eltype(candidate), base.Number)


def library_of(item: Any) -> Library[Any]:
    if type(item) is np.ndarray:
        return NUMPY
    if _is_instance(item, "torch", "Tensor"):
        return _torch_on(item.device)
    return _cupy_on(item.device.id) if _is_instance(item, "cupy", "ndarray") else NUMPY


@functools.cache
def _torch_on(device: Any) -> Library[Any]:
    from .torch import Torch

    return Torch(device)


@functools.cache
def _cupy_on(ordinal: int) -> Library[Any]:
    from .cupy import CuPy

    return CuPy(ordinal)


def libraries_on_gpu(ordinal: int) -> Iterator[Library[Any]]:
    """Those that are imported and find a GPU."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_available():
        yield _torch_on(torch.device("cuda", ordinal))
    if cupy and cupy.cuda.is_available():
        yield _cupy_on(ordinal)


def _is_instance(item: object, module: str, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get(module), name, ()))
