"""What the derivatives of a problem start from, and the ways between its arrays and its buckets.

*Saved* are the arrays of the whole factors, and then a truncation's errors and ranks.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from .._arrays.library import DType
from .._autodiff.bucketed import Bucketed
from .._autodiff.buckets import Bucket, sort_into_buckets
from .._autodiff.factors import cut_job, output_names, whole_factors
from .._base.types import Shape, Stack
from .._call.description import Slot
from .._formulas.cut import NamedStacks
from .arrangements import Arrangement
from .descriptors import Descriptor
from .linear import BlockCopy
from .namespace import xp
from .primitives import Arrays, CoreWork, OptionalArrays
from .problem import Problem, by_operand

# One more bucket costs little to run, but a good part of a second to compile.
_BUCKET_COST = 400_000


class Saved:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.whole = problem, whole_factors(problem.derivative)
        layouts, kept = self.whole.layouts(problem.layouts), self.whole.kept_inputs
        self.factors = [problem.inputs[position] for position in kept]
        self.factors += map(problem.factor_form.arrange, layouts[len(kept) :])

    def by_factor(self, saved: Arrays) -> Sequence[Arrays]:
        return by_operand(self.factors, saved)[:-1]

    @functools.cached_property
    def decision(self) -> CoreWork:
        """From the values to the errors and the ranks."""
        problem = self.problem
        job = problem.job.as_operation("truncation_ranks", driver="auto")
        values = self.factors[problem.description.values_position]
        return CoreWork(Descriptor(job, problem.dtype.real_type, [values]))

    @functools.cached_property
    def cut(self) -> CoreWork:
        """From the whole factors to a truncation's results."""
        problem = self.problem
        job, operands = cut_job(problem.job, problem.derivative), self.factors + problem.outputs
        return CoreWork(Descriptor(job, problem.dtype, operands, is_stack=problem.is_stack))

    @functools.cached_property
    def buckets(self) -> list[Bucket]:
        is_complex = self.problem.dtype >= DType.COMPLEX64
        return sort_into_buckets(
            self.whole.description, self.problem.layouts, is_complex, _BUCKET_COST
        )

    def _into_stacks(
        self, operands: Sequence[Arrangement], slots: Sequence[Slot], padded: list[list[Shape]]
    ) -> list[BlockCopy]:
        """`padded` has a shape for each bucket and operand."""
        dtype, threads = self.problem.dtype, self.problem.job.threads
        return [
            BlockCopy(
                blocks, blocks.in_stacks(self.buckets, shapes), slot.element.dtype(dtype), threads
            )
            for blocks, slot, shapes in zip(operands, slots, zip(*padded, strict=True), strict=True)
        ]

    @functools.cached_property
    def input_paddings(self) -> list[BlockCopy]:
        problem, padded = self.problem, [bucket.padded for bucket in self.buckets]
        return self._into_stacks(problem.inputs, problem.description.inputs, padded)

    @functools.cached_property
    def _factor_paddings(self) -> list[BlockCopy]:
        padded = list(map(self.whole.padded_shapes, self.buckets))
        return self._into_stacks(self.factors, self.whole.slots, padded)

    @functools.cached_property
    def _result_paddings(self) -> list[BlockCopy]:
        problem = self.problem
        padded = [
            bucket.output_shapes(problem.description, problem.widths) for bucket in self.buckets
        ]
        return self._into_stacks(problem.outputs, problem.description.outputs, padded)

    def pad_results(self, outputs: Sequence[OptionalArrays]) -> list[NamedStacks]:
        return self._pad(output_names(self.problem.description), self._result_paddings, outputs)

    def unpad_results(self, results: list[NamedStacks]) -> list[Any]:
        pairs = zip(output_names(self.problem.description), self._result_paddings, strict=True)
        return [
            array
            for name, padding in pairs
            for array in padding.backwards.apply([named[name] for named in results])
        ]

    def _pad(
        self, names: list[str], paddings: list[BlockCopy], arrays: Sequence[OptionalArrays]
    ) -> list[NamedStacks]:
        """It leaves out the stacks that are zero."""
        by_bucket = zip(*map(BlockCopy.apply, paddings, arrays), strict=True)
        return [
            {name: stack for name, stack in zip(names, stacks, strict=True) if stack is not None}
            for stacks in by_bucket
        ]

    def bucketed(self, saved: Arrays, adjust: Callable[[Any], Any] = lambda x: x) -> Bucketed:
        """`adjust` is applied to each stack of factors."""
        problem = self.problem
        whole = self._pad(self.whole.names, self._factor_paddings, self.by_factor(saved))
        return Bucketed(
            xp,
            problem.job.keywords,
            problem.derivative,
            problem.dtype >= DType.COMPLEX64,
            self.buckets,
            [{name: adjust(stack) for name, stack in named.items()} for named in whole],
            problem.widths,
            cast(Stack, saved[-1]) if problem.description.truncates else None,
        )
