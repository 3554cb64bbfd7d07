"""Where the blocks of one operand lie among JAX's arrays, which are dense and in C order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._arrays.layout import Layout, dense_strides
from .._autodiff.buckets import Bucket
from .._base.types import Integers, Shape


def _as_matrices(table: Integers, filler: int) -> Integers:
    """A vector is a matrix of one column."""
    return np.pad(table, [(0, 0), (0, 2 - table.shape[1])], constant_values=filler)


@dataclass(frozen=True, eq=False)
class Arrangement:
    """All but `arrays` has a row per block. Offsets and strides count entries."""

    arrays: Sequence[Shape]
    owners: Integers  # positions among the arrays
    offsets: Integers
    sides: Integers
    strides: Integers

    @classmethod
    def listed(cls, layout: Layout, arrays: Sequence[Shape] | None = None) -> Self:
        """An array for each block of the layout. It may have another shape with as many entries."""
        count, sides = len(layout), _as_matrices(layout.shapes, 1)
        arrays = layout.shape_list if arrays is None else arrays
        return cls(arrays, np.arange(count), np.zeros(count, np.int64), sides, dense_strides(sides))

    @classmethod
    def flat(cls, layout: Layout, array: Shape | None = None) -> Self:
        sides, strides = _as_matrices(layout.shapes, 1), _as_matrices(layout.strides, 1)
        arrays = [(layout.reach,) if array is None else array]
        return cls(arrays, np.zeros(len(layout), np.int64), layout.offsets, sides, strides)

    def in_stacks(self, buckets: Sequence[Bucket], padded: Sequence[Shape]) -> "Arrangement":
        """The same blocks in a stack for each bucket, as far as they fit its `padded` shape."""
        owners, places = np.zeros((2, len(self.owners)), np.int64)
        for position, bucket in enumerate(buckets):
            owners[bucket.members], places[bucket.members] = position, range(len(bucket.members))
        room = _as_matrices(np.array(padded), 1)[owners]
        arrays = [
            (len(bucket.members), *shape) for bucket, shape in zip(buckets, padded, strict=True)
        ]
        sides = np.minimum(self.sides, room)
        return Arrangement(arrays, owners, places * room.prod(1), sides, dense_strides(room))

    def only(self, kept: Sequence[bool]) -> Self:
        """Without the other arrays. Their blocks become empty."""
        stays = np.array(kept, bool)[self.owners]
        return replace(
            self,
            arrays=[shape for shape, is_kept in zip(self.arrays, kept, strict=True) if is_kept],
            owners=(np.cumsum(kept) - 1)[self.owners] * stays,
            sides=np.where(stays[:, None], self.sides, [0, 1]),
        )

    def within(self, other: "Arrangement") -> Self:
        return replace(self, sides=np.minimum(self.sides, other.sides))

    @property
    def has_gaps(self) -> bool:
        return int(self.sides.prod(1).sum()) < sum(map(math.prod, self.arrays))

    def is_reshaped(self, other: "Arrangement") -> bool:
        """Whether both have one array, with the same entries in the same places."""
        return (
            len(self.arrays) == len(other.arrays) == 1
            and not (self.has_gaps or other.has_gaps)
            and np.array_equal(self.sides, other.sides)
            and np.array_equal(self.offsets, other.offsets)
            and np.array_equal(self.strides[self.sides > 1], other.strides[self.sides > 1])
        )
