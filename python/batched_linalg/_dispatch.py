"""The way of every public function: to the plain call, to torch's node, or to its operator."""

import functools
import struct
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar, TypeVarTuple

import numpy as np

from ._arrays import library_of
from ._arrays.library import TracedError
from ._call.containers import Container, Stacked, unwrap
from ._call.flat import FlatOutcome, output_layouts, prepared, run_flat
from ._call.inputs import prepare
from ._call.keywords import parse
from ._call.outputs import in_result_order, refuse_out
from ._call.protocol import DETECT_DTYPE, core, description_of, mismatch
from ._call.run import (
    Call,
    Outcome,
    kept_widths,
    plain_request,
    pop_decision,
    raise_unless_convertible,
    run,
    submit,
)
from ._call.thread_count import thread_count
from ._compiler import in_whole_graph
from ._derivatives.formula import Derivative
from ._outlines import CONSTRUCTORS, FUNCTIONS, Entries, Outlined, Sides, Sketch
from .packed import Packed, on_layout

Given = TypeVarTuple("Given")
Result = TypeVar("Result")

_ONE_ERROR = struct.Struct("d")

# By name, for `plan` and for Dask's workers.
OPERATIONS: dict[str, "Operation[Any]"] = {}
CONSTRUCTORS["Operation"] = OPERATIONS.__getitem__


class Operation(Generic[Result]):
    """An operation of the core, with its named tuple if it has several results."""

    def __init__(self, name: str, result: type[Result] | None, derivative: Derivative) -> None:
        self.name, self.derivative = name, derivative
        self.result: Any = result
        OPERATIONS[name] = self
        if result is not None:
            CONSTRUCTORS[result.__name__] = result

    def _as_literal(self) -> tuple[Any, ...]:
        return "Operation", self.name

    @functools.cached_property
    def as_result(self) -> Callable[[list[Any]], Result]:
        """From a container per output, and then a truncation's error, to the public result."""
        description = description_of(self.name)
        fields = [slot.name for slot in description.outputs] + ["error"] * description.decides_ranks
        if fields != (list(self.result._fields) if self.result else fields[:1]):
            raise mismatch(f"the results of {self.name}")
        return functools.partial(tuple.__new__, self.result) if self.result else itemgetter(0)


def traceable(
    name: str, outline: Callable[..., Any], operands: int = 1
) -> Callable[[Callable[[*Given], Result]], Callable[[*Given], Result]]:
    """torch cannot trace addresses. So it sees the function as one operator, or not at all."""

    def decorate(function: Callable[[*Given], Result]) -> Callable[[*Given], Result]:
        FUNCTIONS[name] = Outlined(function, outline, operands)
        hidden: Callable[[*Given], Result] | None = None

        @functools.wraps(function)
        def call(*arguments: *Given) -> Any:
            nonlocal hidden
            if "torch._dynamo" in sys.modules:
                if in_whole_graph():
                    return _through_operator(name, arguments)
                if hidden is None:
                    hidden = sys.modules["torch"].compiler.disable(function)
            try:
                return function(*arguments) if hidden is None else hidden(*arguments)
            except TracedError:
                pass
            return _through_operator(name, arguments)

        return call

    return decorate


def _through_operator(name: str, arguments: tuple[Any, ...]) -> Any:
    from ._torch.tracing import record

    return record(name, arguments)


def _outline(sides: Sides, blocks: Any, _: None, operation: Operation[Any], *keywords: Any) -> Any:
    _, driver, broadening, on_error, options = keywords
    is_flat, of = isinstance(blocks, Packed), description_of(operation.name)
    container, items = (Container(len(blocks)), []) if is_flat else unwrap(blocks, 2)
    if of.decides_ranks and isinstance(container, Stacked):
        container = Stacked(tuple(map(int, container.axes)))
    call = Call(
        parse(operation.name, container, options, driver, broadening, on_error), 1, container
    )
    shapes = blocks._layout.shape_list if is_flat else [tuple(item.shape) for item in items]
    if flat := [block for block, shape in enumerate(shapes) if len(shape) < 2]:
        raise ValueError(f"{container.item_label(flat[0])} is no matrix; pass 2-D blocks")
    stacks = call.gives_stacks()
    if of.decides_ranks and isinstance(container, Stacked):
        shapes = [shapes[0][-2:]] * container.count
    widths = [sides.least(*shape[-2:]) for shape in shapes]
    if call.keywords.chosen("padded"):
        widths = kept_widths(call, [tuple(map(int, shape)) for shape in shapes], [])
        if stacks:
            shapes, widths = [tuple(items[0].shape)], widths or [0]
    elif of.decides_ranks and is_flat:
        raise ValueError("a traced Packed has a fixed layout; pass padded=True, or a list")
    elif of.decides_ranks:
        widths = list(map(sides.unknown, widths))
    fields: list[Any] = []
    layouts = output_layouts(of, blocks._layout, np.array(widths, np.int64)) if is_flat else []
    for position, slot in enumerate(of.outputs):
        entries: Entries = "real" if slot.is_real else "same"
        if is_flat:
            layout = layouts[position]
            fields.append(on_layout(layout, Sketch((layout.reach,), entries)))
        else:
            own = [
                Sketch(shape, entries) for shape in of.shapes(slot, shapes, widths[: len(shapes)])
            ]
            fields.append(own[0] if stacks else container.wrap(own))
    if of.decides_ranks:
        fields.append(call.keywords.public_error([Sketch((), "real")] * call.keywords.group_count))
    return operation.as_result(fields)


