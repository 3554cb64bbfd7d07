"""Keeps `torch.compile` out of the front end, whose work on addresses it cannot trace."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def hidden_from_compiler(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `torch.compiler.disable`, but it imports nothing."""
    hidden: Callable[Arguments, Result] | None = None

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        nonlocal hidden
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if hidden is None:
            hidden = sys.modules["torch"].compiler.disable(function)
        return hidden(*arguments, **keywords)

    return call
