"""Checking and replacing the private functions of other libraries."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import SetupError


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
        """The function `owner.name`, provided that its parameters begin with these."""
        function: Callable[..., Any] | None = getattr(owner, name, None)
        if not callable(function):
            raise self.refusal(f"{owner.__name__}.{name} is missing")
        expected, found = parameters.split(), list(inspect.signature(function).parameters)
        if found[: len(expected)] != expected:
            raise self.refusal(f"{owner.__name__}.{name} takes ({', '.join(found)})")
        return function


@contextmanager
def replaced(owner: Any, name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
