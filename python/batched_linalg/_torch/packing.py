"""Between tensors of differing shapes and one zero-padded stack, in few torch calls.

A call on a single tensor costs microseconds, ten times what `cat` or `split` spend on each of
many. So tensors of equal width are joined by rows first, and all else moves through one index.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._arrays.library import Shape
from .._buckets import Bucket
from .._call.description import Description

# Packings are cached, and only an index up to this length is kept with them.
_KEPT_INDEX = 1 << 16


class Packing:
    """The places of tensors of `shapes` in a stack of `padded` ones. Leading axes ride along."""

    def __init__(self, shapes: Sequence[Shape], padded: Shape) -> None:
        self.shapes, self.padded = shapes, padded
        self.axis = -len(padded)
        self.needs_padding = any(shape != padded for shape in shapes)
        self.runs: dict[Shape, list[int]] = {}
        for slot, shape in enumerate(shapes):
            self.runs.setdefault(shape[1:], []).append(slot)
        self.heights = [[shapes[slot][0] for slot in run] for run in self.runs.values()]
        self.size = len(shapes) * math.prod(padded)

    def pack(self, tensors: Sequence[Tensor]) -> Tensor:
        """A new stack."""
        if not self.needs_padding:
            return torch.stack(list(tensors), self.axis - 1)
        runs = [
            torch.cat([tensors[slot] for slot in run], self.axis) if run[1:] else tensors[run[0]]
            for run in self.runs.values()
        ]
        flat = torch.cat([run.flatten(self.axis) for run in runs], -1)
        leading = flat.shape[:-1]
        stack = flat.new_zeros((*leading, self.size)).scatter(-1, self._index(flat), flat)
        return stack.view(*leading, len(self.shapes), *self.padded)

    def pack_sparse(self, tensors: Sequence[Tensor | None]) -> Tensor | None:
        """`pack`, with `None` for zeros."""
        given = [tensor for tensor in tensors if tensor is not None]
        if not given:
            return None
        if len(given) == len(tensors):
            return self.pack(given)
        leading = given[0].shape[: self.axis]
        zeros = functools.cache(lambda shape: given[0].new_zeros((*leading, *shape)))
        pairs = zip(tensors, self.shapes, strict=True)
        return self.pack([zeros(shape) if tensor is None else tensor for tensor, shape in pairs])

    def unpack(self, stack: Tensor, *, copy: bool = False) -> Sequence[Tensor]:
        """The tensors without their padding: views, or with `copy` each in its own memory."""
        if not (self.needs_padding or copy):
            return stack.unbind(self.axis - 1)
        flat = stack.flatten(self.axis - 1)
        if self.needs_padding:
            flat = flat.gather(-1, self._index(flat))
        leading = flat.shape[:-1]
        shapes = [(sum(rows), *rest) for rows, rest in zip(self.heights, self.runs, strict=True)]
        runs = flat.split_with_sizes([math.prod(shape) for shape in shapes], -1)
        split = torch.split_with_sizes_copy if copy else torch.split_with_sizes
        tensors: list[Any] = [None] * len(self.shapes)
        members = self.runs.values()
        for run, shape, rows, slots in zip(runs, shapes, self.heights, members, strict=True):
            joined = run.view(*leading, *shape)
            pieces: Any = split(joined, rows, self.axis) if copy or slots[1:] else [joined]
            for slot, piece in zip(slots, pieces, strict=True):
                tensors[slot] = piece
        return tensors

    def _index(self, flat: Tensor) -> Tensor:
        # The cache holds NumPy arrays: a tensor belongs to the torch.func level or the inference
        # mode that it was made in.
        places = self._kept_places if self.size <= _KEPT_INDEX else self._places()
        index = torch.from_numpy(places).to(flat.device)
        return index.expand(*flat.shape[:-1], -1) if flat.ndim > 1 else index

    def _places(self) -> NDArray[np.int64]:
        """For each entry of the joined runs, its place in the flattened stack."""
        slots = np.array([slot for run in self.runs.values() for slot in run])
        sides = np.array(self.shapes)[slots]
        inside = np.arange(self.padded[0]) < sides[:, :1]
        if len(self.padded) == 2:
            inside = inside[:, :, None] & (np.arange(self.padded[1]) < sides[:, 1:])[:, None, :]
        places: NDArray[np.int64] = np.arange(self.size, dtype=np.int64)
        return np.asarray(places.reshape(len(slots), -1)[slots][inside.reshape(len(slots), -1)])

    @functools.cached_property
    def _kept_places(self) -> NDArray[np.int64]:
        return self._places()


@functools.lru_cache(maxsize=256)
def block_packing(bucket: Bucket) -> Packing:
    return Packing(bucket.shapes, bucket.padded)


@functools.lru_cache(maxsize=256)
def output_packings(
    bucket: Bucket, of: Description, widths: tuple[int, ...] | None
) -> dict[str, Packing]:
    """A truncation gives the `widths` of the bucket's members."""
    return {
        slot.name: Packing(
            of.shapes(slot, bucket.shapes, widths), bucket.padded_shape(of, slot, widths)
        )
        for slot in of.outputs
    }
