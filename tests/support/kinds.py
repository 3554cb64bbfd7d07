"""The table of matrix kinds, after LAPACK's tests. A kind is `f(rng, m, n, dtype) -> matrix`."""

import numpy as np

DTYPES = ("float32", "float64", "complex64", "complex128")


def epsilon(dtype):
    return float(np.finfo(dtype).eps)


def widened(dtype):
    return np.result_type(dtype, np.float64)


def gaussian(rng, m, n, dtype="float64"):
    matrix = rng.standard_normal((m, n))
    if np.dtype(dtype).kind == "c":
        matrix = matrix + 1j * rng.standard_normal((m, n))
    return matrix.astype(dtype)


def isometry(rng, m, k, dtype="float64"):
    return np.linalg.qr(gaussian(rng, m, k, widened(dtype)))[0]


def with_spectrum(rng, m, n, values, dtype="float64"):
    """An m×n matrix with these singular values, and random vectors."""
    left, right = (isometry(rng, side, len(values), dtype) for side in (m, n))
    return (left * values @ right.conj().T).astype(dtype)


def with_eigenvalues(rng, values, dtype="float64"):
    vectors = isometry(rng, len(values), len(values), dtype)
    return mirrored((vectors * values @ vectors.conj().T).astype(dtype))


def mirrored(matrix):
    """The Hermitian matrix with this upper triangle."""
    upper = np.triu(matrix, 1)
    return upper + upper.conj().T + np.diag(matrix.diagonal().real)


# Each is `f(index, k, ε) -> values`.
SPECTRA = {
    "geometric": lambda i, k, eps: eps ** (i / k),
    "steep": lambda i, k, eps: eps ** (3 * i / k),
    "arithmetic": lambda i, k, eps: 1 - i / k,
    "clustered": lambda i, k, eps: 1 - 4 * eps * i,
    "loose clusters": lambda i, k, eps: 0.5 ** (i // 5) * (1 - np.sqrt(eps) * (i % 5)),
    "repeated": lambda i, k, eps: 0.125 ** (i // 4),
    "unitary": lambda i, k, eps: np.ones(k),
    "one large": lambda i, k, eps: np.where(i == 0, 1, eps),
    "one small": lambda i, k, eps: np.where(i == k - 1, eps, 1),
    "low rank": lambda i, k, eps: np.where(i <= k // 3, 1 - i / k, 0),
    # Tails on both sides of any decision on the numerical rank.
    "tail below ε": lambda i, k, eps: np.where(i <= k // 4, 1, eps / 4),
    "tail around ε": lambda i, k, eps: np.where(i <= k // 4, 1, eps * 64.0 ** (1 - 2 * i / k)),
    "tail above ε": lambda i, k, eps: np.where(i <= k // 4, 1, 200 * k * eps),
}


def _spectrum(name, k, dtype):
    return SPECTRA[name](np.arange(k), k, epsilon(dtype))


def _prescribed(name):
    return lambda rng, m, n, dtype: with_spectrum(
        rng, m, n, _spectrum(name, min(m, n), dtype), dtype
    )


def _weighted(weights):
    """The kind that multiplies a Gaussian matrix by `weights(row, column, finfo)`."""

    def kind(rng, m, n, dtype):
        rows, columns = np.indices((m, n))
        factors = weights(rows, columns, np.finfo(dtype))
        return (gaussian(rng, m, n, widened(dtype)) * factors).astype(dtype)

    return kind


def _grading(index, smallest):
    return float(smallest) ** (index / max(index.max(), 1))


def _kahan(rng, m, n, dtype):
    """Column pivoting does not reveal its rank."""
    triangle = np.eye(m, n) - 0.3 * np.triu(np.ones((m, n)), 1)
    return (triangle * 0.91 ** (np.arange(m)[:, None] / 2)).astype(dtype)


def _wilkinson(rng, m, n, dtype):
    """Tridiagonal, with pairs of values that agree to many digits."""
    diagonal = np.abs(np.arange(n) - (min(m, n) - 1) / 2)
    return (np.eye(m, n) * diagonal + np.eye(m, n, 1) + np.eye(m, n, -1)).astype(dtype)


KINDS = {
    "gaussian": gaussian,
    "near overflow": _weighted(lambda i, j, f: f.max / 8 / (i.size**0.5 + 2)),
    "near underflow": _weighted(lambda i, j, f: 8 * float(f.tiny)),
    "zero": lambda rng, m, n, dtype: np.zeros((m, n), dtype),
    **{name: _prescribed(name) for name in SPECTRA},
    "graded rows": _weighted(lambda i, j, f: _grading(i, f.eps**2)),
    "graded columns": _weighted(lambda i, j, f: _grading(j.max() - j, f.eps**2)),
    "graded to underflow": _weighted(lambda i, j, f: _grading(i + j, f.smallest_subnormal)),
    "bidiagonal": _weighted(lambda i, j, f: (j == i) | (j == i + 1)),
    "graded bidiagonal": _weighted(
        lambda i, j, f: ((j == i) | (j == i + 1)) * _grading((7 * (i + j)) % 11, f.eps**2)
    ),
    "singular bidiagonal": _weighted(lambda i, j, f: ((j == i) & (i % 3 != 1)) | (j == i + 1)),
    "nearly diagonal": _weighted(lambda i, j, f: np.where(i == j, 1, f.eps)),
    "zero rows and columns": _weighted(lambda i, j, f: (i % 3 != 0) & (j % 4 != 0)),
    "ones": lambda rng, m, n, dtype: np.ones((m, n), dtype),
    "permutation": lambda rng, m, n, dtype: rng.permutation(np.eye(m, n)).astype(dtype),
    "kahan": _kahan,
    "wilkinson": _wilkinson,
}


def matrix_of_kind(name, rng, m, n, dtype, hermitian=False):
    """A Hermitian one has side min(m, n), and a prescribed spectrum gets random signs."""
    if not hermitian:
        return KINDS[name](rng, m, n, dtype)
    k = min(m, n)
    if name in SPECTRA:
        return with_eigenvalues(rng, _spectrum(name, k, dtype) * rng.choice([-1, 1], k), dtype)
    return mirrored(KINDS[name](rng, k, k, dtype))


def normal(rng, shape, dtype="float64"):
    """`gaussian`, with any number of axes."""
    return gaussian(rng, 1, int(np.prod(shape)), dtype).reshape(shape)
