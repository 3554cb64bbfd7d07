"""From whole factors to a truncation's results: the cut, `normalize`, `absorb` and `error`.

The ranks are constants here, but may be an array that is not known yet. Each stack is cut to a
width that is, and what a block has beyond its own rank is zero.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .formula import add
from .guard import Array, Guard, entry_sizes, unit_for, weight_unit
from .norms import Grouping, GroupNorms

# By the outputs' names. In a cotangent, `None` stands for zero.
Stacks = dict[str, Array]

# For each `absorb`, the powers of the kept values that the left and the right vectors take up.
POWERS: dict[str | None, tuple[float, float]] = {
    None: (0, 0),
    "left": (1, 0),
    "right": (0, 1),
    "both": (0.5, 0.5),
    "inverse": (-0.5, -0.5),
}


def share(values: Array, power: float) -> Array:
    """`values**power`, and 0 for a value of 0, with no NaN in any derivative."""
    zero = values == 0
    return values if power == 1 else (values + zero) ** power * ~zero


def along(axis: int, per_value: Array) -> Array:
    """`per_value` as a factor for vectors that are counted by this `axis`."""
    return per_value[..., None, :] if axis == -1 else per_value[..., None]


def kept_mask(xp: Any, ranks: Array, members: Sequence[int], count: int, like: Array) -> Array:
    """For each of the `members` of a batch, which of its first `count` values are kept."""
    return xp.beside(np.arange(count), like) < ranks[xp.beside(np.array(members), like)][:, None]


class Part(NamedTuple):
    """Blocks that share a stack."""

    members: Sequence[int]  # positions in the batch
    whole: Stacks
    width: int
    guard: Guard


@dataclass(frozen=True)
class Truncation:
    """All lists have one entry per part."""

    xp: Any
    parts: Sequence[Part]
    ranks: Array
    grouping: Grouping
    values: str  # the name of the values
    axes: dict[str, int]  # of the other outputs: -1 if a vector is a column, and -2 if a row
    normalizes: bool
    absorb: str | None
    masks: bool  # whether what lies beyond a block's rank is read

    def results(self) -> list[Stacks]:
        return [cut | self._absorbed(cut, self._share(cut)) for cut in self._cut_factors()]

    def pushforward(self, tangents: Sequence[Stacks]) -> tuple[list[Stacks], Array]:
        """The tangents of the results and of the errors, from those of the whole factors."""
        flat = self._joined(tangents)
        if self.normalizes:
            tangents = self._with_values(tangents, self._kept.push_normalized(flat))
        results = self._cut(tangents)
        for moved, cut, part in self._absorbing(results):
            dshare = self._through_share(cut, moved[self.values], part.guard)
            turned, scaled = self._absorbed(moved, self._share(cut)), self._absorbed(cut, dshare)
            moved |= {name: turned[name] + scaled[name] for name in turned}
        return results, self._discarded.push_norms(flat)

    def pullback(self, cotangents: list[Stacks], gerrors: Array | None) -> list[Stacks]:
        """The cotangents of the whole factors' first parts, from those of the results."""
        xp, values, cotangents = self.xp, self.values, self._cut(cotangents)
        for given, cut, part in self._absorbing(cotangents):
            scaled = self._absorbed(given, self._share(cut))
            overlaps = [(cut[x].conj() * given[x]).sum(-3 - self.axes[x]).real for x in scaled]
            if overlaps:
                sizes = [xp.amax(entry_sizes(xp, given[x]), -3 - self.axes[x]) for x in scaled]
                gS = self._through_share(cut, sum(overlaps), part.guard, sum(sizes))
                given |= scaled | {values: add(xp, given[values], gS)}
        if self.normalizes and any(given[values] is not None for given in cotangents):
            pulled = self._kept.pull_normalized(self._joined(cotangents))
            cotangents = self._cut(self._with_values(cotangents, pulled))
        if gerrors is not None:
            flat = self._joined(cotangents) + self._discarded.pull_norms(gerrors)
            cotangents = self._with_values(cotangents, flat)
        return cotangents

    @property
    def _power(self) -> float:
        return max(POWERS[self.absorb], key=abs)

    def _share(self, cut: Stacks) -> Array:
        return share(cut[self.values], self._power) if self.absorb else None

    def _absorbed(self, stacks: Stacks, per_value: Array) -> Stacks:
        """Those of the `stacks` that take up the values, times `per_value`."""
        return {
            name: stacks[name] * along(axis, per_value)
            for name, axis in self.axes.items()
            if POWERS[self.absorb][-1 - axis] and stacks[name] is not None
        }

    def _absorbing(self, stacks: list[Stacks]) -> Any:
        return zip(stacks, self._cut_factors(), self.parts, strict=True) if self.absorb else ()

    def _through_share(
        self, cut: Stacks, change: Array, guard: Guard, sizes: Array | None = None
    ) -> Array:
        """`change` times the derivative of `share`. That of a root is √s / 2s, guarded.

        Reverse mode gives the `sizes` of the absorbed vectors' cotangents.
        """
        xp, values, roots = self.xp, cut[self.values], self._share(cut)
        if self._power == 1 or not values.shape[-1]:
            return change
        if self._power < 0:
            return change * roots * roots * roots * -0.5
        unit = unit_for(xp, values[..., :1])
        y = values * unit
        # Such a cotangent shrinks with the root, and so its square with the value.
        weights = xp.constant(y) if sizes is None else (sizes * weight_unit(xp, sizes)) ** 2
        return change * (roots * unit) * guard.over_values(y, weights) * 0.5

    def _cut_factors(self) -> list[Stacks]:
        """The results before `absorb`."""
        whole = [part.whole for part in self.parts]
        whole = self._with_values(whole, self._kept.normalized) if self.normalizes else whole
        return self._cut(whole)

    def _cut(self, stacks: Sequence[Stacks]) -> list[Stacks]:
        pairs = zip(stacks, self.parts, strict=True)
        return [{key: self._cut_one(key, x, part) for key, x in own.items()} for own, part in pairs]

    def _cut_one(self, name: str, stack: Array | None, part: Part) -> Array:
        if stack is None:
            return None
        xp, axis = self.xp, self.axes.get(name)
        stack = stack[..., : part.width, :] if axis == -2 else stack[..., : part.width]
        if not (self.masks or self._power < 0):  # inverse roots of discarded values may overflow
            return stack
        is_kept = kept_mask(xp, self.ranks, part.members, stack.shape[axis or -1], stack)
        return xp.where(along(axis, is_kept) if axis else is_kept, stack, 0)

    @functools.cached_property
    def _kept(self) -> GroupNorms:
        return self._norms(kept=True)

    @functools.cached_property
    def _discarded(self) -> GroupNorms:
        return self._norms(kept=False)

    def _norms(self, *, kept: bool) -> GroupNorms:
        values = self._joined([part.whole for part in self.parts])
        blocks = [member for part in self.parts for member in part.members]
        lengths = [part.whole[self.values].shape[-1] for part in self.parts for _ in part.members]
        return GroupNorms(self.xp, values, self.grouping, (blocks, lengths, self.ranks), kept=kept)

    def _joined(self, stacks: Sequence[Stacks]) -> Array:
        """The values as one vector, in which each part takes the room of its whole stack."""
        xp, pieces = self.xp, []
        for own, part in zip(stacks, self.parts, strict=True):
            given, like = own[self.values], part.whole[self.values]
            pieces.append(xp.zeros_like(like) if given is None else xp.grown(given, like.shape))
        return xp.concatenate([piece.reshape(-1) for piece in pieces])

    def _with_values(self, stacks: Sequence[Stacks], joined: Array) -> list[Stacks]:
        shapes = [part.whole[self.values].shape for part in self.parts]
        bounds = itertools.pairwise(itertools.accumulate((m * n for m, n in shapes), initial=0))
        return [
            own | {self.values: joined[start:stop].reshape(shape)}
            for own, shape, (start, stop) in zip(stacks, shapes, bounds, strict=True)
        ]
