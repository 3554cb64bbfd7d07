"""Derivatives of A = U S Vh.

The off-diagonal part of Uᴴ dA V turns the vectors: its Hermitian part turns U and V together, over
the gaps s[j] - s[i], and the rest turns them against each other, over the sums s[i] + s[j]. What
dA has outside the span of U (or V) tilts the vectors of a tall (or wide) block, over s[j].
A full SVD is the square case, with zeros appended to S.
"""

from . import gauge
from .formula import Arrays, Cotangents, Setting, add, adjoint, skew
from .guard import Array, Guard, as_weights, column_sizes, unit_for


def _reciprocals(
    y: Array, width: int, guard: Guard, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """For the first `width` of the scaled values: a row of 1/value, and half of 1/gap and 1/sum."""
    limits, first = guard.limits(y, weights), y[..., :width]
    return (
        guard.reciprocal(first, limits[..., :width])[..., None, :],
        guard.reciprocal_pairs(first, -y, limits) * 0.5,
        guard.reciprocal_pairs(first, y, limits) * 0.5,
    )


def pushforward(factors: Arrays, tangent: Array, setting: Setting) -> Arrays:
    U, S, Vh = factors
    xp, guard = setting.xp, setting.guard
    unit = unit_for(xp, S[..., None, :1])
    over_values, over_gaps, over_sums = _reciprocals(S * unit[..., 0], S.shape[-1], guard)
    projected = adjoint(U) @ tangent
    inner = projected @ adjoint(Vh)
    dS = inner.diagonal(0, -2, -1).real
    inner = inner * unit
    together, against = (inner + adjoint(inner)) * over_gaps, (inner - adjoint(inner)) * over_sums
    dU, dVh = U @ (together + against), adjoint(together - against) @ Vh
    if setting.tall is not None:
        dU = dU + ((tangent * unit) @ adjoint(Vh) - U @ inner) * (over_values * setting.tall)
    if setting.wide is not None:
        dVh = dVh + (projected * unit - inner @ Vh) * (over_values * setting.wide).mT
    if setting.turns_phases:
        turn = 1j * gauge.angles(U, dU, setting)
        dU, dVh = dU + U * turn, dVh - Vh * turn.mT
    return dU, dS, dVh


def pullback(factors: Arrays, cotangents: Cotangents, setting: Setting) -> Array | None:
    """The cotangents may cover only the first vectors and values, which saves most of the work."""
    xp, (U, _, Vh), (gU, gS, gVh) = setting.xp, factors, cotangents
    width = max(0 if gU is None else gU.shape[-1], 0 if gVh is None else gVh.shape[-2])
    through_vectors = None
    if width:
        gU = xp.zeros_like(U[..., :width]) if gU is None else xp.grown(gU, [width])
        gVh = xp.zeros_like(Vh[..., :width, :]) if gVh is None else gVh
        gVh = xp.grown(gVh, [width, Vh.shape[-1]])
        if gS is not None and gS.shape[-1] == width:
            return _pull_vectors(factors, gU, gS, gVh, setting)
        through_vectors = _pull_vectors(factors, gU, None, gVh, setting)
    if gS is None:
        return through_vectors
    count = gS.shape[-1]
    return add(xp, through_vectors, (U[..., :count] * gS[..., None, :]) @ Vh[..., :count, :])


def _pull_vectors(
    factors: Arrays, gU: Array, gS: Array | None, gVh: Array, setting: Setting
) -> Array:
    U, S, Vh = factors
    xp, guard, width = setting.xp, setting.guard, gU.shape[-1]
    first_U, first_Vh = U[..., :width], Vh[..., :width, :]
    unit = unit_for(xp, S[..., None, :1])
    gU, gVh = gU * unit, gVh * unit
    if setting.turns_phases:
        torques = gauge.torque(first_U, gU) - gauge.torque(first_Vh.mT, gVh.mT)
        gU = gauge.with_torque(first_U, gU, torques, setting)
    sizes = xp.maximum(column_sizes(xp, gU), column_sizes(xp, gVh.mT))
    weights = as_weights(xp, sizes, S.shape[-1])
    over_values, over_gaps, over_sums = _reciprocals(S * unit[..., 0], width, guard, weights)
    P, Q = adjoint(U) @ gU, Vh @ adjoint(gVh)
    together, against = skew(xp, P + Q) * over_gaps, skew(xp, P - Q) * over_sums

    # The result is columns @ first_Vh + first_U @ rows.
    core = together + against
    if setting.tall is None:
        columns = U @ core
    else:
        tilt = over_values * setting.tall
        columns = U @ (core - P * tilt) + gU * tilt
    if gS is not None:
        columns = columns + first_U * gS[..., None, :]
    rows = None
    if width < S.shape[-1]:
        rows = adjoint((together - against)[..., width:, :]) @ Vh[..., width:, :]
    if setting.wide is not None:
        rows = add(xp, rows, (gVh - adjoint(Q) @ Vh) * (over_values * setting.wide).mT)
    return columns @ first_Vh if rows is None else columns @ first_Vh + first_U @ rows
