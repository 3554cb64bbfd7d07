"""From whole factors to a truncation's results: the cut, `normalize`, `absorb` and `error`.

The ranks are constants here. Stacks are cut to the largest rank in their bucket; what a block has
beyond its own rank is dropped when it is unpacked, and gets a zero cotangent.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._outputs import Factor
from .._rule import Rule
from .buckets import Bucket
from .formula import add, grown
from .guard import Guard, as_weights, unit_for
from .norms import GroupNorms

Stacks = dict[Factor, Tensor]
SparseStacks = dict[Factor, Tensor | None]

_ABSORBING = {
    None: (),
    "left": (Factor.LEFT,),
    "right": (Factor.RIGHT,),
    "both": (Factor.LEFT, Factor.RIGHT),
}
# The axis of a vector factor that is summed over in an inner product of its vectors.
_VECTOR_AXIS = {Factor.LEFT: -2, Factor.RIGHT: -1}


class Truncation:
    """All lists have one entry per bucket."""

    def __init__(
        self,
        rule: Rule,
        ranks: Sequence[int],
        buckets: Sequence[Bucket],
        whole: Sequence[Stacks],
        guards: Sequence[Guard],
    ) -> None:
        self.rule, self.ranks, self.buckets, self.whole = rule, ranks, buckets, whole
        self.guards = guards
        self.widths = [max(bucket.select(ranks)) for bucket in buckets]
        self.absorbing = _ABSORBING[rule.absorb]

    def results(self) -> list[Stacks]:
        results = []
        for cut in self._cut_factors():
            if self.absorbing:
                share = self._share(cut[Factor.VALUES])
                cut |= {factor: _scaled(factor, cut[factor], share) for factor in self.absorbing}
            results.append(cut)
        return results

    def pushforward(self, tangents: Sequence[Stacks]) -> tuple[list[Stacks], Tensor]:
        """The tangents of the results and of the errors, from those of the whole factors."""
        flat = self._joined([tangent[Factor.VALUES] for tangent in tangents])
        if self.rule.normalize:
            tangents = _with_values(tangents, self._split(self._kept.push_normalized(flat)))
        results = self._cut(tangents)
        if self.absorbing:
            for moved, cut, guard in zip(results, self._cut_factors(), self.guards, strict=True):
                share = self._share(cut[Factor.VALUES])
                dshare = self._through_share(cut[Factor.VALUES], moved[Factor.VALUES], guard)
                for factor in self.absorbing:
                    moved[factor] = _scaled(factor, moved[factor], share)
                    moved[factor] = moved[factor] + _scaled(factor, cut[factor], dshare)
        return results, self._discarded.push_norms(flat)

    def pullback(self, cotangents: list[SparseStacks], gerrors: Tensor | None) -> None:
        """Turn the cotangents of the results into those of the whole factors' first parts."""
        if self.absorbing:
            for given, cut, guard in zip(cotangents, self._cut_factors(), self.guards, strict=True):
                self._pull_absorbed(given, cut, guard)
        values = [given[Factor.VALUES] for given in cotangents]
        if self.rule.normalize and any(gS is not None for gS in values):
            pulled = self._split(self._kept.pull_normalized(self._joined(values)))
            values = [gS[..., :width] for gS, width in zip(pulled, self.widths, strict=True)]
        if gerrors is not None:
            values = list(map(add, values, self._split(self._discarded.pull_norms(gerrors))))
        for given, gS in zip(cotangents, values, strict=True):
            given[Factor.VALUES] = gS

    def _pull_absorbed(self, given: SparseStacks, cut: Stacks, guard: Guard) -> None:
        share, gshare = self._share(cut[Factor.VALUES]), None
        for factor in self.absorbing:
            if (cotangent := given[factor]) is not None:
                overlaps = (cut[factor].conj() * cotangent).sum(_VECTOR_AXIS[factor]).real
                gshare, given[factor] = add(gshare, overlaps), _scaled(factor, cotangent, share)
        if gshare is not None:
            gS = self._through_share(cut[Factor.VALUES], gshare, guard, pulls=True)
            given[Factor.VALUES] = add(given[Factor.VALUES], gS)

    def _share(self, values: Tensor) -> Tensor:
        """What each absorbing factor is multiplied by."""
        if self.rule.absorb != "both":
            return values
        zero = values == 0
        return (values + zero).sqrt().masked_fill(zero, 0)

    def _through_share(
        self, values: Tensor, change: Tensor, guard: Guard, *, pulls: bool = False
    ) -> Tensor:
        """`change` times the derivative of `_share`. That of a root is √s / 2s, guarded."""
        if self.rule.absorb != "both" or not values.shape[-1]:
            return change
        unit = unit_for(values[..., :1])
        # A root's cotangent shrinks with the root, and so its square with the value.
        weights = as_weights(change.abs(), values.shape[-1]).square() if pulls else None
        over_values = guard.reciprocal(values * unit, guard.limits(values * unit, weights))
        return change * (self._share(values) * unit) * over_values * 0.5

    def _cut_factors(self) -> list[Stacks]:
        """The results before `absorb`."""
        if self.rule.normalize:
            return self._cut(_with_values(self.whole, self._split(self._kept.normalized)))
        return self._cut(self.whole)

    def _cut(self, whole: Sequence[Stacks]) -> list[Stacks]:
        return [
            {
                factor: stack.narrow(-2 if factor is Factor.RIGHT else -1, 0, width)
                for factor, stack in stacks.items()
            }
            for stacks, width in zip(whole, self.widths, strict=True)
        ]

    @functools.cached_property
    def _kept(self) -> GroupNorms:
        return self._norms(kept=True)

    @functools.cached_property
    def _discarded(self) -> GroupNorms:
        return self._norms(kept=False)

    def _norms(self, *, kept: bool) -> GroupNorms:
        values = self._joined([stacks[Factor.VALUES] for stacks in self.whole])
        blocks = [member for bucket in self.buckets for member in bucket.members]
        lengths = [bucket.width for bucket in self.buckets for _ in bucket.members]
        return GroupNorms(values, self.rule, blocks, lengths, self.ranks, kept=kept)

    def _joined(self, values: Sequence[Tensor | None]) -> Tensor:
        """One vector, in which each bucket takes the room of its whole stack of values."""
        pieces = []
        for given, stacks in zip(values, self.whole, strict=True):
            like = stacks[Factor.VALUES]
            pieces.append(torch.zeros_like(like) if given is None else grown(given, like.shape))
        return torch.cat([piece.flatten() for piece in pieces])

    def _split(self, joined: Tensor) -> list[Tensor]:
        likes = [stacks[Factor.VALUES] for stacks in self.whole]
        pieces = joined.split_with_sizes([like.numel() for like in likes])
        return [piece.view(like.shape) for piece, like in zip(pieces, likes, strict=True)]


def _scaled(factor: Factor, stack: Tensor, per_vector: Tensor) -> Tensor:
    return stack * per_vector.unsqueeze(_VECTOR_AXIS[factor])


def _with_values(whole: Sequence[Stacks], values: Sequence[Tensor]) -> list[Stacks]:
    return [stacks | {Factor.VALUES: new} for stacks, new in zip(whole, values, strict=True)]
