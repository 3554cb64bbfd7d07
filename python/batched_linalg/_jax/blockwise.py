"""The work of a blockwise operation: one job, or under a derivative its parts."""

import functools
import itertools

from .differential import Differentials
from .primitives import Arrays, CoreWork, FormulaWork, OptionalArrays
from .problem import Problem, by_operand
from .saved import Saved


class BlockwiseWork(CoreWork):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.descriptor)
        self.problem = problem

    @functools.cached_property
    def _differentials(self) -> Differentials:
        return Differentials(Saved(self.problem))

    @functools.cached_property
    def _whole(self) -> "BlockwiseWork":
        is_whole = self.problem.derivative.whole == self.problem.description.name
        return self if is_whole else BlockwiseWork(self.problem.whole())

    @functools.cached_property
    def _completion(self) -> "Completion":
        return Completion(self._differentials)

    def by_parts(self, arrays: Arrays, batch_axes: int) -> tuple[Arrays, Arrays]:
        """The results by way of the whole factors, and all that is saved for a derivative."""
        problem, parts = self.problem, self._differentials.saved
        inputs = by_operand(problem.inputs, arrays)
        saved = list(itertools.chain(*map(inputs.__getitem__, parts.whole.kept_inputs)))
        saved += self._whole(arrays, batch_axes + len(problem.input_form.axes))
        factors = parts.by_factor(saved)
        if problem.description.truncates:
            saved += parts.decision(factors[problem.description.values_position], batch_axes)
        elif not problem.derivative.derived:
            named = dict(zip(parts.whole.names, factors, strict=True))
            return [x for slot in problem.description.outputs for x in named[slot.name]], saved
        return self._completion([*arrays, *saved], batch_axes), saved

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        results, saved = self.by_parts(primals, batch_axes)
        return results, self._differentials.push(saved, tangents, batch_axes)


class Completion(FormulaWork):
    """The results from the inputs and what is saved. Its derivative is that by the inputs."""

    def __init__(self, differentials: Differentials) -> None:
        self.differentials, self.problem = differentials, differentials.saved.problem
        name, descriptor = self.problem.description.name, self.problem.descriptor
        super().__init__(f"{name}_from_factors", descriptor.results)
        self.count = len(descriptor.arguments)

    def evaluate(self, arrays: Arrays, on_cpu: bool) -> Arrays:
        parts, saved = self.differentials.saved, arrays[self.count :]
        truncates = self.problem.description.truncates
        # The core's cut has no batch axes, so it would gather a sharded stack.
        if truncates and not self.problem.may_be_sharded:
            return parts.cut(saved[:-2])
        errors = saved[-2:-1] if truncates else []
        return [*parts.unpad_results(parts.bucketed(saved).results()), *errors]

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        moved = self.differentials.push(primals[self.count :], tangents[: self.count], batch_axes)
        return self(primals, batch_axes), moved
