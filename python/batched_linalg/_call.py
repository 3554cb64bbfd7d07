"""The way of a call from Python, the same for every factorization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import library_of
from ._blocks import Container, Stacked, unwrap
from ._compiler import hidden_from_compiler
from ._failures import public_error
from ._inputs import common_dtype, in_memory, prepare
from ._keywords import driver_number, flag, gives_nan, nonnegative, thread_count, triangle_number
from ._outputs import OutputHooks, in_result_order
from ._protocol import DETECT_DTYPE, HOST, Operation, OutputSource, Status, core, pack_request
from ._rule import Absorb, Rule, parse_rule


@dataclass(slots=True)
class Call:
    """Everything about a call but its arrays, checked."""

    operation: Operation
    driver: int
    fix_gauge: bool
    threads: int
    triangle: int
    gives_nan: bool
    broadening: float | None
    rule: Rule | None
    container: Container


@hidden_from_compiler
def factorize(
    operation: Operation,
    blocks: Any,
    driver: str,
    threads: int | None,
    broadening: float | None,
    on_error: str,
    fix_gauge: bool = True,
    out: Any = None,
    uplo: str | None = None,
    rule: Mapping[str, Any] | None = None,
    absorb: Absorb = None,
    normalize: bool = False,
) -> list[Any]:
    """The fields of the public result: a container per factor, then a truncation's error."""
    container, items = unwrap(blocks, 2)
    call = Call(
        operation,
        driver_number(driver),
        flag("fix_gauge", fix_gauge),
        thread_count(threads),
        0 if uplo is None else triangle_number(uplo),
        gives_nan(on_error),
        None if broadening is None else nonnegative("broadening", broadening),
        None if rule is None else parse_rule(container, rule, absorb, normalize),
        container,
    )
    outcome = None
    if out is not None:
        out = in_result_order(operation, out)
    kind = type(container)
    if out is None and items and type(items[0]) is np.ndarray and kind is not Stacked:
        outcome = _run_on_plain_ndarrays(call, items)
    factors, errors = outcome or _prepare_and_run(call, items, out)
    if out is not None:
        return list(out) if len(factors) > 1 else [out]
    if kind is Stacked and call.rule is None:
        return [stack for (stack,) in factors]
    fields = factors if kind is Container else list(map(container.wrap, factors))
    return fields if call.rule is None else [*fields, call.rule.public_error(errors)]


Outcome = tuple[list[list[Any]], list[Any]]


def _run_on_plain_ndarrays(call: Call, items: list[Any]) -> Outcome | None:
    """Leave the checks to the core, which takes nanoseconds per block. None: convert first."""
    request = pack_request(
        call.operation, DETECT_DTYPE, call.driver, call.fix_gauge, call.threads, call.triangle,
        call.gives_nan, len(items), OutputSource.CORE, *HOST,
    )  # fmt: skip
    results: list[Any] = []
    status = core().factorize(request, items, call.rule.packed if call.rule else [], None, results)
    if not status:
        return results, _pop_errors(call, results)
    if status == Status.NEEDS_CONVERSION:
        return None
    raise public_error(status, results, call.container)


def _pop_errors(call: Call, results: list[Any]) -> list[Any]:
    return memoryview(results.pop()).cast("d").tolist() if call.rule else []


def _prepare_and_run(call: Call, items: list[Any], out: Any) -> Outcome:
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
    from . import _autograd

    return _autograd.factorize(call, arrays)


def run(
    call: Call,
    arrays: list[Any],
    out: Any = None,
    converted: Sequence[Any] = (),
    *,
    as_numpy: bool = False,
) -> Outcome:
    """Factor prepared arrays: the blocks, or one stack.

    Returns a list of arrays per factor, and after a truncation each group's error. A stack gives
    one stack per factor, unless it is truncated. A list on the CPU can give its factors `as_numpy`.
    """
    library = library_of(arrays[0] if arrays else None)
    arrays, dtype = in_memory(library, call.container, arrays), common_dtype(library, arrays)
    keeps_stack = isinstance(call.container, Stacked) and call.rule is None
    hooks, source = None, OutputSource.CORE
    if out is not None or keeps_stack or not library.wraps_core_arrays:
        hooks, source = OutputHooks(library, call.operation, dtype, arrays), OutputSource.HOOKS
        if out is not None:
            hooks.take_given(out, call.container, converted)
            source = OutputSource.USER
    results: list[Any] = []
    with library.in_use():
        request = pack_request(
            call.operation, dtype, call.driver, call.fix_gauge, call.threads, call.triangle,
            call.gives_nan, call.container.count, source, *library.device(),
        )  # fmt: skip
        rule = call.rule.packed if call.rule else []
        try:
            status = core().factorize(request, library.operand(arrays, 2), rule, hooks, results)
        finally:
            if hooks is not None:
                hooks.workspace.clear()
                for given in hooks.factors if out is not None else ():
                    library.mark_written(given)
        if status:
            raise public_error(status, results, call.container)
        errors = [library.scalar(error, dtype.real_type) for error in _pop_errors(call, results)]
    if hooks is not None:
        return hooks.factors, errors
    return results if as_numpy else list(map(library.from_core, results)), errors
