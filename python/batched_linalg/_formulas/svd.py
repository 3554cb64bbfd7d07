"""Derivatives of A = U S Vh.

The off-diagonal part of Uᴴ dA V turns the vectors: its Hermitian part turns U and V together, over
the gaps s[j] - s[i], and the rest turns them against each other, over the sums s[i] + s[j]. What
dA has outside the span of U (or V) tilts the vectors of a tall (or wide) block, over s[j].
A full SVD is the square case, with zeros appended to S.

Between equal values the Hermitian part cannot turn the vectors, and is an off-diagonal dS. Vectors
that absorb a power p of S can carry that: U Sᵖ changes by p U dS Sᵖ⁻¹, as if U were stretched by
p U dS S⁻¹.
"""

from .._base.types import Stack
from . import gauge
from .formula import Cotangents, Setting, Stacks, add, adjoint, forward_gaps, hermitian_part, skew
from .guard import column_sizes, entry_sizes, unit_for, weight_unit


def _in_multiplets(over_gaps: Stack, over_values: Stack, setting: Setting) -> Stack:
    """1/s[j] for the pairs of kept values that the guard takes as equal, and 0 elsewhere."""
    xp, is_kept, width = setting.xp, setting.is_kept, over_gaps.shape[-1]
    assert is_kept is not None
    are_equal = (over_gaps == 0) & is_kept[..., None] & is_kept[..., None, :width]
    pairs = xp.where(are_equal, over_values, 0)
    return xp.tril(pairs, -1) + xp.triu(pairs, 1)


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    (tangent,) = tangents
    U, S, Vh = factors
    xp, guard = setting.xp, setting.guard
    unit = unit_for(xp, S[..., None, :1])
    y = S * unit[..., 0]
    weights = guard.forward_weights(y, unit[..., 0])
    over_values, over_gaps = guard.over_values(y, weights), forward_gaps(S, unit, setting)
    over_values, over_sums = over_values[..., None, :], guard.over_sums(y, weights, S.shape[-1])
    projected = adjoint(U) @ tangent
    inner = projected @ adjoint(Vh)
    dS = inner.diagonal(0, -2, -1).real
    inner = inner * unit
    hermitian = hermitian_part(inner)
    together, against = hermitian * over_gaps, (inner - adjoint(inner)) * (over_sums * 0.5)
    left, right = together + against, together - against
    if any(setting.powers):
        stretch = hermitian * _in_multiplets(over_gaps, over_values, setting)
        left, right = left + setting.powers[0] * stretch, right + setting.powers[1] * stretch
    dU, dVh = U @ left, adjoint(right) @ Vh
    if setting.tall is not None:
        dU = dU + ((tangent * unit) @ adjoint(Vh) - U @ inner) * (over_values * setting.tall)
    if setting.wide is not None:
        dVh = dVh + (projected * unit - inner @ Vh) * (over_values * setting.wide).mT
    if setting.turns_phases:
        turn = 1j * gauge.angles(U, dU, setting)
        dU, dVh = dU + U * turn, dVh - Vh * turn.mT
    return dU, dS, dVh


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    """The cotangents may cover only the first vectors and values, which saves most of the work."""
    xp, (U, _, Vh), (gU, gS, gVh) = setting.xp, factors, cotangents
    width = max(0 if gU is None else gU.shape[-1], 0 if gVh is None else gVh.shape[-2])
    # The gradient is columns @ Vh + U @ rows, with as many vectors as these two reach.
    columns, rows = None, None
    if width:
        gU = xp.zeros_like(U[..., :width]) if gU is None else xp.pad_to(gU, [width])
        gVh = xp.zeros_like(Vh[..., :width, :]) if gVh is None else gVh
        gVh = xp.pad_to(gVh, [width, Vh.shape[-1]])
        columns, rows = _pull_vectors(factors, gU, gS, gVh, setting)
    if gS is not None:
        columns = add(xp, columns, U[..., : gS.shape[-1]] * gS[..., None, :])
    if columns is None:
        return [None]
    gradient = columns @ Vh[..., : columns.shape[-1], :]
    return [gradient if rows is None else gradient + U[..., :width] @ rows]


def _pull_vectors(
    factors: Stacks, gU: Stack, gS: Stack | None, gVh: Stack, setting: Setting
) -> tuple[Stack, Stack | None]:
    """What the vectors add to `columns` and `rows`. `gS` only sets the guard's scale."""
    U, S, Vh = factors
    xp, guard, width = setting.xp, setting.guard, gU.shape[-1]
    first_U, first_Vh = U[..., :width], Vh[..., :width, :]
    unit = unit_for(xp, S[..., None, :1])
    y, gU, gVh = S * unit[..., 0], gU * unit, gVh * unit
    if setting.turns_phases:
        gphases = gauge.phase_cotangent(first_U, gU) - gauge.phase_cotangent(first_Vh.mT, gVh.mT)
        gU = gauge.with_phase_cotangent(first_U, gU, gphases, setting)
    P, Q = adjoint(U) @ gU, Vh @ adjoint(gVh)
    together, against = skew(xp, P + Q) * 0.5, skew(xp, P - Q) * 0.5

    sizes = xp.pad_to(xp.maximum(column_sizes(xp, gU), column_sizes(xp, gVh.mT)), S.shape[-1:])
    to_weights = weight_unit(xp, sizes, gS)
    weights, numerators = sizes * to_weights, entry_sizes(xp, together) * to_weights[..., None]
    if any(setting.powers):  # as in `forward_gaps`
        sizes = xp.stop_gradient(y)
        numerators = xp.maximum(numerators, xp.maximum(sizes[..., None, :width], sizes[..., None]))
    over_values = guard.over_values(y, weights)[..., None, :width]
    over_gaps = guard.over_gaps(S, unit, weights, numerators, width)
    together, against = together * over_gaps, against * guard.over_sums(y, weights, width)

    core = together + against
    if any(setting.powers):
        stretch = setting.powers[0] * P + setting.powers[1] * Q
        stretch = stretch * _in_multiplets(over_gaps, over_values, setting)
        core = core + xp.pad_to(hermitian_part(stretch[..., :width, :]), core.shape[-2:])
    if setting.tall is None:
        columns = U @ core
    else:
        tilt = over_values * setting.tall
        columns = U @ (core - P * tilt) + gU * tilt
    rows = None
    if width < S.shape[-1]:
        rows = adjoint((together - against)[..., width:, :]) @ Vh[..., width:, :]
    if setting.wide is not None:
        rows = add(xp, rows, (gVh - adjoint(Q) @ Vh) * (over_values * setting.wide).mT)
    return columns, rows
