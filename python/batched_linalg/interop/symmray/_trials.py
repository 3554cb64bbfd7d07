"""The tiny programs on which symmray's functions and ours have to agree."""

from typing import Any

import numpy as np
import symmray

from ._splits import svd_by_lapack


def _array(is_fermionic: bool, rank: int = 4) -> Any:
    duals = [False, True, True, False][:rank]
    array = symmray.utils.get_rand(
        "Z2",
        [4] * rank,
        duals,
        seed=0,
        fermionic=is_fermionic,
        dtype="complex128",
        subsizes="equal",
    )
    return array.phase_flip(1) if is_fermionic else array


def _seen(array: Any) -> Any:
    return array.duals, array.to_dense()


def _fusions() -> Any:
    fused = [_array(is_fermionic).fuse((2, 0), (3, 1)) for is_fermionic in (False, True)]
    return [(_seen(array), _seen(array.unfuse(0))) for array in fused]


def _signs() -> Any:
    array = _array(True)
    return _seen(array.transpose((2, 0, 3, 1))), _seen(array.phase_transpose())


def _scalings() -> Any:
    array, vector = _array(True), symmray.BlockVector({0: np.r_[2.0, 3], 1: np.r_[5.0, 7]})
    both = array.multiply_diagonal([vector, vector * vector], [3, 0])
    return _seen(both), _seen(array.multiply_diagonal(vector, -2, power=-1))


def _contractions() -> Any:
    cases = (_array(False), "fused"), (_array(False), "blockwise"), (_array(True), "auto")
    return [_seen(x.tensordot(x, ((3, 1), (2, 0)), mode=mode)) for x, mode in cases]


def _alignments() -> Any:
    first, second = _array(False), _array(False).conj()
    for sector in [sector for sector in first.sectors if sector[1] == 0]:
        first.del_block(sector)
    aligned = symmray.align_axes(first, second, ((1, 0), (2, 0)))
    return [(sorted(array.sectors), _seen(array)) for array in aligned]


STEPS = {
    "alignment": _alignments,
    "fusion": _fusions,
    "signs": _signs,
    "scaling": _scalings,
    "contraction": _contractions,
}


def splits(layout: str) -> Any:
    """symmray's own function for a block would compile for seconds. So truth stands for it."""
    matrix = _array(False, 2)
    matrix = matrix if layout == "sparse" else getattr(matrix, f"to_{layout}")()
    seen = []
    for absorb in ("left", "right"):
        left, _, right = matrix.svd_truncated(max_bond=4, absorb=absorb, fn=svd_by_lapack)
        seen.append((left @ right).to_dense())
        is_isometry = np.isclose((right if absorb == "left" else left).norm(), 2)
        if not (is_isometry and np.allclose(seen[-1], matrix.to_dense())):
            raise ArithmeticError(f"absorb={absorb!r} has another meaning")
    return seen
