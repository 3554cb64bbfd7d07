"""What the package needs to know of torch.compile, without importing torch."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def constant(function: Function) -> Function:
    """Like `torch.compiler.assume_constant_result`: it runs once, while the caller is compiled."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def in_whole_graph() -> bool:
    """Whether the caller is being compiled into a graph that may not break.

    Where it may, we break it. A caller can then catch our errors and branch on ranks.
    """
    return (
        "torch._dynamo" in sys.modules
        and sys.modules["torch"].compiler.is_dynamo_compiling()
        and _forbids_breaks()
    )


@constant
def _forbids_breaks() -> bool:
    translator = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator.current_tx()
    return bool(translator.one_graph or translator.export)
