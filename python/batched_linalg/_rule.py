"""The keywords of the truncation rule, checked and packed. The core applies the rule."""

import functools
import math
import struct
from array import array
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypedDict

from ._blocks import Container, check_one_batch_axis
from ._keywords import choice, flag, nonnegative

Absorb: TypeAlias = Literal["left", "right", "both"] | None


class RuleKeywords(TypedDict, total=False):
    maxrank: float | Mapping[Any, float | None] | None
    atol: float | None
    rtol: float | None
    maxerror: float | None
    maxrelerror: float | None
    minrank: float | None
    block_maxrank: int | Iterable[int | None] | Mapping[Any, int | None] | None
    weights: Iterable[float] | Mapping[Any, float] | None
    multiplet_tol: float | None
    multiplet: Literal["shrink", "grow"]
    groups: Iterable[Hashable] | Mapping[Any, Hashable] | None


_LIMITS = ("atol", "rtol", "maxerror", "maxrelerror", "minrank", "multiplet_tol")
_ABSORB = (None, "left", "right", "both")
_PER_BLOCK = frozenset(("block_maxrank", "weights", "groups"))
_PLAIN_TYPES = frozenset((int, float, bool, str, type(None)))
_UNSET = -1.0
_pack_limits = struct.Struct("6d3q").pack


@dataclass(frozen=True)
class Rule:
    """An empty list stands for an argument that was not given."""

    limits: list[float]  # in the order of _LIMITS
    grow: bool
    normalize: bool
    absorb: Absorb
    maxrank: list[float]  # per group
    block_maxrank: list[float]
    weights: list[float]
    groups: list[int]  # per block, a position in `labels`
    labels: list[Hashable] | None

    @functools.cached_property
    def packed(self) -> list[bytes]:
        return [
            _pack_limits(*self.limits, self.grow, self.normalize, _ABSORB.index(self.absorb)),
            array("d", self.maxrank).tobytes(),
            array("d", self.block_maxrank).tobytes(),
            array("d", self.weights).tobytes(),
            array("q", [group + 1 for group in self.groups]).tobytes(),
        ]

    def without_limits(self) -> "Rule":
        """The rule that keeps everything, in the same groups."""
        unlimited = [math.inf] * len(self.maxrank)
        return replace(
            _parse_plain(None, False), maxrank=unlimited, groups=self.groups, labels=self.labels
        )

    def public_error(self, errors: list[Any]) -> Any:
        return errors[0] if self.labels is None else dict(zip(self.labels, errors, strict=True))


def parse_rule(
    container: Container,
    keywords: Mapping[str, Any],
    absorb: Absorb = None,
    normalize: bool = False,
) -> Rule:
    check_one_batch_axis(container)
    if _PLAIN_TYPES.issuperset(
        map(type, (absorb, normalize, *keywords.values()))
    ) and _PER_BLOCK.isdisjoint(keywords):
        return _parse_plain(absorb, normalize, **keywords)
    return _parse(container, keywords, absorb, normalize)


@functools.lru_cache(maxsize=64)
def _parse_plain(absorb: Absorb, normalize: bool, /, **keywords: Any) -> Rule:
    """A sweep repeats a few rules, and checking one takes longer than a tiny call."""
    return _parse(Container(0), keywords, absorb, normalize)


def _parse(
    container: Container, keywords: Mapping[str, Any], absorb: Absorb, normalize: bool
) -> Rule:
    for name in keywords.keys() - RuleKeywords.__optional_keys__:
        known = ", ".join(RuleKeywords.__annotations__)
        raise TypeError(f"unexpected keyword argument {name!r}; the rule's keywords are {known}")
    groups, labels = _number_groups(container, keywords.get("groups"))
    return Rule(
        limits=[_limit(name, keywords.get(name), _UNSET) for name in _LIMITS],
        grow=choice("multiplet", keywords.get("multiplet", "shrink"), ("shrink", "grow")) == 1,
        normalize=flag("normalize", normalize),
        absorb=absorb if choice("absorb", absorb, _ABSORB) else None,
        maxrank=_group_maxranks(keywords.get("maxrank"), labels),
        block_maxrank=_block_maxranks(container, keywords.get("block_maxrank")),
        weights=_weights(container, keywords.get("weights")),
        groups=groups,
        labels=labels,
    )


def _limit(keyword: str, value: Any, unset: float) -> float:
    return unset if value is None else nonnegative(keyword, value)


def _number_groups(container: Container, groups: Any) -> tuple[list[int], list[Hashable] | None]:
    if groups is None:
        return [], None
    numbers: dict[Hashable, int] = {}
    labels = container.per_block(groups, "groups")
    try:
        return [numbers.setdefault(label, len(numbers)) for label in labels], list(numbers)
    except TypeError as error:
        raise ValueError(f"groups must hold labels that can be dict keys: {error}") from None


def _group_maxranks(maxrank: Any, labels: list[Hashable] | None) -> list[float]:
    if not isinstance(maxrank, Mapping):
        return [_limit("maxrank", maxrank, math.inf)] * (1 if labels is None else len(labels))
    if labels is None:
        raise ValueError("maxrank can be a mapping only with groups; per block, use block_maxrank")
    for label in labels:
        if label not in maxrank:
            raise ValueError(f"maxrank has no entry for group {label!r}; give one per group")
    return [_limit("maxrank", maxrank[label], math.inf) for label in labels]


def _block_maxranks(container: Container, caps: Any) -> list[float]:
    if caps is None:
        return []
    if not isinstance(caps, Iterable) or getattr(caps, "ndim", None) == 0:
        return [nonnegative("block_maxrank", caps)] * container.count
    entries = container.per_block(caps, "block_maxrank")
    return [_limit("block_maxrank", cap, math.inf) for cap in entries]


def _weights(container: Container, weights: Any) -> list[float]:
    if weights is None:
        return []
    numbers = [nonnegative("weights", weight) for weight in container.per_block(weights, "weights")]
    for block, number in enumerate(numbers):
        if not 0 < number < math.inf:
            raise ValueError(
                f"weights must be positive and finite, not {number} for {container.label(block)}"
            )
    return numbers
