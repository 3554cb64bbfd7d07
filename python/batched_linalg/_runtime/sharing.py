"""Prepare juliacall's Julia as soon as both packages are imported, in either order.

From then on `using BatchedLinalg` works in it. Nothing is started, compiled or loaded for that.
"""

import functools
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING

from ..errors import SetupError
from .embedding import julia_is_running
from .session import Session

if TYPE_CHECKING:
    from .collector import SharedCollector


@functools.cache
def collector() -> "SharedCollector":
    from .collector import SharedCollector

    return SharedCollector(Session("juliacall"))


def watch_for_juliacall() -> None:
    if sys.modules.get("juliacall"):
        _prepare()
    elif PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _JuliacallFinder())


def _prepare() -> None:
    if julia_is_running() and (session := Session("juliacall")).knows_this_thread():
        from . import core

        with suppress(SetupError):  # the first call reports it
            collector().rest_first_thread()
            core.expose(session)


class _JuliacallFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "juliacall" else None
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _JuliacallLoader(spec.loader.name, spec.loader.path)
        return spec


class _JuliacallLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _prepare()
