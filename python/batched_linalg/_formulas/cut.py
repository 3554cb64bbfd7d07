"""Derivatives of the cut, from whole factors to a truncation's results, with its keywords.

The ranks are constants here, but may be an array that is not known yet. Each stack is cut to a
width that is, and what a block has beyond its own rank is zero.
"""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from .._base.types import Integers, Stack
from .formula import add
from .guard import Guard, entry_sizes, unit_for, weight_unit
from .namespace import Namespace
from .norms import Grouping, GroupNorms, Spectra

# By the outputs' names. A cotangent leaves out those that are zero.
NamedStacks: TypeAlias = dict[str, Stack]

# The keywords of a truncation whose derivatives are here, beside those of its rule.
KEYWORDS = frozenset(("normalize", "absorb", "padded"))

# For each `absorb`, the powers of the kept values that the left and the right vectors take up.
POWERS: dict[str | None, tuple[float, float]] = {
    None: (0, 0),
    "left": (1, 0),
    "right": (0, 1),
    "both": (0.5, 0.5),
    "inverse": (-0.5, -0.5),
}


class Vectors(NamedTuple):
    """An output that holds vectors."""

    are_columns: bool
    power: float  # of the values, that they absorb

    def times(self, stack: Stack, per_vector: Stack) -> Stack:
        return stack * self.broadcast(per_vector)

    def broadcast(self, per_vector: Stack) -> Stack:
        return per_vector[..., None, :] if self.are_columns else per_vector[..., None]

    @property
    def entry_axis(self) -> int:
        return -2 if self.are_columns else -1


def kept_mask(xp: Namespace, ranks: Stack, members: Integers, count: int, like: Stack) -> Stack:
    """For each of the `members` of a batch, which of its first `count` values are kept."""
    return xp.asarray_like(np.arange(count), like) < ranks[xp.asarray_like(members, like)][:, None]


class Part(NamedTuple):
    """Blocks that share a stack."""

    members: Integers  # positions in the batch
    whole: NamedStacks
    width: int
    guard: Guard


