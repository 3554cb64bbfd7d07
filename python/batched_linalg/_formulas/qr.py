"""Derivatives of A = Q R.

With R₁ the leading square of R, the lower triangle of Qᴴ dA R₁⁻¹ turns Q, and R takes up the rest.
A full QR is the square case, with zero columns appended to R.
"""

from .._base.types import Stack
from .formula import Cotangents, Setting, Stacks, adjoint
from .guard import Guard, column_sizes, unit_for, weight_unit
from .namespace import Namespace


def _weights(guard: Guard, R: Stack, unit: Stack, gQ: Stack | None) -> Stack:
    """For each diagonal entry of R, how large the numbers are that will be divided by it.

    Back substitution divides row i by R[i, i], after it has mixed all later rows into that. So the
    weight of R[i, i] is the largest entry from row i on. In reverse mode the cotangent of column i
    of Q is divided by it too, and counts if that is larger.
    """
    xp = guard.xp
    row_sizes = column_sizes(xp, R.mT) * unit[..., 0]
    # A matrix with these sizes in every row, whose upper triangle has those from i on in row i.
    in_every_row = row_sizes[..., None, :] + xp.zeros_like(row_sizes)[..., None]
    weights = xp.amax(xp.triu(in_every_row), -1)
    if gQ is None:
        return guard.forward_weights(weights, unit[..., 0])
    cotangent_sizes = column_sizes(xp, gQ)
    return xp.maximum(weights, cotangent_sizes * weight_unit(xp, cotangent_sizes))


def _triangle(R: Stack, guard: Guard, gQ: Stack | None = None) -> tuple[Stack, Stack, Stack]:
    """The unit, and in it a row g and a triangle T with unit diagonal: R₁⁻¹ = T⁻¹ diag(g).

    That is back substitution in which each division by a diagonal entry is guarded.
    """
    xp = guard.xp
    unit = unit_for(xp, xp.amax(abs(xp.stop_gradient(R)), (-2, -1)))[..., None, None]
    square = R[..., : R.shape[-2]] * unit
    diagonal = square.diagonal(0, -2, -1).real
    over_diagonal = guard.over_values(diagonal, _weights(guard, R, unit, gQ))[..., None, :]
    return unit, over_diagonal, xp.triu(square * over_diagonal.mT, 1)


def _lower_half(xp: Namespace, stack: Stack) -> Stack:
    """The strict lower triangle and half of the diagonal."""
    return (xp.tril(stack) + xp.tril(stack, -1)) * 0.5


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    (tangent,) = tangents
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


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    xp, (Q, R) = setting.xp, factors
    gQ, gR = cotangents
    if gQ is None and gR is None:
        return [None]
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
    return [Q @ gR + xp.pad_to(through_square, R.shape[-1:])]
