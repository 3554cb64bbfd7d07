"""Sorts blocks into a few buckets, each of which is padded to one shape and handled as a stack."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from ._arrays.library import Shape
from ._call.description import Description, Slot

Item = TypeVar("Item")

# The side at which a block's matrix products cost as much as the work on its entries.
_PRODUCT_SIDE = 64


@dataclass(frozen=True, eq=False)
class Bucket:
    is_square: bool  # whether a factor is square, for which each block is padded to a square
    members: list[int]  # positions in the batch
    shapes: list[Shape]
    padded: Shape

    def select(self, per_block: Sequence[Item]) -> list[Item]:
        return [per_block[member] for member in self.members]

    def repeated(self, times: int, count: int) -> "Bucket":
        """In a batch that holds this one's `count` blocks so many `times` in a row."""
        members = [turn * count + member for turn in range(times) for member in self.members]
        return Bucket(self.is_square, members, self.shapes * times, self.padded)

    @functools.cached_property
    def width(self) -> int:
        """The padded number of values."""
        return self.padded[0] if self.is_square else max(1, *map(min, self.shapes))

    @functools.cached_property
    def sides(self) -> list[int]:
        """The longer side of each block."""
        return list(map(max, self.shapes))

    @functools.cached_property
    def overhangs(self) -> tuple[list[bool], list[bool]]:
        """Which blocks have more rows than vectors, and which have more columns."""
        if self.is_square:
            return [], []
        return [m > n for m, n in self.shapes], [n > m for m, n in self.shapes]

    def padded_shape(self, of: Description, slot: Slot, widths: Sequence[int] | None) -> Shape:
        """That of an output in this bucket's stack. A truncation gives its members' `widths`."""
        return of.shapes(slot, [self.padded], [self.width if widths is None else max(widths)])[0]


def _work(m: int, n: int) -> float:
    return m * n * (1 + min(m, n) / _PRODUCT_SIDE)


@functools.lru_cache(maxsize=32)
def sort_into_buckets(
    whole: Description, shapes: tuple[Shape, ...], is_complex: bool, bucket_cost: float
) -> list[Bucket]:
    """From the largest shape down, fill a bucket until its padding costs more than a new one.

    That cost is counted in real entries of small blocks.
    """
    allowance = bucket_cost / (3 if is_complex else 1)
    is_square = any(len(slot.letters) > len(set(slot.letters)) for slot in whole.outputs)
    by_sides: dict[Shape, list[int]] = {}
    for position, shape in enumerate(shapes):
        m, n = (max(shape),) * 2 if is_square else shape
        by_sides.setdefault((max(m, 1), max(n, 1)), []).append(position)

    filled: list[tuple[list[int], Shape]] = []
    useful = 0.0
    for sides in sorted(by_sides, key=lambda sides: -_work(*sides)):
        newcomers = by_sides[sides]
        own_work = len(newcomers) * _work(*sides)
        if filled:
            members, padded = filled[-1]
            padded = tuple(map(max, padded, sides))
            if (len(members) + len(newcomers)) * _work(*padded) - useful - own_work <= allowance:
                filled[-1] = (members + newcomers, padded)
                useful += own_work
                continue
        filled.append((newcomers, sides))
        useful = own_work
    return [
        Bucket(is_square, members, [shapes[member] for member in members], padded)
        for members, padded in filled
    ]