@dataclass(frozen=True)
class Cut:
    """All lists have one entry per part."""

    xp: Namespace
    parts: Sequence[Part]
    ranks: Stack
    grouping: Grouping
    values: str  # the name of the values
    vectors: Mapping[str, Vectors]
    normalizes: bool
    masks: bool  # whether what lies beyond a block's rank is read

    def results(self) -> list[NamedStacks]:
        """What the derivatives below are those of. It equals the core's `cut`."""
        if not self._power:
            return self._kept_factors()
        return [kept | self._absorbed(kept, self._share(kept)) for kept in self._kept_factors()]

    def pushforward(self, tangents: Sequence[NamedStacks]) -> tuple[list[NamedStacks], Stack]:
        """The tangents of the results and of the errors, from those of the whole factors."""
        dvalues = self._joined(tangents)
        if self.normalizes:
            tangents = self._with_values(tangents, self._kept_norms.push_normalized(dvalues))
        results = self._leading(tangents)
        for moved, kept, part in self._absorbing(results):
            dshare = self._through_share(kept, moved[self.values], part.guard)
            turned, scaled = self._absorbed(moved, self._share(kept)), self._absorbed(kept, dshare)
            moved |= {name: turned[name] + scaled[name] for name in turned}
        return results, self._discarded_norms.push_norms(dvalues)

    def pullback(self, cotangents: list[NamedStacks], gerrors: Stack | None) -> list[NamedStacks]:
        """The cotangents of the whole factors' first parts, from those of the results."""
        cotangents = self._leading(cotangents)
        for given, kept, part in self._absorbing(cotangents):
            given |= self._pull_absorption(given, kept, part.guard)
        if self.normalizes and any(self.values in given for given in cotangents):
            gvalues = self._kept_norms.pull_normalized(self._joined(cotangents))
            cotangents = self._leading(self._with_values(cotangents, gvalues))
        if gerrors is not None:
            gvalues = self._joined(cotangents) + self._discarded_norms.pull_norms(gerrors)
            cotangents = self._with_values(cotangents, gvalues)
        return cotangents

    def _pull_absorption(self, given: NamedStacks, kept: NamedStacks, guard: Guard) -> NamedStacks:
        """The cotangents that change if the vectors have not absorbed anything yet."""
        xp, gshare, sizes = self.xp, None, None
        changed = self._absorbed(given, self._share(kept))
        for name in changed:
            axis = self.vectors[name].entry_axis
            gshare = add(xp, gshare, (kept[name].conj() * given[name]).sum(axis).real)
            sizes = add(xp, sizes, xp.amax(entry_sizes(xp, given[name]), axis))
        if gshare is not None:
            gvalues = self._through_share(kept, gshare, guard, sizes)
            changed[self.values] = gvalues + given[self.values] if self.values in given else gvalues
        return changed

    @property
    def _power(self) -> float:
        return max((vectors.power for vectors in self.vectors.values()), key=abs)

    def _share(self, kept: NamedStacks) -> Stack:
        """The values to that power, and 0 for a value of 0, with no NaN in any derivative."""
        values = kept[self.values]
        is_zero: Stack = values == 0
        return values if self._power == 1 else (values + is_zero) ** self._power * ~is_zero

    def _absorbed(self, stacks: NamedStacks, per_value: Stack) -> NamedStacks:
        """Those of the `stacks` that take up the values, times `per_value`."""
        return {
            name: vectors.times(stacks[name], per_value)
            for name, vectors in self.vectors.items()
            if vectors.power and name in stacks
        }

    def _absorbing(
        self, stacks: list[NamedStacks]
    ) -> Iterable[tuple[NamedStacks, NamedStacks, Part]]:
        return zip(stacks, self._kept_factors(), self.parts, strict=True) if self._power else ()

    def _through_share(
        self, kept: NamedStacks, change: Stack, guard: Guard, sizes: Stack | None = None
    ) -> Stack:
        """`change` times the derivative of `_share`. That of a root is √s / 2s, guarded.

        Reverse mode gives the `sizes` of the absorbed vectors' cotangents.
        """
        xp, values, roots = self.xp, kept[self.values], self._share(kept)
        if self._power == 1 or not values.shape[-1]:
            return change
        if self._power < 0:
            return change * roots * roots * roots * -0.5
        unit = unit_for(xp, values[..., :1])
        y = values * unit
        # Such a cotangent shrinks with the root, and so its square with the value.
        weights = xp.stop_gradient(y) if sizes is None else (sizes * weight_unit(xp, sizes)) ** 2
        return change * (roots * unit) * guard.over_values(y, weights) * 0.5

    def _kept_factors(self) -> list[NamedStacks]:
        """The results before `absorb`."""
        whole = [part.whole for part in self.parts]
        if self.normalizes:
            whole = self._with_values(whole, self._kept_norms.normalized)
        return self._leading(whole)

    def _leading(self, stacks: Sequence[NamedStacks]) -> list[NamedStacks]:
        return [
            {name: self._leading_part(name, stack, part) for name, stack in named.items()}
            for named, part in zip(stacks, self.parts, strict=True)
        ]

    def _leading_part(self, name: str, stack: Stack, part: Part) -> Stack:
        xp, vectors = self.xp, self.vectors.get(name)
        has_rows = vectors is not None and not vectors.are_columns
        stack = stack[..., : part.width, :] if has_rows else stack[..., : part.width]
        if not (self.masks or self._power < 0):  # inverse roots of discarded values may overflow
            return stack
        is_kept = kept_mask(
            xp, self.ranks, part.members, stack.shape[-2 if has_rows else -1], stack
        )
        return xp.where(is_kept if vectors is None else vectors.broadcast(is_kept), stack, 0)

    @functools.cached_property
    def _kept_norms(self) -> GroupNorms:
        return GroupNorms(self.xp, self._spectra(), self.ranks, self.grouping, kept=True)

    @functools.cached_property
    def _discarded_norms(self) -> GroupNorms:
        return GroupNorms(self.xp, self._spectra(), self.ranks, self.grouping, kept=False)

    def _spectra(self) -> Spectra:
        counts, lengths = zip(*(part.whole[self.values].shape for part in self.parts), strict=True)
        blocks = np.concatenate([part.members for part in self.parts])
        values = self._joined([part.whole for part in self.parts])
        return Spectra(values, blocks, np.repeat(lengths, counts))

    def _joined(self, stacks: Sequence[NamedStacks]) -> Stack:
        """The values as one vector, in which each part takes the room of its whole stack."""
        xp, pieces = self.xp, []
        for named, part in zip(stacks, self.parts, strict=True):
            given, like = named.get(self.values), part.whole[self.values]
            pieces.append(xp.zeros_like(like) if given is None else xp.pad_to(given, like.shape))
        return xp.concatenate([piece.reshape((-1,)) for piece in pieces])

    def _with_values(self, stacks: Sequence[NamedStacks], joined: Stack) -> list[NamedStacks]:
        shapes = [part.whole[self.values].shape for part in self.parts]
        bounds = itertools.pairwise(itertools.accumulate((m * n for m, n in shapes), initial=0))
        return [
            named | {self.values: joined[start:stop].reshape(shape)}
            for named, shape, (start, stop) in zip(stacks, shapes, bounds, strict=True)
        ]
