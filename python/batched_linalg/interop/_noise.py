"""Rounding noise for singular values of zero, since the libraries are written for LAPACK's spectra.

Both are right to ε‖A‖, but the libraries tell them apart: symmray keeps all values that tie at its
cut, YASTN drops zeros even with `tol=0`, and TeNPy divides by the values that it keeps.

The core mostly gives noise itself. It leaves zeros that LAPACK does not in two cases: without
vectors, and for the empty rows and columns of a large block.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.floating[Any]]
Block: TypeAlias = Any  # a matrix of NumPy's or torch's

# Beyond this side, gesdd with vectors raises all values to about ε/2 of the largest.
_GESDD_RESOLVED_SIDE = 25


def with_noise(values: Values, block: Block, *, has_vectors: bool) -> Values:
    """The singular `values` of this block, with zeros only where LAPACK has them too.

    The noise descends and has no ties. It follows from the block alone, so equal blocks still get
    equal values.
    """
    if has_vectors and len(values) <= _GESDD_RESOLVED_SIDE:
        return values
    rank = np.count_nonzero(values)
    if not 0 < rank < len(values):
        return values
    stop = len(values) if has_vectors else _structural_rank(block)
    level = min(values[0] * np.finfo(values.dtype).eps / 2, values[rank - 1])
    # The offset keeps apart the noise of blocks that share only their largest value.
    offset = 1 + (values / values[0]).mean()
    noisy = values.copy()
    noisy[rank:stop] = level / np.sqrt(offset + np.arange(stop - rank))
    return noisy


def all_with_noise(
    spectra: list[Values], blocks: list[Block], *, has_vectors: bool
) -> list[Values]:
    if has_vectors and max(map(len, spectra), default=0) <= _GESDD_RESOLVED_SIDE:
        return spectra
    pairs = zip(spectra, blocks, strict=True)
    return [with_noise(values, block, has_vectors=has_vectors) for values, block in pairs]


def _structural_rank(block: Block) -> int:
    """The bound that empty rows or columns set."""
    return int(min(sum(block.any(axis).tolist()) for axis in (0, 1)))
