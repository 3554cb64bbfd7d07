"""Factorizations of a `BlockTensor` as one matrix: fuse its sectors, factor those, split again."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays.layout import Layout, dense_strides, vector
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
from .._call.description import Description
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
        self._legs = tuple(tuple(legs[axis] for axis in side) for side in (rows, columns))
        self._roles, self._is_padded = _roles(operation.description), bool(keywords.get("padded"))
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
        fields, count = [result] if isinstance(result, Packed) else list(result), len(self._roles)
        layouts = [factor._layout for factor in fields[:count]]
        key = ("split", self._fusion, self._roles, self._is_padded, self._legs, *layouts)
        splits = CACHE.made(key, lambda: Splits(list(map(self._split, self._roles, layouts))))
        for position, (structure, copying) in enumerate(splits.parts):
            data, legs = fields[position].data, structure.legs
            # A cached structure may hold other labels that are equal.
            if self._roles[position] == "left":
                structure = structure.with_legs((*self._legs[0], legs[-1]))
            elif self._roles[position] == "right":
                structure = structure.with_legs((legs[0], *self._legs[1]))
            fields[position] = on_structure(structure, apply(copying, data) if copying else data)
        return self.operation.as_result(fields)

    def _name_sector(self, found: re.Match[str]) -> str:
        rows = self._fusion.rows
        key = keys_for(self._legs[0], rows.codes[rows.sectors == int(found[1])][:1])[0]
        return f"sector {found[1]}, which has the row {key!r},"

    def _split(self, role: str, layout: Layout) -> tuple[Structure, Copying | None]:
        """The structure of a factor whose sectors have this `layout`, and any copy into that."""
        widths = layout.shapes[:, int(role == "left")]
        stays = (widths > 0) | self._is_padded
        bond = tuple(zip(np.flatnonzero(stays).tolist(), widths[stays].tolist(), strict=True))
        if role == "values":
            return Structure.with_codes([bond], np.arange(len(bond))[:, None]), None
        lines = self._fusion.rows if role == "left" else self._fusion.columns
        sectors, starts, codes = (part[stays[lines.sectors]] for part in lines)
        on_bond = (stays.cumsum() - 1)[sectors]
        if role == "left":  # The rows of a sector follow each other, so its blocks need no copy.
            return Structure.with_codes(
                [*self._legs[0], bond], np.column_stack([codes, on_bond])
            ), None
        structure = Structure.with_codes([bond, *self._legs[1]], np.column_stack([on_bond, codes]))
        target = structure.layout
        shapes = np.column_stack([target.shapes[:, 0], target.shapes[:, 1:].prod(1)])
        pieces = layout.offsets[sectors] + starts, layout.strides[sectors]
        table = move_table(shapes, *pieces, target.offsets, dense_strides(shapes))
        return structure, Copying(table, layout.reach, target.reach)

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


class Splits(NamedTuple):
    parts: list[tuple[Structure, Copying | None]]  # for each factor

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for part in self.parts for x in part if x is not None)


@functools.cache
def _roles(description: Description) -> tuple[str, ...]:
    """Of the two matrices that a factorization may give, the first has the rows."""
    sides = iter(("left", "right"))
    return tuple("values" if slot.ndim == 1 else next(sides) for slot in description.outputs)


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
