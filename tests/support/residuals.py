"""The accuracy contract as assertions on one block, in NumPy and in double precision.

A scaled residual is an error in the 1-norm over p ε, with p = max(m, n), and over ‖A‖ where it has
A's unit. Each `check_` function holds its residuals to `THRESHOLD`; `lossy` puts √ε for ε.
"""

import math

import numpy as np

from .kinds import epsilon, widened

THRESHOLD = 50


def norm(matrix):
    return float(np.abs(matrix).sum(axis=0).max(initial=0))


class Yardstick:
    """Measures errors against one block, after a scaling that keeps products in range."""

    def __init__(self, block, lossy=False):
        largest = float(np.maximum(abs(block.real), abs(block.imag)).max(initial=0))
        self.exponent = -math.frexp(largest)[1]
        self.dtype = block.dtype
        self.block = self.scaled(block)
        self.unit = max(*block.shape, 1) * epsilon(block.dtype) ** (0.5 if lossy else 1)
        self.norm = norm(self.block)

    def scaled(self, array):
        half = self.exponent // 2
        return _wide(array) * 2.0**half * 2.0 ** (self.exponent - half)

    def residual(self, difference):
        error = norm(difference)
        if self.norm == 0:
            return 0.0 if error == 0 else math.inf
        return error / self.norm / self.unit

    def orthogonality(self, columns):
        columns = _wide(columns)
        return norm(columns.conj().T @ columns - np.eye(columns.shape[1])) / self.unit

    def expect(self, array, shape, real=False):
        assert array.shape == shape
        assert array.dtype == (np.finfo(self.dtype).dtype if real else self.dtype)


def _wide(array):
    array = np.asarray(array)
    return array.astype(widened(array.dtype), copy=False)


def _hold(**residuals):
    failed = {name: value for name, value in residuals.items() if not value <= THRESHOLD}
    assert not failed, f"scaled residuals above {THRESHOLD}: {failed}"
    return residuals


def check_gauge(columns):
    """The first entry within √ε of each column's largest magnitude is real and positive."""
    if columns.size == 0:
        return
    eps = epsilon(columns.dtype)
    sizes = np.abs(_wide(columns))
    margin = sizes / sizes.max(axis=0) - (1 - math.sqrt(eps))
    # An entry within rounding of the limit may count either way.
    first_sure = (margin >= 8 * eps).argmax(axis=0)
    eligible = (margin >= -8 * eps) & (np.arange(len(columns))[:, None] <= first_sure)
    positive = (columns.real > 0) & (columns.imag == 0)
    assert (eligible & positive).any(axis=0).all(), "the gauge is not fixed"


def _check_descending(values):
    assert (values[:-1] >= values[1:]).all(), "the values are out of order"


def check_svd(block, U, S, Vh, *, full=False, lossy=False):
    stick, (m, n), k = Yardstick(block, lossy), block.shape, min(block.shape)
    stick.expect(U, (m, m if full else k))
    stick.expect(S, (k,), real=True)
    stick.expect(Vh, (n if full else k, n))
    _check_descending(np.append(S, 0))
    return _hold(
        product=stick.residual(stick.block - U[:, :k] * stick.scaled(S) @ Vh[:k]),
        U=stick.orthogonality(U),
        Vh=stick.orthogonality(Vh.conj().T),
    )


def check_singular_values(block, S, *, rank=None, error=None, lossy=False):
    """`S` holds the `rank` largest values, by default all, and `error` is the norm of the rest."""
    stick = Yardstick(block, lossy)
    _check_descending(np.append(S, 0))
    return _check_leading(stick, np.linalg.svd(stick.block, compute_uv=False), S, rank, error)


def _check_leading(stick, exact, values, rank, error):
    rank = len(exact) if rank is None else rank
    stick.expect(values, (rank,), real=True)
    if error is not None:
        deviation = abs(stick.scaled(error) - np.linalg.norm(exact[rank:]))
        assert deviation <= THRESHOLD * stick.unit * np.linalg.norm(exact), "error is wrong"
    return _hold(values=stick.residual((stick.scaled(values) - exact[:rank])[None]))


def check_truncated_svd(block, U, S, Vh, *, error=None, lossy=False):
    stick, (m, n), rank = Yardstick(block, lossy), block.shape, len(S)
    stick.expect(U, (m, rank))
    stick.expect(Vh, (rank, n))
    return check_singular_values(block, S, rank=rank, error=error, lossy=lossy) | _hold(
        product=stick.residual(stick.block @ Vh.conj().T - U * stick.scaled(S)),
        U=stick.orthogonality(U),
        Vh=stick.orthogonality(Vh.conj().T),
    )


def check_eigh(block, D, V):
    stick = Yardstick(block)
    stick.expect(D, block.shape[:1], real=True)
    stick.expect(V, block.shape)
    _check_descending(-D)
    return _hold(
        product=stick.residual(stick.block - V * stick.scaled(D) @ V.conj().T),
        V=stick.orthogonality(V),
    )


def check_eigenvalues(block, D):
    stick = Yardstick(block)
    _check_descending(-D)
    return _check_leading(stick, np.linalg.eigvalsh(stick.block), D, None, None)


def check_truncated_eigh(block, D, V, *, error=None):
    stick = Yardstick(block)
    stick.expect(V, (len(block), len(D)))
    return check_singular_values(block, np.abs(D), rank=len(D), error=error) | _hold(
        product=stick.residual(stick.block @ V - V * stick.scaled(D)),
        V=stick.orthogonality(V),
    )


def check_qr(block, Q, R, *, full=False):
    return _check_triangular(block, Q, R, lambda matrix: matrix, full)


def check_lq(block, L, Q, *, full=False):
    return _check_triangular(block, Q.T, L.T, np.transpose, full)


def _check_triangular(block, Q, R, orient, full):
    stick, (m, n) = Yardstick(block), orient(block).shape
    k = m if full else min(m, n)
    stick.expect(Q, (m, k))
    stick.expect(R, (k, n))
    assert not np.tril(R, -1).any(), "the factor is not triangular"
    assert (R.diagonal().real >= 0).all(), "the diagonal is negative"
    assert not R.diagonal().imag.any(), "the diagonal is not real"
    return _hold(
        product=stick.residual(stick.block - orient(Q @ stick.scaled(R))),
        Q=stick.orthogonality(Q),
    )


def check_left_polar(block, W, P, *, lossy=False):
    stick, (m, n) = Yardstick(block, lossy), block.shape
    stick.expect(W, (m, n))
    stick.expect(P, (n, n))
    assert np.array_equal(P, P.conj().T), "P is not Hermitian"
    # With the product, the first two fix P: it is the root of AᴴA.
    exact = np.linalg.svd(stick.block, compute_uv=False)
    values = np.linalg.eigvalsh(stick.scaled(P))[::-1] - np.pad(exact, (0, n - len(exact)))
    return _hold(
        values=stick.residual(values[None]),
        W=stick.orthogonality(W if m >= n else W.conj().T),
        product=stick.residual(stick.block - W @ stick.scaled(P)),
    )


def check_right_polar(block, P, Wh, *, lossy=False):
    return check_left_polar(block.T, Wh.T, P.T, lossy=lossy)
