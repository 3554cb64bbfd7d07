"""The public table of strided copies."""

import itertools
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.layout import as_integers, vector
from .._base.cache import Variants
from .._call.containers import Blocks, Flat
from .copying import ANY_LENGTH, Copying, copy_job, move_columns, move_table, planned_bytes
from .linear import as_scale
from .windows import window_columns

# torch.compile follows a string into code that it does not trace, but in 2.10 no object.
MOVES_BY_SERIAL: "WeakValueDictionary[str, Moves]" = WeakValueDictionary()
_SERIALS = itertools.count()


class Moves:
    """A table for `batched_copy`, with a row per move. It is checked and planned once.

    A move copies a strided piece of the source into the target. The table never changes, can be
    pickled, and serves any number of calls, dtypes and devices.

    Args:
        shapes, source_strides, target_strides: n×r integers. Strides count entries.
        source_offsets, target_offsets: The number of entries before each piece's first.
        scale: One factor for all moves, or one for each.
    """

    __module__ = "batched_linalg.copies"  # where users and their pickles find it
    __slots__ = (
        "__weakref__",
        "_scale",
        "_serial",
        "_source_reach",
        "_table",
        "_target_reach",
        "_variants",
    )

    def __init__(
        self,
        shapes: ArrayLike,
        source_offsets: ArrayLike,
        source_strides: ArrayLike,
        target_offsets: ArrayLike,
        target_strides: ArrayLike,
        scale: ArrayLike | None = None,
    ) -> None:
        columns = [as_integers(shapes, "shapes", 2)]
        for side, offsets, strides in (
            ("source", source_offsets, source_strides),
            ("target", target_offsets, target_strides),
        ):
            columns += [as_integers(offsets, f"{side}_offsets", 1)]
            columns += [as_integers(strides, f"{side}_strides", 2)]
            if len(columns[-2]) != len(columns[0]) or columns[-1].shape != columns[0].shape:
                raise ValueError(
                    f"shapes is {columns[0].shape}, {side}_offsets {columns[-2].shape} and "
                    f"{side}_strides {columns[-1].shape}; give each a row per move"
                )
        if columns[0].shape[1] > 64:
            raise ValueError("a move has more than 64 axes; merge some")
        self._table, self._scale = move_table(*columns), as_scale(scale, len(columns[0]), "moves")
        summary = copy_job(self._table, 1).summarize([Blocks(Flat(vector(ANY_LENGTH)), [], 1)])
        self._source_reach, self._target_reach = map(int, summary.widths)
        self._variants, self._serial = Variants[Copying](), str(next(_SERIALS))
        MOVES_BY_SERIAL[self._serial] = self

    @staticmethod
    def fusing(
        shapes: ArrayLike,
        offsets: ArrayLike,
        fused_shapes: ArrayLike,
        fused_offsets: ArrayLike,
        starts: ArrayLike,
        sides: ArrayLike,
        axes: Sequence[int] | None = None,
    ) -> "Moves":
        """Those that put row-major blocks into windows of fused ones. Tables have a row per move.

        In NumPy's terms, each does `fused[window] = block.transpose(axes).reshape(sides)`.

        Args:
            shapes, offsets: The block.
            fused_shapes, fused_offsets: The fused block.
            starts, sides: The window. Each of its axes merges some adjacent axes of the block.
        """
        tables = shapes, offsets, fused_shapes, fused_offsets, starts, sides
        extents, block, window = window_columns(*tables, axes)
        return Moves(extents, *block, *window)

    @staticmethod
    def splitting(
        shapes: ArrayLike,
        offsets: ArrayLike,
        fused_shapes: ArrayLike,
        fused_offsets: ArrayLike,
        starts: ArrayLike,
        sides: ArrayLike,
        axes: Sequence[int] | None = None,
    ) -> "Moves":
        """The way back from `fusing` with these arguments."""
        tables = shapes, offsets, fused_shapes, fused_offsets, starts, sides
        extents, block, window = window_columns(*tables, axes)
        return Moves(extents, *window, *block)

    @property
    def nbytes(self) -> int:
        """About what the table takes, with its plan."""
        return planned_bytes(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> tuple[type, tuple[ArrayLike | None, ...]]:
        table, scale = self._table, self._scale
        given = None if not len(scale) else scale if len(scale) == len(table) else scale[0]
        return Moves, (*move_columns(table), given)

    def __repr__(self) -> str:
        return f"<{len(self)} Moves from {self._source_reach} entries to {self._target_reach}>"

    def _as_lists(self) -> list[object]:
        """The arguments that make it again."""
        return [np.array(argument).tolist() for argument in self.__reduce__()[1]]

    def _copying(self, length: int, size: int, conj: bool, accumulate: bool) -> Copying:
        """For a source of this `length`. Of one that is too short, the core names the move."""
        reach = min(length, self._source_reach)
        key = (reach, size, conj, accumulate)
        return self._variants.get(key) or self._variants.add(
            key, Copying(self._table, reach, size, self._scale, conj, accumulate)
        )
