"""Work on blocks whose answers are known, through the public functions."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arrays import library_of
from ..copies import Moves, batched_copy
from ..eigh import batched_eigh_full, batched_eigh_vals
from ..polar import batched_left_polar
from ..product_svd import batched_product_svd_trunc
from ..products import batched_matmul
from ..qr import batched_qr_compact
from ..svd import batched_svd_compact, batched_svd_trunc

DTYPES = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]

# Enough equal blocks to fill the lanes, and one on either side of the kernels' crossovers.
_SIDES = (*[4] * 16, 13, 40, 90)
_DEPTH = 2048  # a product with this inner side goes to a GPU's gemm
_ITERATED = 224  # the SVD of a product of four such factors iterates
_TOLERANCE = 50  # in units of side × ε


def faults(upload: Callable[[Any], Any], download: Callable[[Any], Any]) -> Iterator[str]:
    """Describe each wrong result on the device that `upload` copies NumPy arrays to."""
    for dtype, compare in itertools.product(DTYPES, (_factorizations, _other_operations)):
        for name, side, found, expected in compare(dtype, upload, download):
            bound = _TOLERANCE * side * float(np.finfo(dtype).eps)
            if found.shape != expected.shape or not np.allclose(found, expected, 0, bound):
                yield f"{name} is wrong on a {side}x{side} block of {dtype}"


def _factorizations(
    dtype: np.dtype[Any], upload: Callable[[Any], Any], download: Callable[[Any], Any]
) -> Iterator[tuple[str, int, Any, Any]]:
    spectra = [np.linspace(1, 1 / side, side) for side in _SIDES]
    reflectors = [_reflector(side, dtype) for side in _SIDES]
    blocks = [(h * values) @ h for h, values in zip(reflectors, spectra, strict=True)]
    on_device = [upload(block.astype(dtype)) for block in blocks]
    # On a GPU, "auto" would leave much to the host, and need no vendor's solver.
    driver = "auto" if library_of(on_device[0]).wraps_core_arrays else "device"
    svd = batched_svd_compact(on_device, driver=driver)
    eigh = batched_eigh_full(on_device, driver=driver)
    qr = batched_qr_compact(on_device, driver=driver)
    kept = batched_svd_trunc(on_device, atol=0.6001).S
    (by_vendor,) = batched_eigh_vals(on_device[:1], driver="syevd")
    yield "batched_eigh_vals", _SIDES[0], download(by_vendor), spectra[0][::-1]
    for i, (side, block, values) in enumerate(zip(_SIDES, blocks, spectra, strict=True)):
        U, S, Vh, D, V, Q, R = (download(factor[i]) for factor in (*svd, *eigh, *qr))
        yield "batched_svd_compact", side, S, values
        yield "batched_svd_compact", side, (U * S) @ Vh, block
        yield "batched_svd_trunc", side, download(kept[i]), values[values > 0.6001]
        yield "batched_eigh_full", side, D, values[::-1]
        yield "batched_eigh_full", side, (V * D) @ V.conj().T, block
        yield "batched_qr_compact", side, Q @ np.triu(R), block
        yield "batched_qr_compact", side, Q.conj().T @ Q, np.eye(side)


def _other_operations(
    dtype: np.dtype[Any], upload: Callable[[Any], Any], download: Callable[[Any], Any]
) -> Iterator[tuple[str, int, Any, Any]]:
    side = 4
    values, unitary = np.arange(side, 0, -1) / side, _reflector(side, dtype).astype(dtype)
    block = upload((unitary * values).astype(dtype))
    # On a GPU this call does not wait, and so the device decides what is kept.
    cut = batched_svd_trunc([block], atol=0.6, padded=True, on_error="nan", driver="jacobi")
    yield "batched_svd_trunc", side, download(cut.S[0]), values * (values > 0.6)
    yield "batched_left_polar", side, download(batched_left_polar([block])[0][0]), unitary

    wide = upload((np.tile(unitary, _DEPTH // side) / 16).astype(dtype))
    small, large = batched_matmul([block, wide], [block, wide], transb="C")
    yield "batched_matmul", side, download(small), (unitary * values**2) @ unitary
    yield "batched_matmul", _DEPTH, download(large), 2 * np.eye(side)

    # A transposition into a target with gaps, of which it leaves the first entry to be cleared.
    transposition = Moves([[side, side]], [0], [[side, 1]], [1], [[1, side]])
    target = upload(np.ones(2 * side * side + 2, dtype))
    batched_copy(upload(unitary.ravel()), transposition, out=target[::2])
    expected = np.column_stack([np.append(0, unitary.T), np.ones(side * side + 1)])
    yield "batched_copy", side, download(target), expected.ravel()

    (S,) = batched_product_svd_trunc([[block]], trans="C", maxrank=2).S
    yield "batched_product_svd_trunc", side, download(S), values[:2]
    side = _ITERATED
    values, unitary = np.maximum(0.7 ** np.arange(side), 1e-3), _reflector(side, dtype)
    factor = upload(((unitary * values) @ unitary).astype(dtype))
    factors = [[factor]] * 4
    U, S, Vh = (download(x[0]) for x in batched_product_svd_trunc(factors, maxrank=2)[:3])
    expected = (unitary[:, :2] * values[:2] ** 4) @ unitary[:2]
    yield "batched_product_svd_trunc", side, (U * S) @ Vh, expected


def _reflector(side: int, dtype: np.dtype[Any]) -> Any:
    angles = np.arange(1.0, side + 1)
    vector = np.exp(1j * angles) if dtype.kind == "c" else np.cos(angles)
    return np.eye(side) - 2 * np.outer(vector, vector.conj()) / np.vdot(vector, vector)
