"""YASTN's legs, plain and fused, with one integer label for each charge."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tables import Table
from ..hooks import DeclinedError

Charge = tuple[int, ...]

# Each component of a charge has a field in its label, so that labels sort as charges do.
MOST_COMPONENTS, _FIELD_BITS = 3, 20
_ZERO = 1 << (_FIELD_BITS - 1)


def _fields(components: int) -> Table:
    return 1 << _FIELD_BITS * np.arange(components, dtype=np.int64)[::-1]


def labels_for(charges: Table) -> Table:
    """The last axis has the components."""
    if charges.shape[-1] > MOST_COMPONENTS or np.abs(charges).max(initial=0) >= _ZERO:
        raise DeclinedError("huge charges")
    return (charges + _ZERO) @ _fields(charges.shape[-1])


def charges_for(labels: Table, components: int) -> Table:
    return labels[..., None] // _fields(components) % (2 * _ZERO) - _ZERO


def parity_mask(config: Any) -> int:
    """The bits of a label that are the parities of its fermionic components."""
    fields = _fields(config.sym.NSYM)
    return int((fields * np.broadcast_to(config.fermionic, fields.shape)).sum())


def all_parities(mask: int) -> Table:
    bits = [(0, bit) for bit in _fields(MOST_COMPONENTS).tolist() if bit & mask]
    return np.array(list(map(sum, itertools.product(*bits))), np.int64)


def swap_signs(first: Table, second: Table) -> Table:
    """Those of a swap gate between lines with these parities."""
    both = first & second
    return 1 - 2 * ((both ^ both >> _FIELD_BITS ^ both >> 2 * _FIELD_BITS) & 1)


class Places(NamedTuple):
    """Where some blocks lie on a leg: in which sector, from where, and by which stride per axis."""

    sectors: Table
    starts: Table
    strides: list[Table]


class Leg:
    """Its sectors ascend by charge. Equal legs are mostly one object, so they can key caches."""

    def __init__(self, symmetry: Any, sign: int, charges: Table, sizes: Table) -> None:
        self.symmetry, self.sign, self.charges, self.sizes = symmetry, sign, charges, sizes
        self.labels = labels_for(charges)

    @property
    def leaves(self) -> tuple["Leg", ...]:
        """The plain legs that it is made of."""
        return (self,)

    @functools.cached_property
    def tuples(self) -> tuple[tuple[Charge, ...], tuple[int, ...]]:
        """The charges and the sizes, as YASTN holds them."""
        return tuple(map(tuple, self.charges.tolist())), tuple(self.sizes.tolist())

    def conj(self) -> "Leg":
        return plain_leg(self.symmetry, -self.sign, *self.tuples)

    def union(self, other: Any) -> "Leg":
        sizes = dict(zip(*self.tuples, strict=True))
        for charge, size in zip(*other.tuples, strict=True):
            if sizes.setdefault(charge, size) != size or other.sign != self.sign:
                raise DeclinedError("legs that do not fit")
        return plain_leg(self.symmetry, self.sign, *zip(*sorted(sizes.items()), strict=True))

    def places(self, labels: Sequence[Table]) -> Places:
        """For blocks that have these labels on the leaves."""
        sectors = self.labels.searchsorted(labels[0])
        return Places(sectors, np.zeros_like(sectors), [np.ones_like(sectors)])


class FusedLeg(Leg):
    """The product of two legs, laid out as YASTN's hard fusion does.

    A *pair* is a sector of each. Pairs count in C order, and lie in that order in their sectors.
    """

    def __init__(self, first: Leg, second: Leg) -> None:
        self.parts, symmetry = (first, second), first.symmetry
        self.pairs = i, j = np.indices((len(first.sizes), len(second.sizes))).reshape(2, -1)
        both = np.stack([first.charges[i], second.charges[j]], axis=1)
        charges = symmetry.fuse(both, (first.sign, second.sign), first.sign)
        _, leaders, self.pair_sectors = np.unique(
            labels_for(charges), return_index=True, return_inverse=True
        )
        self.pair_sizes = first.sizes[i] * second.sizes[j]
        order = self.pair_sectors.argsort(kind="stable")
        sizes = np.bincount(self.pair_sectors, self.pair_sizes).astype(np.int64)
        self.pair_starts = np.empty_like(order)
        self.pair_starts[order] = self.pair_sizes[order].cumsum() - self.pair_sizes[order]
        self.pair_starts -= (sizes.cumsum() - sizes)[self.pair_sectors]
        super().__init__(symmetry, first.sign, charges[leaders], sizes)

    @property
    def leaves(self) -> tuple[Leg, ...]:
        return (*self.parts[0].leaves, *self.parts[1].leaves)

    def conj(self) -> "FusedLeg":
        return fused_leg(self.parts[0].conj(), self.parts[1].conj())

    def union(self, other: Any) -> "FusedLeg":
        return fused_leg(*(a.union(b) for a, b in zip(self.parts, other.parts, strict=True)))

    def places(self, labels: Sequence[Table]) -> Places:
        (first, second), count = self.parts, len(self.parts[0].leaves)
        slow, fast = first.places(labels[:count]), second.places(labels[count:])
        pairs, width = slow.sectors * len(second.sizes) + fast.sectors, second.sizes[fast.sectors]
        starts = self.pair_starts[pairs] + slow.starts * width + fast.starts
        strides = [stride * width for stride in slow.strides] + fast.strides
        return Places(self.pair_sectors[pairs], starts, strides)


@functools.lru_cache(maxsize=1024)
def plain_leg(symmetry: Any, sign: int, charges: Sequence[Charge], sizes: Sequence[int]) -> Leg:
    table = np.array(charges, np.int64).reshape(len(sizes), symmetry.NSYM)
    return Leg(symmetry, sign, table, np.array(sizes, np.int64))


fused_leg = functools.lru_cache(maxsize=256)(FusedLeg)
