"""Derivatives of A X = B, which are solutions with A again."""

import numpy as np

from .._base.types import Stack
from .formula import Cotangents, Setting, Stacks, adjoint
from .guard import entry_sizes


def left_divide(squares: Stack, columns: Stack, setting: Setting) -> Stack:
    """The inverse of each padded block times its `columns`."""
    xp, side = setting.xp, squares.shape[-1]
    is_padding = xp.asarray_like(np.arange(side), squares) >= setting.guard.sides
    ones_in_padding = xp.asarray_like(np.eye(side), squares) * is_padding[..., None]
    quotient = xp.solve(squares + ones_in_padding, columns)
    # A singular block that the loss does not depend on must not spoil the others' gradients.
    is_unused = xp.amax(entry_sizes(xp, columns), (-2, -1)) == 0
    return xp.where(is_unused[..., None, None] & xp.isnan(quotient), 0, quotient)


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    (A, X), (dA, dB) = factors, tangents
    return [left_divide(A, dB - dA @ X, setting)]


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    (A, X), (gX,) = factors, cotangents
    if gX is None:
        return None, None
    gB = left_divide(adjoint(A), gX, setting)
    return -gB @ adjoint(X), gB
