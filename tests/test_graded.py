"""Where LAPACK resolves the small values of a graded block and their vectors, so does `auto`."""

import batched_linalg as bl
import mpmath
import numpy as np
import pytest
import scipy.linalg
from support.kinds import DTYPES, epsilon, gaussian, mirrored, widened

alone_and_on_lanes = pytest.mark.parametrize("count", [1, 16])
SCALES = {
    "down": lambda rng, scales: scales,
    "up": lambda rng, scales: scales[::-1],
    "shuffled": lambda rng, scales: rng.permutation(scales),
    "flat": lambda rng, scales: np.ones_like(scales),
}


def exact_spectrum(block, hermitian=False):
    with mpmath.workdps(150):
        matrix = mpmath.matrix(block.tolist())
        if hermitian:
            return np.sort([float(x) for x in mpmath.eigh(matrix, eigvals_only=True)])
        return np.sort([float(x) for x in mpmath.svd(matrix, compute_uv=False)])[::-1]


def jacobi_values(block):
    """LAPACK's gejsv, with row pivoting, for real blocks that are too large for mpmath."""
    tall = block if len(block) >= len(block.T) else block.T
    values, _, _, scaling, *_ = scipy.linalg.lapack.dgejsv(tall, 2, 3, 3, jobr=0, jobp=0)
    return values * scaling[0] / scaling[1]


def relative_error(found, exact):
    return abs(np.array(found) / exact - 1).max()


def off_identity(block, U, values, Vh):
    """What CTMRG's projectors need: |S|^(-1/2) Uᴴ A V |S|^(-1/2) is the identity, up to signs."""
    U, Vh, roots = U.astype(np.clongdouble), Vh.astype(np.clongdouble), abs(values) ** -0.5
    inner = U.conj().T @ block @ Vh.conj().T * roots * roots[:, None]
    return abs(inner - np.diag(np.sign(values))).max()


def graded(rng, dtype, rows, columns, decades):
    """A Gaussian matrix whose `rows` and `columns`, each an order and a count, are scaled."""
    left, right = (
        SCALES[kind](rng, np.logspace(0, -decades, side)) for kind, side in (rows, columns)
    )
    balanced = gaussian(rng, len(left), len(right), widened(dtype))
    return (left[:, None] * balanced * right).astype(dtype)


@alone_and_on_lanes
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n"), [(7, 7), (5, 8)])
@pytest.mark.parametrize(
    ("rows", "columns"),
    [("down", "down"), ("down", "flat"), ("flat", "down"), ("up", "up"), ("shuffled", "shuffled")],
)
def test_singular_values(rng, rows, columns, m, n, dtype, count):
    eps = epsilon(dtype)
    block = graded(rng, dtype, (rows, m), (columns, n), -1.5 * np.log10(eps))
    exact, blocks = exact_spectrum(block), [block] * count
    lapacks = relative_error(scipy.linalg.svd(block, compute_uv=False), exact)
    # Only a block in the wrong order can defeat LAPACK.
    bound = np.clip(30 * lapacks, 1000 * eps, 1e5 * eps)
    assert relative_error(bl.batched_svd_vals(blocks), exact) <= bound
    assert relative_error(bl.batched_svd_compact(blocks).S, exact) <= bound
    assert relative_error(bl.batched_svd_trunc(blocks).S, exact) <= bound


@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("decades", [1, 2, 3.5, 7])
def test_the_vectors_make_projectors(rng, decades, count):
    blocks = np.stack([graded(rng, "float64", *[("down", 24)] * 2, decades) for _ in range(count)])
    U, S, Vh = bl.batched_svd_compact(blocks)
    ours = map(off_identity, blocks, U[..., :20], S[:, :20], Vh[:, :20])
    U, S, Vh = np.linalg.svd(blocks)
    lapacks = map(off_identity, blocks, U[..., :20], S[:, :20], Vh[:, :20])
    assert max(ours) <= max(10 * max(lapacks), 1e-13)


