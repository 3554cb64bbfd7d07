"""The node of a map that is linear in each of its flat inputs, as copies and products are.

Its derivatives are such maps again, so all orders follow.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.library import DType
from .node import restored, save


class _LinearNode(torch.autograd.Function):
    @staticmethod
    def forward(linear: Any, dtype: DType, threads: int, *tensors: Tensor) -> Any:
        return linear.evaluate(library_of(tensors[0]), tensors, dtype, threads)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.linear, _, ctx.threads, *tensors = inputs
        ctx.sizes = [tensor.shape[0] for tensor in tensors]
        # A map with one input needs nothing of it.
        kept = tensors if tensors[1:] else []
        save(ctx, kept)
        ctx.save_for_forward(*kept)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        tensors, wanted = restored(ctx), ctx.needs_input_grad[3:]
        if torch._C._functorch.is_legacy_batchedtensor(g):
            raise NotImplementedError(
                "is_grads_batched cannot reach the core; use torch.func.vmap over a vjp"
            )

        def run(linear: Any, *arrays: Tensor) -> Any:
            return linear(*arrays, threads=ctx.threads)

        gradients = (
            ctx.linear.adjoint(position, tensors, size, g, run) if wanted[position] else None
            for position, size in enumerate(ctx.sizes)
        )
        return None, None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> Any:
        tensors, tangents = list(ctx.saved_tensors), given[3:]
        # torch turns forward mode off in here, which makes a jvp of this jvp silently zero.
        forward: Any = torch.autograd.forward_ad
        with forward._set_fwd_grad_enabled(True):
            tensors = [forward.unpack_dual(tensor, level=0).primal for tensor in tensors]
            first, *others = (
                ctx.linear(*tensors[:i], tangent, *tensors[i + 1 :], threads=ctx.threads)
                for i, tangent in enumerate(tangents)
                if tangent is not None
            )
            return sum(others, first)

    @staticmethod
    def vmap(info: Any, axes: Any, linear: Any, _: DType, threads: int, *tensors: Tensor) -> Any:
        columns = [
            [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
            for tensor, axis in zip(tensors, axes[3:], strict=True)
        ]
        results = [linear(*row, threads=threads) for row in zip(*columns, strict=True)]
        empty = tensors[0].new_empty((0, linear.output().reach))
        return torch.stack(results) if results else empty, 0


apply: Any = _LinearNode.apply
