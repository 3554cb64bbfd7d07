"""One call as a function of flat tuples of tensors, with its derivatives.

The outputs are the results, factor after factor; a truncation's errors; and each bucket's whole
factors, padded. The caller never sees the last, and the derivatives are computed from them alone.
As outputs they carry a graph, through which torch finds second derivatives; as private copies they
leave the caller free to change a result in place. The ranks of a padded truncation follow them,
since under `vmap` each sample has its own.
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
from .._bucketed import Bucketed, named, names, values_name
from .._buckets import Bucket, sort_into_buckets
from .._call.description import Description
from .._call.protocol import description_of
from .._call.run import Call, decide, kept_widths, run
from .._derivatives.formula import Derivative
from .._derivatives.truncation import Stacks
from . import namespace as xp
from .packing import Packing, block_packing, output_packings

# What the torch calls for one more bucket cost.
_CPU_BUCKET_COST, _GPU_BUCKET_COST = 12_000, 1_000_000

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
        self.is_padded = bool(self.call.keywords.chosen("padded"))

    @functools.cached_property
    def buckets(self) -> list[Bucket]:
        cost = _CPU_BUCKET_COST if self.device.type == "cpu" else _GPU_BUCKET_COST
        return sort_into_buckets(self.whole, tuple(self.shapes), self.dtype.is_complex, cost)

    def split(self, outputs: Sequence[Any]) -> tuple[dict[str, list[Any]], list[Any], list[Any]]:
        """The three parts of the outputs, or of their cotangents."""
        rest, count = iter(outputs), len(self.shapes)
        results = {slot.name: list(itertools.islice(rest, count)) for slot in self.own.outputs}
        groups = self.own.decides_ranks * self.call.keywords.group_count
        return results, list(itertools.islice(rest, groups)), list(rest)

    def evaluate(self, blocks: Sequence[Tensor]) -> tuple[Tensor, ...]:
        computed = named(self.whole, run(self.call.as_operation(self.whole.name), list(blocks))[0])
        # Forward mode refuses an output that is a view, and detaching hides that.
        packed = self.pack(self.whole, computed)
        whole = [{name: stack.detach() for name, stack in own.items()} for own in packed]
        if self.derivative.derived:
            return self._flat(self._bucketed(whole, []).results(), [], whole)
        if not self.own.decides_ranks:
            stacks = (stack for own in whole for stack in own.values())
            return (*itertools.chain(*map(computed.__getitem__, names(self.own))), *stacks)
        spectra = computed[values_name(self.own)]
        self.ranks, errors = decide(self.call, library_of(blocks[0]), spectra)
        self.widths = kept_widths(self.call, self.shapes, self.ranks)
        ranks = torch.tensor(self.ranks, device=self.device)
        outputs = self._flat(self._bucketed(whole, [ranks]).results(), errors, whole)
        return (*outputs, ranks) if self.is_padded else outputs

    def pushforward(self, saved: Tensors, tangents: Tensors) -> Tensors:
        whole, packed = self._by_bucket(iter(saved)), []
        for bucket, stacks in zip(self.buckets, whole, strict=True):
            tangent = block_packing(bucket).pack_sparse(bucket.select(tangents))
            if tangent is None:
                name, letters, _ = self.whole.outputs[0]
                shape = (*stacks[name].shape[: -len(letters)], *bucket.padded)
                tangent = torch.zeros(shape, dtype=self.dtype, device=self.device)
            packed.append(tangent)
        results, errors, moved = self._bucketed(whole, saved).pushforward(packed)
        outputs = self._flat(results, [] if errors is None else errors.unbind(), moved)
        return (*outputs, None) if self.is_padded else outputs

    def pullback(self, saved: Tensors, cotangents: Tensors) -> Tensors:
        bucketed = self._bucketed(self._by_bucket(iter(saved)), saved)
        gresults, gerrors, gwhole = self.split(cotangents)
        packed = bucketed.pull_cut(self.pack(self.own, gresults), _stacked_scalars(gerrors))
        stacks = bucketed.pull_factors(packed, self._by_bucket(iter(gwhole)))
        gradients: list[Tensor | None] = [None] * len(self.shapes)
        for bucket, stack in zip(self.buckets, stacks, strict=True):
            if stack is not None:
                _distribute(gradients, bucket, block_packing(bucket).unpack(stack))
        return gradients

    def pack(self, description: Description, lists: dict[str, list[Any]]) -> list[Stacks]:
        """For each bucket, a stack of each output."""
        return [
            {
                name: packing.pack_sparse(bucket.select(lists[name]))
                for name, packing in self._packings(bucket, description).items()
            }
            for bucket in self.buckets
        ]

    def _flat(self, results: list[Stacks], errors: Tensors, whole: list[Stacks]) -> tuple[Any, ...]:
        lists: dict[str, list[Any]] = {name: [None] * len(self.shapes) for name in names(self.own)}
        for bucket, stacks in zip(self.buckets, results, strict=True):
            for name, packing in self._packings(bucket, self.own).items():
                _distribute(lists[name], bucket, packing.unpack(stacks[name], copy=True))
        return tuple(itertools.chain(*lists.values(), errors, *(own.values() for own in whole)))

    def _by_bucket(self, stacks: Iterator[Any]) -> list[Stacks]:
        return [{name: next(stacks) for name in names(self.whole)} for _ in self.buckets]

    def _packings(self, bucket: Bucket, description: Description) -> dict[str, Packing]:
        widths = tuple(bucket.select(self.widths)) if description.decides_ranks else None
        return output_packings(bucket, description, widths)

    def _bucketed(self, whole: list[Stacks], saved: Tensors) -> Bucketed:
        keywords, ranks = self.call.keywords, saved[-1] if self.is_padded else None
        if self.own.decides_ranks and not self.is_padded:
            ranks = torch.tensor(self.ranks, device=self.device)
        return Bucketed(xp, keywords, self.derivative, self.buckets, whole, self.widths, ranks)


def _distribute(per_block: list[Any], bucket: Bucket, tensors: Sequence[Tensor]) -> None:
    for member, tensor in zip(bucket.members, tensors, strict=True):
        per_block[member] = tensor


def _stacked_scalars(scalars: Tensors) -> Tensor | None:
    like = next((scalar for scalar in scalars if scalar is not None), None)
    if like is None:
        return None
    return torch.stack([torch.zeros_like(like) if x is None else x for x in scalars])
