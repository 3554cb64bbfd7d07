"""Guarded reciprocals: the one place where a derivative divides."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

Array: TypeAlias = Any


@dataclass(frozen=True)
class Guard:
    """How 1/x is kept finite, for x in units of the block's largest magnitude.

    docs/gradients.md has the reasons, and julia/src/kernels/guard.jl the same rule.
    """

    xp: Any
    epsilon: float  # of the precision of the factorization
    broadening: float | None
    sides: Array  # the longer side of each block, as a column

    def limits(self, y: Array, weights: Array | None = None) -> Array:
        """The gap up to which each value counts as equal to another: what rounding can do to it.

        But a vector whose cotangent has shrunk with its value, to `weights` of the largest, brings
        no error that a much smaller gap would magnify.
        """
        xp, size, epsilon = self.xp, abs(self.xp.constant(y)), self.epsilon
        rounding = xp.clip(xp.sqrt(self.sides) * epsilon * (2 + 16 * size), None, epsilon**0.75)
        if weights is None:
            return rounding
        least = 2 * math.sqrt(xp.finfo(y.dtype).tiny)
        reduced = xp.minimum(xp.clip(math.sqrt(epsilon) * size, least, None), rounding)
        # A NaN, from cotangents that are all zero, does not pass.
        return xp.where(weights <= 64 * size, reduced, rounding)

    def reciprocal(self, y: Array, limits: Array) -> Array:
        """1/y, or 0 where |y| is within `limits`. A broadening smooths it instead."""
        if self.broadening is not None:
            return y / (y * y + max(self.broadening, self.xp.finfo(y.dtype).tiny))
        # Masking before the division keeps NaN out of the second derivative too.
        return 1 / self.xp.where(abs(self.xp.constant(y)) <= limits, math.inf, y)

    def reciprocal_pairs(self, first: Array, second: Array, limits: Array) -> Array:
        """The guarded 1/(first[j] + second[i]) in row i and column j."""
        pairs = self.xp.maximum(limits[..., None, : first.shape[-1]], limits[..., None])
        return self.reciprocal(first[..., None, :] + second[..., None], pairs)


def column_sizes(xp: Any, stack: Array) -> Array:
    """The largest real or imaginary part in each column."""
    stack = xp.constant(stack)
    parts = xp.maximum(abs(stack.real), abs(stack.imag)) if xp.is_complex(stack) else abs(stack)
    return xp.amax(parts, -2)


def as_weights(xp: Any, sizes: Array, count: int) -> Array:
    """`sizes` over the largest of them, and zeros up to `count`."""
    return xp.grown(sizes, [count]) / xp.amax(sizes, -1)[..., None]


def unit_for(xp: Any, largest: Array) -> Array:
    """The factor that scales `largest` to 1, or 0 where it is 0: a constant to differentiation.

    The formulas multiply by it first and divide by numbers of order 1 afterwards, so that neither
    they nor their own derivatives overflow where the result does not.
    """
    largest = xp.constant(largest)
    return xp.sign(largest) / xp.clip(largest, xp.finfo(largest.dtype).tiny, None)
