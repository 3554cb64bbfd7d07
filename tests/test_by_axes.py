"""Factorizations of a `BlockTensor` as one matrix, against those of the dense matrix."""

import batched_linalg as bl
import numpy as np
import pytest
from support.networks import bell, conserving, dense, filled, on_device, on_host

BOND, SITE = bell(4), {0: 1, 1: 2}
LEGS = [BOND, SITE, SITE, BOND]


def theta_blocks(rng, dtype="float64"):
    """One block is absent, which leaves a hole in its sector."""
    blocks = conserving(rng, LEGS, (1, 1, 1, -1), dtype)
    del blocks[0, 0, 1, 1]
    return blocks


def as_matrix(blocks, legs, axes):
    whole = dense(blocks, legs).transpose([*axes[0], *axes[1]])
    return whole.reshape(np.prod(whole.shape[: len(axes[0])], dtype=int), -1)


def left_matrix(factor, legs):
    whole = factor.to_dense([*legs, factor.legs[-1]])
    return whole.reshape(-1, whole.shape[-1])


def right_matrix(factor, legs):
    whole = factor.to_dense([factor.legs[0], *legs])
    return whole.reshape(len(whole), -1)


def factored(backend, function, blocks, **keywords):
    result = function(on_device(backend, blocks), **keywords)
    if isinstance(result, bl.BlockTensor):
        return on_host(backend, result)
    return [on_host(backend, field) for field in result]


@pytest.mark.parametrize(
    "axes", [([0, 1], [2, 3]), ([3, 1], [0, 2]), ([0, 1, 2], [-1]), ([], [2, 0, 1, 3])]
)
def test_the_factors_make_the_tensor(backend, rng, axes):
    blocks = theta_blocks(rng, "complex128")
    matrix, (rows, columns) = as_matrix(blocks, LEGS, axes), ([LEGS[i] for i in x] for x in axes)
    U, S, Vh = factored(backend, bl.batched_svd_compact, blocks, axes=axes)
    Q, R = factored(backend, bl.batched_qr_compact, blocks, axes=axes)
    L, P = factored(backend, bl.batched_lq_compact, blocks, axes=axes)
    U, Q, L = (left_matrix(x, rows) for x in (U, Q, L))
    Vh, R, P = (right_matrix(x, columns) for x in (Vh, R, P))
    for product in (U * S.to_dense() @ Vh, Q @ R, L @ P):
        np.testing.assert_allclose(product, matrix, atol=1e-13)
    for isometry in (U, Vh.conj().T, Q, P.conj().T):
        np.testing.assert_allclose(isometry.conj().T @ isometry, np.eye(len(Vh)), atol=1e-13)
    values = factored(backend, bl.batched_svd_vals, blocks, axes=axes)
    expected = np.linalg.svd(matrix, compute_uv=False)[: len(Vh)]
    np.testing.assert_allclose(np.sort(values.data)[::-1], expected, atol=1e-13)


@pytest.mark.parametrize("padded", [False, True])
def test_a_truncation_is_the_best_of_its_rank(backend, rng, padded):
    blocks, axes = theta_blocks(rng), ([0, 1], [2, 3])
    keywords = {"axes": axes, "maxrank": 3, "absorb": "right", "padded": padded}
    U, S, Vh, error = factored(backend, bl.batched_svd_trunc, blocks, **keywords)
    u, s, vh = np.linalg.svd(as_matrix(blocks, LEGS, axes))
    product = bl.batched_einsum("abk,kcd->abcd", U, Vh)
    np.testing.assert_allclose(
        as_matrix(product, LEGS, axes), u[:, :3] * s[:3] @ vh[:3], atol=1e-12
    )
    assert error == pytest.approx(np.linalg.norm(s[3:]))
    sectors = len(bl.batched_svd_vals(bl.BlockTensor(blocks), axes=axes))
    assert (len(S) == sectors) == padded and all(x.size for x in S.values())
    assert {key[-1] for key in U} == {key[0] for key in Vh} == {label for (label,) in S}


def test_sectors_count_as_they_first_appear():
    blocks = {
        ("b", 1): np.full((1, 1), 2.0),
        ("a", 0): np.full((1, 1), 3.0),
        ("c", 1): np.zeros((2, 1)),
    }
    U, S, Vh = bl.batched_svd_compact(bl.BlockTensor(blocks))
    assert {key: x.tolist() for key, x in S.items()} == {(0,): [2], (1,): [3]}
    assert (set(U), set(Vh)) == ({("b", 0), ("c", 0), ("a", 1)}, {(0, 1), (1, 0)})
    assert list(bl.batched_svd_trunc(bl.BlockTensor(blocks), maxrank=1).S) == [(1,)]
    assert [len(x) for x in bl.batched_qr_compact(bl.BlockTensor({}))] == [0, 0]


