"""Beyond the contract's threshold: typical errors, Jacobi's small values, and the gauge."""

import batched_linalg as bl
import mpmath
import numpy as np
import pytest
import scipy.linalg
from support.family import EIGH, GAUGED, blocks_for, check, over
from support.kinds import DTYPES, epsilon, gaussian, widened


def lapack_qr(block):
    Q, R = scipy.linalg.qr(block, mode="economic")
    signs = np.copysign(1, R.diagonal().real)
    return Q * signs, R * signs[:, None]


# SciPy, because NumPy would compute single precision in double.
LAPACK = {
    bl.batched_svd_compact: lambda block: scipy.linalg.svd(block, full_matrices=False),
    bl.batched_eigh_full: lambda block: scipy.linalg.eigh(block, driver="evd"),
    bl.batched_qr_compact: lapack_qr,
}


@over(LAPACK)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["gaussian", "geometric"])
def test_typical_errors_are_within_twice_lapacks(rng, function, dtype, kind):
    ratios = {}
    for shape, count in [
        ((4, 4), 32),
        ((12, 10), 16),
        ((28, 32), 16),
        ((60, 60), 3),
        ((130, 140), 20),
    ]:
        blocks = blocks_for(function, rng, [shape] * count, dtype, kind)
        ours = check(function, blocks, function(blocks))
        reference = tuple(zip(*map(LAPACK[function], blocks), strict=True))
        theirs = check(function, blocks, reference, gauged=False)
        for name in ours[0]:
            ratios[shape, name] = sum(x[name] for x in ours) / sum(x[name] for x in theirs)
    assert {case: ratio for case, ratio in ratios.items() if ratio > 2} == {}


def exact_values(block, digits):
    with mpmath.workdps(digits):
        values = mpmath.svd(mpmath.matrix(block.tolist()), compute_uv=False)
        return np.sort([float(value) for value in values])[::-1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("span", ["below ε", "whole range"])
@pytest.mark.parametrize(("m", "n"), [(6, 6), (9, 4)])
def test_gesvdj_gives_every_value_to_relative_accuracy(rng, dtype, span, m, n):
    limits = np.finfo(dtype)
    decades = -3 * np.log10(limits.eps) if span == "below ε" else 1.9 * np.log10(limits.max)
    scales = rng.permutation(10 ** np.linspace(-float(decades) / 2, float(decades) / 2, n))
    balanced = gaussian(rng, m, n, widened(dtype))
    balanced /= np.linalg.norm(balanced, axis=0)
    block = (balanced * scales).astype(dtype)
    exact = exact_values(block, int(decades) + 40)
    bound = 50 * m * epsilon(dtype) * np.linalg.cond(balanced)
    blocks = [block] * 8 + [block.T] * (m > n)
    for found in (
        bl.batched_svd_compact(blocks, driver="gesvdj").S,
        bl.batched_svd_vals(blocks, driver="jacobi"),
        bl.batched_svd_trunc(blocks, driver="gesvdj").S,
    ):
        assert abs(np.array(found) / exact - 1).max() <= bound


@over(GAUGED)
@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_noise_does_not_flip_the_gauge(backend, rng, function, dtype):
    """All entries of all vectors tie in magnitude, so noise decides which is the largest."""
    vectors = scipy.linalg.hadamard(4) / 2
    block = vectors * [4, 3, 2, 1] @ vectors.T
    noises = blocks_for(function, rng, [(4, 4)] * 8, dtype)
    blocks = [(block + 8 * epsilon(dtype) * noise).astype(dtype) for noise in noises]
    for found in backend.call(function, blocks)[function in EIGH]:
        np.testing.assert_allclose(found[0], 0.5, atol=1e-4)


@over(GAUGED)
def test_without_fix_gauge_the_contract_holds(backend, rng, function):
    blocks = blocks_for(function, rng, [(4, 6)] * 4 + [(backend.side(70), 30)], "complex128")
    check(function, blocks, backend.call(function, blocks, fix_gauge=False), gauged=False)


@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize("side", [1, 2, 3, 9, 70])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_diagonal_block_keeps_its_values_exactly(rng, dtype, side, count):
    """Ties across blocks, and limits that equal a value, then fall as they would on paper."""
    diagonal = rng.standard_normal(side).astype(np.finfo(dtype).dtype)
    blocks = [np.diag(diagonal).astype(dtype)] * count
    assert (np.sort(abs(diagonal))[::-1] == bl.batched_svd_compact(blocks).S).all()
    assert (np.sort(diagonal) == bl.batched_eigh_full(blocks).D).all()
