"""The derivative of gauge fixing, which turns each complex vector until its pivot is real.

A change dU that would move the pivot U[p, j] off the real axis is followed by a turn of column j
through the angle -Im dU[p, j] / U[p, j]. Real vectors only flip, which has no derivative.
"""

import math

import torch
from torch import Tensor


def _pivots(vectors: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The row of each column's pivot and the pivot itself, which is infinite in padding."""
    parts = vectors.detach()
    squares = parts.real.square() + parts.imag.square()
    tied = squares >= squares.amax(-2, keepdim=True) * (1 - math.sqrt(epsilon)) ** 2
    rows = tied.max(-2, keepdim=True).indices
    pivots = vectors.real.gather(-2, rows)
    return rows, pivots.masked_fill(pivots == 0, math.inf)


def angles(vectors: Tensor, tangent: Tensor, epsilon: float) -> Tensor:
    """The turn that follows `tangent`, as a row with one angle per column."""
    rows, pivots = _pivots(vectors, epsilon)
    return -tangent.imag.gather(-2, rows) / pivots


def torque(vectors: Tensor, cotangent: Tensor) -> Tensor:
    """The derivative of the loss by the angle of each column, as a row."""
    return (vectors.conj() * cotangent).sum(-2, keepdim=True).imag


def with_torque(vectors: Tensor, cotangent: Tensor, torques: Tensor, epsilon: float) -> Tensor:
    """`cotangent` plus what reaches the vectors through the angles."""
    rows, pivots = _pivots(vectors, epsilon)
    share = -torques / pivots
    return cotangent.scatter_add(-2, rows, torch.complex(torch.zeros_like(share), share))
