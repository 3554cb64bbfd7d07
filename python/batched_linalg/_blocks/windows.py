"""Moves between blocks and windows of the blocks that they are fused into."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import as_integers, dense_strides
from .._base.types import Integers

Place = tuple[Integers, Integers]  # offsets and strides


def window_columns(
    shapes: ArrayLike,
    offsets: ArrayLike,
    fused_shapes: ArrayLike,
    fused_offsets: ArrayLike,
    starts: ArrayLike,
    sides: ArrayLike,
    axes: Sequence[int] | None,
) -> tuple[Integers, Place, Place]:
    """From the arguments of `Moves.fusing`: each move's shape, its block and its window."""
    shapes, offsets = as_integers(shapes, "shapes", 2), as_integers(offsets, "offsets", 1)
    wholes = as_integers(fused_shapes, "fused_shapes", 2)
    origins = as_integers(fused_offsets, "fused_offsets", 1)
    starts, sides = as_integers(starts, "starts", 2), as_integers(sides, "sides", 2)
    is_as_long = len(shapes) == len(offsets) == len(wholes) == len(origins)
    if not (is_as_long and wholes.shape == starts.shape == sides.shape):
        raise ValueError(
            "give each table a row per move, and fused_shapes, starts and sides the same columns"
        )
    order = list(range(shapes.shape[1]) if axes is None else axes)
    if len(shapes) and sorted(order) != list(range(shapes.shape[1])):
        raise ValueError(f"axes is {axes!r}; name each of the {shapes.shape[1]} axes once")
    is_long = (shapes != 1).any(0)
    order = [axis for axis in order if len(shapes) and is_long[axis]]
    extents, whole_strides = shapes[:, order], dense_strides(wholes)

    # An axis of the block lies within the outermost axis of the window that steps no further.
    steps, window_steps = dense_strides(extents), np.maximum(dense_strides(sides), 1)
    strides, is_split = np.zeros_like(extents), np.zeros(len(shapes), bool)
    for axis in reversed(range(sides.shape[1])):
        step = window_steps[:, axis, None]
        np.copyto(strides, steps // step * whole_strides[:, axis, None], where=steps >= step)
        is_split |= ((steps < step) & (step < steps * extents)).any(1)
    sizes = extents.prod(1)
    is_outside = ((starts < 0) | (starts + sides > wholes)).any(1)
    if (is_wrong := is_outside | (sizes != sides.prod(1)) | (is_split & (sizes > 0))).any():
        move = is_wrong.argmax()
        raise ValueError(
            f"move {move} cannot put a block of shape {shapes[move].tolist()} into the window of "
            f"{sides[move].tolist()} at {starts[move].tolist()} in {wholes[move].tolist()}; the "
            "window must lie inside, and each of its sides merge adjacent axes"
        )
    corners = origins + (starts * whole_strides).sum(1)
    return extents, (offsets, dense_strides(shapes)[:, order]), (corners, strides)
