"""One call as a function of flat tuples of tensors, with its derivatives.

The outputs are the results, factor after factor; a truncation's errors; and each bucket's whole
factors, padded. The caller never sees the last, and the derivatives are computed from them alone.
As outputs they carry a graph, through which torch finds second derivatives; as private copies they
leave the caller free to change a result in place.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.library import Shape
from .._call.description import Description
from .._call.keywords import Keywords
from .._call.protocol import description_of
from .._call.run import Call, decide, kept_widths, run
from .._derivatives.formula import Derivative, Setting, add
from .._derivatives.guard import Guard
from .._derivatives.norms import Grouping
from .._derivatives.truncation import Part, Stacks, Truncation
from . import namespace as xp
from .buckets import Bucket, sort_into_buckets

Tensors = Sequence[Tensor | None]  # `None` stands for zeros


@dataclass
class Batch:
    call: Call
    derivative: Derivative
    shapes: list[Shape]  # of the input tensors' blocks. A tensor may be a stack, unless it is cut.
    dtype: torch.dtype
    device: torch.device
    # What a truncation has decided, and how many columns its results have.
    ranks: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.own, self.whole = self.call.keywords.description, description_of(self.derivative.whole)

    @functools.cached_property
    def buckets(self) -> list[Bucket]:
        on_cpu = self.device.type == "cpu"
        return sort_into_buckets(self.whole, tuple(self.shapes), self.dtype.is_complex, on_cpu)

    def split(self, outputs: Sequence[Any]) -> tuple[dict[str, list[Any]], list[Any], list[Any]]:
        """The three parts of the outputs, or of their cotangents."""
        rest, count = iter(outputs), len(self.shapes)
        results = {slot.name: list(itertools.islice(rest, count)) for slot in self.own.outputs}
        groups = self.own.decides_ranks * self.call.keywords.group_count
        return results, list(itertools.islice(rest, groups)), list(rest)

    def evaluate(self, blocks: Sequence[Tensor]) -> tuple[Tensor, ...]:
        computed = _named(self.whole, run(self.call.as_operation(self.whole.name), list(blocks))[0])
        # Forward mode refuses an output that is a view, and detaching hides that.
        packed = self.pack(self.whole, computed)
        whole = [{name: stack.detach() for name, stack in own.items()} for own in packed]
        if derived := self.derivative.derived:
            results = [_named(self.own, derived.evaluate(list(own.values()))) for own in whole]
            return self._flat(results, [], whole)
        if not self.own.decides_ranks:
            stacks = (stack for own in whole for stack in own.values())
            return (*itertools.chain(*map(computed.__getitem__, _names(self.own))), *stacks)
        spectra = computed[values_name(self.own)]
        self.ranks, errors = decide(self.call, library_of(blocks[0]), spectra)
        self.widths = kept_widths(self.call, self.shapes, self.ranks)
        return self._flat(self._truncation(whole).results(), errors, whole)

    def pushforward(self, saved: Tensors, tangents: Tensors) -> tuple[Tensor, ...]:
        whole, (_, formula, derived) = self._by_bucket(iter(saved)), self.derivative
        moved, results = [], []
        for bucket, stacks in zip(self.buckets, whole, strict=True):
            factors, setting = list(stacks.values()), self._setting(bucket)
            tangent = bucket.blocks.pack_sparse(bucket.select(tangents))
            if tangent is None:
                shape = (*factors[0].shape[: -len(self.whole.outputs[0].letters)], *bucket.padded)
                tangent = torch.zeros(shape, dtype=self.dtype, device=self.device)
            given = (factors, tangent, setting)
            moved.append(_named(self.whole, formula.pushforward(*given)))
            results.append(_named(self.own, derived.pushforward(*given)) if derived else moved[-1])
        if not self.own.decides_ranks:
            return self._flat(results, [], moved)
        results, errors = self._truncation(whole).pushforward(moved)
        return self._flat(results, errors.unbind(), moved)

    def pullback(self, saved: Tensors, cotangents: Tensors) -> Tensors:
        whole, (_, formula, derived) = self._by_bucket(iter(saved)), self.derivative
        gresults, gerrors, gwhole = self.split(cotangents)
        packed = self.pack(self.own, gresults)
        if self.own.decides_ranks:
            packed = self._truncation(whole).pullback(packed, _stacked_scalars(gerrors))
        gradients: list[Tensor | None] = [None] * len(self.shapes)
        for bucket, stacks, given, direct in zip(
            self.buckets, whole, packed, self._by_bucket(iter(gwhole)), strict=True
        ):
            factors, setting = list(stacks.values()), self._setting(bucket)
            total = [add(xp, None if derived else given.get(name), direct[name]) for name in stacks]
            stack = formula.pullback(factors, total, setting)
            if derived:
                stack = add(xp, stack, derived.pullback(factors, list(given.values()), setting))
            if stack is not None:
                _distribute(gradients, bucket, bucket.blocks.unpack(stack))
        return gradients

    def pack(self, description: Description, lists: dict[str, list[Any]]) -> list[Stacks]:
        """For each bucket, a stack of each output."""
        return [
            {
                name: packing.pack_sparse(bucket.select(lists[name]))
                for name, packing in bucket.packings(description, self.widths).items()
            }
            for bucket in self.buckets
        ]

    def _flat(self, results: list[Stacks], errors: Tensors, whole: list[Stacks]) -> tuple[Any, ...]:
        lists: dict[str, list[Any]] = {name: [None] * len(self.shapes) for name in _names(self.own)}
        for bucket, stacks in zip(self.buckets, results, strict=True):
            for name, packing in bucket.packings(self.own, self.widths).items():
                _distribute(lists[name], bucket, packing.unpack(stacks[name], copy=True))
        return tuple(itertools.chain(*lists.values(), errors, *(own.values() for own in whole)))

    def _by_bucket(self, stacks: Iterator[Any]) -> list[Stacks]:
        return [{name: next(stacks) for name in _names(self.whole)} for _ in self.buckets]

    def _truncation(self, whole: list[Stacks]) -> Truncation:
        keywords, chosen = self.call.keywords, self.call.keywords.chosen
        parts = [
            Part(bucket.members, stacks, max(bucket.select(self.widths)), self._guard(bucket))
            for bucket, stacks in zip(self.buckets, whole, strict=True)
        ]
        axes = {own.name: own.letters.index("r") - 2 for own in self.own.outputs if not own.is_real}
        return Truncation(
            xp, parts, torch.tensor(self.ranks, device=self.device), grouping(keywords),
            values_name(self.own), axes, chosen("normalize"), chosen("absorb"), chosen("padded"),
        )  # fmt: skip

    def _guard(self, bucket: Bucket) -> Guard:
        sides = torch.tensor(bucket.sides, dtype=self.dtype.to_real(), device=self.device)
        (broadening,) = self.call.keywords.tables.get("broadening", [None])
        return Guard(xp, torch.finfo(self.dtype).eps, broadening, sides.unsqueeze(-1))

    def _setting(self, bucket: Bucket) -> Setting:
        tall, wide = (
            torch.tensor(flags, device=self.device).view(-1, 1, 1) if any(flags) else None
            for flags in bucket.overhangs
        )
        fixes_gauge = self.call.keywords.for_operation(self.whole.name).chosen("fix_gauge")
        return Setting(xp, self._guard(bucket), fixes_gauge and self.dtype.is_complex, tall, wide)


def _names(description: Description) -> list[str]:
    return [slot.name for slot in description.outputs]


def _named(description: Description, outputs: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(_names(description), outputs, strict=True))


def values_name(description: Description) -> str:
    return next(slot.name for slot in description.outputs if slot.is_real)


def grouping(keywords: Keywords) -> Grouping:
    tables = keywords.tables
    return Grouping(keywords.group_count, tables.get("groups", ()), tables.get("weights", ()))


def _distribute(per_block: list[Any], bucket: Bucket, tensors: Sequence[Tensor]) -> None:
    for member, tensor in zip(bucket.members, tensors, strict=True):
        per_block[member] = tensor


def _stacked_scalars(scalars: Tensors) -> Tensor | None:
    like = next((scalar for scalar in scalars if scalar is not None), None)
    if like is None:
        return None
    return torch.stack([torch.zeros_like(like) if x is None else x for x in scalars])
