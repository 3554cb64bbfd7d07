"""TeNPy's factorizations of a matrix with one block per sector."""

from typing import Any

import numpy as np
from tenpy.linalg import np_conserved as npc
from tenpy.tools.params import asConfig

from ...eigh import batched_eigh_full
from ...qr import batched_qr_compact
from ...svd import batched_svd_compact, batched_svd_full, batched_svd_trunc, batched_svd_vals
from .._noise import all_with_noise
from ..hooks import DeclinedError
from ._arrays import new_array, require_lapack_blocks
from ._truncation import cut, most_values


def _not_empty(S: Any) -> Any:
    if len(S) == 0:
        raise RuntimeError("SVD found no singular values")
    return S


def _matrix(legs: Any, qtotal: Any, blocks: Any, rows: Any, columns: Any) -> Any:
    matrix = new_array(legs, qtotal, blocks, np.column_stack([rows, columns]))
    matrix._qdata_sorted = bool((columns[:-1] < columns[1:]).all())
    return matrix


def svd(
    threads: int | None,
    a: Any,
    full_matrices: bool,
    compute_uv: bool,
    overwrite_a: bool,
    cutoff: float | None,
    qtotal_LR: Any,
    inner_qconj: int,
) -> Any:
    require_lapack_blocks(a)
    if full_matrices:
        return _svd_full(a, qtotal_LR, threads)
    if not compute_uv:
        return _svd_vals(a, cutoff, threads)
    U, S, Vh = batched_svd_compact(a._data, threads=threads)
    S = all_with_noise(S, a._data, has_vectors=True)
    ranks = [len(s) if cutoff is None else int((s > cutoff).sum()) for s in S]
    return _leading_factors(a, (U, S, Vh), ranks, qtotal_LR, inner_qconj)


def svd_theta(
    threads: int | None,
    theta: Any,
    trunc_par: Any,
    qtotal_LR: Any = (None, None),
    inner_labels: Any = ("vR", "vL"),
) -> Any:
    require_lapack_blocks(theta)
    options, (left, right) = asConfig(trunc_par, "truncation"), qtotal_LR
    if theta.rank != 2 or not theta.is_completely_blocked() or right is not None:
        raise DeclinedError("other legs")
    if not (most := most_values(options)) or most > sum(min(block.shape) for block in theta._data):
        raise DeclinedError("nothing to spare; goes on as an SVD")
    U, S, Vh, error = batched_svd_trunc(theta._data, maxrank=most, threads=threads)
    kept, left = cut(S, error, options), theta.chinfo.make_valid(left)
    qtotals = left, theta.qtotal - left
    U, S, Vh = _leading_factors(theta, (U, kept.spectra, Vh), kept.ranks.tolist(), qtotals, 1)
    U.iset_leg_labels([theta._labels[0], inner_labels[0]])
    Vh.iset_leg_labels([inner_labels[1], theta._labels[1]])
    return U, S, Vh, kept.error, kept.norm


def _leading_factors(a: Any, factors: Any, ranks: list[int], qtotals: Any, qconj: int) -> Any:
    """So many triplets of each block, as TeNPy's arrays."""
    kept = _not_empty([block for block, rank in enumerate(ranks) if rank])
    U = [np.ascontiguousarray(factors[0][i][:, : ranks[i]]) for i in kept]
    S, Vh = ([blocks[i][: ranks[i]] for i in kept] for blocks in factors[1:])
    rows, columns = a._qdata[kept].T
    inner = np.arange(len(kept), dtype=np.intp)
    charges = a.chinfo.make_valid(qconj * (qtotals[1] - a.legs[1].get_charge(columns)))
    leg = npc.LegCharge.from_qind(a.chinfo, np.cumsum([0, *map(len, S)]), charges, qconj)
    return (
        _matrix([a.legs[0], leg.conj()], qtotals[0], U, rows, inner),
        np.concatenate(S),
        _matrix([leg, a.legs[1]], qtotals[1], Vh, inner, columns),
    )


def _svd_full(a: Any, qtotals: Any, threads: int | None) -> Any:
    U, S, Vh = batched_svd_full(a._data, threads=threads)
    S = all_with_noise(S, a._data, has_vectors=True)
    (left, right), (rows, columns) = a.legs, a._qdata.T
    return (
        _matrix([left, left.conj()], qtotals[0], U, rows, rows),
        np.concatenate(S),
        _matrix([right.conj(), right], qtotals[1], Vh, columns, columns),
    )


def eigh(threads: int | None, hermitian: bool, a: Any, sort: str | None, UPLO: Any = "L") -> Any:
    require_lapack_blocks(a)
    is_square = a.rank == 2 and a.shape[0] == a.shape[1] and not np.any(a.qtotal)
    if not (hermitian and is_square and UPLO.upper() in ("L", "U")):
        raise DeclinedError("not Hermitian")
    a.legs[0].test_contractible(a.legs[1])
    piped, a = a.as_completely_blocked()
    leg = a.legs[0]
    D, V = batched_eigh_full(a._data, UPLO=UPLO, threads=threads)
    # A sector without a block has the eigenvalue 0, and any basis.
    values = np.zeros(leg.ind_len)
    vectors = npc.diag(1.0, leg, dtype=np.promote_types(a.dtype, np.float64))
    if isinstance(leg, npc.LegPipe):
        vectors.legs[1] = vectors.legs[1].to_LegCharge()
    for sector, d, v in zip(a._qdata[:, 0], D, V, strict=True):
        if sort is not None:
            order = npc.argsort(d, sort)
            d, v = d[order], v.take(order, axis=1)
        values[leg.get_slice(sector)] = d
        vectors._data[sector] = v.astype(vectors.dtype, copy=False)
    return values, vectors.split_legs(0) if piped else vectors


def _svd_vals(a: Any, cutoff: float | None, threads: int | None) -> Any:
    spectra = batched_svd_vals(a._data, threads=threads)
    S = np.concatenate(all_with_noise(spectra, a._data, has_vectors=False))
    return None, _not_empty(S if cutoff is None else S[cutoff < S]), None


def qr(
    threads: int | None,
    a: Any,
    mode: str = "reduced",
    inner_labels: Any = (None, None),
    cutoff: float | None = None,
    pos_diag_R: bool = False,  # ours always is
    qtotal_Q: Any = None,
    inner_qconj: int = 1,
) -> Any:
    """The new leg has the sectors of the first that hold a block, in their order."""
    require_lapack_blocks(a)
    if a.rank != 2 or mode != "reduced" or cutoff is not None:
        raise DeclinedError("another mode, or a cutoff")
    labels, qconj = inner_labels, inner_qconj
    outer = a.get_leg_labels()
    piped, a = a.as_completely_blocked()
    order = a._qdata[:, 0].argsort()
    (rows, columns), inner = a._qdata[order].T, np.arange(len(order), dtype=np.intp)
    Q, R = batched_qr_compact([a._data[block] for block in order], threads=threads)
    qtotal = a.chinfo.make_valid(qtotal_Q)
    charges = a.chinfo.make_valid(qconj * (a.legs[0].get_charge(rows) - qtotal))
    leg = npc.LegCharge.from_qind(a.chinfo, np.cumsum([0, *map(len, R)]), charges, qconj)
    q = _matrix([a.legs[0], leg.conj()], qtotal, Q, rows, inner)
    r = _matrix([leg, a.legs[1]], a.qtotal - qtotal, R, inner, columns)
    q, r = q.split_legs(0) if 0 in piped else q, r.split_legs(1) if 1 in piped else r
    return q.iset_leg_labels([outer[0], labels[0]]), r.iset_leg_labels([labels[1], outer[1]])
