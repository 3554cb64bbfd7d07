"""Strided copies between flat arrays, as a linear map."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import Layout, vector
from .._base.types import Array, Integers
from .._call.containers import Named
from .._call.job import Job
from .._call.kept_plans import tabled_job
from .linear import NO_SCALE, Apply, Linear, Scale, scale_words

# The length of a source that holds any move.
ANY_LENGTH = 2**52 - 1


def move_table(
    shapes: Integers,
    source_offsets: Integers,
    source_strides: Integers,
    target_offsets: Integers,
    target_strides: Integers,
) -> Integers:
    """The core's table, from the arguments of `Moves`."""
    per_axis = [shapes, source_strides, target_strides]
    if len(shapes) > 256:  # With more symmetry, many axes have a side of 1 throughout.
        axes = [axis for axis, sides in enumerate(shapes.T) if (sides != 1).any()]
        if len(axes) < shapes.shape[1]:
            per_axis = [table[:, axes] for table in per_axis]
    # In any other order than the core's, each job would copy it once more.
    table = np.empty((len(shapes), 2 + 3 * per_axis[0].shape[1]), np.int64)
    offsets = source_offsets[:, None], target_offsets[:, None]
    return np.concatenate([*offsets, *per_axis], axis=1, out=table)


def planned_bytes(table: Integers) -> int:
    """About what it takes with the core's copy and plan."""
    return 4096 + 2 * table.nbytes + 128 * len(table)


def move_columns(table: Integers) -> tuple[Integers, Integers, Integers, Integers, Integers]:
    """The opposite of `move_table`."""
    shapes, source_strides, target_strides = np.split(table[:, 2:], 3, axis=1)
    return shapes, table[:, 0], source_strides, table[:, 1], target_strides


def copy_job(table: Integers, threads: int, **tables: ArrayLike) -> Job:
    tables |= {"moves": table, "rank": (table.shape[1] - 2) // 3}
    return tabled_job("copy", Named(1, "move {}"), tables, threads)


class Copying(Linear):
    """From the first `reach` entries of a source to a target of this `size`."""

    def __init__(
        self,
        table: Integers,
        reach: int,
        size: int,
        scale: Scale = NO_SCALE,
        conj: bool = False,
        accumulate: bool = False,
    ) -> None:
        super().__init__([vector(reach)], scale, vector(size))
        self.table, self.size, self.conj, self.accumulate = table, size, conj, accumulate
        self.nbytes = planned_bytes(table)
        self._backwards: Copying | None = None

    def job(self, threads: int) -> Job:
        flags = {"conj": int(self.conj), "accumulate": int(self.accumulate)}
        return copy_job(self.table, threads, size=self.size, scale=scale_words(self.scale), **flags)

    def adjoint(
        self,
        position: int,
        arrays: Sequence[Array | None],
        size: int,
        cotangent: Array,
        apply: Apply,
    ) -> Array:
        if (backwards := self._backwards) is None or backwards.size != size:
            shapes, *source_and_target = move_columns(self.table)
            table = move_table(shapes, *source_and_target[2:], *source_and_target[:2])
            scale = self.scale if self.conj else self.scale.conj()
            backwards = self._backwards = Copying(table, self.size, size, scale, self.conj)
        return apply(backwards, cotangent)


def block_copies(
    source: Layout, target: Layout, size: int, axes: list[int] | slice = slice(None)
) -> Copying:
    """From each block of `source`, with its `axes` in this order, to that block of `target`."""
    strides = source.strides[:, axes]
    table = move_table(target.shapes, source.offsets, strides, target.offsets, target.strides)
    return Copying(table, source.reach, size)
