"""Calls that come to other calls, which each framework executes in its own way."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from .._call.bind import BoundCall, GivenKeywords, Inputs, Operation
from .._call.shapes import Minimum, Output, Widths
from .linear import Apply

# How a framework executes a call, from its operation, inputs and keywords.
Evaluate: TypeAlias = Callable[[Operation[Any], Inputs, GivenKeywords], Any]


class ComposedCall(BoundCall):
    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        raise NotImplementedError("the calls that it comes to decide them")

    @abstractmethod
    def through(self, apply: Apply, evaluate: Evaluate) -> Any:
        """The public result, by a framework's own copies and calls."""
