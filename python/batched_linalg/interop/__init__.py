"""Adapters that let an existing simulation multiply, move and factor its blocks in batches.

Each is imported on first use, and imports its library only when that is needed.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import cache, hooks
from ._report import Report

_ADAPTERS = ["symmray", "tenpy", "varipeps", "yastn"]
__all__ = ["Report", "cache", "hooks", "symmray", "tenpy", "varipeps", "yastn"]

if TYPE_CHECKING:
    from . import symmray, tenpy, varipeps, yastn


def __getattr__(name: str) -> ModuleType:
    if name not in _ADAPTERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
