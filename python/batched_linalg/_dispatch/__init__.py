"""Where every public function goes: to the eager call, or into a graph that torch is tracing."""

import sys

from .._arrays.library import TracedError
from .._base.dynamo import in_whole_graph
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


# From torch.compile, once that is imported.
_hidden_evaluate = evaluate


def _record(
    operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords, out: object
) -> Result:
    from .._tracing.record import record

    result: Result = record(operation.name, inputs, keywords, out)
    return result
