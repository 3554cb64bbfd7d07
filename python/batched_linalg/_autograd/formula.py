"""What the derivative formulas of all factorizations share.

A formula acts on stacks of zero-padded blocks, with any leading axes. It uses only differentiable,
out-of-place torch operations on the factors, which is what gives second derivatives, `vmap` and
every device. docs/gradients.md states the mathematics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from .guard import Guard

Cotangents = Sequence[Tensor | None]


@dataclass(frozen=True)
class Setting:
    """What a formula needs to know besides the factors."""

    guard: Guard
    turns_phases: bool  # the blocks are complex and their gauge was fixed
    tall: Tensor | None  # for each block whether it has more rows than values; None if none has
    wide: Tensor | None


class Formula(Protocol):
    """The derivatives of one factorization. The modules svd, eigh, qr and lq are such."""

    def pushforward(
        self, factors: Sequence[Tensor], tangent: Tensor, setting: Setting
    ) -> Sequence[Tensor]:
        """The tangents of the factors, from that of the blocks."""

    def pullback(
        self, factors: Sequence[Tensor], cotangents: Cotangents, setting: Setting
    ) -> Tensor | None:
        """The cotangent of the blocks, from those of the factors. `None` stands for zero."""


def add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The sum, where `None` is zero and so is all that lies beyond the smaller term's shape."""
    if first is None or second is None:
        return second if first is None else first
    if first.shape == second.shape:
        return first + second
    shape = list(map(max, first.shape, second.shape))
    return grown(first, shape) + grown(second, shape)


def grown(stack: Tensor, shape: Sequence[int]) -> Tensor:
    """`stack`, with zeros appended along its last axes until these have `shape`."""
    missing = [new - old for new, old in zip(shape[::-1], stack.shape[::-1], strict=False)]
    if not any(missing):
        return stack
    return torch.nn.functional.pad(stack, [side for count in missing for side in (0, count)])


def skew(columns: Tensor) -> Tensor:
    """The first columns of X - Xᴴ, where X is square and zero beyond the given `columns`."""
    return columns - grown(columns[..., : columns.shape[-1], :].mH, columns.shape[-2:])
