"""TeNPy's factorizations of a matrix with one block per sector."""

from typing import Any

import numpy as np
from tenpy.linalg import np_conserved as npc

from ...eigh import batched_eigh_full
from ...qr import batched_qr_compact
from ...svd import batched_svd_compact, batched_svd_full, batched_svd_vals
from .._noise import all_with_noise


def _not_empty(S: Any) -> Any:
    if len(S) == 0:
        raise RuntimeError("SVD found no singular values")
    return S


def _matrix(legs: Any, qtotal: Any, blocks: Any, rows: Any, columns: Any) -> Any:
    """A TeNPy matrix with `blocks[i]` in sector `(rows[i], columns[i])` of its legs."""
    matrix = npc.Array.__new__(npc.Array)  # The constructor's checks take longer than a small SVD.
    matrix.legs, matrix.chinfo, matrix.dtype = legs, legs[0].chinfo, blocks[0].dtype
    matrix.qtotal, matrix._labels = matrix.chinfo.make_valid(qtotal), [None, None]
    matrix._set_shape()
    matrix._data = blocks
    matrix._qdata = np.column_stack([rows, columns])
    matrix._qdata_sorted = bool((columns[:-1] < columns[1:]).all())
    return matrix


def svd_compact(a: Any, cutoff: float | None, qtotals: Any, qconj: int, threads: int | None) -> Any:
    U, S, Vh = batched_svd_compact(a._data, threads=threads)
    S = all_with_noise(S, a._data, has_vectors=True)
    ranks = [len(s) if cutoff is None else np.count_nonzero(s > cutoff) for s in S]
    kept = _not_empty([block for block, rank in enumerate(ranks) if rank])
    if cutoff is not None or len(kept) < len(ranks):
        U = [U[i][:, : ranks[i]].copy() for i in kept]
        S = [S[i][: ranks[i]] for i in kept]
        Vh = [Vh[i][: ranks[i]] for i in kept]
    rows, columns = a._qdata[kept].T
    inner = np.arange(len(kept), dtype=np.intp)
    charges = a.chinfo.make_valid(qconj * (qtotals[1] - a.legs[1].get_charge(columns)))
    leg = npc.LegCharge.from_qind(a.chinfo, np.cumsum([0, *map(len, S)]), charges, qconj)
    return (
        _matrix([a.legs[0], leg.conj()], qtotals[0], U, rows, inner),
        np.concatenate(S),
        _matrix([leg, a.legs[1]], qtotals[1], Vh, inner, columns),
    )


def svd_full(a: Any, qtotals: Any, threads: int | None) -> Any:
    U, S, Vh = batched_svd_full(a._data, threads=threads)
    S = all_with_noise(S, a._data, has_vectors=True)
    (left, right), (rows, columns) = a.legs, a._qdata.T
    return (
        _matrix([left, left.conj()], qtotals[0], U, rows, rows),
        np.concatenate(S),
        _matrix([right.conj(), right], qtotals[1], Vh, columns, columns),
    )


def eigh(a: Any, sort: str | None, uplo: Any, threads: int | None) -> Any:
    a.legs[0].test_contractible(a.legs[1])
    piped, a = a.as_completely_blocked()
    leg = a.legs[0]
    D, V = batched_eigh_full(a._data, UPLO=uplo, threads=threads)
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


def svd_vals(a: Any, cutoff: float | None, threads: int | None) -> Any:
    spectra = batched_svd_vals(a._data, threads=threads)
    S = np.concatenate(all_with_noise(spectra, a._data, has_vectors=False))
    return None, _not_empty(S if cutoff is None else S[cutoff < S]), None


def qr(a: Any, labels: Any, qtotal: Any, qconj: int, threads: int | None) -> Any:
    """The new leg has the sectors of the first that hold a block, in their order."""
    outer = a.get_leg_labels()
    piped, a = a.as_completely_blocked()
    order = a._qdata[:, 0].argsort()
    (rows, columns), inner = a._qdata[order].T, np.arange(len(order), dtype=np.intp)
    Q, R = batched_qr_compact([a._data[block] for block in order], threads=threads)
    qtotal = a.chinfo.make_valid(qtotal)
    charges = a.chinfo.make_valid(qconj * (a.legs[0].get_charge(rows) - qtotal))
    leg = npc.LegCharge.from_qind(a.chinfo, np.cumsum([0, *map(len, R)]), charges, qconj)
    q = _matrix([a.legs[0], leg.conj()], qtotal, Q, rows, inner)
    r = _matrix([leg, a.legs[1]], a.qtotal - qtotal, R, inner, columns)
    q, r = q.split_legs(0) if 0 in piped else q, r.split_legs(1) if 1 in piped else r
    return q.iset_leg_labels([outer[0], labels[0]]), r.iset_leg_labels([labels[1], outer[1]])
