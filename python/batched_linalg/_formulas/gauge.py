"""The derivative of gauge fixing, which turns each complex vector until its pivot is real.

A change dU that would move the pivot U[p, j] off the real axis is followed by a turn of column j
through the angle -Im dU[p, j] / U[p, j]. Real vectors only flip, which has no derivative.
"""

import math

from .._base.types import Stack
from .formula import Setting


def _over_pivots(vectors: Stack, setting: Setting) -> Stack:
    """The reciprocal of each column's pivot in its place, and zeros elsewhere and in padding."""
    xp, parts = setting.xp, setting.xp.stop_gradient(vectors)
    squares = parts.real * parts.real + parts.imag * parts.imag
    # The turn has rounded the entries, which can change a tie. But only the pivot has become real.
    epsilon = setting.guard.epsilon
    least = xp.amax(squares, -2)[..., None, :] * ((1 - math.sqrt(epsilon)) ** 2 - 16 * epsilon)
    tied = (squares >= least) & (parts.real > 0) & (parts.imag == 0)
    return 1 / xp.where(tied & (xp.cumsum(tied, -2) == 1), vectors.real, math.inf)


def angles(vectors: Stack, tangent: Stack, setting: Setting) -> Stack:
    """The turn that follows `tangent`, as a row with one angle per column."""
    return -(tangent.imag * _over_pivots(vectors, setting)).sum(-2)[..., None, :]


def phase_cotangent(vectors: Stack, cotangent: Stack) -> Stack:
    """The derivative of the loss by the angle of each column, as a row."""
    return (vectors.conj() * cotangent).sum(-2).imag[..., None, :]


def with_phase_cotangent(
    vectors: Stack, cotangent: Stack, gphases: Stack, setting: Setting
) -> Stack:
    """`cotangent` plus what reaches the vectors through the angles."""
    return cotangent - 1j * (gphases * _over_pivots(vectors, setting))
