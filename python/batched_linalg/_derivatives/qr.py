"""Derivatives of A = Q R.

With R₁ the leading square of R, the lower triangle of Qᴴ dA R₁⁻¹ turns Q, and R takes up the rest.
A full QR is the square case, with zero columns appended to R.
"""

from typing import Any

from .formula import Arrays, Cotangents, Setting, adjoint
from .guard import Array, Guard, column_sizes, unit_for, weight_unit


def _weights(guard: Guard, R: Array, unit: Array, gQ: Array | None) -> Array:
    """For each diagonal entry of R, the size of what back substitution divides by it.

    That is the largest entry in its own row and in all later ones. In reverse mode it may also be
    its column of gQ.
    """
    xp = guard.xp
    rows = column_sizes(xp, R.mT) * unit[..., 0]
    repeated = rows[..., None, :] + xp.zeros_like(rows)[..., None]
    weights = xp.amax(xp.triu(repeated), -1)
    if gQ is None:
        return guard.forward_weights(weights, unit[..., 0])
    sizes = column_sizes(xp, gQ)
    return xp.maximum(weights, sizes * weight_unit(xp, sizes))


def _triangle(R: Array, guard: Guard, gQ: Array | None = None) -> tuple[Array, Array, Array]:
    """The unit, and in it a row g and a triangle T with unit diagonal: R₁⁻¹ = T⁻¹ diag(g).

    That is back substitution in which each division by a diagonal entry is guarded.
    """
    xp = guard.xp
    unit = unit_for(xp, xp.amax(abs(xp.constant(R)), (-2, -1)))[..., None, None]
    square = R[..., : R.shape[-2]] * unit
    diagonal = square.diagonal(0, -2, -1).real
    over_diagonal = guard.over_values(diagonal, _weights(guard, R, unit, gQ))[..., None, :]
    return unit, over_diagonal, xp.triu(square * over_diagonal.mT, 1)


def _lower_half(xp: Any, stack: Array) -> Array:
    """The strict lower triangle and half of the diagonal."""
    return (xp.tril(stack) + xp.tril(stack, -1)) * 0.5


def pushforward(factors: Arrays, tangent: Array, setting: Setting) -> Arrays:
    xp, (Q, R) = setting.xp, factors
    unit, over_diagonal, triangle = _triangle(R, setting.guard)
    leading = tangent[..., : R.shape[-2]] * unit
    divided = xp.divide_by_triangle(leading, triangle, upper=True) * over_diagonal
    inner = adjoint(Q) @ divided
    lower = _lower_half(xp, inner)
    turn = lower - adjoint(lower)
    dQ = Q @ turn
    if setting.tall is not None:
        dQ = dQ + (divided - Q @ inner) * setting.tall
    return dQ, xp.triu(adjoint(Q) @ tangent - turn @ R)


def pullback(factors: Arrays, cotangents: Cotangents, setting: Setting) -> Array | None:
    xp, (Q, R) = setting.xp, factors
    gQ, gR = cotangents
    if gQ is None and gR is None:
        return None
    gQ = xp.zeros_like(Q) if gQ is None else gQ
    unit, over_diagonal, triangle = _triangle(R, setting.guard, gQ)
    gQ = gQ * unit
    gR = xp.zeros_like(R) if gR is None else xp.triu(gR)
    inner = adjoint(Q) @ gQ
    gturn = inner - gR @ adjoint(R * unit)
    gdivided = Q @ _lower_half(xp, gturn - adjoint(gturn))
    if setting.tall is not None:
        gdivided = gdivided + (gQ - Q @ inner) * setting.tall
    through_square = xp.divide_by_triangle(gdivided * over_diagonal, adjoint(triangle), upper=False)
    return Q @ gR + xp.grown(through_square, R.shape[-1:])
