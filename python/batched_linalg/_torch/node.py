"""The node that a batch is in torch's graph."""

import contextlib
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._call.containers import Container, Stacked
from .batch import Batch


class BatchedFactorization(torch.autograd.Function):
    @staticmethod
    def forward(batch: Batch, *blocks: Tensor) -> tuple[Tensor, ...]:
        return batch.evaluate(blocks)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        ctx.batch = batch = inputs[0]
        saved = batch.split(outputs)[2]
        save(ctx, saved)
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = restored(ctx)
        with without_autocast(saved[0].device):
            return None, *ctx.batch.pullback(saved, cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        # torch turns forward mode off in here, which makes a jvp of this jvp silently zero.
        forward_mode = torch.autograd.forward_ad._set_fwd_grad_enabled(True)
        with without_autocast(saved[0].device), forward_mode:
            return tuple(ctx.batch.pushforward(saved, tangents))

    @staticmethod
    def vmap(
        info: Any, axes: Sequence[int | None], batch: Batch, *blocks: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        if batch.own.decides_ranks and not batch.is_padded:
            refuse_vmap()
        stacks = [
            block.expand(info.batch_size, *block.shape) if axis is None else block.movedim(axis, 0)
            for block, axis in zip(blocks, axes[1:], strict=True)
        ]
        if batch.own.decides_ranks:
            return _cut_each_sample(batch, stacks, info.batch_size), 0
        container = _Mapped(batch.call.container, len(blocks), info.batch_size)
        mapped = replace(batch, call=replace(batch.call, container=container))
        node: Any = BatchedFactorization
        return node.apply(mapped, *stacks), 0


def _cut_each_sample(batch: Batch, stacks: list[Tensor], size: int) -> tuple[Tensor, ...]:
    """The blocks of all samples make one batch, in which each sample has groups of its own."""
    call, count = batch.call, len(stacks)
    container = _Repeated(call.container, size)
    joined_call = replace(call, keywords=call.keywords.repeated(size, count), container=container)
    joined = replace(batch, call=joined_call, shapes=batch.shapes * size)
    joined.buckets = [bucket.repeated(size, count) for bucket in batch.buckets]
    node: Any = BatchedFactorization
    samples = zip(*(stack.unbind() for stack in stacks), strict=True)
    results, errors, saved = joined.split(node.apply(joined, *itertools.chain(*samples)))
    batch.widths, groups = joined.widths[:count], call.keywords.group_count
    return (
        *(torch.stack(own[block::count]) for own in results.values() for block in range(count)),
        *(torch.stack(errors[group::groups]) for group in range(groups)),
        *(own.unflatten(0, (size, -1)).clone() for own in saved),
    )


def save(ctx: Any, tensors: Sequence[Tensor]) -> None:
    ctx.saved_kinds = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
    ctx.save_for_backward(*tensors)


def restored(ctx: Any) -> list[Tensor]:
    """The saved tensors as they were. Hooks may hand them back as something else."""
    tensors = []
    for tensor, (shape, dtype, device) in zip(ctx.saved_tensors, ctx.saved_kinds, strict=True):
        if tensor.shape != shape:
            raise RuntimeError(
                f"a saved factor of shape {tuple(shape)} came back as {tuple(tensor.shape)}; "
                "let the saved_tensors_hooks restore the shape"
            )
        tensors.append(tensor.to(device, dtype))
    return tensors


def refuse_vmap() -> None:
    raise ValueError(
        "vmap cannot map over a truncation, whose ranks depend on the data; "
        "pass padded=True, or all blocks in one call with groups= to cut each sample on its own"
    )


def without_autocast(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()


class _Repeated(Container):
    """The blocks of one sample after those of another, under the same names."""

    def __init__(self, inner: Container, size: int) -> None:
        super().__init__(size * inner.count)
        self.inner = inner

    def name(self, block: int) -> Hashable:
        return self.inner.name(block % self.inner.count)


class _Mapped(Stacked):
    """A container whose items each gained a first axis from `vmap`, and kept their names."""

    def __init__(self, inner: Container, items: int, size: int) -> None:
        super().__init__((size, inner.count))
        self.inner, self.per_item, self.size = inner, inner.count // items, size

    def name(self, block: int) -> Hashable:
        item = block // (self.size * self.per_item)
        return self.inner.name(item * self.per_item + block % self.per_item)