@alone_and_on_lanes
@pytest.mark.parametrize("side", [25, 60])
def test_blocks_far_beyond_their_numerical_rank(rng, side, count):
    block = graded(rng, "float64", *[("down", side)] * 2, 20)
    assert relative_error(bl.batched_svd_compact([block] * count).S, jacobi_values(block)) <= 1e-10


def test_the_values_alone_are_resolved_at_any_side(rng):
    block = graded(rng, "float64", *[("down", 150)] * 2, 20)
    assert relative_error(bl.batched_svd_vals(block), jacobi_values(block)) <= 1e-9


@alone_and_on_lanes
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bidiagonal_block_in_any_order(rng, dtype, count):
    """Its entries always determine its values, here down to where their squares underflow."""
    for decades in np.log10(np.finfo(dtype).tiny) * np.array([0.02, 0.1, 0.2]):
        block = np.triu(np.tril(10 ** rng.uniform(decades, 0, (6, 6)), 1)).astype(dtype)
        exact = exact_spectrum(block)
        found = np.array(bl.batched_svd_compact([block] * count).S)
        normal = exact > np.finfo(dtype).tiny / epsilon(dtype)
        assert relative_error(found[:, normal], exact[normal]) <= 200 * epsilon(dtype)


@alone_and_on_lanes
def test_single_precision(count):
    i, j = np.indices((10, 10))
    block = (4.0 ** -(i + j) * (1 + np.eye(10) + np.tri(10))).astype("float32")
    found = np.array(bl.batched_svd_compact([block] * count).S)[:, -4:]
    assert relative_error(found, [1.19669e-7, 7.46468e-9, 4.65880e-10, 2.88883e-11]) <= 1e-5


@alone_and_on_lanes
def test_a_density_matrix(count):
    i, j = np.indices((10, 10))
    found = np.array(bl.batched_eigh_full([16.0 ** -(i + j) * (1 + np.eye(10))] * count).D)[:, :3]
    assert relative_error(found, [2.32925e-22, 6.02329e-20, 1.56123e-17]) <= 1e-5


@alone_and_on_lanes
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("order", ["down", "up", "shuffled"])
@pytest.mark.parametrize(("side", "depth"), [(5, 1.5), (16, 0.45)])
def test_eigenvalues_of_both_signs(rng, side, depth, order, dtype, count):
    eps = epsilon(dtype)
    balanced = 0.05 * gaussian(rng, side, side, dtype) + np.diag(rng.choice([-1, 1], side))
    scales = SCALES[order](rng, np.geomspace(1, eps**depth, side))
    block = mirrored((scales[:, None] * balanced * scales).astype(dtype))
    exact, blocks = exact_spectrum(block, hermitian=True), [block] * count
    D, V = bl.batched_eigh_full(blocks)
    assert relative_error(D, exact) <= 2000 * eps
    assert relative_error(bl.batched_eigh_vals(blocks), exact) <= 2000 * eps
    if depth < 1:
        assert off_identity(block, V[-1], D[-1], V[-1].conj().T) <= 2000 * eps


@alone_and_on_lanes
def test_a_banded_block_that_grows_along_its_diagonal(rng, count):
    """LAPACK resolves it from the upper triangle."""
    balanced = np.triu(np.tril(0.1 * gaussian(rng, 10, 10), 2)) + np.eye(10)
    scales = np.logspace(-10, 0, 10)
    block = mirrored(scales[:, None] * balanced * scales)
    found = bl.batched_eigh_full([np.triu(block)] * count, UPLO="U").D
    assert relative_error(found, exact_spectrum(block, hermitian=True)) <= 1e-12


@alone_and_on_lanes
@pytest.mark.parametrize("dtype", DTYPES)
def test_qr_of_columns_whose_squares_underflow(rng, dtype, count):
    balanced = gaussian(rng, 6, 4, dtype)
    scales = 2.0 ** (np.finfo(dtype).minexp * np.array([0, 1, 2, 3]) // 4)
    Q, R = bl.batched_qr_compact([(balanced * scales).astype(dtype)] * count)
    assert abs(Q[-1] @ (R[-1] / scales) - balanced).max() <= 50 * epsilon(dtype)
