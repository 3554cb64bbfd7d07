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
from .guard import Guard, unit_for


def _reciprocals(S: Tensor, width: int, guard: Guard) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The unit, a row of the first `width` values in it, and half of 1/gap and of 1/sum."""
    unit = unit_for(S[..., :1])
    y = S * unit
    row = y[..., None, :width]
    over_sums = guard.reciprocal(row + y.unsqueeze(-1))
    return unit.unsqueeze(-1), row, guard.reciprocal_gaps(y, width) * 0.5, over_sums * 0.5


def pushforward(factors: Sequence[Tensor], tangent: Tensor, setting: Setting) -> Sequence[Tensor]:
    U, S, Vh = factors
    guard = setting.guard
    unit, row, over_gaps, over_sums = _reciprocals(S, S.shape[-1], guard)
    projected = U.mH @ tangent
    inner = projected @ Vh.mH
    dS = inner.diagonal(dim1=-2, dim2=-1).real
    inner = inner * unit
    together, against = (inner + inner.mH) * over_gaps, (inner - inner.mH) * over_sums
    dU, dVh = U @ (together + against), (together - against).mH @ Vh
    if setting.tall is not None:
        dU = dU + ((tangent * unit) @ Vh.mH - U @ inner) * (guard.reciprocal(row) * setting.tall)
    if setting.wide is not None:
        dVh = dVh + (projected * unit - inner @ Vh) * (guard.reciprocal(row) * setting.wide).mT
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
    unit, row, over_gaps, over_sums = _reciprocals(S, width, guard)
    gU, gVh = gU * unit, gVh * unit
    if setting.turns_phases:
        torques = gauge.torque(first_U, gU) - gauge.torque(first_Vh.mT, gVh.mT)
        gU = gauge.with_torque(first_U, gU, torques, guard.epsilon)
    P, Q = U.mH @ gU, Vh @ gVh.mH
    together, against = skew(P + Q) * over_gaps, skew(P - Q) * over_sums

    # The result is columns @ first_Vh + first_U @ rows.
    core = together + against
    if gS is not None:
        core = core + grown(gS.diag_embed(), core.shape[-2:])
    if setting.tall is None:
        columns = U @ core
    else:
        over_values = guard.reciprocal(row) * setting.tall
        columns = U @ (core - P * over_values) + gU * over_values
    rows = None
    if width < S.shape[-1]:
        rows = (together - against)[..., width:, :].mH @ Vh[..., width:, :]
    if setting.wide is not None:
        rows = add(rows, (gVh - Q.mH @ Vh) * (guard.reciprocal(row) * setting.wide).mT)
    return columns @ first_Vh if rows is None else columns @ first_Vh + first_U @ rows