@traceable("factorize", _outline)
def factorize(
    blocks: Any,
    out: Any,
    operation: Operation[Result],
    threads: int | None,
    driver: str,
    broadening: float | None,
    on_error: str,
    options: dict[str, Any],
) -> Result:
    count, is_refused = thread_count(threads), False
    # The commonest call, with as little Python as can be.
    if type(blocks) is list and out is None and blocks and type(blocks[0]) is np.ndarray:
        try:
            call, asked, packed = plain_request(
                operation.name, len(blocks), count, driver, broadening, on_error,
                *options, *options.values(),
            )  # fmt: skip
        except TypeError:
            pass
        else:
            fields: list[Any] = []
            if not (status := core().call(asked, [blocks.copy()], packed, None, fields)):
                if call.keywords.description.decides_ranks:
                    fields[-2:] = _ONE_ERROR.unpack(fields[-1])
                return operation.as_result(fields)
            raise_unless_convertible(call, status, fields)
            is_refused = True
    is_flat = type(blocks) is not list and _is_flat(operation, blocks, out)
    container, items = (Container(len(blocks)), []) if is_flat else unwrap(blocks, 2)
    keywords = parse(operation.name, container, options, driver, broadening, on_error)
    call = Call(keywords, count, container)
    description, kind, as_result = keywords.description, type(container), operation.as_result
    if out is not None:
        out = in_result_order(description, out)
        if is_flat:
            _prepare_and_run_flat(operation, call, blocks, list(out) if operation.result else [out])
        else:
            _prepare_and_run(operation, call, items, out)
        return as_result(list(out) if operation.result else [out])
    factors: Any
    # The core checks plain arrays itself, in nanoseconds per block. Others are converted first.
    is_plain = (
        items and type(items[0]) is np.ndarray and (kind is not Stacked or items[0].ndim == 2)
    )
    if is_plain and not is_refused and (factors := submit(call, [items], DETECT_DTYPE)):
        errors = pop_decision(factors)[1] if description.decides_ranks else []
    elif is_flat:
        factors, errors = _prepare_and_run_flat(operation, call, blocks, None)
    else:
        factors, errors = _prepare_and_run(operation, call, items, None)
    if kind is not Container:
        stacks = call.gives_stacks()
        factors = [factor[0] if stacks else container.wrap(factor) for factor in factors]
    if description.decides_ranks:
        factors.append(keywords.public_error(errors))
    return as_result(factors)


def _is_flat(operation: Operation[Any], blocks: Any, out: Any) -> bool:
    """With any other `out` than one `Packed` per output, a `Packed` counts as a list."""
    if not isinstance(blocks, Packed) or out is None:
        return isinstance(blocks, Packed)
    given = out if operation.result and isinstance(out, tuple | list) else [out]
    count = len(description_of(operation.name).outputs)
    return len(given) == count and all(isinstance(own, Packed) for own in given)


def _prepare_and_run_flat(
    operation: Operation[Any], call: Call, blocks: Packed[Any], out: Any
) -> FlatOutcome:
    library, blocks = prepared(blocks, 2)
    if not (len(blocks) and library.needs_derivatives([blocks.data])):
        return run_flat(call, blocks, out)
    refuse_out(out)
    from ._torch.flat import factorize_flat

    return factorize_flat(call, operation.derivative, blocks)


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
    refuse_out(out)
    from . import _torch

    return _torch.factorize(call, operation.derivative, arrays)
