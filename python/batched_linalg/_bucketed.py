"""A factorization's results and derivatives on its buckets, for any framework's namespace."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._buckets import Bucket
from ._call.description import Description
from ._call.keywords import Keywords
from ._call.protocol import description_of
from ._derivatives.formula import Derivative, Setting, add
from ._derivatives.guard import Array, Guard
from ._derivatives.norms import Grouping
from ._derivatives.truncation import POWERS, Part, Stacks, Truncation, kept_mask


@dataclass
class Bucketed:
    """Each list has an entry per bucket, and `None` stands for zeros."""

    xp: Any
    keywords: Keywords
    derivative: Derivative
    buckets: Sequence[Bucket]
    whole: list[Stacks]  # the factors of `derivative.whole`
    # For each block of a truncation: how many columns its results have, and how many are kept.
    widths: Sequence[int]
    ranks: Array

    def __post_init__(self) -> None:
        self.own, self.of_whole = self.keywords.description, description_of(self.derivative.whole)
        vectors = next(slot.name for slot in self.of_whole.outputs if not slot.is_real)
        self.like = self.whole[0][vectors]

    def results(self) -> list[Stacks]:
        """Those of an operation that truncates the whole factors, or derives others from them."""
        if derived := self.derivative.derived:
            return [named(self.own, derived.evaluate(list(own.values()))) for own in self.whole]
        return self._truncation().results()

    def pushforward(self, tangents: Sequence[Array]) -> tuple[list[Stacks], Array, list[Stacks]]:
        """The tangents of the results, of any errors, and of the whole factors."""
        (_, formula, derived), moved, results = self.derivative, [], []
        for bucket, stacks, tangent in zip(self.buckets, self.whole, tangents, strict=True):
            given = (list(stacks.values()), tangent, self._setting(bucket))
            moved.append(named(self.of_whole, formula.pushforward(*given)))
            results.append(named(self.own, derived.pushforward(*given)) if derived else moved[-1])
        if not self.own.decides_ranks:
            return results, None, moved
        return *self._truncation().pushforward(moved), moved

    def pull_cut(self, cotangents: list[Stacks], gerrors: Array | None) -> list[Stacks]:
        """The first step of a pullback: from a truncation's results to the whole factors."""
        cuts = self.own.decides_ranks
        return self._truncation().pullback(cotangents, gerrors) if cuts else cotangents

    def pull_factors(self, cotangents: list[Stacks], gwhole: Sequence[Stacks] = ()) -> list[Array]:
        """The second, to the blocks. `gwhole` has any that the whole factors get directly."""
        xp, (_, formula, derived), gradients = self.xp, self.derivative, []
        for position, (bucket, stacks) in enumerate(zip(self.buckets, self.whole, strict=True)):
            given, direct = cotangents[position], gwhole[position] if gwhole else {}
            factors, setting = list(stacks.values()), self._setting(bucket)
            total = [add(xp, None if derived else given.get(x), direct.get(x)) for x in stacks]
            stack = formula.pullback(factors, total, setting)
            if derived:
                stack = add(xp, stack, derived.pullback(factors, list(given.values()), setting))
            gradients.append(stack)
        return gradients

    def _truncation(self) -> Truncation:
        chosen = self.keywords.chosen
        parts = [
            Part(bucket.members, stacks, max(bucket.select(self.widths)), self._guard(bucket))
            for bucket, stacks in zip(self.buckets, self.whole, strict=True)
        ]
        axes = {own.name: own.letters.index("r") - 2 for own in self.own.outputs if not own.is_real}
        return Truncation(
            self.xp, parts, self.ranks, grouping(self.keywords), values_name(self.own), axes,
            chosen("normalize"), chosen("absorb"), chosen("padded"),
        )  # fmt: skip

    def _guard(self, bucket: Bucket) -> Guard:
        sides = self.xp.beside(np.array(bucket.sides, float)[:, None], self.like)
        (broadening,) = self.keywords.tables.get("broadening", [None])
        return Guard(self.xp, float(self.xp.finfo(self.like.dtype).eps), broadening, sides)

    def _setting(self, bucket: Bucket) -> Setting:
        xp = self.xp
        tall, wide = (
            xp.beside(np.array(flags)[:, None, None], self.like) if any(flags) else None
            for flags in bucket.overhangs
        )
        fixes_gauge = self.keywords.for_operation(self.of_whole.name).chosen("fix_gauge")
        turns_phases = fixes_gauge and xp.is_complex(self.like)
        guard, is_kept = self._guard(bucket), None
        if self.own.decides_ranks:
            is_kept = kept_mask(xp, self.ranks, bucket.members, bucket.width, self.like)
        powers = POWERS[self.keywords.chosen("absorb") if guard.broadening is None else None]
        return Setting(xp, guard, turns_phases, tall, wide, is_kept, powers)


def names(description: Description) -> list[str]:
    return [slot.name for slot in description.outputs]


def named(description: Description, outputs: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(names(description), outputs, strict=True))


def values_name(description: Description) -> str:
    return next(slot.name for slot in description.outputs if slot.is_real)


def grouping(keywords: Keywords) -> Grouping:
    tables = keywords.tables
    return Grouping(keywords.group_count, tables.get("groups", ()), tables.get("weights", ()))
