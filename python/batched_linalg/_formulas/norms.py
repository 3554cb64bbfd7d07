"""The weighted norms, by group, of the values that a truncation keeps or discards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._base.types import Integers, Stack
from .guard import unit_for
from .namespace import Namespace


class Grouping(NamedTuple):
    """Each block's group, counted from 1, and its weight. Empty sequences stand for ones."""

    group_count: int
    groups: Sequence[int]
    weights: Sequence[float]


class Spectra(NamedTuple):
    """Values that lie end to end, each block's by descending magnitude."""

    values: Stack
    blocks: Integers  # their positions in the batch
    lengths: Integers


class GroupNorms:
    """The norms of the kept or the discarded part of spectra, and their derivatives."""

    def __init__(
        self, xp: Namespace, spectra: Spectra, ranks: Stack, grouping: Grouping, *, kept: bool
    ) -> None:
        values, blocks, lengths = spectra
        owners = np.repeat(blocks, lengths)
        places = np.arange(len(owners)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        is_kept = xp.asarray_like(places, values) < ranks[xp.asarray_like(owners, values)]
        groups = np.array(grouping.groups)[owners] - 1 if grouping.groups else np.zeros_like(owners)
        self.xp, self.count, self.groups = xp, grouping.group_count, xp.asarray_like(groups, values)
        weights = grouping.weights
        self.weights = xp.asarray_like(np.array(weights)[owners], values) if weights else 1

        # A block that has failed holds NaN, which must not reach the others of its group.
        self.ignored = xp.isnan(values) | (is_kept != kept)
        part = xp.where(self.ignored, 0, values)
        self.unit = unit_for(
            xp, xp.segment_max(abs(xp.stop_gradient(part)), self.groups, self.count)
        )
        part = part * self.unit[self.groups]
        self.vanishes = self.unit == 0
        # In units of the largest value, and 1 in place of 0, where the root has no derivative.
        self.scaled = xp.sqrt(self._sum(part * part * self.weights) + self.vanishes)
        self.normalized = part / self.scaled[self.groups]

    def _sum(self, per_value: Stack) -> Stack:
        return self.xp.segment_sum(per_value, self.groups, self.count)

    def norms(self) -> Stack:
        return self.xp.where(self.vanishes, 0, self.scaled / (self.unit + self.vanishes))

    def push_norms(self, tangent: Stack) -> Stack:
        return self._sum(self.normalized * self.weights * self.xp.where(self.ignored, 0, tangent))

    def pull_norms(self, cotangent: Stack) -> Stack:
        return self.normalized * self.weights * cotangent[self.groups]

    def push_normalized(self, tangent: Stack) -> Stack:
        return self._over_norms(tangent - self.normalized * self.push_norms(tangent)[self.groups])

    def pull_normalized(self, cotangent: Stack) -> Stack:
        overlaps = self.normalized * self.xp.where(self.ignored, 0, cotangent)
        return self._over_norms(cotangent - self.pull_norms(self._sum(overlaps)))

    def _over_norms(self, per_value: Stack) -> Stack:
        # A group of zeros is left as it is.
        units: Stack = self.unit + self.vanishes
        return per_value * units[self.groups] / self.scaled[self.groups]


def differentiable_errors(
    xp: Namespace, values: Stack, lengths: Integers, ranks: Stack, errors: Stack, grouping: Grouping
) -> Stack:
    """The core's `errors` to the last bit, with their derivative by spectra in any order."""
    blocks = np.arange(len(lengths))
    owners = xp.asarray_like(np.repeat(blocks, lengths), values)
    order = xp.argsort(-abs(xp.stop_gradient(values)), stable=True)
    order = order[xp.argsort(owners[order], stable=True)]
    spectra = Spectra(values[order], blocks, lengths)
    norms = GroupNorms(xp, spectra, ranks, grouping, kept=False).norms()
    return errors + (norms - xp.stop_gradient(norms))
