"""The sectors of a product of block-sparse matrices, found without forming it.

A *position* lies before, between or after the factors, and each label there is a *node*. Blocks
link nodes. Of those that lie on a way from a row to a column, the linked ones make a sector.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.layout import Layout, dense_strides
from .._arrays.structure import Leg, Numbering, Structure, StructuredArray, renumbered
from .._base.cache import CACHE
from .._base.types import Integers
from .._call.bind import Inputs, Operation
from .._call.description import Description
from .copying import Copying, move_table
from .sectors import Fusion, Lines, SectorCall, fuse
from .tensor_calls import unwrap_tensor


class SectorChain(SectorCall):
    """The truncation, which has this `description`, of a product of tensors with two axes."""

    def __init__(
        self,
        operation: Operation[Any],
        description: Description,
        factors: Inputs,
        letters: str,
        keywords: dict[str, Any],
    ) -> None:
        self.operation, self.inputs, structures = operation, [], []
        for position, factor in enumerate(factors):
            name = f"factor {position}"
            if not isinstance(factor, StructuredArray):
                raise TypeError(f"{name} is no BlockTensor, as others are; make it one")
            blocks, structure = unwrap_tensor(factor, name)
            if (structure := structure.with_rank(2)).rank != 2:
                raise ValueError(f"{name} has {structure.rank} axes; pass matrices")
            self.inputs.append(blocks)
            structures.append(structure)
        turned = [letter != "N" for letter in letters]
        legs, codes = _with_shared_legs(structures, turned)
        fusion = CACHE.made(
            ("chain", *structures, *turned), lambda: _fuse_chain(structures, turned, legs, codes)
        )
        super().__init__(description, fusion, [legs[:1], legs[-1:]], keywords | {"trans": letters})


def _with_shared_legs(
    structures: Sequence[Structure], turned: Sequence[bool]
) -> tuple[list[Leg], list[Integers]]:
    """The leg at each position, and for each factor its blocks' codes before it and after it."""
    numberings, codes = [Numbering() for _ in range(len(structures) + 1)], []
    for position, structure in enumerate(structures):
        order = slice(None, None, -1 if turned[position] else 1)
        beside = numberings[position : position + 2][order]
        codes.append(renumbered(structure, beside, f"factor {position}")[:, order])
    return [numbering.leg for numbering in numberings], codes


def _live_blocks(links: Sequence[Integers], nodes: int) -> list[Integers]:
    """For each factor, the blocks that contribute to the product."""
    from_rows, to_columns = np.zeros((2, nodes), bool)
    from_rows[links[0][:, 0]] = to_columns[links[-1][:, 1]] = True
    for forward, backward in zip(links, links[::-1], strict=True):
        from_rows[forward[from_rows[forward[:, 0]], 1]] = True
        to_columns[backward[to_columns[backward[:, 1]], 0]] = True
    return [np.flatnonzero(from_rows[link[:, 0]] & to_columns[link[:, 1]]) for link in links]


def _fuse_chain(
    structures: Sequence[Structure],
    turned: Sequence[bool],
    legs: Sequence[Leg],
    codes: Sequence[Integers],
) -> Fusion:
    firsts = np.cumsum([0, *map(len, legs)])
    sizes = np.array([size for leg in legs for _, size in leg], np.int64)
    links = [pairs + firsts[position : position + 2] for position, pairs in enumerate(codes)]
    live = _live_blocks(links, len(sizes))
    links = [pairs[blocks] for pairs, blocks in zip(links, live, strict=True)]
    # As one square matrix over all nodes, whose lines are sorted by sector and then by position.
    linked = np.concatenate(links)
    whole = fuse(linked, Layout(sizes[linked]), ((0,), (1,)), is_square=True)
    sectors, nodes = whole.rows.sectors, whole.rows.codes[:, 0]
    positions = firsts.searchsorted(nodes, "right") - 1
    sides = np.zeros((len(whole), len(legs)), np.int64)
    np.add.at(sides, (sectors, positions), sizes[nodes])
    sector_of, start_of = np.zeros((2, len(sizes)), np.int64)
    sector_of[nodes] = sectors
    start_of[nodes] = whole.rows.starts - (sides.cumsum(1) - sides)[sectors, positions]

    def lines(position: int) -> Lines:
        found = nodes[positions == position]
        return Lines(sector_of[found], start_of[found], found[:, None] - firsts[position])

    tensors = []
    for position, (structure, pairs) in enumerate(zip(structures, links, strict=True)):
        order = slice(None, None, -1 if turned[position] else 1)
        shapes = sides[:, position : position + 2][:, order].copy()
        places = sector_of[pairs[:, 0]], start_of[pairs[:, order]]
        tensors.append(_as_matrices(structure.layout, live[position], shapes, *places))
    return Fusion(lines(0), lines(len(structures)), tensors)


def _as_matrices(
    layout: Layout, blocks: Integers, shapes: Integers, sectors: Integers, corners: Integers
) -> tuple[Layout, Copying | None]:
    """The matrices of these `shapes`, in which these `blocks` have these `corners`."""
    if len(blocks) == len(shapes):  # Each is a matrix already.
        return Layout(shapes, layout.offsets[blocks[sectors.argsort()]]), None
    matrices, pieces = Layout(shapes), layout.shapes[blocks]
    strides = matrices.strides[sectors]
    starts = matrices.offsets[sectors] + (corners * strides).sum(1)
    table = move_table(pieces, layout.offsets[blocks], dense_strides(pieces), starts, strides)
    return matrices, Copying(table, layout.reach, matrices.reach)
