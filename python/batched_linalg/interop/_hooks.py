"""Checking and replacing the private functions of other libraries."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import wraps
from itertools import takewhile
from typing import Any, NamedTuple

from .._call.thread_count import thread_count
from ..errors import SetupError
from ._report import DeclinedError, Report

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


class Hook(NamedTuple):
    """A function of ours for `owner.name`, which is a kind of `step` in the report.

    It takes the thread count and then the library's arguments, under the library's names or as
    `*others`. It raises a `DeclinedError` to let the library's own function run.
    """

    step: str
    owner: Any
    name: str
    ours: Callable[..., Any]


@contextmanager
def standing_in(
    release: Release, hooks: Iterable[Hook], threads: int | None, report: Report
) -> Iterator[None]:
    thread_count(threads)  # refuses a wrong one now, not in the middle of a run
    with ExitStack() as stack:
        for hook in hooks:
            parameters = list(inspect.signature(hook.ours).parameters)[1:]
            named = " ".join(takewhile(lambda parameter: parameter != "others", parameters))
            original = release.hook(hook.owner, hook.name, named)
            replacement = with_fallback(hook, original, threads, report)
            stack.enter_context(replaced(hook.owner, hook.name, replacement))
        yield


def with_fallback(
    hook: Hook, original: Callable[..., Any], threads: int | None, report: Report
) -> Callable[..., Any]:
    step, _, _, ours = hook

    @wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        try:
            result = ours(thread_count(threads), *arguments, **keywords)
        except DeclinedError as reason:
            report.declined[step, str(reason)] += 1
        else:
            report.served[step] += 1
            return result
        return original(*arguments, **keywords)

    return replacement
