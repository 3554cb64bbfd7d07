"""YASTN's tensors as tables of blocks, and back."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ...copies import Moves, batched_copy
from ...tensors import BlockTensor
from .._dtypes import is_lapacks
from .._tables import Table, distinct, integers, members, row_major, sort_keys, starts_of
from ..cache import cached
from ..hooks import DeclinedError
from ._legs import FusedLeg, Leg, fused_leg, labels_for, plain_leg

BLOCK_BYTES = 400  # of YASTN's own tuples, which a key or a value of the cache keeps alive


class Unfused(NamedTuple):
    """A tensor's legs, and its blocks on their leaves, with a row for each."""

    legs: tuple[Leg, ...]
    labels: Table
    shapes: Table
    offsets: Table
    strides: Table

    @property
    def nbytes(self) -> int:
        return 4096 + 4 * self.labels.nbytes + BLOCK_BYTES * len(self.labels)


class Native(NamedTuple):
    """A tensor's blocks as they are stored, with a row for each."""

    charges: Table
    like: BlockTensor[Any]  # its labels stand for the charges
    key: tuple[bytes, ...]  # equal for equal blocks, and quick to hash
    source: Any  # YASTN's tuple of the charges
    nbytes: int


def require_lapack_dtypes(*arrays: Any) -> None:
    if not all(is_lapacks(array.dtype) for array in arrays):
        raise DeclinedError("another dtype")


def require_small_on_gpu(data: Any, count: int) -> None:
    """There, so many blocks are better off with the vendor's kernels if they are large."""
    if not getattr(data, "is_cpu", True) and len(data) >= 128 * 128 * count:
        raise DeclinedError("large blocks")


def native(tensor: Any) -> Native:
    if tensor.isdiag or not tensor.slices:
        raise DeclinedError("a diagonal or empty tensor")
    # YASTN passes its tuples on, so their identity mostly spares reading them.
    return cached((native, id(tensor.struct.t)), lambda: _native(tensor), owner=tensor.slices)


def _native(tensor: Any) -> Native:
    struct, shapes = tensor.struct, integers(tensor.struct.D)
    charges = integers(struct.t).reshape(*shapes.shape, tensor.config.sym.NSYM)
    offsets = np.fromiter((place.slcs[0][0] for place in tensor.slices), np.int64)
    zeros = np.broadcast_to(0.0, (offsets + shapes.prod(1)).max())
    try:
        like = BlockTensor.from_flat(zeros, labels_for(charges), shapes, offsets)
    except ValueError as error:  # which YASTN puts in its own words
        raise DeclinedError("legs that do not fit") from error
    key = charges.tobytes(), shapes.tobytes(), offsets.tobytes()
    return Native(charges, like, key, struct.t, 4096 + 8 * shapes.nbytes + 2 * charges.nbytes)


def identity_of(tensor: Any) -> tuple[Any, ...]:
    """All that tells where the blocks lie."""
    return tensor.config.sym, tensor.struct.s, native(tensor).key, tensor.hfs, tensor.trans


def block_fields(like: Any, charges: Table, shapes: Table) -> tuple[dict[str, Any], Any]:
    """The fields of the `struct`, and the `slices`, of blocks that lie back to back."""
    sides, sizes = _tuples(shapes), shapes.prod(1)
    bounds = zip(zip(starts_of(sizes).tolist(), sizes.cumsum().tolist(), strict=True))
    rows = zip(bounds, sides, sizes.tolist(), strict=True)
    slices = tuple(map(tuple.__new__, repeat(type(like.slices[0])), rows))
    return {
        "t": _tuples(charges.reshape(len(sizes), -1)),
        "D": sides,
        "size": int(sizes.sum()),
    }, slices


def _tuples(table: Table) -> tuple[tuple[int, ...], ...]:
    return tuple(zip(*table.T.tolist(), strict=True)) if table.size else ((),) * len(table)


def unfused(tensor: Any, opaque: int | None = None) -> Unfused:
    """Its legs are plain, or fused from two plain ones. The axis `opaque` counts as plain."""
    if tensor.ndim != tensor.ndim_n:
        raise DeclinedError("other fusions")
    return cached((unfused, opaque, *identity_of(tensor)), lambda: _unfused(tensor, opaque))


