"""Derivatives of A = Q R.

With R₁ the leading square of R, the lower triangle of Qᴴ dA R₁⁻¹ turns Q, and R takes up the rest.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .formula import Cotangents, Setting, grown
from .guard import Guard, column_sizes, unit_for


def _weights(R: Tensor, gQ: Tensor) -> Tensor:
    """What a diagonal entry divides is as large as its column of gQ, or the later rows."""
    later_rows = column_sizes(R.mT).flip(-1).cummax(-1).values.flip(-1)
    sizes = column_sizes(gQ)
    return torch.maximum(later_rows, sizes * unit_for(sizes.amax(-1, keepdim=True)))


def _triangle(R: Tensor, guard: Guard, gQ: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The unit, and in it a row g and a triangle T with unit diagonal: R₁⁻¹ = T⁻¹ diag(g).

    That is back substitution in which each division by a diagonal entry is guarded.
    """
    unit = unit_for(R.detach().abs().amax((-2, -1), keepdim=True))
    square = R[..., : R.shape[-2]] * unit
    diagonal = square.diagonal(dim1=-2, dim2=-1).real
    limits = guard.limits(diagonal, None if gQ is None else _weights(R * unit, gQ))
    over_diagonal = guard.reciprocal(diagonal, limits).unsqueeze(-2)
    return unit, over_diagonal, (square * over_diagonal.mT).triu(1)


def _lower_half(stack: Tensor) -> Tensor:
    """The strict lower triangle and half of the diagonal."""
    return (stack.tril() + stack.tril(-1)) * 0.5


def _divide(stack: Tensor, triangle: Tensor, *, upper: bool) -> Tensor:
    quotient: Tensor = torch.linalg.solve_triangular(
        triangle, stack, upper=upper, left=False, unitriangular=True
    )
    return quotient


def pushforward(factors: Sequence[Tensor], tangent: Tensor, setting: Setting) -> Sequence[Tensor]:
    Q, R = factors
    unit, over_diagonal, triangle = _triangle(R, setting.guard)
    divided = _divide(tangent[..., : R.shape[-2]] * unit, triangle, upper=True) * over_diagonal
    inner = Q.mH @ divided
    lower = _lower_half(inner)
    turn = lower - lower.mH
    dQ = Q @ turn
    if setting.tall is not None:
        dQ = dQ + (divided - Q @ inner) * setting.tall
    return dQ, (Q.mH @ tangent - turn @ R).triu()


def pullback(factors: Sequence[Tensor], cotangents: Cotangents, setting: Setting) -> Tensor | None:
    Q, R = factors
    gQ, gR = cotangents
    if gQ is None and gR is None:
        return None
    gQ = torch.zeros_like(Q) if gQ is None else gQ
    unit, over_diagonal, triangle = _triangle(R, setting.guard, gQ)
    gQ = gQ * unit
    gR = torch.zeros_like(R) if gR is None else gR.triu()
    inner = Q.mH @ gQ
    gturn = inner - gR @ (R * unit).mH
    gdivided = Q @ _lower_half(gturn - gturn.mH)
    if setting.tall is not None:
        gdivided = gdivided + (gQ - Q @ inner) * setting.tall
    through_square = _divide(gdivided * over_diagonal, triangle.mH, upper=False)
    return Q @ gR + grown(through_square, R.shape[-1:])
