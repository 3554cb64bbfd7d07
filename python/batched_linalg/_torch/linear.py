"""The node of a map that is linear in each of its flat inputs, as copies and products are.

Its derivatives are such maps again, so all orders follow.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.library import DType
from .._blocks.linear import Apply, Linear
from .contexts import restored, save, with_forward_mode


class LinearNode(torch.autograd.Function):
    """`apply` is the way by which a map came here. Its derivatives take the same."""

    @staticmethod
    def forward(linear: Linear, apply: Apply, dtype: DType, threads: int, *tensors: Tensor) -> Any:
        return linear.evaluate(library_of(tensors[0]), tensors, dtype, threads)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.linear, ctx.apply_map, _, _, *tensors = inputs
        ctx.sizes = [tensor.shape[0] for tensor in tensors]
        save(ctx, tensors if tensors[1:] else [])  # A map with one input needs nothing of it.

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        tensors, wanted = restored(ctx), ctx.needs_input_grad[4:]
        if torch._C._functorch.is_legacy_batchedtensor(cotangent):
            raise NotImplementedError(
                "is_grads_batched cannot reach the core; use torch.func.vmap over a vjp"
            )
        gradients = (
            ctx.linear.adjoint(position, tensors, size, cotangent, ctx.apply_map)
            if wanted[position] and position not in ctx.linear.constants
            else None
            for position, size in enumerate(ctx.sizes)
        )
        return None, None, None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> Any:
        forward: Any = torch.autograd.forward_ad
        with with_forward_mode():
            tensors = [forward.unpack_dual(tensor, level=0).primal for tensor in ctx.saved_tensors]
            first, *others = (
                ctx.apply_map(ctx.linear, *tensors[:i], tangent, *tensors[i + 1 :])
                for i, tangent in enumerate(given[4:])
                if tangent is not None and i not in ctx.linear.constants
            )
            return sum(others, first)

    @staticmethod
    def vmap(info: Any, axes: Any, linear: Linear, apply: Any, *given: Any) -> tuple[Tensor, int]:
        tensors = given[2:]
        columns = [
            [tensor] * info.batch_size if axis is None else tensor.unbind(axis)
            for tensor, axis in zip(tensors, axes[4:], strict=True)
        ]
        results = [apply(linear, *row) for row in zip(*columns, strict=True)]
        empty = tensors[0].new_empty((0, linear.output().reach))
        return torch.stack(results) if results else empty, 0


apply_node: Any = LinearNode.apply
