"""Guarded reciprocals: the one place where a derivative divides."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Guard:
    """How 1/x is kept finite. `epsilon` is that of the precision of the factorization."""

    epsilon: float
    broadening: float | None

    def reciprocal(self, y: Tensor) -> Tensor:
        """The guarded 1/y, for y in units of the block's largest magnitude."""
        if self.broadening is not None:
            return y / (y * y + max(self.broadening, torch.finfo(y.dtype).tiny))
        # Masking before the division keeps NaN out of the second derivative too.
        return y.masked_fill(y.detach().abs() <= self.epsilon**0.75, math.inf).reciprocal()

    def reciprocal_gaps(self, y: Tensor, width: int) -> Tensor:
        """The guarded 1/(y[j] - y[i]) in row i and column j < `width`."""
        return self.reciprocal(y[..., None, :width] - y.unsqueeze(-1))


def unit_for(largest: Tensor) -> Tensor:
    """The factor that scales `largest` to 1, or 0 where it is 0: a constant to autograd.

    The formulas multiply by it first and divide by numbers of order 1 afterwards, so that neither
    they nor their own derivatives overflow where the result does not.
    """
    largest = largest.detach()
    return largest.sign() / largest.clamp_min(torch.finfo(largest.dtype).tiny)
