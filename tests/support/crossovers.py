"""Where a call changes its kernels."""

import functools

from .family import kernels


def crossovers(function, dtype, shape_at, low, high, *, count=1, **keywords):
    """The n in [low, high) after which `count` blocks of `shape_at(n)` get other kernels."""

    @functools.cache
    def kernels_at(side):
        return kernels(function, (count, *shape_at(side)), dtype, **keywords)

    def between(low, high):
        if kernels_at(low) == kernels_at(high) and high <= 1.25 * low + 1:
            return []
        if high == low + 1:
            return [low]
        middle = (low + high) // 2
        return between(low, middle) + between(middle, high)

    return between(low, high)
