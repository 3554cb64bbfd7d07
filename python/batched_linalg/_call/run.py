"""Runs a job on arrays in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays.library import DType, Library, Operand
from .._arrays.numpy import NUMPY
from .._base.types import Array, Integers
from .containers import Blocks, Container, Flat
from .hooks import DeviceHooks, OutputHooks, OutputRule
from .inputs import Prepared, in_memory
from .job import Job
from .protocol import DETECT_DTYPE, OutputSource

# Turns a call's blocks into the core's operands.
Describe: TypeAlias = Callable[[Library[Any], Sequence[Blocks]], list[Operand]]


class Outcome(NamedTuple):
    outputs: list[Blocks]
    # Of a truncation. It has no ranks where it has not waited for a GPU.
    errors: Sequence[Array | float] = ()
    ranks: Integers | None = None


def as_operand(library: Library[Any], blocks: Blocks) -> Operand:
    if isinstance(blocks.container, Flat):
        return library.flat_operand(blocks.arrays[0], blocks.container.layout)
    return library.operand(blocks.arrays, blocks.ndim)


def as_operands(library: Library[Any], inputs: Sequence[Blocks]) -> list[Operand]:
    return [as_operand(library, blocks) for blocks in inputs]


def run(
    job: Job,
    prepared: Prepared,
    container: Container,
    rule: OutputRule,
    describe: Describe = as_operands,
) -> Outcome:
    """Into new arrays in this kind of container. For a list, the core can make NumPy's itself."""
    library, dtype = prepared.library, prepared.dtype
    if library.wraps_core_arrays and container.has_array_per_block:
        answer = _submit(job, prepared, OutputSource.FROM_CORE, None, describe)
        return _from_core(job, library, dtype, container, answer)
    hooks = OutputHooks(library, dtype, job.description.outputs, rule)
    answer = _submit(job, prepared, OutputSource.FROM_HOOKS, hooks, describe)
    if hooks.errors or not job.description.truncates:
        return Outcome(hooks.made, hooks.errors)
    ranks, errors = _decision(library, dtype, answer)
    return Outcome(hooks.made, errors, ranks)


def run_into(job: Job, prepared: Prepared, targets: Sequence[Blocks]) -> None:
    """Into the user's arrays, which have been checked."""
    hooks = DeviceHooks(prepared.library, prepared.dtype)
    try:
        _submit(job, prepared, OutputSource.FROM_USER, hooks, as_operands, targets)
    finally:
        for blocks in targets:
            prepared.library.mark_written(blocks.arrays)


def run_if_plain(job: Job, inputs: Sequence[Blocks], container: Container) -> Outcome | None:
    """The core checks NumPy's arrays itself, in nanoseconds per block. Others need `prepare`."""
    lists: list[Any] = []
    for blocks in inputs:
        is_list = blocks.container.has_array_per_block and blocks.arrays
        if not (is_list and type(blocks.arrays[0]) is np.ndarray):
            return None
        lists.append(blocks.arrays)
    answer = job.submit(lists, DETECT_DTYPE)
    return _from_core(job, NUMPY, DType.FLOAT64, container, answer) if answer else None


def decide(job: Job, library: Library[Any], spectra: Blocks) -> tuple[Integers, list[Any]]:
    """Each block's rank and each group's error, by the job's rule, from prepared spectra."""
    dtype = library.working_dtype(spectra.arrays[0]) if spectra.arrays else DType.FLOAT64
    arrays = list(map(library.to_numpy, in_memory(library, spectra).arrays))
    ranking = job.as_operation("truncation_ranks", driver="auto")
    answer = ranking.submit([as_operand(NUMPY, spectra.with_arrays(arrays))], dtype)
    return _decision(library, dtype, answer)


def _submit(
    job: Job,
    prepared: Prepared,
    source: OutputSource,
    hooks: DeviceHooks | None,
    describe: Describe,
    targets: Sequence[Blocks] = (),
) -> list[Any]:
    library, inputs = prepared.library, prepared.inputs
    if not prepared.are_in_memory:
        inputs = [in_memory(library, blocks) for blocks in inputs]
    with library.in_use():
        operands = describe(library, [*inputs, *targets])
        try:
            return job.submit(operands, prepared.dtype, source, library.device(), hooks)
        finally:
            if hooks is not None:
                hooks.workspace.clear()


def _from_core(
    job: Job, library: Library[Any], dtype: DType, container: Container, answer: list[Any]
) -> Outcome:
    description = job.description
    outputs = [
        Blocks(container, library.from_core(arrays), slot.ndim)
        for slot, arrays in zip(description.outputs, answer, strict=False)
    ]
    if not description.truncates:
        return Outcome(outputs)
    ranks, errors = _decision(library, dtype, answer)
    return Outcome(outputs, errors, ranks)


def _decision(library: Library[Any], dtype: DType, answer: list[Any]) -> tuple[Integers, list[Any]]:
    """The ranks and the errors, which end the answer to a truncation."""
    errors: list[Any] = memoryview(answer[-1]).cast("d").tolist()
    if library is not NUMPY:
        with library.in_use():
            errors = [library.scalar(error, dtype.real_type) for error in errors]
    return np.frombuffer(answer[-2], np.int64), errors
