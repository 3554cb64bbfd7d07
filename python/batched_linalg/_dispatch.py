"""The way of every public function: to the plain call, or to torch's node around it."""

import functools
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar, TypeVarTuple

import numpy as np

from ._arrays import library_of
from ._call.containers import Container, Stacked, unwrap
from ._call.inputs import prepare
from ._call.keywords import parse
from ._call.outputs import in_result_order
from ._call.protocol import DETECT_DTYPE, description_of, mismatch
from ._call.run import Call, Outcome, pop_decision, run, submit
from ._call.thread_count import thread_count
from ._derivatives.formula import Derivative

Given = TypeVarTuple("Given")
Result = TypeVar("Result")

# By name, for `plan` and for Dask's workers.
OPERATIONS: dict[str, "Operation[Any]"] = {}


class Operation(Generic[Result]):
    """An operation of the core, with its named tuple if it has several results."""

    def __init__(self, name: str, result: type[Result] | None, derivative: Derivative) -> None:
        self.name, self.derivative = name, derivative
        self.result: Any = result
        OPERATIONS[name] = self

    @functools.cached_property
    def as_result(self) -> Callable[[list[Any]], Result]:
        """From a container per output, and then a truncation's error, to the public result."""
        description = description_of(self.name)
        fields = [slot.name for slot in description.outputs] + ["error"] * description.decides_ranks
        if fields != (list(self.result._fields) if self.result else fields[:1]):
            raise mismatch(f"the results of {self.name}")
        return functools.partial(tuple.__new__, self.result) if self.result else itemgetter(0)


def hidden_from_compiler(function: Callable[[*Given], Result]) -> Callable[[*Given], Result]:
    """Like `torch.compiler.disable`, which cannot trace addresses, but it imports nothing."""
    hidden: Callable[[*Given], Result] | None = None

    @functools.wraps(function)
    def call(*arguments: *Given) -> Result:
        nonlocal hidden
        if "torch._dynamo" not in sys.modules:
            return function(*arguments)
        if hidden is None:
            hidden = sys.modules["torch"].compiler.disable(function)
        return hidden(*arguments)

    return call


@hidden_from_compiler
def factorize(
    operation: Operation[Result],
    blocks: Any,
    threads: int | None,
    out: Any,
    driver: str,
    broadening: float | None,
    on_error: str,
    options: dict[str, Any],
) -> Result:
    container, items = unwrap(blocks, 2)
    keywords = parse(operation.name, container, options, driver, broadening, on_error)
    call = Call(keywords, thread_count(threads), container)
    description, kind, as_result = keywords.description, type(container), operation.as_result
    if out is not None:
        out = in_result_order(description, out)
        _prepare_and_run(operation, call, items, out)
        return as_result(list(out) if operation.result else [out])
    # The core checks plain arrays itself, in nanoseconds per block. Others are converted first.
    is_plain = items and type(items[0]) is np.ndarray and kind is not Stacked
    if is_plain and (factors := submit(call, [items], DETECT_DTYPE)):
        errors = pop_decision(factors)[1] if description.decides_ranks else []
    else:
        factors, errors = _prepare_and_run(operation, call, items, None)
    if kind is not Container:
        stacks = call.gives_stacks()
        factors = [factor[0] if stacks else container.wrap(factor) for factor in factors]
    if description.decides_ranks:
        factors.append(keywords.public_error(errors))
    return as_result(factors)


def _prepare_and_run(operation: Operation[Any], call: Call, items: list[Any], out: Any) -> Outcome:
    library = library_of(items[0] if items else None)
    library.refuse_tracing()
    with library.in_use():
        arrays = prepare(library, call.container, items, 2)
    if not library.needs_derivatives(arrays):
        if out is None or arrays is items:
            return run(call, arrays, out)
        pairs = zip(items, arrays, strict=True)
        converted = [library.adopt(item) for item, array in pairs if item is not array]
        return run(call, arrays, out, converted)
    if out is not None:
        raise ValueError("out cannot carry gradients; leave it out, or detach the blocks")
    from . import _torch

    return _torch.factorize(call, operation.derivative, arrays)
