"""The derivative of a blockwise operation.

Reverse mode is not the transpose of the forward formula's operations. It is the pullback, which has
a better guard, and on the CPU may be a job of the core. So the derivative is a primitive itself,
a `Differential`, whose transpose is another. Only to differentiate that does JAX look inside.
"""

import itertools
from dataclasses import replace
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

from .._autodiff.factors import core_pullback, output_names
from .._base.types import Stack
from .._call.job import Job
from .arrangements import Arrangement
from .descriptors import Descriptor
from .primitives import Arrays, CoreWork, FormulaWork, OptionalArrays, with_nones, without_nones
from .problem import by_operand
from .saved import Saved

Mask: TypeAlias = tuple[bool, ...]


class Differentials:
    """Those of one problem. JAX compiles again for each new one, so they are kept."""

    def __init__(self, saved: Saved) -> None:
        self.saved, self._known = saved, dict[tuple[bool, Mask, Mask], "Differential"]()

    def get(self, pulls: bool, taken: Mask, wanted: Mask) -> "Differential":
        key = pulls, taken, wanted
        return self._known.get(key) or self._known.setdefault(key, Differential(self, *key))

    def push(self, saved: Arrays, tangents: OptionalArrays, batch_axes: int) -> Arrays:
        taken, present = without_nones(tangents)
        wanted = (True,) * len(self.saved.problem.descriptor.results)
        return self.get(False, taken, wanted)([*saved, *present], batch_axes)


class Differential(FormulaWork):
    """From what is saved and tangents of the inputs to those of the results, or back if it `pulls`.

    `taken` and `wanted` say which arrays of either side take part. The others are zero.
    """

    def __init__(self, family: Differentials, pulls: bool, taken: Mask, wanted: Mask) -> None:
        self.family, self.saved, self.problem = family, family.saved, family.saved.problem
        self.pulls, self.taken, self.wanted = pulls, taken, wanted
        descriptor = self.problem.descriptor
        kinds = descriptor.arguments if pulls else descriptor.results
        name = f"{self.problem.description.name}_{'pullback' if pulls else 'pushforward'}"
        super().__init__(name, list(itertools.compress(kinds, wanted)))

    def evaluate(self, arrays: Arrays, on_cpu: bool) -> Arrays:
        count = len(arrays) - sum(self.taken)
        saved, changes = arrays[:count], with_nones(self.taken, arrays[count:])
        results = self._pull(saved, changes, on_cpu) if self.pulls else self._push(saved, changes)
        pairs = zip(itertools.compress(results, self.wanted), self.results, strict=True)
        return [
            jnp.zeros_like(saved[0], kind.dtype, kind.shape) if result is None else result
            for result, kind in pairs
        ]

    def _push(self, saved: Arrays, tangents: OptionalArrays) -> OptionalArrays:
        stacks = []
        for padding, given in zip(
            self.saved.input_paddings, by_operand(self.problem.inputs, tangents), strict=False
        ):
            pairs = zip(padding.apply(given), padding.results, strict=True)
            stacks.append([jnp.zeros(*kind) if stack is None else stack for stack, kind in pairs])
        results, errors, _ = self.saved.bucketed(saved).pushforward(list(zip(*stacks, strict=True)))
        return [*self.saved.unpad_results(results), *([] if errors is None else [errors])]

    def _pull(self, saved: Arrays, cotangents: OptionalArrays, on_cpu: bool) -> OptionalArrays:
        problem, whole = self.problem, self.saved.whole
        *gresults, gerrors = by_operand(problem.outputs, cotangents)
        # The core's job has no batch axes, so it would gather a sharded stack. Nor does it know
        # the ranks, which `absorb` needs inside a multiplet.
        suits_core = on_cpu and not (
            problem.may_be_sharded or problem.job.keywords.chosen("absorb")
        )
        job = core_pullback(problem.job, problem.derivative) if suits_core else None
        if job and not problem.description.truncates:
            pairs = zip(problem.outputs, gresults, strict=True)
            return self._pull_in_core(
                job, saved, dict(zip(output_names(problem.description), pairs, strict=True))
            )
        # JAX's cotangents are the conjugates of the formulas'. Conjugate factors come to the same.
        bucketed = self.saved.bucketed(saved, jnp.conj)
        gfactors = bucketed.pull_cut(
            self.saved.pad_results(gresults), cast("Stack | None", next(iter(gerrors), None))
        )
        if job is None:
            by_input = zip(*bucketed.pull_factors(gfactors), strict=True)
            unpadded = zip(self.saved.input_paddings, by_input, strict=True)
            return [
                array for padding, stacks in unpadded for array in padding.backwards.apply(stacks)
            ]
        named: dict[str, tuple[Arrangement, OptionalArrays]] = {}
        for name, factor in zip(whole.names, self.saved.factors, strict=True):
            if name in gfactors[0]:
                stacks = [gfactor[name] for gfactor in gfactors]
                padded = [stack.shape[1:] for stack in stacks]
                named[name] = factor.in_stacks(self.saved.buckets, padded), stacks
        return self._pull_in_core(job, saved, named)

    def _pull_in_core(
        self, job: Job, saved: Arrays, named: dict[str, tuple[Arrangement, OptionalArrays]]
    ) -> Arrays:
        """`named` has the cotangents of those factors that have any."""
        operands = list(self.saved.factors)
        arrays = list(itertools.chain(*self.saved.by_factor(saved)))
        for name, factor in zip(self.saved.whole.names, self.saved.factors, strict=True):
            arrangement, cotangents = named.get(name, (factor, [None] * len(factor.arrays)))
            taken, present = without_nones(cotangents)
            operands.append(arrangement.only(taken))
            arrays += present
        tables = job.keywords.tables | {"conj": np.ones(1, np.int64)}
        job = replace(job, keywords=replace(job.keywords, tables=tables))
        return CoreWork(Descriptor(job, self.problem.dtype, operands + self.problem.inputs))(arrays)

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        are_moved, present = without_nones(tangents)

        def formula(*moving: Any) -> Arrays:
            pairs = zip(primals, with_nones(are_moved, moving), strict=True)
            return self.on_samples(
                [x if moved is None else moved for x, moved in pairs], batch_axes
            )

        moving = list(itertools.compress(primals, are_moved))
        return self(primals, batch_axes), jax.jvp(formula, moving, present)[1]

    def transpose(
        self, cotangents: OptionalArrays, arrays: OptionalArrays, batch_axes: int
    ) -> OptionalArrays:
        count = len(arrays) - sum(self.taken)
        taken, present = without_nones(with_nones(self.wanted, cotangents))
        unknown = [array is None for array in arrays[count:]]
        wanted = tuple(map(bool, with_nones(self.taken, unknown)))
        _, saved = without_nones(arrays[:count])
        results = self.family.get(not self.pulls, taken, wanted)([*saved, *present], batch_axes)
        return [*[None] * count, *with_nones(unknown, results)]
