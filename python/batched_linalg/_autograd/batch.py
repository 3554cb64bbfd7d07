"""One call as a function of flat tuples of tensors, with its derivatives.

The outputs are the results, factor after factor; a truncation's errors; and each bucket's whole
factors, padded. The caller never sees the last, and the derivatives are computed from them alone.
As outputs they carry a graph, through which torch finds second derivatives; as private copies they
leave the caller free to change a result in place.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._arrays import library_of
from .._call import Call, run
from .._decision import decide
from .._outputs import FACTORS, Factor
from .._protocol import Operation
from . import eigh, lq, qr, svd
from .buckets import Bucket
from .formula import Formula, Setting, add
from .guard import Guard
from .packing import Packing
from .truncation import SparseStacks, Stacks, Truncation

Item = TypeVar("Item")

# For each operation, the one that gives all that its derivative needs, and that one's formulas.
_WHOLE: dict[Operation, tuple[Operation, Formula]] = {
    Operation.SVD_COMPACT: (Operation.SVD_COMPACT, svd),
    Operation.SVD_FULL: (Operation.SVD_FULL, svd),
    Operation.SVD_VALS: (Operation.SVD_COMPACT, svd),
    Operation.SVD_TRUNC: (Operation.SVD_COMPACT, svd),
    Operation.EIGH_FULL: (Operation.EIGH_FULL, eigh),
    Operation.EIGH_VALS: (Operation.EIGH_FULL, eigh),
    Operation.EIGH_TRUNC: (Operation.EIGH_TRUNC, eigh),  # without limits: sorted by magnitude
    Operation.QR_COMPACT: (Operation.QR_COMPACT, qr),
    Operation.LQ_COMPACT: (Operation.LQ_COMPACT, lq),
}


@dataclass(frozen=True)
class Batch:
    call: Call
    count: int  # of input tensors, which may be stacks unless they are truncated
    buckets: list[Bucket]

    @property
    def factors(self) -> tuple[Factor, ...]:
        return FACTORS[self.call.operation]

    @property
    def whole_factors(self) -> tuple[Factor, ...]:
        return FACTORS[_WHOLE[self.call.operation][0]]

    def split(
        self, outputs: Sequence[Item]
    ) -> tuple[dict[Factor, list[Item]], list[Item], list[dict[Factor, Item]]]:
        """The three parts of the outputs, or of their cotangents."""
        rest, rule = iter(outputs), self.call.rule
        results = {factor: list(itertools.islice(rest, self.count)) for factor in self.factors}
        errors = list(itertools.islice(rest, len(rule.maxrank) if rule else 0))
        return results, errors, self._by_bucket(rest)

    def evaluate(self, blocks: Sequence[Tensor]) -> tuple[Tensor, ...]:
        call, operation = self.call, _WHOLE[self.call.operation][0]
        sorts = call.rule is not None and operation == Operation.EIGH_TRUNC
        keep_all = call.rule.without_limits() if call.rule and sorts else None
        lists, _ = run(replace(call, operation=operation, rule=keep_all), list(blocks))
        if sorts and call.gives_nan:
            lists = [list(map(_nan_if_failed, factor, blocks)) for factor in lists]
        computed = dict(zip(self.whole_factors, lists, strict=True))
        # Forward mode refuses an output that is a view, and detaching hides that.
        whole = [
            {f: bucket.factors[f].pack(bucket.select(computed[f])).detach() for f in computed}
            for bucket in self.buckets
        ]
        if call.rule is None:
            return _flat((computed[factor] for factor in self.factors), [], whole)
        library = library_of(blocks[0])
        spectra = computed[Factor.VALUES]
        ranks, errors = decide(call.rule, call.container, library, spectra, call.gives_nan)
        truncation = Truncation(call.rule, ranks, self.buckets, whole, self._guards(blocks[0]))
        return _flat(self._unpack_results(truncation.results(), ranks), errors, whole)

    def pushforward(
        self, saved: Sequence[Tensor], ranks: Sequence[int], tangents: Sequence[Tensor | None]
    ) -> tuple[Tensor, ...]:
        whole, formula = self._by_bucket(iter(saved)), _WHOLE[self.call.operation][1]
        moved: list[Stacks] = []
        for bucket, stacks in zip(self.buckets, whole, strict=True):
            factors = list(stacks.values())
            tangent = bucket.blocks.pack_sparse(bucket.select(tangents))
            if tangent is None:
                moved.append({factor: torch.zeros_like(stack) for factor, stack in stacks.items()})
                continue
            pushed = formula.pushforward(factors, tangent, self._setting(bucket, stacks))
            moved.append(dict(zip(stacks, pushed, strict=True)))
        if self.call.rule is None:
            return _flat(self._unpack_results(moved, ranks), [], moved)
        truncation = Truncation(self.call.rule, ranks, self.buckets, whole, self._guards(saved[0]))
        results, errors = truncation.pushforward(moved)
        return _flat(self._unpack_results(results, ranks), errors.unbind(), moved)

    def pullback(
        self, saved: Sequence[Tensor], ranks: Sequence[int], cotangents: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        whole, formula = self._by_bucket(iter(saved)), _WHOLE[self.call.operation][1]
        gresults, gerrors, gwhole = self.split(cotangents)
        packed: list[SparseStacks] = []
        for bucket in self.buckets:
            packings = self._packings(bucket, ranks)
            packed.append(
                {f: packings[f].pack_sparse(bucket.select(gresults[f])) for f in gresults}
            )
        if rule := self.call.rule:
            truncation = Truncation(rule, ranks, self.buckets, whole, self._guards(saved[0]))
            truncation.pullback(packed, _stacked_scalars(gerrors))
        gradients: list[Tensor | None] = [None] * self.count
        for bucket, stacks, given, direct in zip(self.buckets, whole, packed, gwhole, strict=True):
            total = [add(given.get(factor), direct[factor]) for factor in stacks]
            stack = formula.pullback(list(stacks.values()), total, self._setting(bucket, stacks))
            if stack is not None:
                _distribute(gradients, bucket, bucket.blocks.unpack(stack))
        return gradients

    def _by_bucket(self, stacks: Iterator[Item]) -> list[dict[Factor, Item]]:
        return [{factor: next(stacks) for factor in self.whole_factors} for _ in self.buckets]

    def _packings(self, bucket: Bucket, ranks: Sequence[int]) -> dict[Factor, Packing]:
        return bucket.kept(ranks) if self.call.rule else bucket.factors

    def _unpack_results(
        self, results: Sequence[Stacks], ranks: Sequence[int]
    ) -> Iterable[list[Tensor]]:
        lists: dict[Factor, list[Any]] = {factor: [None] * self.count for factor in self.factors}
        for bucket, stacks in zip(self.buckets, results, strict=True):
            packings = self._packings(bucket, ranks)
            for factor, tensors in lists.items():
                _distribute(tensors, bucket, packings[factor].unpack(stacks[factor], copy=True))
        return lists.values()

    def _guard(self, bucket: Bucket, like: Tensor) -> Guard:
        sides = torch.tensor(bucket.sides, dtype=like.dtype.to_real(), device=like.device)
        return Guard(torch.finfo(like.dtype).eps, self.call.broadening, sides.unsqueeze(-1))

    def _guards(self, like: Tensor) -> list[Guard]:
        return [self._guard(bucket, like) for bucket in self.buckets]

    def _setting(self, bucket: Bucket, stacks: Stacks) -> Setting:
        like = stacks[Factor.LEFT]
        tall, wide = (
            torch.tensor(flags, device=like.device).view(-1, 1, 1) if any(flags) else None
            for flags in bucket.overhangs
        )
        return Setting(
            self._guard(bucket, like), self.call.fix_gauge and like.is_complex(), tall, wide
        )


def _nan_if_failed(factor: Tensor, block: Tensor) -> Tensor:
    """Without limits, eigh keeps less than all only of a block that has failed."""
    shape = block.shape[: factor.ndim]
    return factor if factor.shape == shape else factor.new_full(shape, math.nan)


def _flat(
    results: Iterable[Sequence[Tensor]],
    errors: Sequence[Tensor],
    whole: Iterable[Mapping[Factor, Tensor]],
) -> tuple[Tensor, ...]:
    return tuple(itertools.chain(*results, errors, *(stacks.values() for stacks in whole)))


def _distribute(per_block: list[Any], bucket: Bucket, tensors: Sequence[Tensor]) -> None:
    for member, tensor in zip(bucket.members, tensors, strict=True):
        per_block[member] = tensor


def _stacked_scalars(scalars: Sequence[Tensor | None]) -> Tensor | None:
    given = [scalar for scalar in scalars if scalar is not None]
    if not given:
        return None
    zero = torch.zeros_like(given[0])
    return torch.stack([zero if scalar is None else scalar for scalar in scalars])
