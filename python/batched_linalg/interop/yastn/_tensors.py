"""YASTN's tensors as tables of blocks, and back."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.layout import dense_strides, expand_ranges, row_keys
from ..._base.cache import CACHE
from ..._base.types import Integers
from .._report import DeclinedError
from ._legs import FusedLeg, Leg, fused_leg, labels_for, plain_leg

_BLOCK_BYTES = 400  # of YASTN's own tuples, which a key or a value of the cache keeps alive


class Unfused(NamedTuple):
    """A tensor's legs, and its blocks on their leaves, with a row for each."""

    legs: tuple[Leg, ...]
    labels: Integers
    shapes: Integers
    offsets: Integers
    strides: Integers

    @property
    def nbytes(self) -> int:
        return 4096 + 4 * self.labels.nbytes + _BLOCK_BYTES * len(self.labels)


def identity_of(tensor: Any) -> tuple[Any, ...]:
    """All that tells where the blocks lie."""
    return tensor.config.sym, tensor.struct, tensor.slices, tensor.hfs, tensor.trans


def unfused(tensor: Any, opaque: int | None = None) -> Unfused:
    """Its legs are plain, or fused from two plain ones. The axis `opaque` counts as plain."""
    if tensor.isdiag or not tensor.slices or tensor.ndim != tensor.ndim_n:
        raise DeclinedError("a diagonal, empty or meta-fused tensor")
    return CACHE.made((unfused, opaque, *identity_of(tensor)), lambda: _unfused(tensor, opaque))


def _unfused(tensor: Any, opaque: int | None) -> Unfused:
    struct, symmetry = tensor.struct, tensor.config.sym
    shapes = np.array(struct.D, np.int64)
    charges = np.array(struct.t, np.int64).reshape(*shapes.shape, symmetry.NSYM)
    labels, strides = labels_for(charges), dense_strides(shapes)
    offsets = np.array([place.slcs[0][0] for place in tensor.slices], np.int64)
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


def _pairs_in(leg: FusedLeg, labels: Integers, sides: Integers) -> tuple[Integers, Integers]:
    """For each pair in the sectors with these labels: which of those holds it, and itself."""
    sectors = leg.labels.searchsorted(labels).clip(max=len(leg.labels) - 1)
    if (leg.labels[sectors] != labels).any() or (leg.sizes[sectors] != sides).any():
        raise DeclinedError("other fusions")
    counts = np.bincount(leg.pair_sectors)
    owners, ranks = expand_ranges((counts.cumsum() - counts)[sectors], counts[sectors])
    return owners, leg.pairs_by_sector[ranks]


class FusedBlocks:
    """The blocks of a tensor with these `legs`, sorted and back to back, as YASTN wants them.

    They are the distinct rows of `sectors`. `owners` has the block of each row.
    """

    def __init__(self, legs: Sequence[Leg], sectors: Integers) -> None:
        _, leaders, self.owners = np.unique(
            row_keys(sectors[:, ::-1]), return_index=True, return_inverse=True
        )
        self.legs, self.sectors = legs, sectors[leaders]
        self.shapes = np.column_stack([leg.sizes[x] for leg, x in self._by_leg()])
        self.sizes = self.shapes.prod(1)
        self.offsets, self.size = self.sizes.cumsum() - self.sizes, int(self.sizes.sum())
        self.nbytes = self.owners.nbytes + _BLOCK_BYTES * len(leaders)
        self._fields: dict[str, Any] = {}

    def _by_leg(self) -> list[tuple[Leg, Integers]]:
        return list(zip(self.legs, self.sectors.T, strict=True))

    def tensor(self, like: Any, data: Any, charge: Any = None) -> Any:
        """With the configuration of the tensor that it is `like`, and by default its charge."""
        fields = self._fields = self._fields or self._fields_like(like)
        struct = fields["struct"]._replace(n=like.n if charge is None else charge)
        return like._replace(data=data, **fields | {"struct": struct})

    def _fields_like(self, like: Any) -> dict[str, Any]:
        charges = np.concatenate([leg.charges[x] for leg, x in self._by_leg()], axis=1)
        shapes = tuple(map(tuple, self.shapes.tolist()))
        struct = like.struct._replace(
            s=tuple(leg.sign for leg in self.legs),
            t=tuple(map(tuple, charges.tolist())),
            D=shapes,
            size=self.size,
        )
        bounds = zip(zip(self.offsets.tolist(), self.sizes.cumsum().tolist(), strict=True))
        slices = tuple(map(type(like.slices[0]), bounds, shapes, self.sizes.tolist()))
        fusions = [_fusion_of(type(like.hfs[0]), leg) for leg in self.legs]
        return {"struct": struct, "slices": slices, "hfs": fusions, "mfs": None, "trans": None}


def _fusion_of(kind: type, leg: Leg) -> Any:
    if not isinstance(leg, FusedLeg):
        return kind(s=(leg.sign,))
    charges, sizes = zip(*(part.tuples for part in leg.parts), strict=True)
    signs = (leg.sign, *(part.sign for part in leg.parts))
    return kind(tree=(2, 1, 1), op="poo", s=signs, t=charges, D=sizes)
