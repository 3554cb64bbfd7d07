"""Guarded reciprocals: the one place where a derivative divides."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Guard:
    """How 1/x is kept finite, for x in units of the block's largest magnitude.

    docs/gradients.md has the reasons, and julia/src/cpu/kernels/guard.jl the same rule.
    """

    epsilon: float  # of the precision of the factorization
    broadening: float | None
    sides: Tensor  # the longer side of each block, as a column

    def limits(self, y: Tensor, weights: Tensor | None = None) -> Tensor:
        """The gap up to which each value counts as equal to another: what rounding can do to it.

        But a vector whose cotangent has shrunk with its value, to `weights` of the largest, brings
        no error that a much smaller gap would magnify.
        """
        size, epsilon = y.detach().abs(), self.epsilon
        rounding = (self.sides.sqrt() * epsilon * (2 + 16 * size)).clamp_max(epsilon**0.75)
        if weights is None:
            return rounding
        least = 2 * math.sqrt(torch.finfo(y.dtype).tiny)
        reduced = torch.minimum((math.sqrt(epsilon) * size).clamp_min(least), rounding)
        # A NaN, from cotangents that are all zero, does not pass.
        return torch.where(weights <= 64 * size, reduced, rounding)

    def reciprocal(self, y: Tensor, limits: Tensor) -> Tensor:
        """1/y, or 0 where |y| is within `limits`. A broadening smooths it instead."""
        if self.broadening is not None:
            return y / (y * y + max(self.broadening, torch.finfo(y.dtype).tiny))
        # Masking before the division keeps NaN out of the second derivative too.
        return torch.where(y.detach().abs() <= limits, math.inf, y).reciprocal()

    def reciprocal_pairs(self, first: Tensor, second: Tensor, limits: Tensor) -> Tensor:
        """The guarded 1/(first[j] + second[i]) in row i and column j."""
        pairs = torch.maximum(limits[..., None, : first.shape[-1]], limits.unsqueeze(-1))
        return self.reciprocal(first.unsqueeze(-2) + second.unsqueeze(-1), pairs)


def _constant(tensor: Tensor) -> Tensor:
    # The batched cotangents of `is_grads_batched` have no `detach`.
    return tensor if torch._C._functorch.is_legacy_batchedtensor(tensor) else tensor.detach()


def column_sizes(stack: Tensor) -> Tensor:
    """The largest real or imaginary part in each column."""
    stack = _constant(stack)
    if stack.is_complex():
        return torch.maximum(stack.real.abs(), stack.imag.abs()).amax(-2)
    return stack.abs().amax(-2)


def as_weights(sizes: Tensor, count: int) -> Tensor:
    """`sizes` over the largest of them, and zeros up to `count`."""
    sizes = torch.nn.functional.pad(sizes, (0, count - sizes.shape[-1]))
    return sizes / sizes.amax(-1, keepdim=True)


def unit_for(largest: Tensor) -> Tensor:
    """The factor that scales `largest` to 1, or 0 where it is 0: a constant to autograd.

    The formulas multiply by it first and divide by numbers of order 1 afterwards, so that neither
    they nor their own derivatives overflow where the result does not.
    """
    largest = _constant(largest)
    return largest.sign() / largest.clamp_min(torch.finfo(largest.dtype).tiny)
