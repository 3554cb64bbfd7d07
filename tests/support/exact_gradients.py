"""Blocks and losses whose gradients are known in closed form, for torch and JAX alike.

Each loss is Re sum(conj(W) ∘ X), where X is a product of a block's factors. The derivative of X is
its own adjoint, so `exact` is both the gradient and the tangent of X along W.
"""

import numpy as np

from .kinds import epsilon, gaussian, mirrored, widened, with_eigenvalues, with_spectrum

# Each is `f(index) -> values`.
SPECTRA = {
    "decaying": lambda i: np.exp(-1.0 * i),
    "rank 4": lambda i: np.where(i < 4, 1 - i / 8, 0),
    "multiplets": lambda i: 0.1 ** ((i + 1) // 3),
}
NOISY = ("decaying", "rank 4", "ones")
ABSORBED = ("left", "right", "both")


def block_of(kind, rng, shape, dtype, hermitian=False):
    if kind == "ones":
        return np.ones(shape, dtype)
    values = SPECTRA[kind](np.arange(min(shape)))
    if hermitian:
        return with_eigenvalues(rng, values * rng.choice([1, -1 if kind == "rank 4" else 1]), dtype)
    return with_spectrum(rng, *shape, values, dtype)


def weights_for(rng, block, hermitian=False):
    W = gaussian(rng, *block.shape, block.dtype)
    return mirrored(W) if hermitian else W


def product(name, result, absorbs=False):
    """The product of the factors of the first block, in any array library."""
    factors = [factor[0] for factor in result[: len(result) - name.endswith("trunc")]]
    if name.startswith("eigh"):
        D, V = factors
        return V * D @ V.conj().mT
    if len(factors) == 2 or absorbs:
        return factors[0] @ factors[-1]
    U, S, Vh = factors
    return U[:, : len(S)] * S @ Vh[: len(S)]


def exact(block, W, rank, *, power=1, broadening=None, factors=None, hermitian=False):
    """The derivative along W of the sum of u sᵖ vᴴ over the first `rank` triplets.

    That is Daleckii and Krein's formula, on LAPACK's factors in double precision, or on given
    square `factors`. A `broadening` enters as docs/gradients.md says.
    """
    if factors is not None:
        U, values, Vh = (x.astype(widened(x.dtype)) for x in factors)
    elif hermitian:
        values, U = np.linalg.eigh(block.astype(widened(block.dtype)))
        order = np.argsort(-abs(values))
        U, values, Vh = U[:, order], values[order], U[:, order].conj().T
    else:
        U, values, Vh = np.linalg.svd(block.astype(widened(block.dtype)))
    side, (m, n), c = max(block.shape), block.shape, abs(values).max()
    s, f, slope = np.zeros((3, side))
    s[: len(values)], f[:rank] = values, values[:rank] ** power
    slope[:rank] = power * values[:rank] ** (power - 1)

    def quotient(numerator, x, limit):
        if broadening is not None:
            return numerator * (x / c) / ((x / c) ** 2 + broadening) / c
        is_close = abs(x) <= 1e-9 * abs(s)
        return np.where(is_close, limit, numerator / np.where(is_close, 1, x))

    over_gaps = quotient(f - f[:, None], s - s[:, None], slope)
    np.fill_diagonal(over_gaps, slope)
    over_sums = 0 if hermitian else quotient(f + f[:, None], s + s[:, None], 0)
    M = np.zeros((side, side), U.dtype)
    M[:m, :n] = U.conj().T @ W @ Vh.conj().T
    inner = (over_gaps * (M + M.conj().T) + over_sums * (M - M.conj().T)) / 2
    return U @ inner[:m, :n] @ Vh


def assert_near(actual, expected, label=None):
    """To half of the digits, in the Frobenius norm. One missing term would exceed that."""
    actual = np.asarray(actual)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error <= 2 * epsilon(actual.dtype) ** 0.5, label
