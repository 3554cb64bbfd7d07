"""Matrices made to break shortcuts, like those of julia/test/HostileMatrices.jl."""

import numpy as np

from .kinds import epsilon, mirrored


def _palette(rng, dtype):
    """A few entries that are equal, tiny, zero, subnormal or a few ε apart."""
    eps, limits = epsilon(dtype), np.finfo(dtype)
    sizes = [1, 1, 2, 0, eps**0.5, eps / 2, eps, 5 * eps, 50 * eps, eps**2, limits.tiny / 8]
    count = rng.integers(1, 5)
    return rng.choice(sizes, count) * (1 + eps * rng.choice([0, 0, 1, 5, 700], count))


def hostile_matrix(rng, m, n, dtype, hermitian):
    """Diagonal, bidiagonal, tridiagonal or block-diagonal, and a third of them permuted."""
    i, j = np.indices((m, n))
    patterns = [i != i, j == i + 1, j == i + 1, abs(i - j) == 1, i // 3 == j // 3]
    beside = _palette(rng, dtype) if rng.random() < 0.5 else epsilon(dtype) * np.array([1, 4, 45])
    phases = [1, -1, 1j] if np.dtype(dtype).kind == "c" else [1, 1, -1]
    matrix = rng.choice(beside, (m, n)) * patterns[rng.integers(len(patterns))]
    matrix = np.where(i == j, rng.choice(_palette(rng, dtype), (m, n)), matrix)
    matrix = (matrix * rng.choice(phases, (m, n))).astype(dtype)
    # The contract presumes that the largest entry is a normal number.
    matrix.flat[rng.integers(min(m, n)) * (n + 1)] = 1
    matrix = mirrored(matrix) if hermitian else matrix
    if rng.random() < 1 / 3:
        rows = rng.permutation(m)
        matrix = matrix[rows][:, rows if hermitian else rng.permutation(n)]
    return matrix
