"""The array libraries. torch and CuPy are imported only by a caller who passes their arrays."""

import sys
from typing import Any

from .library import Library
from .numpy import NUMPY

_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__cuda_array_interface__")


def is_array(candidate: object) -> bool:
    if type(candidate) in (list, tuple):
        return False
    return isinstance(candidate, memoryview) or any(
        hasattr(type(candidate), name) or name in getattr(candidate, "__dict__", ())
        for name in _PROTOCOLS
    )


def library_of(item: Any) -> Library:
    if _is_instance(item, "torch", "Tensor"):
        from .torch import Torch

        return Torch(item.device)
    if _is_instance(item, "cupy", "ndarray"):
        from .cupy import CuPy

        return CuPy(item.device.id)
    return NUMPY


def _is_instance(item: object, module: str, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get(module), name, ()))
