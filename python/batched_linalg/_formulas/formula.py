"""What the formulas of all factorizations share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from .._base.types import Stack
from .guard import Guard
from .namespace import Namespace

Stacks = Sequence[Stack]
Cotangents = Sequence[Stack | None]  # `None` stands for zero


@dataclass(frozen=True)
class Setting:
    """What a formula needs to know besides the factors."""

    xp: Namespace
    guard: Guard
    turns_phases: bool  # the blocks are complex and their gauge was fixed
    tall: Stack | None  # for each block whether it has more rows than values; None if none has
    wide: Stack | None
    is_kept: Stack | None = None  # for each value of a truncation
    # Those of the values that the left and the right vectors absorb, or zeros under a broadening.
    powers: tuple[float, float] = (0, 0)


class Formula(Protocol):
    """The derivatives of one operation. The modules svd, eigh and qr are such."""

    def pushforward(self, factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
        """The tangents of the outputs, from those of the inputs."""

    def pullback(self, factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
        """The cotangents of the inputs, from those of the outputs."""


class DerivedFormula(Formula, Protocol):
    """That of an operation whose outputs follow from the factors of another."""

    def evaluate(self, factors: Stacks) -> Stacks: ...


class Derivative(NamedTuple):
    """How an operation is differentiated."""

    # The operation that gives all the factors that the derivative needs, and their formula.
    whole: str
    formula: Formula
    # The outputs are among those factors, or else are made from them in one of these ways.
    cut: str | None = None  # by this operation of the core
    derived: DerivedFormula | None = None
    # The names of inputs that the formula needs. They come first among its factors.
    kept_inputs: tuple[str, ...] = ()


class Transposed(NamedTuple):
    """The formula of a factorization of the transpose, as LQ is of QR."""

    formula: Any

    def evaluate(self, factors: Stacks) -> Stacks:
        return _mirrored(self.formula.evaluate(_mirrored(factors)))

    def pushforward(self, factors: Stacks, tangents: Stacks, setting: Setting) -> Stacks:
        setting = replace(setting, tall=setting.wide, wide=setting.tall)
        return _mirrored(self.formula.pushforward(_mirrored(factors), [tangents[0].mT], setting))

    def pullback(self, factors: Stacks, cotangents: Cotangents, setting: Setting) -> Cotangents:
        setting = replace(setting, tall=setting.wide, wide=setting.tall)
        (gradient,) = self.formula.pullback(_mirrored(factors), _mirrored(cotangents), setting)
        return [None if gradient is None else gradient.mT]


def _mirrored(factors: Cotangents) -> list[Any]:
    left, *values, right = factors
    return [None if right is None else right.mT, *values, None if left is None else left.mT]


def forward_gaps(values: Stack, unit: Stack, setting: Setting) -> Stack:
    """The guarded 1/gap of forward mode, which cannot see the loss.

    It takes the loss to see each vector times its value, as the product of the factors does. Values
    that nearly agree count as equal if one is discarded, or if `absorb` makes up for their turn.
    """
    xp, width = setting.xp, values.shape[-1]
    y = abs(xp.stop_gradient(values)) * unit[..., 0]
    if setting.is_kept is None:
        sizes = xp.zeros_like(y)
    else:
        sizes = y if any(setting.powers) else xp.where(setting.is_kept, 0, y)
    sizes = setting.guard.forward_weights(sizes, unit[..., 0])
    numerators = xp.maximum(sizes[..., None, :], sizes[..., None])
    return setting.guard.over_gaps(values, unit, y, numerators, width)


def adjoint(stack: Stack) -> Stack:
    return stack.mT.conj()


def hermitian_part(stack: Stack) -> Stack:
    half = stack * 0.5
    return half + adjoint(half)


def add(xp: Namespace, first: Stack | None, second: Stack | None) -> Stack | None:
    """The sum, where `None` is zero and so is all that lies beyond the smaller term's shape."""
    if first is None or second is None:
        return second if first is None else first
    shape = list(map(max, first.shape, second.shape))
    return xp.pad_to(first, shape) + xp.pad_to(second, shape)


def skew(xp: Namespace, columns: Stack) -> Stack:
    """The first columns of X - Xᴴ, where X is square and zero beyond the given `columns`."""
    return columns - xp.pad_to(adjoint(columns[..., : columns.shape[-1], :]), columns.shape[-2:])
