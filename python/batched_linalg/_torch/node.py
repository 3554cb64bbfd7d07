"""The node that a blockwise call is in torch's graph."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import unwrap_dead_wrappers

from .._arrays.layout import Layout
from .._arrays.torch import DTYPES
from .._autodiff.factors import refuse_unfollowed
from .._call.bind import BlockwiseCall
from .._call.containers import Blocks, Container, Flat
from .._call.inputs import Prepared
from .._call.job import Job
from .._call.run import Outcome
from .batch import Batch, Parts, tensors_in
from .contexts import restored, save, with_forward_mode, without_autocast
from .derivatives import pullback, pushforward
from .holders import Holder, without_gaps


def run_with_graph(call: BlockwiseCall, prepared: Prepared) -> Outcome:
    """What `run` gives, as the outputs of one node."""
    derivative, slots = call.operation.derivative, call.job.description.outputs
    refuse_unfollowed(call.job.keywords, derivative)
    if not call.job.container.count:
        return _without_blocks(call, prepared)
    inputs = list(map(without_gaps, prepared.inputs))
    holders, tensors = [Holder(x.container, x.layout()) for x in inputs], tensors_in(inputs)
    batch = Batch(call.job, derivative, holders, call.container, prepared.dtype, tensors[0].device)
    outputs = batch.parts(_apply(batch, *tensors))
    containers = [call.container] * len(slots)
    if isinstance(call.container, Flat):
        containers = [held.container for held in batch.results]
    triples = zip(containers, outputs.results, slots, strict=True)
    return Outcome(
        [Blocks(x, list(arrays), slot.ndim) for x, arrays, slot in triples], outputs.errors
    )


def _without_blocks(call: BlockwiseCall, prepared: Prepared) -> Outcome:
    """Empty results, and errors of zero, that depend on the empty inputs."""
    call.job.summarize(prepared.inputs)  # refuses what a run would
    zero, outputs = torch.stack(list(map(torch.sum, tensors_in(prepared.inputs)))).sum(), []
    for slot, (container, shapes, element) in zip(
        call.job.description.outputs, call.outputs(), strict=True
    ):
        dtype = DTYPES[element.dtype(prepared.dtype)]
        entry = (zero if dtype.is_complex else zero.real).to(dtype)
        outputs.append(
            Blocks(container, [entry.expand(shape).clone() for shape in shapes], slot.ndim)
        )
    return Outcome(outputs, [zero.real.clone() for _ in range(call.job.keywords.group_count)])


class BlockwiseNode(torch.autograd.Function):
    @staticmethod
    def forward(batch: Batch, *tensors: Tensor) -> tuple[Tensor, ...]:
        return batch.evaluate(tensors).flatten()

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        ctx.batch = batch = inputs[0]
        save(ctx, outputs[-len(batch.whole.slots) - batch.description.truncates :])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        batch, saved = ctx.batch, restored(ctx)
        count = len(batch.whole.slots)
        with without_autocast(batch.device):
            return None, *pullback(batch, saved[:count], saved[count:], batch.parts(cotangents))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        batch, saved = ctx.batch, list(ctx.saved_tensors)
        count = len(batch.whole.slots)
        with without_autocast(batch.device), with_forward_mode():
            return pushforward(batch, saved[:count], saved[count:], tangents)

    @staticmethod
    def vmap(
        info: Any, axes: Sequence[int | None], batch: Batch, *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        if batch.description.truncates and not batch.job.keywords.chosen("padded"):
            refuse_vmap()
        stacks = [
            tensor.expand(info.batch_size, *tensor.shape)
            if axis is None
            else tensor.movedim(axis, 0)
            for tensor, axis in zip(tensors, axes[1:], strict=True)
        ]
        return _on_all_samples(batch, stacks, info.batch_size).flatten(), 0


def _apply(batch: Batch, *tensors: Tensor) -> Any:
    node: Any = BlockwiseNode
    if torch._C._are_functorch_transforms_active():
        return node.apply(batch, *tensors)
    # That would inspect the signature of `forward`, which takes as long as a tiny factorization.
    return super(torch.autograd.Function, node).apply(batch, *unwrap_dead_wrappers(tensors))


def refuse_vmap() -> None:
    raise ValueError(
        "vmap cannot map over a truncation, whose ranks depend on the data; "
        "pass padded=True, or all blocks in one call with groups= to cut each sample on its own"
    )


def _on_all_samples(batch: Batch, stacks: list[Tensor], samples: int) -> Parts[Tensor]:
    """The blocks of all samples make one batch, in which each sample has groups of its own."""
    keywords, count = batch.job.keywords, len(batch.layouts[0])
    if batch.description.truncates:
        keywords = keywords.repeated(samples, count)
    containers = [_Samples(held.layout, batch.job.container, samples) for held in batch.inputs]
    joined = Batch(
        Job(keywords, batch.job.threads, containers[0]),
        batch.derivative,
        [Holder(container, container.layout) for container in containers],
        containers[-1],
        batch.dtype,
        batch.device,
    )
    rows = [
        torch.cat([x.unsqueeze(-1).flatten(1) for x in given], 1)
        for given in batch.by_input(stacks)
    ]
    outputs = joined.parts(_apply(joined, *(given.reshape(-1) for given in rows)))
    if joined.widths is not None:
        batch.widths = joined.widths[:count]

    def by_sample(flat: Tensor, size: int) -> Tensor:
        return flat.reshape(samples, size).clone()

    results = []
    for held, (flat,) in zip(batch.results, outputs.results, strict=True):
        sizes = (
            held.layout.sizes.tolist()
            if held.container.has_array_per_block
            else [held.layout.reach]
        )
        pieces = flat.reshape(samples, held.layout.reach).split_with_sizes(sizes, 1)
        pairs = zip(pieces, held.shapes, strict=True)
        results.append([piece.reshape(samples, *shape).clone() for piece, shape in pairs])
    groups = batch.description.truncates * batch.job.keywords.group_count
    return Parts(
        results,
        [torch.stack(outputs.errors[group::groups]) for group in range(groups)],
        list(map(by_sample, outputs.whole, (layout.reach for layout in batch.whole_layouts))),
        [by_sample(ranks, count) for ranks in outputs.ranks],
    )


class _Samples(Flat):
    """The blocks of one sample after those of another, under the same names."""

    def __init__(self, layout: Layout, named: Container, samples: int) -> None:
        super().__init__(layout.repeated(samples))
        self.named = named

    def name(self, block: int) -> Hashable:
        return self.named.name(block % self.named.count)
