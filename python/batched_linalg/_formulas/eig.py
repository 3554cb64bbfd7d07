"""Derivatives of A V = V D, for any square A.

The diagonal of V⁻¹ dA V moves the values; the rest mixes the vectors, over the gaps d[j] - d[i].
Each vector's change along itself is taken out, which keeps its norm at 1.
"""

from .._base.types import Stack
from . import gauge
from .formula import Cotangents, Setting, Stacks, add, adjoint, forward_gaps
from .guard import column_sizes, entry_sizes, unit_for, weight_unit
from .solve import left_divide


def _across(V: Stack, change: Stack) -> Stack:
    """Each column of `change`, without its part along that column of V."""
    return change - V * (V.conj() * change).sum(-2)[..., None, :]


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    xp, (D, V), (tangent,) = setting.xp, factors, tangents
    unit = unit_for(xp, xp.amax(abs(D), -1))[..., None, None]
    inner = left_divide(V, (tangent + 0j) @ V, setting)
    dV = _across(V, V @ (inner * unit * forward_gaps(D, unit, setting)))
    if setting.turns_phases:
        dV = dV + V * (1j * gauge.angles(V, dV, setting))
    return inner.diagonal(0, -2, -1), dV


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    xp, (D, V), (gD, gV) = setting.xp, factors, cotangents
    rows = None if gD is None else adjoint(V) * gD[..., None]
    if gV is not None:
        unit = unit_for(xp, xp.amax(abs(D), -1))[..., None, None]
        gV = gV * unit
        if setting.turns_phases:
            gV = gauge.with_phase_cotangent(V, gV, gauge.phase_cotangent(V, gV), setting)
        turn, sizes = adjoint(V) @ _across(V, gV), column_sizes(xp, gV)
        to_weights = weight_unit(xp, sizes, gD)
        numerators = entry_sizes(xp, turn) * to_weights[..., None]
        over_gaps = setting.guard.over_gaps(D, unit, sizes * to_weights, numerators, D.shape[-1])
        rows = add(xp, rows, (turn * over_gaps.conj()) @ adjoint(V))
    return [None if rows is None else left_divide(adjoint(V), rows, setting)]
