"""Factorizations of a `BlockTensor` as one matrix: fuse its sectors, factor those, split again."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays.layout import Layout, vector
from .._arrays.library import DType
from .._arrays.structure import (
    Leg,
    Numbering,
    Structure,
    StructuredArray,
    keys_for,
    on_structure,
    renumbered,
)
from .._base.cache import CACHE
from .._base.types import Integers
from .._call.bind import Blockwise, BoundCall, GivenKeywords, Inputs, Result
from .._call.containers import Blocks, Flat, Named
from .._call.kept_plans import tabled_job
from .._call.shapes import Minimum, Output, Widths
from .._call.thread_count import thread_count
from ..packed import Packed, on_layout
from .copying import Copying, move_table
from .linear import Apply
from .tensor_calls import unwrap_tensor

# How a framework executes a call, from its operation, inputs and keywords.
Evaluate: TypeAlias = Callable[[Blockwise[Any], Inputs, GivenKeywords], Any]


class ByAxes(Blockwise[Result]):
    """A factorization that takes a `BlockTensor` too."""

    def bind(self, inputs: Inputs, keywords: GivenKeywords, out: object = None) -> BoundCall:
        if isinstance(inputs[0], StructuredArray):
            return AxesCall(self, inputs[0], out, **keywords)
        others = dict(keywords)
        if others.pop("axes", None) is not None:
            raise TypeError("axes goes with a BlockTensor; pass BlockTensor(blocks)")
        return self.bind_blocks(inputs, others, out)


class Lines(NamedTuple):
    """The rows or the columns of a matrix, as tuples of labels."""

    sectors: Integers
    starts: Integers
    codes: Integers


class Fusion:
    """Where the core puts the blocks, whose labels are these `codes`."""

    def __init__(
        self, codes: Integers, layout: Layout, axes: tuple[tuple[int, ...], ...], is_square: bool
    ) -> None:
        tables: dict[str, Any] = {
            "blocks": np.column_stack([layout.offsets, codes, layout.shapes]),
            "rows": np.array(axes[0], np.int64),
            "columns": np.array(axes[1], np.int64),
            "square": int(is_square),
        }
        job = tabled_job("fuse", Named(1, "the tensor"), tables, 1)
        words = job.summarize([Blocks(Flat(vector(0)), [], 1)], DType.FLOAT32).widths
        widths = [2, 2 + len(axes[0]), 2 + len(axes[1]), 2 + 3 * codes.shape[1]]
        ends = np.cumsum(np.append(words[:3], len(codes)) * widths)
        shapes, rows, columns, moves = map(
            np.reshape, np.split(words[3:], ends[:-1]), [(-1, width) for width in widths]
        )
        self.sectors = Layout(shapes)
        self.rows, self.columns = (Lines(x[:, 0], x[:, 1], x[:, 2:]) for x in (rows, columns))
        self.copying = Copying(moves, layout.reach, self.sectors.reach)
        self.nbytes = words.nbytes + self.sectors.nbytes + self.copying.nbytes


class AxesCall(BoundCall):
    operation: ByAxes[Any]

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
        self.threads = thread_count(keywords.get("threads"))
        self._axes = rows, columns = _checked_axes(axes, structure)
        structure = structure.with_rank(len(rows) + len(columns))
        letters = operation.description.inputs[0].letters
        is_square = letters[0] == letters[1]
        legs, codes = structure.legs, structure.codes
        if is_square:
            legs, codes = _with_paired_legs(structure, rows, columns)
        self._legs = [[legs[axis] for axis in side] for side in (rows, columns)]
        self._fusion = CACHE.made(
            ("fusion", structure, self._axes, is_square),
            lambda: Fusion(codes, structure.layout, self._axes, is_square),
        )
        self._keywords = self._by_sector(keywords)

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        raise NotImplementedError("the factorization of the sectors decides them")

    def through(self, apply: Apply, evaluate: Evaluate) -> Any:
        """The public result, by a framework's own copies and factorization."""
        fused = on_layout(self._fusion.sectors, apply(self._fusion.copying, *self.inputs[0].arrays))
        try:
            result = evaluate(self.operation, (fused,), self._keywords)
        except np.linalg.LinAlgError as error:
            error.args = (re.sub(r"\bblock (\d+)", self._name_sector, str(error)),)
            raise
        fields = [result] if isinstance(result, Packed) else list(result)
        is_left = True
        for position, factor in enumerate(fields[: len(self.operation.description.outputs)]):
            if (
                factor.shapes.shape[1] == 1
                or self.operation.description.outputs[position].ndim == 1
            ):
                fields[position] = self._values(factor)
            else:
                fields[position] = self._left(factor) if is_left else self._right(factor, apply)
                is_left = False
        return self.operation.as_result(fields)

    def _name_sector(self, found: re.Match[str]) -> str:
        rows = self._fusion.rows
        key = keys_for(self._legs[0], rows.codes[rows.sectors == int(found[1])][:1])[0]
        return f"sector {found[1]}, which has the row {key!r},"

    def _bond(self, factor: Packed[Any], axis: int) -> tuple[Leg, Integers]:
        """The new leg, and for each sector its code on that, or -1 if it keeps nothing."""
        widths = factor.shapes[:, axis] if len(factor) else np.zeros(0, np.int64)
        stays = (widths > 0) | bool(self._keywords.get("padded"))
        leg = tuple(zip(np.flatnonzero(stays).tolist(), widths[stays].tolist(), strict=True))
        return leg, np.where(stays, stays.cumsum() - 1, -1)

    def _values(self, factor: Packed[Any]) -> Any:
        leg, _ = self._bond(factor, 0)
        return on_structure(Structure.with_codes([leg], np.arange(len(leg))[:, None]), factor.data)

    def _left(self, factor: Packed[Any]) -> Any:
        """The rows of a sector follow each other, so its blocks need no copy."""
        (leg, bond), (sectors, _, codes) = self._bond(factor, 1), self._fusion.rows
        codes = np.column_stack([codes, bond[sectors]])[bond[sectors] >= 0]
        return on_structure(Structure.with_codes([*self._legs[0], leg], codes), factor.data)

    def _right(self, factor: Packed[Any], apply: Apply) -> Any:
        def split() -> Split:
            columns = self._fusion.columns
            sectors, starts, codes = (part[bond[columns.sectors] >= 0] for part in columns)
            structure = Structure.with_codes(legs, np.column_stack([bond[sectors], codes]))
            source, target = factor._layout, structure.layout
            heights = target.shapes[:, 0]
            shapes = np.column_stack([heights, target.shapes[:, 1:].prod(1)])
            pieces = source.offsets[sectors] + starts, source.strides[sectors]
            table = move_table(shapes, *pieces, target.offsets, Layout(shapes).strides)
            return Split(structure, Copying(table, source.reach, target.reach))

        leg, bond = self._bond(factor, 0)
        legs = (leg, *self._legs[1])
        structure, copying = CACHE.made(("split", self._fusion, legs), split)
        return on_structure(structure.with_legs(legs), apply(copying, factor.data))

    def _by_sector(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """A keyword with a value per block maps rows to the values of their sectors."""
        options = self.operation.description.options
        for name, given in keywords.items():
            kind = options[name].kind if name in options else ""
            if kind in ("PER_BLOCK", "WEIGHTS", "GROUPS") and isinstance(given, Mapping):
                values = self._sector_values(name, given)
                if values or kind != "PER_BLOCK" or keywords.get("groups") is None:
                    keywords[name] = self._in_order(name, values)
        return keywords

    def _sector_values(self, name: str, given: Mapping[Any, Any]) -> dict[int, tuple[Any, Any]]:
        """For the sectors that `given` names: a row, and its value."""
        rows, found = self._fusion.rows, dict[int, tuple[Any, Any]]()
        for row, sector in zip(
            keys_for(self._legs[0], rows.codes), rows.sectors.tolist(), strict=True
        ):
            if row in given:
                first, value = found.setdefault(sector, (row, given[row]))
                if first is not row and value != given[row]:
                    raise ValueError(
                        f"{name} has {value!r} for the row {first!r} and {given[row]!r} for "
                        f"{row!r}, which are in one sector; give them one value"
                    )
        return found

    def _in_order(self, name: str, values: dict[int, tuple[Any, Any]]) -> list[Any]:
        rows = self._fusion.rows
        for sector in range(len(self._fusion.sectors)):
            if sector not in values:
                row = keys_for(self._legs[0], rows.codes[rows.sectors == sector][:1])[0]
                raise ValueError(
                    f"{name} has no entry for the row {row!r}, nor for another of its sector; "
                    "give one per sector"
                )
        return [values[sector][1] for sector in range(len(values))]


class Split(NamedTuple):
    structure: Structure
    copying: Copying

    @property
    def nbytes(self) -> int:
        return self.structure.nbytes + self.copying.nbytes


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
