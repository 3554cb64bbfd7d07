"""The outputs of a call before they have memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from .._arrays.layout import Layout
from .._base.cache import CACHE
from .._base.types import Integers, Shape
from .containers import Blocks, Container, Flat, Stacked
from .description import Description, Element

# How many columns a truncation gives each block. A tracer's may be symbols.
Widths: TypeAlias = Sequence[int] | Integers
# The smaller of two sides, which a tracer has to work out in its own way.
Minimum: TypeAlias = Callable[[int, int], int]


class Output(NamedTuple):
    container: Container
    shapes: list[Shape]  # of its arrays
    element: Element = Element.SAME

    @classmethod
    def on(cls, container: Container, layout: Layout, element: Element = Element.SAME) -> "Output":
        """The blocks of a layout, in this kind of container."""
        return cls(*container.arranged(layout), element)


def flat_outputs(
    description: Description, inputs: Sequence[Layout], widths: Widths | None = None
) -> list[Output]:
    """Each output in one flat array, with its blocks back to back, in the last input's order."""
    key, shelf = (description, *inputs[1:]), inputs[0].shelf
    outputs: list[Output] | None = CACHE.get(key, shelf) if widths is None else None
    if outputs is None:
        columns = [list(layout.shapes.T) for layout in inputs]
        decided = None if widths is None else np.asarray(widths, np.int64)
        layouts = [
            Layout(np.column_stack(sides), None, inputs[-1].order)
            for sides in description.output_sides(columns, np.minimum, decided)
        ]
        outputs = [
            Output(Flat(layout), [(layout.reach,)], slot.element)
            for layout, slot in zip(layouts, description.outputs, strict=True)
        ]
        if widths is None:
            nbytes = sum(layout.holding_plans().nbytes for layout in layouts)
            CACHE.put(key, outputs, nbytes, shelf)
    return outputs


def output_layouts(
    description: Description, inputs: Sequence[Layout], widths: Widths | None = None
) -> list[Layout]:
    return [cast(Flat, x.container).layout for x in flat_outputs(description, inputs, widths)]


def outputs_for(
    description: Description,
    inputs: Sequence[Blocks],
    container: Container,
    widths: Widths | None = None,
    minimum: Minimum = min,
) -> list[Output]:
    """The outputs of an operation on these inputs, in this kind of container."""
    slots = description.outputs
    if isinstance(container, Flat):
        return flat_outputs(description, [blocks.layout() for blocks in inputs], widths)
    decided = widths.tolist() if isinstance(widths, np.ndarray) else widths
    if isinstance(container, Stacked):  # Its blocks all have one shape, even if there is none.
        shapes = [blocks.arrays[0].shape[-blocks.ndim :] for blocks in inputs]
        sides = description.output_sides(shapes, minimum, decided[0] if decided else None)
        return [
            Output(container, [(*container.axes, *shape)], slot.element)
            for slot, shape in zip(slots, sides, strict=True)
        ]
    # By whole columns, so that the loops over the blocks run in C.
    columns = description.output_sides(
        list(map(_columns, inputs)), lambda m, n: list(map(minimum, m, n)), decided
    )
    return [
        Output(container, list(zip(*sides, strict=True)), slot.element)
        for slot, sides in zip(slots, columns, strict=True)
    ]


def _columns(blocks: Blocks) -> list[Sequence[int]]:
    """For each axis, the sides of all blocks."""
    shapes = [array.shape for array in blocks.arrays]
    if isinstance(blocks.container, Stacked):
        shapes = [shapes[0][-blocks.ndim :]] * int(blocks.container.count)
    return list(zip(*shapes, strict=True)) or [()] * blocks.ndim
