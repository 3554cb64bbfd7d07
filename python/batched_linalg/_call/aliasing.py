"""Refuses outputs that overlap a converted block. The core checks only the arrays that it reads."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._arrays.library import Library, Memory
from .._base.types import Array, NumPyArray


def first_overlap(library: Library[Any], blocks: Sequence[Array], outputs: list[Array]) -> int:
    """The position of an output that shares memory with one of the blocks, or -1."""
    memories = [library.memory(array) for array in outputs]
    starts, stops = np.array(list(map(_bounds, memories))).reshape(-1, 2).T
    for block in map(library.memory, blocks):
        start, stop = _bounds(block)
        for position in np.flatnonzero((starts < stop) & (start < stops)).tolist():
            if np.shares_memory(_phantom(block), _phantom(memories[position])):
                return int(position)
    return -1


def _bounds(memory: Memory) -> tuple[int, int]:
    address, itemsize, shape, strides = memory
    if 0 in shape:
        return 0, 0
    reach = [(side - 1) * stride for side, stride in zip(shape, strides, strict=True)]
    start = address + sum(step for step in reach if step < 0)
    return start, start + sum(map(abs, reach)) + itemsize


def _phantom(memory: Memory) -> NumPyArray:
    """An array for NumPy's arithmetic on addresses. It may lie on a GPU, so never read it."""
    address, itemsize, shape, strides = memory
    entries = {"version": 3, "data": (address, True), "typestr": f"|V{itemsize}"}
    interface = {**entries, "shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
