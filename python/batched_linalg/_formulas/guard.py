"""Guarded reciprocals: the one place where a derivative divides.

docs/gradients.md has the rule and its reasons, and julia/src/kernels/guard.jl the same code. All
divisors are in units of the block's largest value. A value's *weight* is the size of its vectors'
cotangents, in units of the block's largest cotangent.
"""

import math
from dataclasses import dataclass

from .._base.types import Stack
from .namespace import Namespace

# A quotient by a divisor within rounding may exceed the largest cotangent by this factor.
MOST_GROWTH = 256


@dataclass(frozen=True)
class Guard:
    xp: Namespace
    epsilon: float  # of the precision of the factorization
    broadening: float | None
    sides: Stack  # the longer side of each block, as a column

    def over_values(self, y: Stack, weights: Stack) -> Stack:
        """The guarded 1/y."""
        return self._reciprocal(y, self._value_limits(y, weights))

    def over_sums(self, y: Stack, weights: Stack, width: int) -> Stack:
        """The guarded 1/(y[j] + y[i]) in row i, for the first `width` columns j."""
        limits = self._larger_of_pair(self._value_limits(y, weights), width)
        return self._reciprocal(y[..., None, :width] + y[..., None], limits)

    def over_gaps(
        self, values: Stack, unit: Stack, weights: Stack, numerators: Stack, width: int
    ) -> Stack:
        """The guarded 1/(y[j] - y[i]), likewise, where y is `values` times `unit`.

        `numerators` are the sizes of what these will multiply, in the units of the `weights`.
        """
        xp, halves = self.xp, values * 0.5
        # Subtracting first is exact. Scaled first, the two would be rounded differently wherever a
        # compiler fuses one product with the subtraction.
        gaps = (halves[..., None, :width] - halves[..., None]) * (2 * unit)
        if self.broadening is not None:
            # A value's gap to itself is a constant. Its derivative would cancel, from a great size.
            return self._broadened(xp.tril(gaps, -1) + xp.triu(gaps, 1), self.broadening)
        y = abs(xp.stop_gradient(values)) * unit[..., 0]
        # Below this, the numerator's rounding errors would leave the quotient too few digits.
        least = xp.clip(self.epsilon ** (2 / 3) * xp.maximum(y, weights), self._floor(y), None)
        limits = xp.maximum(self._larger_of_pair(least, width), numerators * (1 / MOST_GROWTH))
        rounding = self._larger_of_pair(self._rounding(y), width)
        return self._reciprocal(gaps, xp.minimum(limits, rounding))

    def forward_weights(self, sizes: Stack, unit: Stack) -> Stack:
        """Forward mode has no cotangents, and takes `sizes` for weights.

        They are raised to where a tangent would overflow. `unit` is a column.
        """
        return self.xp.maximum(self.xp.stop_gradient(sizes), MOST_GROWTH * self._floor(unit) * unit)

    def _rounding(self, y: Stack) -> Stack:
        """How far rounding can move each value. A larger divisor always counts."""
        xp, size = self.xp, abs(self.xp.stop_gradient(y))
        reach = xp.sqrt(self.sides) * self.epsilon * (2 + 16 * size)
        return xp.clip(reach, None, self.epsilon**0.75)

    def _floor(self, y: Stack) -> float:
        """The least divisor. Underflow has robbed smaller ones of digits."""
        return float(self.xp.finfo(y.dtype).tiny) / self.epsilon

    def _value_limits(self, y: Stack, weights: Stack) -> Stack:
        least = self.xp.clip(weights * (1 / MOST_GROWTH), self._floor(y), None)
        return self.xp.minimum(least, self._rounding(y))

    def _larger_of_pair(self, per_value: Stack, width: int) -> Stack:
        return self.xp.maximum(per_value[..., None, :width], per_value[..., None])

    def _reciprocal(self, y: Stack, limits: Stack) -> Stack:
        """1/y, or 0 where |y| is within `limits`. A broadening smooths it instead."""
        if self.broadening is not None:
            return self._broadened(y, self.broadening)
        xp, fixed = self.xp, self.xp.stop_gradient(y)
        size = abs(fixed)
        # Masking before the division keeps NaN out of the second derivative too. That divides by
        # the square, so a divisor whose square underflows is a constant to it.
        is_dropped, is_faint = size <= limits, size <= 2 * math.sqrt(xp.finfo(y.dtype).tiny)
        smooth = self._inverse(y, is_dropped | is_faint)
        return xp.where(is_faint, self._inverse(fixed, is_dropped), smooth)

    def _inverse(self, y: Stack, is_dropped: Stack) -> Stack:
        xp = self.xp
        if xp.is_complex(y):  # where 1/∞ may be NaN
            return xp.where(is_dropped, 0, 1 / xp.where(is_dropped, 1, y))
        return 1 / xp.where(is_dropped, math.inf, y)

    def _broadened(self, y: Stack, broadening: float) -> Stack:
        return y.conj() / ((y * y.conj()).real + max(broadening, self.xp.finfo(y.dtype).tiny))


def entry_sizes(xp: Namespace, stack: Stack) -> Stack:
    """The larger of each entry's real and imaginary part: a constant to differentiation."""
    stack = xp.stop_gradient(stack)
    return xp.maximum(abs(stack.real), abs(stack.imag)) if xp.is_complex(stack) else abs(stack)


def column_sizes(xp: Namespace, stack: Stack) -> Stack:
    return xp.amax(entry_sizes(xp, stack), -2)


def weight_unit(xp: Namespace, vector_sizes: Stack, gvalues: Stack | None = None) -> Stack:
    """As a column, the factor that scales each block's largest cotangent to 1."""
    largest = xp.amax(vector_sizes, -1)
    if gvalues is not None and gvalues.shape[-1]:
        largest = xp.maximum(largest, xp.amax(entry_sizes(xp, gvalues), -1))
    return unit_for(xp, largest[..., None])


def unit_for(xp: Namespace, largest: Stack) -> Stack:
    """The factor that scales `largest` to 1, or 0 where it is 0: a constant to differentiation.

    The formulas multiply by it first and divide by numbers of order 1 afterwards, so that neither
    they nor their own derivatives overflow where the result does not.
    """
    largest = xp.stop_gradient(largest)
    return xp.sign(largest) / xp.clip(largest, xp.finfo(largest.dtype).tiny, None)
