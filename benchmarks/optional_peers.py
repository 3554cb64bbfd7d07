"""Further peers that take part where they are installed: JAX, and MKL's batched SVD.

Both work on blocks that were stacked by shape beforehand, with all threads.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.metadata
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.workloads import Array

# JAX compiles for a good part of a second per shape. `benchmarks.in_jax` has the long lists.
_MOST_JAX_SHAPES = 8
# The SVDs of both want room for square factors, even of a thin block.
_LONGEST_SVD_SIDE = {"jax": 10_000, "mkl": 2048}

# From all stacks to a result for each.
Runner = Callable[[], list[Any]]


def runners(operation: str, stacks: Sequence[Array]) -> dict[str, Runner]:
    found = {}
    longest = max(max(stack.shape[-2:]) for stack in stacks)
    jax_has_room = not operation.startswith("svd") or longest <= _LONGEST_SVD_SIDE["jax"]
    if importlib.util.find_spec("jax") and len(stacks) <= _MOST_JAX_SHAPES and jax_has_room:
        found["jax"] = _under_jit(operation, stacks)
    if operation == "svd_compact" and longest <= _LONGEST_SVD_SIDE["mkl"] and _mkl():
        calls = list(map(_gesvda, stacks))
        found["mkl gesvda"] = lambda: [call() for call in calls]
    return found


def in_turn(routine: Callable[[Any], Any], stacks: Sequence[Any]) -> list[Any]:
    """Each stack waits for the last. On two cores, JAX 0.10 can hang if it factors two at once."""
    import jax

    results = [routine(stacks[0])]
    for stack in stacks[1:]:
        entry = jax.lax.stop_gradient(jax.tree.leaves(results[-1])[0].ravel()[0])
        results.append(routine(stack + 0 * entry))
    return results


def _under_jit(operation: str, stacks: Sequence[Array]) -> Runner:
    import jax

    jax.config.update("jax_enable_x64", True)
    linalg = jax.numpy.linalg
    routine = {
        "svd_compact": functools.partial(linalg.svd, full_matrices=False),
        "svd_full": linalg.svd,
        "svd_vals": linalg.svdvals,
        "eigh_full": functools.partial(linalg.eigh, symmetrize_input=False),
        "eigh_vals": functools.partial(linalg.eigvalsh, symmetrize_input=False),
        "qr_compact": linalg.qr,
    }[operation]
    arrays = jax.device_put(list(stacks))
    compiled = jax.jit(functools.partial(in_turn, routine)).lower(arrays).compile()
    return lambda: jax.block_until_ready(compiled(arrays))


@functools.cache
def _mkl() -> ctypes.CDLL | None:
    """The library of the package `mkl`."""
    for distribution in importlib.metadata.distributions(name="mkl"):
        for file in distribution.files or ():
            if file.name.startswith("libmkl_rt."):
                return ctypes.CDLL(str(file.locate()))
    return None


def _gesvda(stack: Array) -> Callable[[], tuple[Array, Array, Array]]:
    """Fortran sees the transposes, so its Vh is our U."""
    *axes, n, m = stack.shape
    if m < n:  # on which it returns wrong vectors
        tall = _gesvda(stack.swapaxes(-1, -2).copy())
        return lambda: _transposed(*tall())
    k, count, real = min(m, n), int(np.prod(axes)), np.finfo(stack.dtype).dtype
    letter = {"f": "s", "d": "d", "F": "c", "D": "z"}[stack.dtype.char]
    routine = getattr(_mkl(), f"{letter}gesvda_batch_strided")
    options, ranks, info = np.full(16, -1, np.int32), *np.full((2, count), k, np.int32)
    tolerance, residuals = np.zeros(1, real), np.zeros(count, real)

    def call(work: Array, size: int) -> tuple[Array, Array, Array]:
        A, S = stack.copy(), np.empty((*axes, k), real)
        Vh, U = (np.empty((*axes, *sides), stack.dtype) for sides in ((m, m), (n, n)))
        given = (options, ranks, m, n, A, m, m * n, S, k, Vh, m, m * m, U, n, n * n)
        given += (tolerance, residuals, work, size, count, info)
        routine(*(_by_reference(argument) for argument in given))
        return U[..., :k], S, Vh[..., :k, :]

    call(query := np.zeros(1, stack.dtype), -1)
    size = int(query[0].real)
    return functools.partial(call, np.empty(size, stack.dtype), size)


def _transposed(U: Array, S: Array, Vh: Array) -> tuple[Array, Array, Array]:
    return Vh.swapaxes(-1, -2), S, U.swapaxes(-1, -2)


def _by_reference(argument: Array | int) -> Any:
    if isinstance(argument, int):
        return ctypes.byref(ctypes.c_int32(argument))
    return ctypes.c_void_p(argument.ctypes.data)
