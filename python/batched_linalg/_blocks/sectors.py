"""The sectors of a block-sparse matrix: fuse them, factor them in one batch, split the factors."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.layout import Layout, dense_strides, vector
from .._arrays.library import DType
from .._arrays.structure import Leg, Structure, keys_for, on_structure
from .._base.cache import CACHE
from .._base.types import Integers
from .._call.containers import Blocks, Flat, Named
from .._call.description import Description
from .._call.kept_plans import tabled_job
from .._call.thread_count import thread_count
from ..packed import Packed, on_layout
from .composed import ComposedCall, Evaluate
from .copying import Copying, move_table
from .linear import Apply


class Lines(NamedTuple):
    """The rows or the columns of a matrix, as tuples of labels."""

    sectors: Integers
    starts: Integers
    codes: Integers


class Fusion:
    """The sectors' rows and columns. For each tensor, its matrices and any copy into them."""

    def __init__(
        self, rows: Lines, columns: Lines, tensors: Sequence[tuple[Layout, Copying | None]]
    ) -> None:
        self.rows, self.columns, self.tensors = rows, columns, tensors
        self.nbytes = sum(
            x.nbytes for part in (rows, columns, *tensors) for x in part if x is not None
        )

    def __len__(self) -> int:
        return len(self.tensors[0][0])


def fuse(
    codes: Integers, layout: Layout, axes: tuple[tuple[int, ...], ...], is_square: bool
) -> Fusion:
    """Where the core puts the blocks of one tensor, whose labels are these `codes`."""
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
    shapes, *sides, moves = map(
        np.reshape, np.split(words[3:], ends[:-1]), [(-1, width) for width in widths]
    )
    sectors = Layout(shapes)
    rows, columns = (Lines(x[:, 0], x[:, 1], x[:, 2:]) for x in sides)
    return Fusion(rows, columns, [(sectors, Copying(moves, layout.reach, sectors.reach))])


class SectorCall(ComposedCall):
    """A factorization of one matrix, whose rows and columns have these `legs`."""

    def __init__(
        self,
        description: Description,
        fusion: Fusion,
        legs: Sequence[Sequence[Leg]],
        keywords: dict[str, Any],
    ) -> None:
        self._description, self._fusion = description, fusion
        self._legs, self._roles = tuple(map(tuple, legs)), _roles(description)
        self._is_padded = bool(keywords.get("padded"))
        self.threads = thread_count(keywords.get("threads"))
        self._keywords = self._by_sector(keywords)

    def through(self, apply: Apply, evaluate: Evaluate) -> Any:
        fused = [
            on_layout(layout, apply(copying, *blocks.arrays) if copying else blocks.arrays[0])
            for (layout, copying), blocks in zip(self._fusion.tensors, self.inputs, strict=True)
        ]
        try:
            result = evaluate(self.operation, fused, self._keywords)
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
        options = self._description.options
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
        for sector in range(len(self._fusion)):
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
