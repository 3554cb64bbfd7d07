"""Derivatives of (A + Aᴴ)/2 = V D Vᴴ.

The diagonal of Vᴴ dA V moves the values; the rest turns the vectors, over the gaps d[j] - d[i].
"""

from collections.abc import Sequence

from torch import Tensor

from . import gauge
from .formula import Cotangents, Setting, add, grown
from .guard import Guard, as_weights, column_sizes, unit_for


def _unit(D: Tensor) -> Tensor:
    return unit_for(D.abs().amax(-1, keepdim=True)).unsqueeze(-1)


def _over_gaps(y: Tensor, width: int, guard: Guard, weights: Tensor | None = None) -> Tensor:
    return guard.reciprocal_pairs(y[..., :width], -y, guard.limits(y, weights))


def _hermitian_part(stack: Tensor) -> Tensor:
    half = stack * 0.5
    return half + half.mH


def pushforward(factors: Sequence[Tensor], tangent: Tensor, setting: Setting) -> Sequence[Tensor]:
    D, V = factors
    unit = _unit(D)
    over_gaps = _over_gaps(D * unit[..., 0], D.shape[-1], setting.guard)
    inner = _hermitian_part(V.mH @ tangent @ V)
    dV = V @ (inner * unit * over_gaps)
    if setting.turns_phases:
        dV = dV + V * (1j * gauge.angles(V, dV, setting.guard.epsilon))
    return inner.diagonal(dim1=-2, dim2=-1).real, dV


def pullback(factors: Sequence[Tensor], cotangents: Cotangents, setting: Setting) -> Tensor | None:
    """The cotangents may cover only the first vectors and values, which saves most of the work."""
    D, V = factors
    gD, gV = cotangents
    columns = None if gD is None else V[..., : gD.shape[-1]] * gD.unsqueeze(-2)
    if gV is not None:
        width, unit = gV.shape[-1], _unit(D)
        first_V, gV = V[..., :width], gV * unit
        if setting.turns_phases:
            gV = gauge.with_torque(first_V, gV, gauge.torque(first_V, gV), setting.guard.epsilon)
        weights = as_weights(column_sizes(gV), D.shape[-1])
        over_gaps = _over_gaps(D * unit[..., 0], width, setting.guard, weights)
        # Only the skew part turns the vectors. The rest would cancel, but from a far greater size.
        inner = V.mH @ gV
        turn = inner - grown(_hermitian_part(inner[..., :width, :]), inner.shape[-2:])
        columns = add(columns, V @ (turn * over_gaps))
    return None if columns is None else _hermitian_part(columns @ V[..., : columns.shape[-1]].mH)