def _unfused(tensor: Any, opaque: int | None) -> Unfused:
    struct, symmetry = tensor.struct, tensor.config.sym
    charges, like, *_ = native(tensor)
    shapes, offsets = like.shapes, like.offsets
    labels, strides = labels_for(charges), row_major(shapes)
    # For each piece: its block, and for each leaf so far its label, its side and its stride.
    blocks, leaves, legs = np.arange(len(shapes)), np.empty((len(shapes), 0, 3), np.int64), []
    for position, axis in enumerate(tensor.trans):
        fusion, whole = tensor.hfs[axis], (labels[blocks, axis], shapes[blocks, axis])
        if not fusion.is_fused() or position == opaque:
            leaders = np.unique(labels[:, axis], return_index=True)[1]
            sectors = map(tuple, charges[leaders, axis].tolist()), shapes[leaders, axis].tolist()
            legs.append(plain_leg(symmetry, struct.s[axis], *map(tuple, sectors)))
            added = np.stack([*whole, strides[blocks, axis]], axis=1)[:, None]
        else:
            legs.append(leg := _fused_from(symmetry, fusion))
            pieces, pairs = _pairs_in(leg, *whole)
            blocks, offsets, leaves = blocks[pieces], offsets[pieces], leaves[pieces]
            (first, second), (i, j), step = leg.parts, leg.pairs[:, pairs], strides[blocks, axis]
            offsets = offsets + leg.pair_starts[pairs] * step
            slow = first.labels[i], first.sizes[i], step * second.sizes[j]
            added = np.moveaxis(np.array([slow, (second.labels[j], second.sizes[j], step)]), 2, 0)
        leaves = np.concatenate([leaves, added], axis=1)
    return Unfused(tuple(legs), leaves[..., 0], leaves[..., 1], offsets, leaves[..., 2])


def _fused_from(symmetry: Any, fusion: Any) -> FusedLeg:
    if fusion.op != "poo" or fusion.s[0] != fusion.s[1]:
        raise DeclinedError("other fusions")
    return fused_leg(*map(plain_leg, repeat(symmetry), fusion.s[1:], fusion.t, fusion.D))


def _pairs_in(leg: FusedLeg, labels: Table, sides: Table) -> tuple[Table, Table]:
    """For each pair in the sectors with these labels: which of those holds it, and itself."""
    sectors = leg.labels.searchsorted(labels).clip(max=len(leg.labels) - 1)
    if (leg.labels[sectors] != labels).any() or (leg.sizes[sectors] != sides).any():
        raise DeclinedError("other fusions")
    return members(leg.pair_sectors, sectors)


class FusedBlocks:
    """The blocks of a tensor with these `legs`, sorted and back to back, as YASTN wants them.

    They are the distinct rows of `sectors`. `owners` has the block of each row.
    """

    def __init__(self, legs: Sequence[Leg], sectors: Table) -> None:
        leaders, self.owners = distinct(sectors)
        self.legs, self.sectors = legs, sectors[leaders]
        self.shapes = np.column_stack([leg.sizes[x] for leg, x in self._by_leg()])
        self.sizes = self.shapes.prod(1)
        self.offsets, self.size = starts_of(self.sizes), int(self.sizes.sum())
        self.nbytes = self.owners.nbytes + BLOCK_BYTES * len(leaders)
        self._fields: dict[str, Any] = {}

    def _by_leg(self) -> list[tuple[Leg, Table]]:
        return list(zip(self.legs, self.sectors.T, strict=True))

    def tensor(self, like: Any, data: Any, charge: Any = None) -> Any:
        """With the configuration of the tensor that it is `like`, and by default its charge."""
        fields = self._fields = self._fields or self._fields_like(like)
        struct = fields["struct"]._replace(n=like.n if charge is None else charge)
        return like._replace(data=data, **fields | {"struct": struct})

    def _fields_like(self, like: Any) -> dict[str, Any]:
        charges = np.concatenate([leg.charges[x] for leg, x in self._by_leg()], axis=1)
        fields, slices = block_fields(like, charges, self.shapes)
        struct = like.struct._replace(s=tuple(leg.sign for leg in self.legs), **fields)
        fusions = [_fusion_of(type(like.hfs[0]), leg) for leg in self.legs]
        return {"struct": struct, "slices": slices, "hfs": fusions, "mfs": None, "trans": None}


def _fusion_of(kind: type, leg: Leg) -> Any:
    if not isinstance(leg, FusedLeg):
        return kind(s=(leg.sign,))
    charges, sizes = zip(*(part.tuples for part in leg.parts), strict=True)
    signs = (leg.sign, *(part.sign for part in leg.parts))
    return kind(tree=(2, 1, 1), op="poo", s=signs, t=charges, D=sizes)


class SortedBlocks:
    """Blocks in YASTN's order, from ones at these `offsets`. Any further ones are zeros."""

    def __init__(self, like: Any, charges: Table, shapes: Table, offsets: Table) -> None:
        rows = charges.reshape(len(charges), -1)
        order, sizes = sort_keys(rows - rows.min(initial=0)).argsort(), shapes.prod(1)
        self.fields, self.slices = block_fields(like, rows[order], shapes[order])
        targets, given = np.empty_like(order), slice(len(offsets))
        targets[order] = starts_of(sizes[order])
        self._moves, self.nbytes = None, 4096 + BLOCK_BYTES * len(rows)
        if not np.array_equal(targets, offsets):
            ones = np.ones((len(offsets), 1), np.int64)
            self._moves = Moves(sizes[given, None], offsets, ones, targets[given], ones)
            self.nbytes += self._moves.nbytes

    def data(self, given: Any, threads: int | None) -> Any:
        if self._moves is None:
            return given
        return batched_copy(given, self._moves, size=self.fields["size"], threads=threads)