def test_eigh(backend, rng):
    """Its sectors also join rows that only meet off the diagonal."""
    legs = [BOND, SITE] * 2
    half = filled(rng, legs, lambda x: sum(x[:2]) == sum(x[2:]) and x[0] != x[2], "complex128")
    half = as_matrix(half, legs, ([0, 1], [2, 3]))
    matrix = half + half.conj().T
    blocks = bl.BlockTensor.from_dense(matrix.reshape([sum(x.values()) for x in legs]), legs)
    keywords = {"axes": ([0, 1], [2, 3])}
    D, V = factored(backend, bl.batched_eigh_full, dict(blocks), **keywords)
    V = left_matrix(V, legs[:2])
    np.testing.assert_allclose(V * D.to_dense() @ V.conj().T, matrix, atol=1e-13)
    values = factored(backend, bl.batched_eigh_vals, dict(blocks), **keywords)
    np.testing.assert_allclose(values.data, D.data, atol=1e-13)
    kept, _, _ = factored(backend, bl.batched_eigh_trunc, dict(blocks), maxrank=4, **keywords)
    np.testing.assert_allclose(
        np.sort(abs(kept.data)), np.sort(abs(np.linalg.eigvalsh(matrix)))[-4:]
    )


def test_a_triangle_goes_by_the_order_of_the_labels():
    lower = {(1, 1): np.eye(1), (1, 0): np.full((1, 1), 2.0), (0, 0): np.eye(1)}
    assert bl.batched_eigh_vals(bl.BlockTensor(lower), UPLO="L").data == pytest.approx([-1, 3])


def test_keywords_name_a_sector_by_one_of_its_rows():
    blocks = {(0, 0): np.diag([5.0, 4]), (1, 0): np.zeros((1, 2)), (2, 2): np.diag([3.0, 2])}
    tensor = bl.BlockTensor(blocks)

    def kept(**rule):
        return np.round(bl.batched_svd_trunc(tensor, **rule).S.data).tolist()

    assert kept(maxrank=3, weights={(1,): 3, (2,): 1, (9,): 7}) == [5]
    assert kept(block_maxrank={(0,): 1, (1,): 1, (2,): None}) == [5, 3, 2]
    groups = {(0,): "first", (2,): "second"}
    assert kept(groups=groups, maxrank={"first": 1, "second": 2}) == [5, 3, 2]
    assert kept(groups=groups, block_maxrank={"first": 2, "second": 1}) == [5, 4, 3]
    with pytest.raises(ValueError, match=r"1 for the row \(0,\) and 2 for \(1,\)"):
        kept(weights={(0,): 1, (1,): 2, (2,): 1})
    with pytest.raises(ValueError, match=r"no entry for the row \(2,\)"):
        kept(weights={(0,): 1})


def test_errors(rng):
    tensor = bl.BlockTensor(theta_blocks(rng))
    for axes in (None, ([0, 1], [2]), ([0, 1], [1, 2, 3]), ([0, 4], [1, 2]), 2, ([0], [1], [2, 3])):
        with pytest.raises(ValueError, match="axes must share out the tensor's 4 axes"):
            bl.batched_svd_vals(tensor, axes=axes)
    with pytest.raises(ValueError, match="3 axes and the columns 1"):
        bl.batched_eigh_vals(tensor, axes=([0, 1, 2], [3]))
    with pytest.raises(ValueError, match=r"label 0 has size 4 on axis 0 .* size 1 on axis 2"):
        bl.batched_eigh_vals(tensor, axes=([0, 1], [2, 3]))
    with pytest.raises(TypeError, match="axes goes with a BlockTensor"):
        bl.batched_svd_vals([np.eye(2)], axes=(0, 1))
    with pytest.raises(TypeError, match="out"):
        bl.batched_svd_vals(tensor, axes=([0], [1, 2, 3]), out=tensor)
    bad = bl.BlockTensor({("a", 0): np.eye(1), ("b", 1): np.full((1, 1), np.nan)})
    with pytest.raises(bl.NonFiniteError, match=r"sector 1, which has the row \('b',\), holds NaN"):
        bl.batched_qr_compact(bad)
    assert np.isnan(bl.batched_svd_vals(bad, on_error="nan").data).tolist() == [False, True]
