"""Small inputs on which other libraries have failed, with the right answers."""

from math import sqrt

import batched_linalg as bl
import numpy as np
import pytest
from scipy.linalg import hadamard
from support.family import EIGH, check, over

SVD = bl.batched_svd_compact


def hold_values(backend, blocks, expected):
    """Every exact driver gives these values to a few ε of the largest, and good vectors."""
    for driver in backend.drivers(SVD):
        # cuSOLVER's gesvdj was 39 ε off on repeated values, which the contract allows.
        ulps = 64 if (backend.platform, driver) == ("cuda", "gesvdj") else 16
        result = backend.call(SVD, blocks, driver=driver)
        check(SVD, blocks, result, lossy=backend.is_lossy(driver))
        if not backend.is_lossy(driver):
            for found, exact in zip(result.S, expected, strict=True):
                bound = ulps * np.finfo(found.dtype).eps * exact[0]
                assert abs(found - exact).max() <= bound, driver


def test_an_infinite_entry_does_not_hang(backend):
    with pytest.raises(bl.NonFiniteError):
        backend.call(SVD, [np.array([[np.inf, 2, 1], [1, 3, 2], [2, 1, 4]])])


@over([SVD, bl.batched_svd_vals])
def test_nan_gives_no_finite_spectrum(backend, function):
    with pytest.raises(bl.NonFiniteError, match="block 1"):
        backend.call(function, [np.diag([2.0, 1]), np.diag([3, np.nan, 2])])


def test_blocks_with_a_zero_side(backend):
    blocks = [np.zeros(shape) for shape in [(3, 0), (0, 2), (0, 0)]]
    shapes = [[x.shape for x in block] for block in zip(*backend.call(SVD, blocks), strict=True)]
    assert shapes == [[(3, 0), (0,), (0, 0)], [(0, 0), (0,), (0, 2)], [(0, 0), (0,), (0, 0)]]
    U, _, Vh = backend.call(bl.batched_svd_full, blocks)
    assert U[0].T @ U[0] == pytest.approx(np.eye(3))
    assert Vh[1].T @ Vh[1] == pytest.approx(np.eye(2))


def test_vectors_of_zero_values_are_orthonormal(backend):
    block = np.array([[1.0, 2, 0], [2, 4, 0], [2, 4, 0], [0, 0, 0]])
    hold_values(backend, [block], [[sqrt(45), 0, 0]])


def test_columns_of_equal_norm_are_rotated(backend):
    hold_values(backend, [np.array([[3.0, 4], [4, 3]]), np.eye(3) + 1], [[7, 1], [4, 1, 1]])
    hold_values(backend, [np.array([[3, 4j], [4, 3j]])], [[7, 1]])


