"""Makes the inputs of a call JAX's arrays, and flat arrays of those."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._arrays.layout import Layout
from .._arrays.library import DType, UnreadableError
from .._arrays.numpy import DTYPES, working_dtype
from .._base.cache import CACHE
from .._blocks.copying import block_copies
from .._call.containers import Blocks, Flat, Stacked
from .._call.inputs import check_shape
from .linear import applying, joining


def prepare(inputs: Sequence[Blocks], least: int = 0) -> tuple[list[Blocks], DType]:
    """In one dtype, which includes `least`."""
    inputs = [blocks.with_arrays(list(map(jnp.asarray, blocks.arrays))) for blocks in inputs]
    dtypes = []
    for blocks in inputs:
        for position, array in enumerate(blocks.arrays):
            try:
                dtypes.append(working_dtype(array.dtype))
            except UnreadableError as error:
                raise error.kind(f"{blocks.label(position)} {error}") from None
            check_shape(blocks, position, array)
    dtype = DTYPES[common_dtype([DTYPES[x] for x in dtypes], least)]

    def converted(array: Any) -> Any:
        return array if array.dtype == dtype else array.astype(dtype)

    return [x.with_arrays(list(map(converted, x.arrays))) for x in inputs], working_dtype(dtype)


def common_dtype(dtypes: Sequence[Any], least: int = 0) -> DType:
    """The one in which JAX computes with arrays of these."""
    promoted = functools.reduce(
        operator.or_, map(working_dtype, dtypes or [DTYPES[DType.FLOAT64]]), least
    )
    return working_dtype(jax.dtypes.canonicalize_dtype(DTYPES[promoted]))


def without_gaps(blocks: Blocks, threads: int) -> Blocks:
    """The same blocks. Those of a flat array then lie back to back, and fill it."""
    if not isinstance(blocks.container, Flat):
        return blocks
    layout, (flat,) = blocks.container.layout, blocks.arrays
    if layout.is_back_to_back:
        return blocks.with_arrays([flat[: layout.reach]])
    dense = layout.densely()
    copies = CACHE.made(
        "without gaps", lambda: block_copies(layout, dense, dense.reach), layout.shelf
    )
    return blocks._replace(container=Flat(dense), arrays=[applying(threads)(copies, flat)])


def join(blocks: Blocks, layout: Layout, dtype: DType, threads: int) -> Any:
    """One flat array with the prepared blocks in their `layout`."""
    if isinstance(blocks.container, Flat | Stacked):
        return blocks.arrays[0].reshape((-1,))
    if not blocks.arrays:
        return jnp.zeros(0, DTYPES[dtype])
    return joining(layout, dtype, threads).apply(blocks.arrays)[0]
