"""Runs or plans one job."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._arrays import library_of
from .._arrays.library import HOST, Device, DType, Library, Operand, Shape, Strided
from .._arrays.numpy import NUMPY
from .containers import Container, Stacked
from .failures import public_error
from .inputs import common_dtype, in_memory
from .keywords import Keywords, parse_plain
from .outputs import DeviceHooks, OutputHooks
from .protocol import DETECT_DTYPE, REQUEST, OutputSource, core

# A list of arrays per output, and after a truncation each group's error.
Outcome = tuple[list[list[Any]], list[Any]]
_FROM_CORE = OutputSource.FROM_CORE


@dataclass(slots=True)
class Call:
    """Everything about a call but its arrays, checked."""

    keywords: Keywords
    threads: int
    container: Container
    # How many blocks each further input has, and each output, if not as many as the first input.
    other_count: int = -1
    output_count: int = -1

    def as_operation(self, name: str, **changes: Any) -> "Call":
        return Call(self.keywords.for_operation(name, **changes), self.threads, self.container)

    def gives_stacks(self) -> bool:
        """A stack gives stacks, except that a truncation's ranks differ unless it is padded."""
        container, keywords = self.container, self.keywords
        if not isinstance(container, Stacked):
            return False
        is_ragged = keywords.description.decides_ranks and not keywords.chosen("padded")
        if is_ragged and len(container.axes) > 1:
            raise ValueError(
                f"a truncation takes one batch axis at most, not {container.axes}; "
                "reshape the array, or pass padded=True"
            )
        return not is_ragged


def request(call: Call, dtype: int, source: int, device: Device = HOST, plan: int = 0) -> bytes:
    keywords, container, (platform, ordinal, stream) = call.keywords, call.container, device
    return REQUEST.pack(
        keywords.description.number, container.count, call.other_count, call.output_count, plan,
        source, dtype, platform, ordinal, keywords.driver_number, call.threads, keywords.gives_nan,
        type(container) is Stacked, keywords.group_count, stream,
    )  # fmt: skip


def submit(
    call: Call,
    operands: list[Operand],
    dtype: int,
    source: OutputSource = _FROM_CORE,
    device: Device = HOST,
    hooks: DeviceHooks | None = None,
) -> list[Any]:
    """What the core appends. Told to detect the dtype, it appends nothing if there is no one."""
    results: list[Any] = []
    asked = request(call, dtype, source, device)
    status = core().call(asked, operands, call.keywords.packed, hooks, results)
    if status:
        raise_unless_convertible(call, status, results, dtype, device)
    return results


def raise_unless_convertible(
    call: Call, status: int, results: list[Any], dtype: int = DETECT_DTYPE, device: Device = HOST
) -> None:
    if dtype != DETECT_DTYPE or core().statuses[status] != "NEEDS_CONVERSION":
        description = call.keywords.description
        raise public_error(status, results, call.container, description, device.platform)


@functools.lru_cache(maxsize=512, typed=True)
def plain_request(
    operation: str, count: int, threads: int, driver: Any, broadening: Any, on_error: Any, *own: Any
) -> tuple[Call, bytes, bytes]:
    """For a list of NumPy arrays: the call, its request and its options, as `submit` makes them.

    On a tiny list that would take as long as the factorization. `own` has the options' names and
    then their values. Raises `TypeError` unless all are plain.
    """
    options = dict(zip(own[: len(own) // 2], own[len(own) // 2 :], strict=True))
    keywords = parse_plain(operation, driver, broadening, on_error, **options)
    call = Call(keywords, threads, Container(count))
    return call, request(call, DETECT_DTYPE, _FROM_CORE), keywords.packed


def pop_decision(results: list[Any]) -> tuple["memoryview[int]", list[Any]]:
    """The ranks and the errors, which end the results of a truncation."""
    errors = memoryview(results.pop()).cast("d").tolist()
    return memoryview(results.pop()).cast("q"), errors


def run(
    call: Call, arrays: list[Any], out: Any = None, converted: Sequence[Any] = (), raw: bool = False
) -> Outcome:
    """Factor prepared arrays: the blocks, or one stack. `raw` leaves the core's NumPy arrays."""
    library, description = library_of(arrays[0] if arrays else None), call.keywords.description
    arrays, dtype = in_memory(library, call.container, arrays), common_dtype(library, arrays)
    hooks, source, stacks = None, _FROM_CORE, call.gives_stacks()
    if out is not None or stacks or not library.wraps_core_arrays:
        hooks = OutputHooks(library, description, dtype, arrays, stacks)
        source = OutputSource.FROM_HOOKS if out is None else OutputSource.FROM_USER
        if out is not None:
            hooks.take_given(out, call.container, converted)
    with library.in_use():
        try:
            operand = library.operand(arrays, 2)
            results = submit(call, [operand], dtype, source, library.device(), hooks)
        finally:
            if hooks is not None:
                hooks.workspace.clear()
                for given in hooks.factors if out is not None else ():
                    library.mark_written(given)
        errors = pop_decision(results)[1] if description.decides_ranks else []
        on_device = hooks.errors if hooks else []
        errors = on_device or [library.scalar(error, dtype.real_type) for error in errors]
    if hooks is not None:
        return hooks.factors, errors
    return results if raw else list(map(library.from_core, results)), errors


def decide(call: Call, library: Library, spectra: list[Any]) -> tuple[list[int], list[Any]]:
    """Each block's rank and each group's error, for prepared vectors or one stack of them."""
    dtype = common_dtype(library, spectra)
    call = call.as_operation("truncation_ranks", driver="auto")
    on_host = list(map(library.to_numpy, in_memory(library, call.container, spectra)))
    ranks, errors = pop_decision(submit(call, [NUMPY.operand(on_host, 1)], dtype))
    return ranks.tolist(), [library.scalar(error, dtype) for error in errors]


def summarize(
    call: Call, shapes: list[Shape], dtype: DType = DType.FLOAT64, device: Device = HOST
) -> tuple[bytes, bytes, list[int], list[int]]:
    """A plan's summary and rows, the most that a truncation could keep of each block, and on a GPU
    the row of each block, counted from 1."""
    operand = Strided(0, [0] * len(shapes), shapes, [])
    summary, rows, *tables, _ = submit(call, [operand], dtype, OutputSource.NO_OUTPUTS, device)
    widths, placement = (memoryview(table).cast("q").tolist() for table in tables)
    return summary, rows, widths, placement


def kept_widths(call: Call, shapes: list[Shape], ranks: list[int]) -> list[int]:
    """How many columns a truncation gives each block."""
    if not call.keywords.chosen("padded"):
        return ranks
    return summarize(call.as_operation(call.keywords.description.name, driver="auto"), shapes)[2]
