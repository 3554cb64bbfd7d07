"""Where LAPACK returns noise beyond the rank, the libraries cut and invert as with that noise."""

import numpy as np
import pytest
from batched_linalg import interop
from interop.test_symmray import sr
from interop.test_tenpy import npc, tenpy
from numpy.testing import assert_allclose, assert_array_equal
from support.kinds import normal

# On both sides of where LAPACK and the core stop resolving small values.
SIDES = [24, 40, 65, 200]
BOND = 32


def rank_four(rng, side, dtype=float):
    """Two blocks, which are positive semidefinite."""
    factors = normal(rng, (2, side, 4), dtype)
    return list(factors @ factors.conj().swapaxes(1, 2))


def symmray_matrix(blocks, fermionic=False):
    index = sr.BlockIndex(dict(enumerate(map(len, blocks))))
    sectors = {(charge, charge): block for charge, block in enumerate(blocks)}
    kind = sr.U1FermionicArray if fermionic else sr.U1Array
    return kind((index, index.conj()), charge=0, blocks=sectors)


def tenpy_matrix(blocks):
    charges = np.repeat(range(len(blocks)), list(map(len, blocks)))
    leg = npc.LegCharge.from_qflat(npc.ChargeInfo([1]), charges).bunch()[1]
    remaining = iter(blocks)
    return npc.Array.from_func(lambda _: next(remaining), [leg, leg.conj()], blocks[0].dtype)


def yastn_matrix(blocks, base):
    yastn = pytest.importorskip("yastn")
    a = yastn.Tensor(yastn.make_config(backend=base, sym="U1"), s=(1, -1))
    for charge, block in enumerate(blocks):
        a.set_block(ts=(charge, charge), Ds=block.shape, val=block)
    return a


SYMMRAY_SPLITS = {
    "svd": lambda x: x.svd_truncated(max_bond=BOND, absorb=None),
    "svd, packed": lambda x: x.to_packed().svd_truncated(max_bond=BOND, absorb=None),
    "eigh": lambda x: x.eigh_truncated(max_bond=BOND, absorb=None),
}


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("split", SYMMRAY_SPLITS.values(), ids=SYMMRAY_SPLITS)
def test_symmray_keeps_max_bond(rng, side, dtype, split):
    x = symmray_matrix([*rank_four(rng, side, dtype), np.zeros((3, 3), dtype)])
    with interop.symmray.enabled():
        U, s, Vh = split(x)
    assert s.size == BOND
    rebuilt = (U.multiply_diagonal(s, 1) @ Vh).to_dense()
    atol = 100 * side * np.finfo(dtype).eps
    assert_allclose(rebuilt, x.to_dense()[: 2 * side, : 2 * side], atol=atol)
    assert_allclose(U.to_dense().conj().T @ U.to_dense(), np.eye(BOND), atol=atol)


def test_symmray_keeps_max_bond_of_a_positive_matrix_and_of_projectors(rng):
    projectors = [np.full((side, side), 1 / side) for side in (128, 256)]
    with interop.symmray.enabled():
        for blocks in rank_four(rng, 200), projectors:
            x = symmray_matrix(blocks)
            assert x.svd_truncated(max_bond=BOND + 1)[0].shape[1] == BOND + 1
            assert x.eigh_truncated(max_bond=BOND, positive=True)[0].shape[1] == BOND


def test_equal_sectors_keep_equal_noise(rng):
    x = symmray_matrix(rank_four(rng, 100)[:1] * 2)
    with interop.symmray.enabled():
        _, s, _ = x.svd_truncated(max_bond=BOND - 1, absorb=None)
    assert_array_equal(s.get_block(0), s.get_block(1))
    assert s.size == BOND


