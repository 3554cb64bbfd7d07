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

from ...copies import Moves, batched_copy
from ...einsum import Contraction, batched_einsum
from ...tensors import BlockTensor
from .._tables import Table, row_major, starts_of
from ..cache import cached
from ..hooks import DeclinedError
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

    def parities(self, labels: Table, members: str, mask: int) -> Table:
        columns = labels[:, list(map(self.subscripts.index, members))]
        parities: Table = np.bitwise_xor.reduce(columns, axis=1) & mask
        return parities

    def scale(self, labels: Table, mask: int) -> Table | None:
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
    threads: int | None,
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
    pairs = list(zip(operands, shares, strict=True))
    keys = tuple((signs, mask, x.opaque, *identity_of(x.tensor)) for x, signs in pairs)
    tensors = [
        _as_block_tensor(*pair, key, mask, threads) for pair, key in zip(pairs, keys, strict=True)
    ]
    subscripts = ",".join(share.subscripts for share in shares) + "->" + of_result.subscripts
    if constants:
        result = _with_constants(subscripts, tensors, keys, constants, threads)
    else:
        result = batched_einsum(subscripts, *tensors, threads=threads)
    if not len(result):
        raise DeclinedError("nothing is left")
    key = (_Fusing, subscripts, of_result, legs, *keys)
    fusing = cached(key, lambda: _Fusing(result, of_result, mask, legs))
    return fusing.blocks, fusing.copy.apply(result.data, False, threads)


class _Planned(NamedTuple):
    contraction: Contraction
    nbytes: int


def _with_constants(
    subscripts: str,
    tensors: Sequence[Any],
    keys: Any,
    constants: Sequence[int],
    threads: int | None,
) -> Any:
    entries = [tensors[position].data.tobytes() for position in constants]

    def make() -> _Planned:
        contraction = Contraction(subscripts, *tensors, constants=constants)
        return _Planned(contraction, contraction.workspace_bytes + 2 * sum(map(len, entries)))

    plan = cached((subscripts, keys, *(x.data.dtype for x in tensors), *entries), make).contraction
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


def _as_block_tensor(
    operand: Operand, signs: _Signs, key: Any, mask: int, threads: int | None
) -> BlockTensor[Any]:
    unfusing = cached((_Unfusing, key), lambda: _Unfusing(operand.blocks, signs, mask))
    data = operand.tensor.data
    if operand.conjugates or not unfusing.is_needless:
        data = unfusing.copy.apply(data, operand.conjugates, threads)
    return unfusing.like.with_data(data)


class _SignedCopy:
    """A long one is kept short, and planned in each call. Its plan would take six times more."""

    MOST_PLANNED = 4096

    def __init__(self, columns: Sequence[Any], signs: Table | None, size: int) -> None:
        self._size, self._moves = size, None
        self._columns = [*columns, *([] if signs is None else [signs.astype(np.int8)])]
        if len(columns[0]) <= self.MOST_PLANNED:
            self._moves, self._columns = Moves(*self._columns), []
            self.nbytes = self._moves.nbytes
            return
        is_long = (columns[0] != 1).any(0)
        for position, table in enumerate(columns):
            table = table[:, is_long] if table.ndim == 2 else table
            self._columns[position] = table.astype(np.min_scalar_type(table.max(initial=0)))
        self.nbytes = sum(table.nbytes for table in self._columns)

    def apply(self, source: Any, conj: bool, threads: int | None) -> Any:
        moves = self._moves or Moves(*self._columns)
        return batched_copy(source, moves, size=self._size, conj=conj, threads=threads)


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
        sources, target = (blocks.offsets[rows], strides), (starts_of(sizes), row_major(shapes))
        self.copy = _SignedCopy([shapes, *sources, *target], scale, int(sizes.sum()))
        self.is_needless = scale is None and all(map(np.array_equal, sources, target))
        sides = np.column_stack([shapes, np.ones((len(rows), len(signs.links)), np.int64)])
        self.like = BlockTensor.from_flat(np.broadcast_to(0.0, sizes.sum()), labels, sides)
        self.nbytes = self.copy.nbytes + 6 * sides.nbytes


class _Fusing:
    """The copy into `blocks`. Those that differ only on further indices add up."""

    def __init__(self, tensor: Any, signs: _Signs, mask: int, legs: Sequence[Leg]) -> None:
        columns = list((labels := tensor.labels).T)
        bounds = pairwise(accumulate((len(leg.leaves) for leg in legs), initial=0))
        places = [leg.places(columns[slice(*x)]) for leg, x in zip(legs, bounds, strict=True)]
        self.blocks = FusedBlocks(legs, np.column_stack([place.sectors for place in places]))
        steps = row_major(self.blocks.shapes)[self.blocks.owners].T
        offsets, strides = self.blocks.offsets[self.blocks.owners], []
        for place, step in zip(places, steps, strict=True):
            offsets += place.starts * step
            strides += [stride * step for stride in place.strides]
        shapes, targets = _with_merged_axes(
            tensor.shapes[:, : len(strides)], np.column_stack(strides)
        )
        table = [shapes, tensor.offsets, row_major(shapes), offsets, targets]
        self.copy = _SignedCopy(table, signs.scale(labels, mask), self.blocks.size)
        self.nbytes = self.blocks.nbytes + self.copy.nbytes


def _with_merged_axes(shapes: Table, strides: Table) -> tuple[Table, Table]:
    """Neighbours that are one run in all blocks become one axis, which shortens a long table."""
    ends_run = np.append((strides[:, :-1] != strides[:, 1:] * shapes[:, 1:]).any(0), True)
    starts = np.flatnonzero(np.roll(ends_run, 1))
    return np.multiply.reduceat(shapes, starts, axis=1), strides[:, ends_run]
