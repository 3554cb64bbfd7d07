"""Derivatives of A = W P, from the factors of the SVD: W = U Vh and P = V S Vh.

The skew part of Uᴴ dA V turns W, over the sums s[i] + s[j]. No gap occurs, so the derivative is
exact at equal values. What dA has outside the span of U or V tilts W, over s[j].
"""

from .._base.types import Stack
from .formula import Cotangents, Setting, Stacks, adjoint, hermitian_part
from .guard import unit_for


def evaluate(factors: Stacks) -> Stacks:
    U, S, Vh = factors
    return U @ Vh, hermitian_part((adjoint(Vh) * S[..., None, :]) @ Vh)


def _reciprocals(S: Stack, setting: Setting) -> tuple[Stack, Stack, Stack, Stack]:
    """The unit, and in it a row of the values, a row of 1/value and a square of 1/sum."""
    guard, unit = setting.guard, unit_for(setting.xp, S[..., None, :1])
    y = S * unit[..., 0]
    weights = setting.xp.ones_like(y)  # W holds all vectors at full size
    over_values, over_sums = guard.over_values(y, weights), guard.over_sums(y, weights, y.shape[-1])
    return unit, y[..., None, :], over_values[..., None, :], over_sums


def pushforward(factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
    (tangent,) = tangents
    U, S, Vh = factors
    unit, y, over_values, over_sums = _reciprocals(S, setting)
    projected = adjoint(U) @ tangent
    inner = projected @ adjoint(Vh)
    turn = (inner - adjoint(inner)) * over_sums
    dW, rows = U @ (turn * unit) @ Vh, (inner - turn * y) @ Vh
    if setting.tall is not None:
        dW = dW + ((tangent @ adjoint(Vh) - U @ inner) * unit * (over_values * setting.tall)) @ Vh
    if setting.wide is not None:
        outside = (projected - inner @ Vh) * setting.wide
        dW, rows = dW + U @ (outside * unit * over_values.mT), rows + 2 * outside
    return dW, hermitian_part(adjoint(Vh) @ rows)


def pullback(factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
    (U, S, Vh), (gW, gP) = factors, cotangents
    if gW is None and gP is None:
        return [None]
    unit, y, over_values, over_sums = _reciprocals(S, setting)
    zeros = setting.xp.zeros_like(Vh)
    from_W = zeros if gW is None else adjoint(U) @ (gW * unit)
    from_P = zeros if gP is None else Vh @ hermitian_part(gP)
    X, G = from_W @ adjoint(Vh), from_P @ adjoint(Vh)
    turn = X - G * y
    rows = ((turn - adjoint(turn)) * over_sums + G) @ Vh
    if setting.wide is not None:
        rows = rows + ((from_W - X @ Vh) * over_values.mT + 2 * (from_P - G @ Vh)) * setting.wide
    if setting.tall is None or gW is None:
        return [U @ rows]
    return [U @ rows + (((gW * unit) @ adjoint(Vh) - U @ X) * (over_values * setting.tall)) @ Vh]
