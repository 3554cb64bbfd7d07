"""TeNPy's blockwise SVD and eigh, in one batch per tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np

from .. import batched_eigh_full, batched_svd_compact, batched_svd_full, batched_svd_vals
from ._hooks import Release, replaced

__all__ = ["enabled"]

_RELEASE = Release("TeNPy", "1.1", "run `pip install 'physics-tenpy==1.1.*'`")


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[None]:
    """Within this context, `np_conserved.svd` and `eigh` factor all blocks in one call.

    So does everything built on them, in all threads of the process. TeNPy still truncates.

    Raises:
        SetupError: This version of TeNPy is unknown to the adapter.
    """
    import tenpy
    from tenpy.linalg import np_conserved as npc

    _RELEASE.check_version(tenpy.__version__)
    own_svd = _RELEASE.hook(
        npc, "_svd_worker", "a full_matrices compute_uv overwrite_a cutoff qtotal_LR inner_qconj"
    )
    own_eig = _RELEASE.hook(npc, "_eig_worker", "hermitian a sort UPLO")

    @wraps(own_svd)
    def svd_worker(
        a: Any,
        full_matrices: bool,
        compute_uv: bool,
        overwrite_a: bool,
        cutoff: float | None,
        qtotal_LR: Any,
        inner_qconj: int,
    ) -> Any:
        if not _is_ours(a):
            return own_svd(
                a, full_matrices, compute_uv, overwrite_a, cutoff, qtotal_LR, inner_qconj
            )
        if full_matrices:
            return _svd_full(npc, a, qtotal_LR, threads)
        if compute_uv:
            return _svd_compact(npc, a, cutoff, qtotal_LR, inner_qconj, threads)
        S = np.concatenate(batched_svd_vals(a._data, threads=threads))
        return None, _not_empty(S if cutoff is None else S[cutoff < S]), None

    @wraps(own_eig)
    def eig_worker(hermitian: bool, a: Any, sort: str | None, UPLO: str = "L") -> Any:
        # TeNPy's own worker also raises its own errors.
        square = a.rank == 2 and a.shape[0] == a.shape[1] and not np.any(a.qtotal)
        if hermitian and square and _is_ours(a) and UPLO.upper() in ("L", "U"):
            return _eigh(npc, a, sort, UPLO, threads)
        return own_eig(hermitian, a, sort, UPLO)

    with replaced(npc, "_svd_worker", svd_worker), replaced(npc, "_eig_worker", eig_worker):
        yield


def _is_ours(a: Any) -> bool:
    return a.dtype.char in "fdFD" and len(a._data) > 0


def _not_empty(S: Any) -> Any:
    if len(S) == 0:
        raise RuntimeError("SVD found no singular values")
    return S


def _matrix(npc: Any, legs: Any, qtotal: Any, blocks: Any, rows: Any, columns: Any) -> Any:
    """A TeNPy matrix with `blocks[i]` in sector `(rows[i], columns[i])` of its legs."""
    matrix = npc.Array(legs, blocks[0].dtype, qtotal)
    matrix._data = blocks
    matrix._qdata = np.column_stack([rows, columns])
    matrix._qdata_sorted = bool((columns[:-1] < columns[1:]).all())
    return matrix


def _svd_compact(
    npc: Any, a: Any, cutoff: float | None, qtotals: Any, qconj: int, threads: int | None
) -> Any:
    U, S, Vh = batched_svd_compact(a._data, threads=threads)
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
        _matrix(npc, [a.legs[0], leg.conj()], qtotals[0], U, rows, inner),
        np.concatenate(S),
        _matrix(npc, [leg, a.legs[1]], qtotals[1], Vh, inner, columns),
    )


def _svd_full(npc: Any, a: Any, qtotals: Any, threads: int | None) -> Any:
    U, S, Vh = batched_svd_full(a._data, threads=threads)
    (left, right), (rows, columns) = a.legs, a._qdata.T
    return (
        _matrix(npc, [left, left.conj()], qtotals[0], U, rows, rows),
        np.concatenate(S),
        _matrix(npc, [right.conj(), right], qtotals[1], Vh, columns, columns),
    )


def _eigh(npc: Any, a: Any, sort: str | None, uplo: Any, threads: int | None) -> Any:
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
