"""Derivatives of (A + Aᴴ)/2 = V D Vᴴ.

The diagonal of Vᴴ dA V moves the values; the rest turns the vectors, over the gaps d[j] - d[i].
"""

from . import gauge
from .formula import Cotangents, Setting, Stacks, add, adjoint, forward_gaps, hermitian_part
from .guard import column_sizes, entry_sizes, unit_for, weight_unit


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    (tangent,) = tangents
    xp, (D, V) = setting.xp, factors
    unit = unit_for(xp, xp.amax(abs(D), -1))[..., None, None]
    inner = hermitian_part(adjoint(V) @ tangent @ V)
    dV = V @ (inner * unit * forward_gaps(D, unit, setting))
    if setting.turns_phases:
        dV = dV + V * (1j * gauge.angles(V, dV, setting))
    return inner.diagonal(0, -2, -1).real, dV


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    """The cotangents may cover only the first vectors and values, which saves most of the work."""
    xp, (D, V) = setting.xp, factors
    gD, gV = cotangents
    columns = None if gD is None else V[..., : gD.shape[-1]] * gD[..., None, :]
    if gV is not None and gV.shape[-1]:
        width, unit = gV.shape[-1], unit_for(xp, xp.amax(abs(D), -1))[..., None, None]
        first_V, gV = V[..., :width], gV * unit
        if setting.turns_phases:
            gV = gauge.with_phase_cotangent(
                first_V, gV, gauge.phase_cotangent(first_V, gV), setting
            )
        # Only the skew part turns the vectors. The rest would cancel, but from a far greater size.
        inner = adjoint(V) @ gV
        turn = inner - xp.pad_to(hermitian_part(inner[..., :width, :]), inner.shape[-2:])
        sizes = xp.pad_to(column_sizes(xp, gV), D.shape[-1:])
        to_weights = weight_unit(xp, sizes, gD)
        numerators = entry_sizes(xp, turn) * to_weights[..., None]
        over_gaps = setting.guard.over_gaps(D, unit, sizes * to_weights, numerators, width)
        columns = add(xp, columns, V @ (turn * over_gaps))
    if columns is None:
        return [None]
    return [hermitian_part(columns @ adjoint(V[..., : columns.shape[-1]]))]
