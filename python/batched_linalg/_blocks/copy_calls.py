"""The bound calls of `batched_copy`, `pack` and `unpack`."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from .._arrays.layout import Layout, as_integers, vector
from .._base.cache import CACHE
from .._base.pytrees import register_pytrees
from .._base.types import Array
from .._call.bind import Inputs, Operation
from .._call.containers import Container, Flat, Stacked, unwrap
from .._call.inputs import as_vector
from .._call.keywords import flag
from .._call.shapes import Minimum, Output, Widths
from .._call.thread_count import thread_count
from ..packed import Packed
from .copying import ANY_LENGTH, block_copies
from .linear import Apply
from .moves import Moves
from .multilinear_call import MultilinearCall


def accumulates(accumulate: object, out: object) -> bool:
    adds = flag("accumulate", accumulate)
    if adds and out is None:
        raise ValueError("accumulate adds to out; pass that")
    return adds


class CopyCall(MultilinearCall):
    container = Stacked(())

    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        out: Array | None,
        /,
        moves: Moves,
        size: SupportsIndex | None = None,
        accumulate: object = False,
        conj: object = False,
        threads: int | None = None,
    ) -> None:
        if not isinstance(moves, Moves):
            raise TypeError(f"moves must be a Moves, not a {type(moves).__name__}")
        source: Any = inputs[0] if hasattr(inputs[0], "shape") else np.asarray(inputs[0])
        self.operation, self.threads = operation, thread_count(threads)
        self.inputs = [as_vector(source)]
        if out is not None:
            self.outs, self.targets = [out], [as_vector(out)]
        # A tracer's symbol stays one. The run itself will check the length.
        length = source.shape[0] if source.shape and type(source.shape[0]) is int else ANY_LENGTH
        flags = flag("conj", conj), accumulates(accumulate, out)
        self.copying = moves._copying(length, _target_size(size, out, moves), *flags)
        self.least_dtype = self.copying.least_dtype

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(self.copying, *flats)

    def output_layout(self) -> Layout:
        return vector(self.copying.size)


def _target_size(size: SupportsIndex | None, out: object, moves: Moves) -> int:
    given = getattr(out, "shape", (moves._target_reach,))[-1:]
    if size is None:
        return given[0] if given else 0
    if not hasattr(size, "__index__") or not 0 <= operator.index(size) < ANY_LENGTH:
        raise ValueError(f"size must be a number of entries, not {size!r}")
    if out is not None and given != (size,):
        raise ValueError(f"size is {size}, but out has shape {given}; leave size out")
    return operator.index(size)


class PackCall(MultilinearCall):
    """Joining is all that it does."""

    container = Flat(vector(0))

    def __init__(self, operation: Operation[Any], inputs: Inputs, _: None, /) -> None:
        blocks = unwrap(inputs[0], 2)
        if blocks.arrays:
            first: Any = blocks.arrays[0]
            blocks = blocks._replace(ndim=first.ndim if hasattr(first, "ndim") else np.ndim(first))
        self.operation, self.inputs, self.threads = operation, [blocks], thread_count(None)
        register_pytrees()

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return flats[0]

    def output_layout(self) -> Layout:
        return self.inputs[0].layout()

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        """A layout holds numbers, so a tracer's symbols are fixed."""
        shapes = [tuple(map(int, array.shape)) for array in self.inputs[0].arrays]
        table = as_integers(shapes, "the blocks' shapes", 2) if shapes else np.zeros((0, 2), int)
        return [Output.on(self.container, Layout(table))]


class UnpackCall(MultilinearCall):
    """The results are split off a copy, since nothing else may hold their memory."""

    def __init__(self, operation: Operation[Any], inputs: Inputs, _: None, /) -> None:
        if not isinstance(packed := inputs[0], Packed):
            raise TypeError(f"unpack takes a Packed, not a {type(packed).__name__}")
        self._source = packed._layout
        self.inputs = [unwrap(packed, self._source.shapes.shape[1])]
        self.operation, self.threads = operation, thread_count(None)
        self.container = Container(len(packed))

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        source, target = self._source, self.output_layout()
        copying = CACHE.made(("unpack", source), lambda: block_copies(source, target, target.reach))
        return apply(copying, *flats)

    def output_layout(self) -> Layout:
        source = self._source
        return source.densely() if source.order == "C" else Layout(source.shapes)
