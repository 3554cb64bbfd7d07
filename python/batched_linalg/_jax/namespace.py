"""JAX as the `Namespace` of the derivative formulas."""

import sys
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._base.types import NumPyArray
from .._formulas.namespace import Namespace

xp = cast(Namespace, sys.modules[__name__])

stop_gradient, is_complex = jax.lax.stop_gradient, jnp.iscomplexobj


def __getattr__(name: str) -> Any:
    return getattr(jnp, name)


def asarray_like(array: NumPyArray, like: Array) -> Array:
    return jnp.asarray(array, np.finfo(like.dtype).dtype if array.dtype.kind == "f" else None)


def pad_to(stack: Array, shape: Sequence[int]) -> Array:
    sides = (*stack.shape[: stack.ndim - len(shape)], *shape)
    widths = [(0, new - old) for new, old in zip(sides, stack.shape, strict=True)]
    return stack if sides == stack.shape else jnp.pad(stack, widths)


def divide_by_triangle(stack: Array, triangle: Array, *, upper: bool) -> Array:
    return jax.lax.linalg.triangular_solve(triangle, stack, lower=not upper, unit_diagonal=True)


def solve(squares: Array, columns: Array) -> Any:
    return jnp.linalg.solve(squares, columns)


def segment_sum(values: Array, segments: Array, count: int) -> Array:
    return jnp.zeros(count, values.dtype).at[segments].add(values)


def segment_max(sizes: Array, segments: Array, count: int) -> Array:
    return jnp.zeros(count, sizes.dtype).at[segments].max(sizes)
