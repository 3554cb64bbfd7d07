"""Derivatives of A = U S Vh.

The off-diagonal part of Uᴴ dA V turns the vectors: its Hermitian part turns U and V together, over
the gaps s[j] - s[i], and the rest turns them against each other, over the sums s[i] + s[j]. What
dA has outside the span of U (or V) tilts the vectors of a tall (or wide) block, over s[j].
A full SVD is the square case, with zeros appended to S.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import gauge
from .formula import Cotangents, Setting, add, grown, skew
from .guard import Guard, as_weights, column_sizes, unit_for


def _reciprocals(
    y: Tensor, width: int, guard: Guard, weights: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """For the first `width` of the scaled values: a row of 1/value, and half of 1/gap and 1/sum."""
    limits, first = guard.limits(y, weights), y[..., :width]
    return (
        guard.reciprocal(first, limits[..., :width]).unsqueeze(-2),
        guard.reciprocal_pairs(first, -y, limits) * 0.5,
        guard.reciprocal_pairs(first, y, limits) * 0.5,
    )


def pushforward(factors: Sequence[Tensor], tangent: Tensor, setting: Setting) -> Sequence[Tensor]:
    U, S, Vh = factors
    guard = setting.guard
    unit = unit_for(S[..., None, :1])
    over_values, over_gaps, over_sums = _reciprocals(S * unit[..., 0], S.shape[-1], guard)
    projected = U.mH @ tangent
    inner = projected @ Vh.mH
    dS = inner.diagonal(dim1=-2, dim2=-1).real
    inner = inner * unit
    together, against = (inner + inner.mH) * over_gaps, (inner - inner.mH) * over_sums
    dU, dVh = U @ (together + against), (together - against).mH @ Vh
    if setting.tall is not None:
        dU = dU + ((tangent * unit) @ Vh.mH - U @ inner) * (over_values * setting.tall)
    if setting.wide is not None:
        dVh = dVh + (projected * unit - inner @ Vh) * (over_values * setting.wide).mT
    if setting.turns_phases:
        turn = 1j * gauge.angles(U, dU, guard.epsilon)
        dU, dVh = dU + U * turn, dVh - Vh * turn.mT
    return dU, dS, dVh


def pullback(factors: Sequence[Tensor], cotangents: Cotangents, setting: Setting) -> Tensor | None:
    """The cotangents may cover only the first vectors and values, which saves most of the work."""
    U, _, Vh = factors
    gU, gS, gVh = cotangents
    width = max(0 if gU is None else gU.shape[-1], 0 if gVh is None else gVh.shape[-2])
    through_vectors = None
    if width:
        gU = torch.zeros_like(U[..., :width]) if gU is None else grown(gU, [width])
        gVh = torch.zeros_like(Vh[..., :width, :]) if gVh is None else gVh
        gVh = grown(gVh, [width, Vh.shape[-1]])
        if gS is not None and gS.shape[-1] == width:
            return _pull_vectors(factors, gU, gS, gVh, setting)
        through_vectors = _pull_vectors(factors, gU, None, gVh, setting)
    if gS is None:
        return through_vectors
    count = gS.shape[-1]
    return add(through_vectors, (U[..., :count] * gS.unsqueeze(-2)) @ Vh[..., :count, :])


def _pull_vectors(
    factors: Sequence[Tensor], gU: Tensor, gS: Tensor | None, gVh: Tensor, setting: Setting
) -> Tensor:
    U, S, Vh = factors
    guard, width = setting.guard, gU.shape[-1]
    first_U, first_Vh = U[..., :width], Vh[..., :width, :]
    unit = unit_for(S[..., None, :1])
    gU, gVh = gU * unit, gVh * unit
    if setting.turns_phases:
        torques = gauge.torque(first_U, gU) - gauge.torque(first_Vh.mT, gVh.mT)
        gU = gauge.with_torque(first_U, gU, torques, guard.epsilon)
    weights = as_weights(torch.maximum(column_sizes(gU), column_sizes(gVh.mT)), S.shape[-1])
    over_values, over_gaps, over_sums = _reciprocals(S * unit[..., 0], width, guard, weights)
    P, Q = U.mH @ gU, Vh @ gVh.mH
    together, against = skew(P + Q) * over_gaps, skew(P - Q) * over_sums

    # The result is columns @ first_Vh + first_U @ rows.
    core = together + against
    if gS is not None:
        core = core + grown(gS.diag_embed(), core.shape[-2:])
    if setting.tall is None:
        columns = U @ core
    else:
        tilt = over_values * setting.tall
        columns = U @ (core - P * tilt) + gU * tilt
    rows = None
    if width < S.shape[-1]:
        rows = (together - against)[..., width:, :].mH @ Vh[..., width:, :]
    if setting.wide is not None:
        rows = add(rows, (gVh - Q.mH @ Vh) * (over_values * setting.wide).mT)
    return columns @ first_Vh if rows is None else columns @ first_Vh + first_U @ rows
