"""Strided copies between flat arrays: how blocks are transposed, fused and split."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._arrays.library import DType, Library, Shape
from ._call.containers import Container, unwrap
from ._call.inputs import in_memory, prepare_all
from ._call.keywords import choice
from ._call.protocol import OutputSource
from ._call.run import submit
from ._call.tabled import run_tabled
from ._call.thread_count import thread_count
from ._dispatch import traceable
from ._layout import Layout, as_integers, vector
from ._linear import Copying, as_scale, copy_call, move_table
from ._outlines import CONSTRUCTORS, Sides, Sketch, entries_with
from ._types import Array
from .errors import DeviceError
from .packed import Packed, checked, on_layout

__all__ = ["Moves", "batched_copy", "pack"]

_MOST_VARIANTS = 8  # of sizes and keywords, that a table keeps plans for
_ANY_SOURCE = 2**52 - 1


class Moves:
    """A table for `batched_copy`, with a row per move. It is checked and planned once.

    A move copies a strided piece of the source into the target. The table never changes, can be
    pickled, and serves any number of calls, dtypes and devices.

    Args:
        shapes, source_strides, target_strides: n×r integers. Strides count entries.
        source_offsets, target_offsets: The number of entries before each piece's first.
        scale: One factor for all moves, or one for each.
    """

    __slots__ = ("_reach", "_scale", "_table", "_variants")

    def __init__(
        self,
        shapes: Any,
        source_offsets: Any,
        source_strides: Any,
        target_offsets: Any,
        target_strides: Any,
        scale: Any = None,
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
        source = (0, vector(_ANY_SOURCE).records(0))
        widths = submit(copy_call(self._table, 1), [source], DType.FLOAT64, OutputSource.NO_OUTPUTS)
        self._reach = memoryview(widths[2]).cast("q").tolist()  # in the source, and in the target
        self._variants: dict[tuple[Any, ...], Copying] = {}

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> tuple[Any, ...]:
        table, scale = self._table, self._scale
        shapes, forth, back = np.split(table[:, 2:], 3, axis=1)
        scale = None if not len(scale) else scale if len(scale) == len(table) else scale[0]
        return Moves, (shapes, table[:, 0], forth, table[:, 1], back, scale)

    def _as_literal(self) -> tuple[Any, ...]:
        *columns, scale = self.__reduce__()[1]
        return "Moves", *(own.tolist() for own in columns), np.array(scale).tolist()

    def __repr__(self) -> str:
        return f"<{len(self)} Moves from {self._reach[0]} entries to {self._reach[1]}>"

    def _copying(self, length: int, size: Any, conj: Any, accumulate: Any) -> Copying:
        key = (min(length, self._reach[0]), size, conj, accumulate)
        if (copying := self._variants.get(key)) is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            copying = Copying(self._table, key[0], size, self._scale, conj, accumulate)
            self._variants[key] = copying
        return copying


CONSTRUCTORS["Moves"] = Moves


def batched_copy(
    source: Array,
    moves: Moves,
    *,
    size: int | None = None,
    out: Array | None = None,
    accumulate: bool = False,
    conj: bool = False,
    threads: int | None = None,
) -> Array:
    """The flat array that is the sum of the `moves` from the flat array `source`.

    It is zero where no move lands, and added up where they overlap.

    Args:
        size: The target's length; by default that of `out`, or the least that holds all moves.
        out: A flat array to fill and return. With `accumulate`, the moves are added to it.
        conj: Conjugate the source, but not the moves' factors.

    Raises:
        ValueError: A move reaches outside the source or the target.
    """
    target: Array = _copy(source, out, moves, size, accumulate, conj, threads)
    return target


def _outline_copy(sides: Sides, source: Any, _: None, moves: Moves, size: Any, *flags: Any) -> Any:
    copying = copying_for((_ANY_SOURCE,), moves, size, None, *flags[:2])
    return Sketch((copying.size,), entries_with(copying.scale))


@traceable("copy", _outline_copy)
def _copy(
    source: Any, out: Any, moves: Moves, size: Any, accumulate: Any, conj: Any, threads: Any
) -> Any:
    source = source if hasattr(source, "shape") else np.asarray(source)
    copying = copying_for(source.shape, moves, size, out, accumulate, conj)
    return copying(source, threads=thread_count(threads), out=out)


def copying_for(
    source: Shape, moves: Moves, size: Any, out: Any, accumulate: Any, conj: Any
) -> Copying:
    """Check the keywords of a copy from a source of this shape."""
    if not isinstance(moves, Moves):
        raise TypeError(f"moves must be a Moves, not a {type(moves).__name__}")
    flags = [
        choice(*pair, (False, True)) == 1 for pair in (("conj", conj), ("accumulate", accumulate))
    ]
    if out is None and accumulate:
        raise ValueError("accumulate adds to out; pass that")
    given = getattr(out, "shape", (moves._reach[1],))[-1:]
    if size is None:
        size = given[0] if given else 0
    elif not hasattr(size, "__index__") or not 0 <= size < _ANY_SOURCE:
        raise ValueError(f"size must be a number of entries, not {size!r}")
    elif out is not None and given != (size,):
        raise ValueError(f"size is {size}, but out has shape {given}; leave size out")
    return moves._copying(source[0] if source else 0, operator.index(size), *flags)


def pack(blocks: Iterable[Array] | Mapping[Any, Array]) -> Packed[Array]:
    """A copy of the blocks, which have one number of axes, back to back in one flat array."""
    return _pack(blocks if isinstance(blocks, Mapping) else list(blocks), None)


def _outline_pack(sides: Sides, blocks: Any, _: None) -> Packed[Any]:
    shapes = [tuple(map(int, item.shape)) for item in unwrap(blocks, 0)[1]]
    layout = Layout(
        as_integers(shapes, "the blocks' shapes", 2) if shapes else np.zeros((0, 2), int)
    )
    return on_layout(layout, Sketch((layout.reach,)))


@traceable("pack", _outline_pack)
def _pack(blocks: Any, _: None) -> Packed[Any]:
    return pack_items(*unwrap(blocks, 0))


def pack_items(container: Container, items: list[Any]) -> Packed[Any]:
    if not items:
        return Packed(np.zeros(0), [])
    ndim = items[0].ndim if hasattr(items[0], "ndim") else np.ndim(items[0])
    library, (arrays,), dtype = prepare_all([(container, items)], [ndim])
    shapes = np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), ndim)
    layout = Layout(shapes)
    return on_layout(layout, checked(joined(library, container, arrays, layout, dtype), layout))


def joined(
    library: Library, container: Container, arrays: list[Any], layout: Layout, dtype: DType
) -> Any:
    """The prepared `arrays`, end to end."""
    if library.wraps_core_arrays or library.needs_derivatives(arrays):
        return library.concatenate(arrays)
    # On a GPU that would take a launch per block. So all its memory counts as one flat array, of
    # real numbers since a complex array may be aligned to those only.
    arrays, parts = in_memory(library, container, arrays), 1 + (dtype != dtype.real_type)
    used = layout.sizes > 0
    addresses, itemsizes, _, strides = zip(*map(library.layout, arrays), strict=True)
    unit, shapes = itemsizes[0] // parts, layout.shapes[used]

    def with_parts(table: Any, last: int) -> Any:
        return np.column_stack([table, np.full(len(shapes), last)])

    starts, steps = (
        np.array(addresses)[used],
        np.array(strides, np.int64).reshape(layout.shapes.shape)[used],
    )
    if (starts % unit).any() or (steps % unit).any():
        raise DeviceError("an array is not aligned to its elements; pass a copy of it")
    table = move_table(
        with_parts(shapes, parts), starts // unit, with_parts(steps // unit, 1),
        layout.offsets[used] * parts, with_parts(layout.strides[used] * parts, 1),
    )  # fmt: skip
    with library.in_use():
        (flat,), size = library.empty([(layout.reach,)], dtype), layout.reach * parts
        target = (library.addresses([flat])[0], vector(size).records(unit))
        operands: list[Any] = [(0, vector(_ANY_SOURCE).records(unit)), target]
        run_tabled(copy_call(table, 1, size=size), library, operands, dtype.real_type, False)
    return flat
