"""Factor blocks whose answers are known, through the public functions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._arrays import library_of
from ..eigh import batched_eigh_full, batched_eigh_vals
from ..qr import batched_qr_compact
from ..svd import batched_svd_compact, batched_svd_trunc

# Enough equal blocks to fill the lanes, and one on either side of the kernels' crossovers.
_SIDES = (*[4] * 16, 13, 40, 90)
_TOLERANCE = 50  # in units of side × ε


def faults(upload: Callable[[Any], Any], download: Callable[[Any], Any]) -> Iterator[str]:
    """Describe each wrong result on the device that `upload` copies NumPy arrays to."""
    for dtype in map(np.dtype, ("float32", "float64", "complex64", "complex128")):
        for name, side, found, expected in _comparisons(dtype, upload, download):
            bound = _TOLERANCE * side * float(np.finfo(dtype).eps)
            if found.shape != expected.shape or not np.allclose(found, expected, 0, bound):
                yield f"{name} is wrong on a {side}x{side} block of {dtype}"


def _comparisons(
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


def _reflector(side: int, dtype: np.dtype[Any]) -> Any:
    angles = np.arange(1.0, side + 1)
    vector = np.exp(1j * angles) if dtype.kind == "c" else np.cos(angles)
    return np.eye(side) - 2 * np.outer(vector, vector.conj()) / np.vdot(vector, vector)
