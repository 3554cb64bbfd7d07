"""Checking and replacing the private functions of other libraries."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from typing import Any

from .._call.thread_count import thread_count
from ..errors import SetupError

# For each function that is replaced now: the library's own, and then the replacements as they came.
_layers: dict[tuple[Any, str], list[Any]] = {}
_lock = threading.RLock()


@dataclass(frozen=True)
class Release:
    """The series of a library's releases, such as 1.1, whose private hooks an adapter knows."""

    library: str
    series: str
    remedy: str

    def refusal(self, cause: str) -> SetupError:
        return SetupError(
            f"the adapter relies on private hooks of {self.library} {self.series}, but {cause}; "
            f"{self.remedy}, or run without the adapter"
        )

    def check_version(self, version: str) -> None:
        if version.split(".")[:2] != self.series.split("."):
            raise self.refusal(f"version {version} is installed")

    def hook(self, owner: Any, name: str, parameters: str) -> Callable[..., Any]:
        """The library's own `owner.name`, provided that its parameters begin with these."""
        with _lock:
            function: Callable[..., Any] | None = _layers.get((owner, name), [None])[0]
            function = function or getattr(owner, name, None)
        if not callable(function):
            raise self.refusal(f"{owner.__name__}.{name} is missing")
        expected, found = parameters.split(), list(inspect.signature(function).parameters)
        if found[: len(expected)] != expected:
            raise self.refusal(f"{owner.__name__}.{name} takes ({', '.join(found)})")
        return function


@contextmanager
def replaced(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Contexts may overlap, as in threads. The latest that is still open decides."""
    with _lock:
        layers = _layers.setdefault((owner, name), [getattr(owner, name)])
        layers.append(replacement)
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        with _lock:
            layers.remove(replacement)
            setattr(owner, name, layers[-1])
            if len(layers) == 1:
                del _layers[owner, name]


@contextmanager
def standing_in(
    release: Release, hooks: Iterable[tuple[Any, str, Any]], threads: int | None
) -> Iterator[None]:
    """Replace each `owner.name` by a function of ours.

    That takes the thread count and then the library's arguments, under the library's names or as
    `*others`. It returns `NotImplemented` to let the library's own function run.
    """
    with ExitStack() as stack:
        for owner, name, ours in hooks:
            parameters = list(inspect.signature(ours).parameters)[1:]
            named = " ".join(takewhile(lambda parameter: parameter != "others", parameters))
            original = release.hook(owner, name, named)
            stack.enter_context(replaced(owner, name, _with_fallback(ours, original, threads)))
        yield


def _with_fallback(
    ours: Callable[..., Any], original: Callable[..., Any], threads: int | None
) -> Any:
    @wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        result = ours(thread_count(threads), *arguments, **keywords)
        return original(*arguments, **keywords) if result is NotImplemented else result

    return replacement