@pytest.mark.filterwarnings("ignore:truncation. can't satisfy constraint")
@pytest.mark.parametrize("side", SIDES[1:])
def test_tenpy_can_invert_what_it_keeps(rng, side):
    a = tenpy_matrix(rank_four(rng, side))
    with interop.tenpy.enabled():
        _, S, _, _, _ = tenpy.svd_theta(a, {"chi_max": BOND, "chi_min": BOND})
        assert len(S) == BOND
        assert S.min() > 1e-18
        assert len(npc.svd(a, cutoff=0.0)[1]) == 2 * side
        assert len(npc.svd(a, cutoff=0.0, compute_uv=False)) == 2 * side
        assert len(tenpy.svd_theta(a, {"chi_max": BOND})[1]) == 8


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("base", ["np", "torch"])
def test_yastn_keeps_d_total(rng, side, base):
    a = yastn_matrix(rank_four(rng, side), base)
    with interop.yastn.enabled():
        assert a.svd_with_truncation(D_total=BOND)[1].size == BOND
        assert a.svd_with_truncation(D_total=BOND, tol=1e-14)[1].size == 8
        assert a.eigh_with_truncation((0, 1), which="LM", D_total=BOND)[0].size == BOND
        assert a.svd(compute_uv=False).data.min() > 0


@pytest.mark.parametrize("side", [20, 24, 100])
@pytest.mark.parametrize("rows", [slice(10), slice(0, 20, 2)], ids=["together", "scattered"])
@pytest.mark.parametrize("max_bond", [22, 30, 38])
def test_symmray_cuts_among_the_values_of_empty_rows_as_with_lapack(rng, side, rows, max_bond):
    factors = np.zeros((2, side, 10))
    factors[:, rows] = normal(rng, (2, 10, 10), float)
    x = symmray_matrix(list(factors @ factors.swapaxes(1, 2)))
    for split in [x.eigh_truncated] + [x.svd_truncated] * (side <= 25):
        expected = split(max_bond=max_bond, absorb=None)[1].size
        with interop.symmray.enabled():
            assert split(max_bond=max_bond, absorb=None)[1].size == expected


def padded(rng):
    """Two blocks of side 100, in which only a corner is set."""
    return [np.pad(corner, (0, 96)) for corner in normal(rng, (2, 4, 4), float)]


def test_empty_rows_of_large_blocks_give_symmray_and_tenpy_noise(rng):
    with interop.symmray.enabled(), interop.tenpy.enabled():
        assert symmray_matrix(padded(rng)).svd_truncated(max_bond=BOND)[0].shape[1] == BOND
        for full_matrices in False, True:
            assert npc.svd(tenpy_matrix(padded(rng)), full_matrices)[1].min() > 1e-18


@pytest.mark.parametrize("base", ["np", "torch"])
def test_empty_rows_of_large_blocks_give_yastn_noise(rng, base):
    a = yastn_matrix(padded(rng), base)
    assert a.svd_with_truncation(D_total=BOND)[1].size == BOND
    with interop.yastn.enabled():
        assert a.svd_with_truncation(D_total=BOND)[1].size == BOND


def test_values_keep_their_order_and_accuracy(rng):
    factor = normal(rng, (100, 6), float)
    a = tenpy_matrix([factor * [1, 1, 1, -1, -1, -1] @ factor.T])
    with interop.tenpy.enabled():
        D, S, values = npc.eigh(a)[0], npc.svd(a)[1], npc.svd(a, compute_uv=False)
    expected = np.linalg.eigvalsh(a.to_ndarray())
    assert_array_equal(D, np.sort(D))
    assert_allclose(D, expected, atol=1e-12)
    for found in S, values:
        assert_array_equal(found, np.sort(found)[::-1])
        assert_allclose(found, np.sort(abs(expected))[::-1], atol=1e-12)


def test_zeros_that_lapack_returns_too_stay_zero():
    a = tenpy_matrix([np.diag([2.0, 1e-30, 0, 0]), np.zeros((70, 70))])
    expected = npc.svd(a)[1], npc.svd(a, compute_uv=False)
    with interop.tenpy.enabled():
        assert_allclose((npc.svd(a)[1], npc.svd(a, compute_uv=False)), expected, rtol=1e-14)
        assert np.count_nonzero(npc.eigh(a)[0]) == 2
