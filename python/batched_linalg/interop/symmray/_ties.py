"""Values that tie where LAPACK's do, since symmray keeps all that equal its last, bit for bit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._noise import Values

_Factors = tuple[NDArray[Any], ...]


def rounding(dtype: np.dtype[Any]) -> float:
    """The relative distance within which values may stand for a tie."""
    return 64 * float(np.finfo(dtype).eps)


def with_exact_ties(spectra: list[Values], blocks: list[NDArray[Any]]) -> list[Values]:
    values = np.sort(np.concatenate(spectra))
    gaps = values[1:] - values[:-1]
    if not gaps[gaps <= rounding(values.dtype) * values[1:]].any():
        return spectra
    return list(map(_exact_where_known, spectra, blocks))


def _exact_where_known(values: Values, block: NDArray[Any]) -> Values:
    """The largest singular `values` of a block, without rounding if it is a permuted diagonal.

    They are then the sizes of its entries, as for a swap gate, and LAPACK finds them exactly.
    """
    if np.count_nonzero(block[:1]) > 1 or np.count_nonzero(block) > min(block.shape):
        return values
    rows, columns = block.nonzero()
    if not (values.any() and len(set(rows)) == len(set(columns)) == len(rows)):
        return values
    return np.sort(abs(block).max(1))[::-1][: len(values)].astype(values.dtype)


def with_lapacks_zeros(
    method: str, splits: list[_Factors], blocks: list[NDArray[Any]], max_bond: int
) -> list[_Factors]:
    """If the cut falls among zeros, LAPACK's factors for the blocks that hold some.

    Empty rows give us zeros, but LAPACK zeros or noise, by where those rows lie.
    """
    position = 1 if method == "svd" else 0
    spectra = [factors[position] for factors in splits]
    values = np.concatenate(spectra)
    count = np.count_nonzero(values > 0 if method == "positive eigh" else values)
    if not count < max_bond < len(values):
        return splits

    def by_lapack(block: NDArray[Any]) -> _Factors:
        return np.linalg.svd(block, False) if method == "svd" else np.linalg.eigh(block)

    return [
        by_lapack(block) if spectrum.any() and not spectrum.all() else factors
        for factors, spectrum, block in zip(splits, spectra, blocks, strict=True)
    ]
