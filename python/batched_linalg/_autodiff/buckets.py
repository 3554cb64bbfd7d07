"""Sorts blocks into a few buckets, each of which is padded to one shape and handled as a stack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._arrays.layout import Layout
from .._base.cache import CACHE
from .._base.types import Integers, Shape
from .._call.description import Description

# The side at which a block's matrix products cost as much as the work on its entries.
_PRODUCT_SIDE = 64


@dataclass(frozen=True, eq=False)
class Bucket:
    members: Integers  # positions in the batch
    shapes: Integers  # a row for each member's block in the first input
    padded: list[Shape]  # for each input
    is_square: bool  # whether a factor is square, for which each block is padded to a square

    @property
    def width(self) -> int:
        """The padded number of values."""
        return self.padded[0][0] if self.is_square else max(1, int(self.shapes.min(1).max()))

    def kept_width(self, widths: Integers) -> int:
        """The same after a truncation, which gives all blocks these `widths`."""
        return int(widths[self.members].max())

    def output_shapes(self, description: Description, widths: Integers | None) -> list[Shape]:
        """The padded shape of each output."""
        kept = None if widths is None or not description.truncates else self.kept_width(widths)
        sides = description.output_sides(self.padded, lambda m, n: self.width, kept)
        return list(map(tuple, sides))


def sort_into_buckets(
    whole: Description, inputs: Sequence[Layout], is_complex: bool, bucket_cost: float
) -> list[Bucket]:
    """`bucket_cost` is that of one more bucket, in real entries of small blocks."""
    allowance, shelf = bucket_cost / (3 if is_complex else 1), inputs[0].shelf
    key = ("buckets", whole, allowance, *inputs[1:])
    buckets: list[Bucket] | None = CACHE.get(key, shelf)
    if buckets is None:
        buckets = _sorted(whole, inputs, allowance)
        CACHE.put(key, buckets, 1024 * len(buckets) + 32 * len(inputs[0]), shelf)
    return buckets


def _sorted(whole: Description, inputs: Sequence[Layout], allowance: float) -> list[Bucket]:
    """From the largest shape down, fill a bucket until its padding costs more than a new one."""
    is_square = any(slot.ndim > len(set(slot.letters)) for slot in whole.outputs)
    # A row for each block, with the two sides of each input.
    sides = np.maximum(np.concatenate([layout.shapes for layout in inputs], axis=1), 1)
    if is_square:
        sides[:] = sides.max(1, keepdims=True)
    by_sides = np.lexsort(sides.T)
    starts = np.flatnonzero(np.diff(sides[by_sides], axis=0, prepend=0).any(1))
    alike = zip(sides[by_sides[starts]].tolist(), np.split(by_sides, starts[1:]), strict=True)

    filled: list[tuple[list[int], list[Integers]]] = []
    count, useful = 0, 0.0
    for block_sides, newcomers in sorted(alike, key=lambda pair: -_work(pair[0])):
        new_work = len(newcomers) * _work(block_sides)
        if filled:
            padded = list(map(max, filled[-1][0], block_sides))
            if (count + len(newcomers)) * _work(padded) - useful - new_work <= allowance:
                filled[-1] = (padded, [*filled[-1][1], newcomers])
                count, useful = count + len(newcomers), useful + new_work
                continue
        filled.append((block_sides, [newcomers]))
        count, useful = len(newcomers), new_work

    buckets = []
    for padded, pieces in filled:
        members, shapes = np.concatenate(pieces), list(zip(padded[::2], padded[1::2], strict=True))
        buckets.append(Bucket(members, inputs[0].shapes[members], list(shapes), is_square))
    return buckets


def _work(sides: list[int]) -> float:
    pairs = zip(sides[::2], sides[1::2], strict=True)
    return sum(m * n * (1 + min(m, n) / _PRODUCT_SIDE) for m, n in pairs)
