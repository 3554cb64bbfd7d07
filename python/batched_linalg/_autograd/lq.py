"""Derivatives of A = L Q, which is the QR factorization Aᵀ = Qᵀ Lᵀ."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from . import qr
from .formula import Cotangents, Setting


def _transposed(factors: Sequence[Tensor]) -> list[Tensor]:
    return [factor.mT for factor in reversed(factors)]


def _for_transpose(setting: Setting) -> Setting:
    return replace(setting, tall=setting.wide, wide=setting.tall)


def pushforward(factors: Sequence[Tensor], tangent: Tensor, setting: Setting) -> Sequence[Tensor]:
    return _transposed(qr.pushforward(_transposed(factors), tangent.mT, _for_transpose(setting)))


def pullback(factors: Sequence[Tensor], cotangents: Cotangents, setting: Setting) -> Tensor | None:
    swapped = [None if given is None else given.mT for given in reversed(cotangents)]
    result = qr.pullback(_transposed(factors), swapped, _for_transpose(setting))
    return None if result is None else result.mT
