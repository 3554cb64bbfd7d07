"""The derivatives of a batch, from its whole factors and its ranks."""

import itertools
from typing import cast

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.layout import back_to_back
from .._arrays.torch import DTYPES
from .._autodiff.factors import core_pullback, cut_keywords
from .._call.containers import Blocks, Container, Flat
from .._call.description import Slot
from .._call.inputs import Prepared
from .._call.job import Job
from .._call.run import run
from .._call.shapes import Output
from .batch import Batch, Parts, tensors_in
from .holders import Holder, OptionalTensors, are_unwatched


def pushforward(
    batch: Batch, whole: list[Tensor], ranks: list[Tensor], tangents: OptionalTensors
) -> tuple[Tensor | None, ...]:
    stacks = []
    for held, padder, given in zip(
        batch.inputs, batch.input_paddings, batch.by_input(tangents), strict=True
    ):
        flat = held.join(given)
        if flat is None:
            flat = torch.zeros(held.layout.reach, dtype=DTYPES[batch.dtype], device=batch.device)
        stacks.append(padder.pad(flat))
    by_bucket = list(zip(*stacks, strict=True))
    dresults, derrors, dwhole = batch.bucketed(whole, ranks).pushforward(by_bucket)
    results = list(map(Holder.split, batch.results, batch.unpad_results(dresults)))
    errors = () if derrors is None else cast(Tensor, derrors).unbind()
    return (*itertools.chain(*results), *errors, *batch.unpad_whole(dwhole), *[None] * len(ranks))


def pullback(
    batch: Batch, whole: list[Tensor], ranks: list[Tensor], cotangents: Parts[Tensor | None]
) -> OptionalTensors:
    if job := _core_pullback_for(batch, whole, cotangents):
        return _pull_in_core(job, batch, whole, cotangents)
    bucketed = batch.bucketed(whole, ranks)
    gresults = batch.pad_results(list(map(Holder.join, batch.results, cotangents.results)))
    gfactors = bucketed.pull_cut(gresults, _stacked(cotangents.errors))
    by_bucket = bucketed.pull_factors(gfactors, batch.pad_whole(cotangents.whole))
    gradients: list[Tensor | None] = []
    for held, padder, stacks in zip(
        batch.inputs, batch.input_paddings, zip(*by_bucket, strict=True), strict=True
    ):
        if like := [stack for stack in stacks if stack is not None]:
            pairs = zip(stacks, padder.stack_shapes, strict=True)
            filled = [
                like[0].new_zeros(shape) if stack is None else stack for stack, shape in pairs
            ]
            gradients += held.views(padder.unpad(filled))
        else:
            gradients += [None] * held.container.array_count
    return gradients


def _stacked(scalars: OptionalTensors) -> Tensor | None:
    like = next((scalar for scalar in scalars if scalar is not None), None)
    if like is None:
        return None
    return torch.stack([torch.zeros_like(like) if x is None else x for x in scalars])


def _core_pullback_for(
    batch: Batch, whole: list[Tensor], cotangents: Parts[Tensor | None]
) -> Job | None:
    """On small blocks the formulas spend their time calling torch. So the core does the usual case,
    in which only kept factors have cotangents, and nothing watches what is done with them."""
    if batch.device.type != "cpu" or cut_keywords(batch.job.keywords, batch.derivative):
        return None
    given = [g for g in itertools.chain(*cotangents.results) if g is not None]
    if not given or any(g is not None for g in cotangents.errors + cotangents.whole):
        return None
    return core_pullback(batch.job, batch.derivative) if are_unwatched(given + whole) else None


def _pull_in_core(
    job: Job, batch: Batch, whole: list[Tensor], cotangents: Parts[Tensor | None]
) -> list[Tensor]:
    positions = {slot.name: position for position, slot in enumerate(batch.description.outputs)}
    operands = batch.whole_blocks([flat.resolve_conj().resolve_neg() for flat in whole])
    for slot, factor in zip(batch.whole.slots, whole, strict=True):
        position = positions.get(slot.name)
        given = [] if position is None else cotangents.results[position]
        container = batch.container
        if position is not None and isinstance(container, Flat):
            container = batch.results[position].container
        operands.append(_cotangent_blocks(container, given, slot, factor))
    (held,) = batch.inputs
    prepared = Prepared(library_of(whole[0]), operands, batch.dtype, are_in_memory=True)
    outcome = run(job, prepared, held.container, lambda _: [Output.on(*held)])
    return tensors_in(outcome.outputs)


def _cotangent_blocks(
    container: Container, given: OptionalTensors, slot: Slot, like: Tensor
) -> Blocks:
    """To the core, an empty block stands for zeros."""
    if not (present := [g for g in given if g is not None]):
        return Blocks(
            Flat(back_to_back([(0,) * slot.ndim], slot.ndim, container.count)), [like], slot.ndim
        )
    nothing = like.new_empty((0,) * slot.ndim) if len(present) < len(given) else like
    tensors = [nothing if g is None else g for g in given]
    return Blocks(container, [*_resolved(tensors)], slot.ndim)


def _resolved(tensors: list[Tensor]) -> list[Tensor]:
    """Without the lazy flags, which their memory does not show."""
    may_be_conjugate = tensors[0].is_complex()
    if any(map(Tensor.is_neg, tensors)) or (may_be_conjugate and any(map(Tensor.is_conj, tensors))):
        return [tensor.resolve_conj().resolve_neg() for tensor in tensors]
    return tensors
