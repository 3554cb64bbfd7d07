"""Factorizations of a `BlockTensor` as one matrix, whose rows and columns are some of its axes."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.structure import Leg, Numbering, Structure, StructuredArray, renumbered
from .._base.cache import CACHE
from .._base.types import Integers
from .._call.bind import Blockwise, BoundCall, GivenKeywords, Inputs, Result
from .sectors import SectorCall, fuse
from .tensor_calls import unwrap_tensor


class ByAxes(Blockwise[Result]):
    """A factorization that takes a `BlockTensor` too."""

    def bind(self, inputs: Inputs, keywords: GivenKeywords, out: object = None) -> BoundCall:
        if isinstance(inputs[0], StructuredArray):
            return AxesCall(self, inputs[0], out, **keywords)
        others = dict(keywords)
        if others.pop("axes", None) is not None:
            raise TypeError("axes goes with a BlockTensor; pass BlockTensor(blocks)")
        return self.bind_blocks(inputs, others, out)


class AxesCall(SectorCall):
    def __init__(
        self,
        operation: ByAxes[Any],
        tensor: StructuredArray,
        out: object,
        /,
        axes: object = None,
        **keywords: Any,
    ) -> None:
        if out is not None:
            raise TypeError("out does not go with a BlockTensor; leave it out")
        blocks, structure = unwrap_tensor(tensor, "")
        self.operation, self.inputs = operation, [blocks]
        sides = rows, columns = _checked_axes(axes, structure)
        structure = structure.with_rank(len(rows) + len(columns))
        letters = operation.description.inputs[0].letters
        is_square = letters[0] == letters[1]
        legs, codes = structure.legs, structure.codes
        if is_square:
            legs, codes = _with_paired_legs(structure, rows, columns)
        fusion = CACHE.made(
            ("fusion", structure, sides, is_square),
            lambda: fuse(codes, structure.layout, sides, is_square),
        )
        by_side = [[legs[axis] for axis in side] for side in sides]
        super().__init__(operation.description, fusion, by_side, keywords)


def _checked_axes(axes: Any, structure: Structure) -> tuple[tuple[int, ...], ...]:
    """Those of the rows, and those of the columns."""
    try:
        sides = [list(x) if np.iterable(x) else [x] for x in ((0, 1) if axes is None else axes)]
        rank = structure.with_rank(sum(map(len, sides))).rank
        rows, columns = (tuple(range(rank)[operator.index(x)] for x in side) for side in sides)
        if sorted(rows + columns) == list(range(rank)):
            return rows, columns
    except (TypeError, ValueError, IndexError):
        pass
    raise ValueError(
        f"axes must share out the tensor's {structure.rank} axes between the rows and the columns, "
        f"as ([0, 1], [2]) does for three, not {axes!r}"
    )


def _with_paired_legs(
    structure: Structure, rows: Sequence[int], columns: Sequence[int]
) -> tuple[tuple[Leg, ...], Integers]:
    """The legs and codes, with one leg for each axis of the rows and its partner."""
    if len(rows) != len(columns):
        raise ValueError(
            f"the rows have {len(rows)} axes and the columns {len(columns)}; a square matrix needs "
            "the same labels on both"
        )
    numberings = [Numbering() for _ in structure.legs]
    for row, column in zip(rows, columns, strict=True):
        numberings[column] = numberings[row]
    codes = renumbered(structure, numberings, "the tensor")
    return tuple(numbering.leg for numbering in numberings), codes
