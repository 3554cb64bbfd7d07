"""Acting on a module as soon as somebody else imports it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


@contextmanager
def once_imported(name: str, action: Callable[[ModuleType], None]) -> Iterator[None]:
    """Pass the module to `action`: now if it is there, or else if it comes within the context."""
    if name in sys.modules:
        action(sys.modules[name])
        yield
        return
    watcher = _Watcher(name, action)
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)


class _Watcher(MetaPathFinder):
    """Leaves the search to the finders behind it, which may be other watchers."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.name, self.action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) and spec.loader:
                spec.loader = _WatchedLoader(spec.loader, self)
                return spec
        return None


class _WatchedLoader(Loader):
    def __init__(self, loader: Loader, watcher: _Watcher) -> None:
        self.loader, self.watcher = loader, watcher

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader  # The module keeps no trace of us.
        self.loader.exec_module(module)
        if self.watcher in sys.meta_path:
            self.watcher.action(module)
