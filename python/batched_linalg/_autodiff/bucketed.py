"""An operation's derivatives on its buckets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._base.types import Integers, Stack
from .._call.description import Role
from .._call.keywords import Keywords
from .._formulas.cut import POWERS, Cut, NamedStacks, Part, Vectors, kept_mask
from .._formulas.formula import Cotangents, Derivative, Setting, add
from .._formulas.guard import Guard
from .._formulas.namespace import Namespace
from .buckets import Bucket
from .factors import grouping, output_names, whole_factors


@dataclass
class Bucketed:
    """Each list has an entry per bucket."""

    xp: Namespace
    keywords: Keywords
    derivative: Derivative
    is_complex: bool  # whether the inputs are
    buckets: Sequence[Bucket]
    whole: list[NamedStacks]  # see `WholeFactors`
    # For each block of a truncation: how many columns its results have, and how many are kept.
    widths: Integers | None = None
    ranks: Stack | None = None

    def __post_init__(self) -> None:
        self._names = output_names(self.keywords.description)
        self._kept_inputs = whole_factors(self.derivative).kept_inputs
        self._like = next(iter(self.whole[0].values()))

    def results(self) -> list[NamedStacks]:
        """Those of an operation that cuts the whole factors, or derives others from them."""
        if derived := self.derivative.derived:
            return [self._named(derived.evaluate(list(whole.values()))) for whole in self.whole]
        return self._cut().results()

    def pushforward(
        self, tangents: Sequence[Sequence[Stack]]
    ) -> tuple[list[NamedStacks], Stack | None, list[NamedStacks]]:
        """From a stack per input to the tangents of the results, any errors and the factors."""
        formula, derived, dwhole, dresults = (
            self.derivative.formula,
            self.derivative.derived,
            [],
            [],
        )
        for bucket, whole, dinputs in zip(self.buckets, self.whole, tangents, strict=True):
            arguments = (list(whole.values()), dinputs, self._setting(bucket))
            dfactors = [*(dinputs[i] for i in self._kept_inputs), *formula.pushforward(*arguments)]
            dwhole.append(dict(zip(whole, dfactors, strict=True)))
            dresults.append(self._named(derived.pushforward(*arguments)) if derived else dwhole[-1])
        if not self.keywords.description.truncates:
            return dresults, None, dwhole
        return *self._cut().pushforward(dwhole), dwhole

    def pull_cut(self, gresults: list[NamedStacks], gerrors: Stack | None) -> list[NamedStacks]:
        """The first step of a pullback: from a truncation's results to the whole factors."""
        truncates = self.keywords.description.truncates
        return self._cut().pullback(gresults, gerrors) if truncates else gresults

    def pull_factors(
        self, given: list[NamedStacks], gwhole: Sequence[NamedStacks] = ()
    ) -> list[Cotangents]:
        """The second, to a stack per input. `gwhole` has what the whole factors get directly."""
        xp, formula, derived = self.xp, self.derivative.formula, self.derivative.derived
        gradients: list[Cotangents] = []
        for position, (bucket, whole) in enumerate(zip(self.buckets, self.whole, strict=True)):
            gresults, direct = given[position], gwhole[position] if gwhole else {}
            factors, setting = list(whole.values()), self._setting(bucket)
            total = [add(xp, None if derived else gresults.get(x), direct.get(x)) for x in whole]
            ginputs = list(formula.pullback(factors, total[len(self._kept_inputs) :], setting))
            for i, gkept in zip(self._kept_inputs, total, strict=False):
                ginputs[i] = add(xp, ginputs[i], gkept)
            if derived:
                further = derived.pullback(factors, list(map(gresults.get, self._names)), setting)
                ginputs = [add(xp, *terms) for terms in zip(ginputs, further, strict=True)]
            gradients.append([g if g is None or self.is_complex else g.real for g in ginputs])
        return gradients

    def _named(self, outputs: Sequence[Stack]) -> NamedStacks:
        return dict(zip(self._names, outputs, strict=True))

    def _cut(self) -> Cut:
        assert self.widths is not None and self.ranks is not None
        description, chosen = self.keywords.description, self.keywords.chosen
        parts = [
            Part(bucket.members, whole, bucket.kept_width(self.widths), self._guard(bucket))
            for bucket, whole in zip(self.buckets, self.whole, strict=True)
        ]
        left, right = POWERS[chosen("absorb")]
        by_role = {
            Role.LEFT_VECTORS: Vectors(True, left),
            Role.RIGHT_VECTORS: Vectors(False, right),
        }
        return Cut(
            self.xp,
            parts,
            self.ranks,
            grouping(self.keywords),
            self._names[description.values_position],
            {slot.name: by_role[slot.role] for slot in description.outputs if slot.role in by_role},
            normalizes=chosen("normalize"),
            masks=chosen("padded"),
        )

    def _guard(self, bucket: Bucket) -> Guard:
        xp, like = self.xp, self._like
        sides = xp.asarray_like(bucket.shapes.max(1, keepdims=True).astype(float), like)
        (broadening,) = self.keywords.tables.get("broadening", [None])
        return Guard(xp, float(xp.finfo(like.dtype).eps), broadening, sides)

    def _setting(self, bucket: Bucket) -> Setting:
        xp, like, (m, n) = self.xp, self._like, bucket.shapes.T
        tall, wide = (
            xp.asarray_like(np.array(flags)[:, None, None], like)
            if flags.any() and not bucket.is_square
            else None
            for flags in (m > n, n > m)
        )
        fixes_gauge = self.keywords.for_operation(self.derivative.whole).chosen("fix_gauge")
        turns_phases = bool(fixes_gauge) and any(map(xp.is_complex, self.whole[0].values()))
        guard, is_kept = self._guard(bucket), None
        if self.ranks is not None:
            is_kept = kept_mask(xp, self.ranks, bucket.members, bucket.width, like)
        powers = POWERS[self.keywords.chosen("absorb") if guard.broadening is None else None]
        return Setting(xp, guard, turns_phases, tall, wide, is_kept, powers)