def test_a_steep_and_degenerate_spectrum(backend):
    H, i = hadamard(32), np.arange(32)
    values = 2.0 ** (-6 * (i // 4))
    hold_values(backend, [H * values @ H[:, (5 * i + 3) % 32].T / 32], [values])


@over([SVD, bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_eigh_vals])
@pytest.mark.parametrize("side", [2, 3, 4, 6, 40])
def test_couplings_that_lapacks_dqds_neglects(rng, function, side):
    """Up to 100 ε, which on a small block is more than the contract allows."""
    keywords = {"maxrank": 1} if function is bl.batched_svd_trunc else {}
    for coupling in np.finfo(float).eps * np.arange(3, 300, 3):
        block = np.eye(side) + coupling * np.eye(side, k=1) * rng.uniform(0.7, 1, side)
        block = block + block.T if function in EIGH else block
        check(function, block, function(block, **keywords))


def test_eigh_with_repeated_structure(backend):
    v = np.array([1, 1j, -1, -1j])
    block = 2 * np.eye(4) + np.outer(v, v.conj())
    result = backend.call(bl.batched_eigh_full, block)
    check(bl.batched_eigh_full, block, result)
    np.testing.assert_allclose(result.D, [2, 2, 2, 6], atol=1e-14)
    np.testing.assert_allclose(result.V[:, -1], v / 2, atol=1e-14)


@pytest.mark.parametrize(("dtype", "scales"), [("float64", [1e200, 1e-200]), ("float32", [1e-25])])
def test_squares_that_leave_the_range(backend, dtype, scales):
    blocks = [(scale * np.array([[3, 0], [4, 5]])).astype(dtype) for scale in scales]
    hold_values(backend, blocks, [scale * np.sqrt([45, 5]) for scale in scales])


def test_lazily_conjugated_tensors(backend):
    if backend.library != "torch":
        pytest.skip("only torch has lazy views")
    tensor = backend.to_device(np.array([[1, 2j], [0, 1 + 1j]]))
    expected = np.array([[1, -2j], [0, 1 - 1j]])
    result = backend.fetch(SVD([tensor.conj(), tensor.mH]))
    check(SVD, [expected, expected.T], result)
    np.testing.assert_allclose(result.S, [[2.5887375530780296, 0.54629468355785383]] * 2, 1e-14)


def test_qr_and_lq_with_zero_columns(backend):
    blocks = [np.zeros((3, 2)), np.array([[0.0, 3], [0, 4], [0, 0]])]
    transposes = [block.T for block in blocks]
    qr = backend.call(bl.batched_qr_compact, blocks)
    lq = backend.call(bl.batched_lq_compact, transposes)
    check(bl.batched_qr_compact, blocks, qr)
    check(bl.batched_lq_compact, transposes, lq)
    for first, second in (qr.R, [L.T for L in lq.L]):
        assert not first.any()
        assert np.linalg.norm(second, axis=0) == pytest.approx([0, 5], abs=1e-14)


MULTIPLET = [[1, 0.5], [0.5 * (1 - 1e-15), 0.1]]
WEIGHTED = [[0.6, 0.1], [0.5, 0.2]]
TAIL = [[1, 0.04], [0.03, 0.02]]
TRUNCATIONS = [
    (MULTIPLET, {"maxrank": 2}, [2, 0], sqrt(0.26)),
    (MULTIPLET, {"maxrank": 2, "multiplet_tol": 1e-13}, [1, 0], sqrt(0.51)),
    (MULTIPLET, {"maxrank": 2, "multiplet_tol": 1e-13, "multiplet": "grow"}, [2, 1], 0.1),
    (WEIGHTED, {"maxrank": 4, "weights": [1, 3]}, [1, 1], sqrt(0.13)),
    (WEIGHTED, {"maxrank": 3, "weights": [1, 3]}, [1, 0], sqrt(0.88)),
    (TAIL, {"maxerror": 0.045}, [2, 0], sqrt(0.0013)),
    (TAIL, {"atol": 0.045}, [1, 0], sqrt(0.0029)),
    ([[1, 1e-10]], {"maxrank": 1}, [1], 1e-10),
    *[
        ([[12 * c, 4 * c], [3 * c]], rule, ranks, error * c)
        for c in (1.0, 1e-6)
        for rule, ranks, error in [
            ({"atol": 0.32 * 13 * c}, [1, 0], 5),  # relative to the 2-norm
            ({"rtol": 0.32}, [2, 0], 3),
            ({"rtol": 0.32, "groups": [0, 1]}, [2, 1], 0),
        ]
    ],
]


@pytest.mark.parametrize(("spectra", "rule", "ranks", "error"), TRUNCATIONS)
def test_truncation(backend, spectra, rule, ranks, error):
    blocks = list(map(np.diag, spectra))
    svd = backend.call(bl.batched_svd_trunc, blocks, **rule)
    eigh = backend.call(bl.batched_eigh_trunc, blocks, **rule)
    alone = backend.call(bl.truncation_ranks, list(map(np.array, spectra)), **rule)
    assert list(map(len, svd.S)) == list(map(len, eigh.D)) == alone.ranks == ranks
    # A vendor's driver need not be exact on a diagonal block.
    rounding = 0 if backend.platform == "cpu" else 1e-15 * spectra[0][0]
    for result in (svd, eigh, alone):
        total = sum(result.error.values()) if "groups" in rule else result.error
        assert total == pytest.approx(error, rel=1e-13, abs=rounding)
