"""Between the blocks of a flat tensor and their buckets' zero-padded stacks.

A torch call costs as much as gathering a thousand entries. So small blocks move through one index,
and large ones, for which that would also take too much memory, one by one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.layout import Layout
from .._autodiff.buckets import Bucket
from .._base.cache import CACHE
from .._base.types import Integers, Shape
from .namespace import pad_to

_MOST_GATHERED = 1024  # entries of a mean block


class Padding(ABC):
    def __init__(self, layout: Layout, buckets: Sequence[Bucket], padded: Sequence[Shape]) -> None:
        """The `layout` is dense. `padded` has the shape to which each bucket pads its blocks."""
        self.layout, self.buckets = layout, buckets
        pairs = zip(buckets, padded, strict=True)
        self.stack_shapes = [(len(bucket.members), *shape) for bucket, shape in pairs]
        self.nbytes = layout.nbytes

    @abstractmethod
    def pad(self, flat: Tensor) -> list[Tensor]:
        """A stack for each bucket."""

    @abstractmethod
    def unpad(self, stacks: Sequence[Tensor]) -> Tensor: ...


def padding(layout: Layout, buckets: Sequence[Bucket], padded: Sequence[Shape]) -> Padding:
    def make() -> Padding:
        members, has_one_shape = buckets[0].members, len(buckets) == 1
        has_one_shape &= layout.order == "C" and bool((layout.shapes == padded[0]).all())
        if has_one_shape and (members == np.arange(len(members))).all():
            return _ByReshaping(layout, buckets, padded)
        are_small = layout.reach <= _MOST_GATHERED * len(layout)
        return (_ByIndex if are_small else _ByBlock)(layout, buckets, padded)

    return CACHE.made(("padding", layout, *buckets, *padded), make)


class _ByReshaping(Padding):
    def pad(self, flat: Tensor) -> list[Tensor]:
        return [flat.reshape(self.stack_shapes[0])]

    def unpad(self, stacks: Sequence[Tensor]) -> Tensor:
        return stacks[0].reshape(-1)


class _ByBlock(Padding):
    def pad(self, flat: Tensor) -> list[Tensor]:
        blocks, stacks = library_of(flat).views(flat, self.layout), []
        for bucket, (_, *shape) in zip(self.buckets, self.stack_shapes, strict=True):
            padded = [pad_to(blocks[member], shape) for member in bucket.members.tolist()]
            stacks.append(torch.stack(padded) if padded[1:] else padded[0].unsqueeze(0))
        return stacks

    def unpad(self, stacks: Sequence[Tensor]) -> Tensor:
        shapes, blocks = self.layout.shape_list, dict[int, Tensor]()
        for bucket, stack in zip(self.buckets, stacks, strict=True):
            for member, block in zip(bucket.members.tolist(), stack.unbind(), strict=True):
                for axis, side in enumerate(shapes[member]):
                    block = block if side == block.shape[axis] else block.narrow(axis, 0, side)
                blocks[member] = block.t() if self.layout.order == "F" else block
        return torch.cat([blocks[member].reshape(-1) for member in range(len(shapes))])


class _ByIndex(Padding):
    """The indices are NumPy's: a tensor belongs to the torch.func level that it was made in."""

    def __init__(self, layout: Layout, buckets: Sequence[Bucket], padded: Sequence[Shape]) -> None:
        super().__init__(layout, buckets, padded)
        # For each entry of the stacks, end to end, its place in the flat tensor, and the reverse.
        # The padding is read from a zero after the flat tensor's end.
        self._sources = np.concatenate(list(map(self._places_in_flat, buckets, padded)), axis=None)
        places = np.empty(layout.reach + 1, np.int64)
        places[self._sources] = np.arange(len(self._sources))
        self._targets = places[:-1]
        self.nbytes += self._sources.nbytes + places.nbytes

    def _places_in_flat(self, bucket: Bucket, padded: Shape) -> Integers:
        layout, members = self.layout, bucket.members
        places, is_inside = layout.offsets[members], np.ones(len(members), bool)
        for axis, side in enumerate(padded):
            per_block, steps = (-1, *[1] * (axis + 1)), np.arange(side)
            places = places[..., None] + layout.strides[members, axis].reshape(per_block) * steps
            is_inside = is_inside[..., None] & (
                steps < layout.shapes[members, axis].reshape(per_block)
            )
        return np.where(is_inside, places, layout.reach)

    def pad(self, flat: Tensor) -> list[Tensor]:
        joined = _gather(pad_to(flat, [self.layout.reach + 1]), self._sources)
        pieces = joined.split_with_sizes(list(map(math.prod, self.stack_shapes)))
        return list(map(Tensor.reshape, pieces, self.stack_shapes))

    def unpad(self, stacks: Sequence[Tensor]) -> Tensor:
        pieces = [stack.reshape(-1) for stack in stacks]
        return _gather(torch.cat(pieces) if pieces[1:] else pieces[0], self._targets)


def _gather(flat: Tensor, index: Integers) -> Tensor:
    return flat.gather(0, torch.from_numpy(index).to(flat.device))
