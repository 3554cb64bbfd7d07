"""A network of YASTN's tensors with swap gates, as one planned contraction.

The tensors are unfused and the result is fused by one copy each, and those copies take the gates'
signs along. Where two tensors share a gate, one sends its parity to the other over a further
index, whose sectors have a size of 1. The result counts as a tensor too.
"""

import functools
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.layout import dense_strides
from ..._arrays.structure import Structure
from ..._base.cache import CACHE
from ..._base.types import Integers
from ..._blocks.copying import Copying, move_table
from ..._blocks.linear import NO_SCALE
from ..._eager.multilinear import apply_linear
from ...einsum import Contraction, batched_einsum
from ...tensors import BlockTensor
from .._report import DeclinedError
from ._legs import Leg, all_parities, parity_mask, swap_signs
from ._tensors import FusedBlocks, Unfused, identity_of, unfused

# A swap gate between two sets of indices. A tensor or the result holds all of each set.
Gate = tuple[str, str]

_PARITY_INDICES = "uv"


class Operand(NamedTuple):
    tensor: Any
    indices: str  # one for each leaf of its legs
    opaque: int | None = None  # an axis that stays fused
    conjugates: bool = False

    @property
    def blocks(self) -> Unfused:
        return unfused(self.tensor, self.opaque)

    @property
    def legs(self) -> tuple[Leg, ...]:
        legs = self.blocks.legs
        return tuple(leg.conj() for leg in legs) if self.conjugates else legs


class _Signs(NamedTuple):
    """What one tensor does about the gates."""

    indices: str
    gates: tuple[Gate, ...] = ()
    # For each further index: the set whose parity it sends, or "" if it brings one.
    links: tuple[tuple[str, str], ...] = ()

    @property
    def subscripts(self) -> str:
        return self.indices + "".join(index for index, _ in self.links)

    def parities(self, labels: Integers, members: str, mask: int) -> Integers:
        columns = labels[:, list(map(self.subscripts.index, members))]
        parities: Integers = np.bitwise_xor.reduce(columns, axis=1) & mask
        return parities

    def scale(self, labels: Integers, mask: int) -> Integers | None:
        signs = [swap_signs(*(self.parities(labels, x, mask) for x in gate)) for gate in self.gates]
        return np.prod(signs, axis=0) if signs else None


@functools.cache
def _share_out(gates: Sequence[Gate], holders: Sequence[str]) -> list[_Signs]:
    """A gate, or else each of its sets, goes to the first of the `holders` that has all of it."""
    shares, spare = list(map(_Signs, holders)), iter(_PARITY_INDICES)

    def having(members: str) -> list[int]:
        return [i for i, indices in enumerate(holders) if set(members) <= set(indices)]

    for gate in gates:
        if takers := having("".join(gate)):
            taker = takers[0]
        else:
            (sender, sent), (taker, kept) = sorted((having(x)[0], x) for x in gate)
            gate = next(spare), kept
            for holder, members in ((sender, sent), (taker, "")):
                links = (*shares[holder].links, (gate[0], members))
                shares[holder] = shares[holder]._replace(links=links)
        shares[taker] = shares[taker]._replace(gates=(*shares[taker].gates, gate))
    return shares


def contract(
    environment: Sequence[Operand],
    layers: Sequence[Operand],
    gates: Sequence[Gate],
    indices: str,
    legs: tuple[Leg, ...],
    threads: int,
    constants: Sequence[int] = (),
) -> tuple[FusedBlocks, Any]:
    """The blocks of the result on these `legs`, whose leaves have these `indices`, and their data.

    The `layers` get no further index, since that would enlarge the costliest steps. The zeros of
    the `constants`, which hold NumPy's arrays, cost nothing.
    """
    operands, mask = [*environment, *layers], parity_mask(environment[0].tensor.config)
    _check_legs(operands)
    holders = (*(x.indices for x in environment), indices, *(x.indices for x in layers))
    shares = _share_out(tuple(gates) if mask else (), holders).copy()
    of_result = shares.pop(len(environment))
    tensors = [
        _as_block_tensor(*pair, mask, threads) for pair in zip(operands, shares, strict=True)
    ]
    subscripts = ",".join(share.subscripts for share in shares) + "->" + of_result.subscripts
    result = _einsum(subscripts, tensors, constants, threads)
    if not len(result):
        raise DeclinedError("nothing is left")
    fusing = CACHE.made(
        (_Fusing, result._structure, of_result, mask, legs),
        lambda: _Fusing(result._structure, of_result, mask, legs),
    )
    return fusing.blocks, fusing.copy.apply(result.data, False, threads)


def _einsum(
    subscripts: str, tensors: Sequence[BlockTensor[Any]], constants: Sequence[int], threads: int
) -> Any:
    if not constants:
        return batched_einsum(subscripts, *tensors, threads=threads)
    entries = [tensors[position].data.tobytes() for position in constants]
    key = (subscripts, *((x._structure, x.data.dtype) for x in tensors), *entries)
    if (plan := CACHE.get(key)) is None:
        plan = Contraction(subscripts, *tensors, constants=constants)
        CACHE.put(key, plan, plan.workspace_bytes + 2 * sum(map(len, entries)))
    return plan(*(x for i, x in enumerate(tensors) if i not in constants), threads=threads)


