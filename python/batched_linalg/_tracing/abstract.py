"""The result of a call for a tracer, with an `AbstractArray` for each array."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._blocks.composed import ComposedCall
from .._blocks.linear import Linear
from .._call.bind import BlockwiseCall, BoundCall
from .._call.containers import AbstractArray, Flat, Stacked
from .._call.description import Element
from .._call.inputs import check_shape
from .._call.shapes import Minimum, Widths


class Arithmetic(NamedTuple):
    """The tracer's, on sides. Using a symbol in any other way fixes it at its present value."""

    minimum: Minimum
    unknown: Callable[[int], int]  # a new side that depends on the data, from its largest value


def abstract_result(call: BoundCall, arithmetic: Arithmetic) -> Any:
    """Only the numbers of axes are checked. The run will check the sides."""
    if isinstance(call, ComposedCall):
        return call.through(
            _abstract_map,
            lambda operation, *arguments: abstract_result(operation.bind(*arguments), arithmetic),
        )
    for blocks in call.inputs:
        for position, array in enumerate(
            () if isinstance(blocks.container, Flat) else blocks.arrays
        ):
            check_shape(blocks, position, array)
    widths = _widths(call, arithmetic) if isinstance(call, BlockwiseCall) else None
    outputs = [
        container.wrap([AbstractArray(shape, element) for shape in shapes])
        for container, shapes, element in call.outputs(widths, arithmetic.minimum)
    ]
    groups = call.job.keywords.group_count if call.job else 0
    return call.result(outputs, [AbstractArray((), Element.REAL)] * groups)


def _abstract_map(linear: Linear, /, *arrays: Any) -> Any:
    return AbstractArray((linear.output().reach,))


def _widths(call: BlockwiseCall, arithmetic: Arithmetic) -> Widths | None:
    if not call.job.description.truncates:
        return None
    if call.is_padded:
        return call.job.padded_widths(call.inputs)
    container, arrays, *_ = call.inputs[0]
    if isinstance(container, Flat):
        raise ValueError("a traced flat array has a fixed layout; pass padded=True, or a list")
    arrays = arrays * container.count if isinstance(container, Stacked) else arrays
    return [arithmetic.unknown(arithmetic.minimum(*array.shape[-2:])) for array in arrays]
