"""Where every public function goes: to the eager call, or into a graph that torch is tracing."""

import sys
from collections.abc import Sequence
from typing import Any, cast

from .._arrays import library_of
from .._arrays.library import TracedError
from .._base.dynamo import Function, in_whole_graph
from .._call.bind import GivenKeywords, Inputs, Operation, Result
from .._eager import evaluate


def dispatch(
    operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords, out: object = None
) -> Result:
    """torch cannot trace addresses. So it sees a call as one operator, or not at all."""
    global _hidden_evaluate
    if "torch._dynamo" in sys.modules:
        if in_whole_graph():
            return _record(operation, inputs, keywords, out)
        if _hidden_evaluate is evaluate:
            _hidden_evaluate = sys.modules["torch"].compiler.disable(evaluate)
    try:
        return _hidden_evaluate(operation, inputs, keywords, out)
    except TracedError:
        pass
    return _record(operation, inputs, keywords, out)


def dispatch_for(
    array: object, operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords
) -> Result:
    """For a method of a container, which may hold JAX's arrays too, as this `array` tells."""
    if not hasattr(array, "aval"):
        return dispatch(operation, inputs, keywords)
    from .._jax.calls import evaluate as evaluate_in_jax

    return evaluate_in_jax(operation, inputs, keywords)


def untraced(function: Function) -> Function:
    """The same, hidden from torch.compile, which then breaks its graph."""
    if "torch._dynamo" not in sys.modules:
        return function
    if function not in _HIDDEN:
        _HIDDEN[function] = sys.modules["torch"].compiler.disable(function)
    return cast(Function, _HIDDEN[function])


_HIDDEN: dict[object, object] = {}


def refuse_traced(arrays: Sequence[Any], reader: str) -> None:
    """For what reads the entries of these arrays."""
    if in_whole_graph() or untraced(_are_traced)(arrays):
        raise TypeError(f"{reader} needs concrete arrays; make it outside the traced function")


def _are_traced(arrays: Sequence[Any]) -> bool:
    return any(library_of(array).is_traced(array) for array in arrays)


# From torch.compile, once that is imported.
_hidden_evaluate = evaluate


def _record(
    operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords, out: object
) -> Result:
    from .._tracing.record import record

    result: Result = record(operation.name, inputs, keywords, out)
    return result