def _check_legs(operands: Sequence[Operand]) -> None:
    """Where legs do not fit, YASTN says so in its own words."""
    ends: dict[str, Leg] = {}
    for operand in operands:
        leaves = [leaf for leg in operand.legs for leaf in leg.leaves]
        if len(leaves) != len(operand.indices):
            raise DeclinedError("other fusions")
        for index, leaf in zip(operand.indices, leaves, strict=True):
            if index in ends and ends[index].conj() is not leaf:
                ends[index].conj().union(leaf)
            ends[index] = leaf


def _as_block_tensor(operand: Operand, signs: _Signs, mask: int, threads: int) -> BlockTensor[Any]:
    key = (_Unfusing, signs, mask, operand.opaque, *identity_of(operand.tensor))
    unfusing = CACHE.made(key, lambda: _Unfusing(operand.blocks, signs, mask))
    data = operand.tensor.data
    if operand.conjugates or not unfusing.is_needless:
        data = unfusing.copy.apply(data, operand.conjugates, threads)
    return unfusing.like.with_data(data)


class _SignedCopy:
    """It is kept short and planned in each call. Its plan would take six times the memory."""

    def __init__(self, table: Integers, signs: Integers | None, size: int) -> None:
        self.table, self.size = table.astype(np.min_scalar_type(table.max())), size
        self.signs = None if signs is None else signs.astype(np.int8)
        self.nbytes = self.table.nbytes + len(table)

    def apply(self, source: Any, conj: bool, threads: int) -> Any:
        scale = NO_SCALE if self.signs is None else self.signs.astype(float)
        copying = Copying(self.table.astype(np.int64), len(source), self.size, scale, conj)
        return apply_linear(copying, source, threads=threads)


class _Unfusing:
    """The copy into a `BlockTensor` that is `like` this one."""

    def __init__(self, blocks: Unfused, signs: _Signs, mask: int) -> None:
        rows, labels = np.arange(len(blocks.labels)), blocks.labels
        for _, members in signs.links:
            if members:
                labels = np.column_stack([labels, signs.parities(labels, members, mask)])
            else:  # Each block stands once for every parity that may come.
                coming = all_parities(mask)
                labels = np.column_stack(
                    [labels.repeat(len(coming), 0), np.tile(coming, len(rows))]
                )
                rows = rows.repeat(len(coming))
        shapes, strides = blocks.shapes[rows], blocks.strides[rows]
        sizes, scale = shapes.prod(1), signs.scale(labels, mask)
        target = sizes.cumsum() - sizes, dense_strides(shapes)
        table = move_table(shapes, blocks.offsets[rows], strides, *target)
        self.copy = _SignedCopy(table, scale, int(sizes.sum()))
        sources = blocks.offsets[rows], strides
        self.is_needless = scale is None and all(map(np.array_equal, sources, target))
        sides = np.column_stack([shapes, np.ones((len(rows), len(signs.links)), np.int64)])
        self.like = BlockTensor.from_flat(np.broadcast_to(0.0, sizes.sum()), labels, sides)
        self.nbytes = self.copy.nbytes + self.like._structure.nbytes


class _Fusing:
    """The copy into `blocks`. Those that differ only on further indices add up."""

    def __init__(self, structure: Structure, signs: _Signs, mask: int, legs: Sequence[Leg]) -> None:
        names = [np.array([label for label, _ in leg], np.int64) for leg in structure.legs]
        columns = [table[codes] for table, codes in zip(names, structure.codes.T, strict=True)]
        bounds = pairwise(accumulate((len(leg.leaves) for leg in legs), initial=0))
        places = [leg.places(columns[slice(*x)]) for leg, x in zip(legs, bounds, strict=True)]
        self.blocks = FusedBlocks(legs, np.column_stack([place.sectors for place in places]))
        steps = dense_strides(self.blocks.shapes)[self.blocks.owners].T
        offsets, strides = self.blocks.offsets[self.blocks.owners], []
        for place, step in zip(places, steps, strict=True):
            offsets += place.starts * step
            strides += [stride * step for stride in place.strides]
        layout, leaves = structure.layout, slice(len(strides))
        shapes, targets = _with_merged_axes(layout.shapes[:, leaves], np.column_stack(strides))
        scale = signs.scale(np.column_stack(columns), mask)
        table = move_table(shapes, layout.offsets, dense_strides(shapes), offsets, targets)
        self.copy = _SignedCopy(table, scale, self.blocks.size)
        self.nbytes = self.blocks.nbytes + structure.nbytes + self.copy.nbytes


def _with_merged_axes(shapes: Integers, strides: Integers) -> tuple[Integers, Integers]:
    """Neighbours that are one run in all blocks become one axis, which shortens a long table."""
    ends_run = np.append((strides[:, :-1] != strides[:, 1:] * shapes[:, 1:]).any(0), True)
    starts = np.flatnonzero(np.roll(ends_run, 1))
    return np.multiply.reduceat(shapes, starts, axis=1), strides[:, ends_run]
