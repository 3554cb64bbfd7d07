"""Copies the blocks of a container into one flat array."""

from typing import Any

import numpy as np

from .._arrays.layout import Layout, vector
from .._arrays.library import DType, Library, Operand
from .._base.types import Array, Integers
from .._call.containers import Blocks, Flat, Stacked
from .._call.hooks import DeviceHooks
from .._call.inputs import in_memory
from .._call.protocol import OutputSource
from ..errors import DeviceError
from .copying import ANY_LENGTH, copy_job, move_table


def join(library: Library[Any], blocks: Blocks, layout: Layout, dtype: DType) -> Array:
    """A flat array with the prepared `blocks` in their `layout`. That of a list is new."""
    flat: Array
    if isinstance(blocks.container, Flat):
        return blocks.arrays[0]
    if isinstance(blocks.container, Stacked):
        return blocks.arrays[0].reshape((-1,))
    if not blocks.arrays:
        (flat,) = library.empty([(0,)], dtype)
    elif library.wraps_core_arrays or library.needs_derivatives(blocks.arrays):
        flat = library.concatenate(blocks.arrays)
    else:
        flat = _join_on_gpu(library, in_memory(library, blocks).arrays, layout, dtype)
    return flat


def _join_on_gpu(library: Library[Any], arrays: list[Array], layout: Layout, dtype: DType) -> Array:
    """The library would launch a kernel per block. So all of the device's memory counts as one flat
    array, of real numbers since a complex array may be aligned to those only."""
    parts, used = 1 + (dtype != dtype.real_type), layout.sizes > 0
    addresses, itemsizes, _, strides = zip(*map(library.memory, arrays), strict=True)
    unit, shapes = itemsizes[0] // parts, layout.shapes[used]

    def with_parts(table: Integers, last: int) -> Integers:
        return np.column_stack([table, np.full(len(shapes), last)])

    starts = np.array(addresses)[used]
    steps = np.array(strides, np.int64).reshape(layout.shapes.shape)[used]
    if (starts % unit).any() or (steps % unit).any():
        raise DeviceError("an array is not aligned to its elements; pass a copy of it")
    table = move_table(
        with_parts(shapes, parts), starts // unit, with_parts(steps // unit, 1),
        layout.offsets[used] * parts, with_parts(layout.strides[used] * parts, 1),
    )  # fmt: skip
    size, hooks = layout.reach * parts, DeviceHooks(library, dtype.real_type)
    with library.in_use():
        flat: Array = library.empty([(layout.reach,)], dtype)[0]
        target = (library.addresses([flat])[0], vector(size).records(unit))
        operands: list[Operand] = [(0, vector(ANY_LENGTH).records(unit)), target]
        job = copy_job(table, 1, size=size)
        job.submit(operands, dtype.real_type, OutputSource.FROM_HOOKS, library.device(), hooks)
    return flat
