"""Refuses outputs that overlap a converted block. The core checks only the arrays that it reads."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._arrays.library import Library, Placement


def first_overlap(library: Library, blocks: Sequence[Any], outputs: list[Any]) -> int:
    """The position of an output that shares memory with one of the blocks, or -1."""
    layouts = [library.layout(array) for array in outputs]
    starts, stops = np.array(list(map(_bounds, layouts))).reshape(-1, 2).T
    for block in map(library.layout, blocks):
        start, stop = _bounds(block)
        for position in np.flatnonzero((starts < stop) & (start < stops)).tolist():
            if np.shares_memory(_phantom(block), _phantom(layouts[position])):
                return int(position)
    return -1


def _bounds(layout: Placement) -> tuple[int, int]:
    address, itemsize, shape, strides = layout
    if 0 in shape:
        return 0, 0
    reach = [(side - 1) * stride for side, stride in zip(shape, strides, strict=True)]
    start = address + sum(step for step in reach if step < 0)
    return start, start + sum(map(abs, reach)) + itemsize


def _phantom(layout: Placement) -> Any:
    """An array for NumPy's arithmetic on addresses. It may lie on a GPU, so never read it."""
    address, itemsize, shape, strides = layout
    memory = {"version": 3, "data": (address, True), "typestr": f"|V{itemsize}"}
    interface = {**memory, "shape": shape, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
