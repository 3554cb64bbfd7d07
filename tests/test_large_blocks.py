"""Blocks whose reduction pauses, that are folded, or that several threads share."""

import batched_linalg as bl
import numpy as np
import pytest
from support import family
from support.kinds import DTYPES, epsilon

over_dtypes = pytest.mark.parametrize("dtype", DTYPES)


def with_values(rng, values, rows, dtype, hermitian):
    def isometry(m):
        noise = rng.standard_normal((2, m, len(values)))
        return np.linalg.qr(noise[0] + 1j * noise[1] if "complex" in dtype else noise[0])[0]

    V = isometry(len(values))
    if not hermitian:
        return (isometry(rows) * values @ V.conj().T).astype(dtype)
    block = V * (values * rng.choice([-1, 1], len(values))) @ V.conj().T
    return ((block + block.conj().T) / 2).astype(dtype)


SPECTRA = {
    "steep": 0.7 ** np.arange(300),
    "power law": np.arange(1, 301) ** -2.0,
    "triplets": np.repeat(0.4 ** np.arange(100), 3),
    "signal and noise": np.r_[np.linspace(1, 0.5, 12), np.linspace(2e-4, 1e-4, 288)],
    "flat": np.linspace(1, 0.5, 300),
}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("values", SPECTRA.values(), ids=SPECTRA)
@family.over(family.TRUNCATING)
def test_few_values_of_one_block(function, values, dtype, rng):
    block = with_values(rng, values, 330, dtype, function in family.EIGH)
    for limit in ({"maxrank": 12}, {"atol": (values[11] + values[12]) / 2}):
        result = function([block], threads=2, **limit)
        family.check(function, [block], result, errors=[result.error])
        assert result[0][0].shape[-1] == 12
        family.assert_same_bits(function, result, function([block], threads=1, **limit))


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_groups_of_blocks_of_unequal_weight(scale, rng):
    sizes = [(150, 1), (90, 0.3), (64, 1e-9), (5, 1), (120, 1e-3), (100, 2e-3)]
    spectra = [top * 0.8 ** np.arange(side) for side, top in sizes]
    blocks = [
        scale * with_values(rng, spectrum, len(spectrum), "float64", False) for spectrum in spectra
    ]
    limits = {"groups": list("aaaabb"), "maxrank": {"a": 20, "b": None}}
    limits["maxrelerror"] = {"a": None, "b": 1e-4}
    result, expected = (
        bl.batched_svd_trunc(blocks, **limits),
        bl.truncation_ranks(spectra, **limits),
    )
    family.check(bl.batched_svd_trunc, blocks, result)
    assert sum(map(len, result.S[:4])) == 20
    assert list(map(len, result.S[4:])) == expected.ranks[4:]
    assert {key: x / scale for key, x in result.error.items()} == pytest.approx(
        expected.error, 1e-9
    )


def test_kept_values_of_a_graded_block_are_relatively_accurate(rng):
    sizes = 0.6 ** np.arange(200)
    block = sizes[:, None] * rng.standard_normal((200, 200)) * sizes
    U, S, Vh, _ = bl.batched_svd_trunc(block, maxrank=28)
    exact = bl.batched_svd_vals(block, driver="gesvdj")[:28]
    assert exact[-1] < 1e-10 * exact[0]
    assert abs(S / exact - 1).max() < 1e-11
    assert abs(U.T @ block @ Vh.T / np.sqrt(np.outer(S, S)) - np.eye(28)).max() < 1e-10


def test_a_tall_block_takes_a_panel_only_if_it_may_stop_early():
    for limit, kernel in (({"maxrank": 50}, "panel"), ({"rtol": 0.1}, "panel"), ({}, "fold")):
        assert family.kernels(bl.batched_svd_trunc, [(9000, 2200)], "float64", **limit) == {kernel}


@family.over(family.FUNCTIONS)
def test_a_block_of_any_size_has_a_kernel_that_threads_can_share(function):
    for shape in [(2049, 2049), (9000, 9000)] + [(30_000, 3000)] * (function not in family.EIGH):
        assert family.kernels(function, [shape], "complex128") <= {"panel", "fold", "wide"}


THIN = [bl.batched_svd_compact, bl.batched_svd_vals, bl.batched_svd_trunc, bl.batched_qr_compact]


def assert_orthonormal(columns):
    """The contract's unit grows with the long side, which would leave too much room here."""
    wide = columns.astype(complex)
    assert abs(wide.conj().T @ wide - np.eye(wide.shape[1])).max() < 50 * epsilon(columns.dtype)


@over_dtypes
@pytest.mark.parametrize("shape", [(70_001, 1), (140_003, 4), (45_003, 13)], ids=str)
@family.over(THIN)
def test_thin_blocks(function, shape, dtype, rng):
    (block,) = family.blocks_for(function, rng, [shape], dtype)
    assert family.kernels(function, [shape], dtype) == {"fold"}
    result = function([block], threads=2)
    family.check(function, [block], result)
    family.assert_same_bits(function, result, function([np.asfortranarray(block)], threads=1))
    if function is not bl.batched_svd_vals:
        assert_orthonormal(result[0][0])
    wide = bl.batched_lq_compact if function is bl.batched_qr_compact else function
    family.check(wide, [block.T], wide([block.T]))


@pytest.mark.parametrize("columns", [1, 3])
@family.over(THIN)
def test_thin_blocks_that_are_zero_extreme_or_not_finite(function, columns, rng):
    block = rng.standard_normal((40_000, columns))
    deficient = np.repeat(block[:, :1], columns, 1) * (np.arange(40_000) > 39_990)[:, None]
    blocks = [0 * block, 1e-200 * block, 1e200 * block, deficient]
    family.check(function, blocks, function(blocks))
    for entry in (np.nan, np.inf):
        block[31_000, -1] = entry
        with pytest.raises(bl.NonFiniteError):
            function([block])


@over_dtypes
@pytest.mark.parametrize("shape", [(1, 50), (1, 40_003), (5, 30_001), (37, 2000)], ids=str)
def test_the_qr_of_a_wide_block(shape, dtype, rng):
    function = bl.batched_qr_compact
    (block,) = family.blocks_for(function, rng, [shape], dtype)
    result = function([block], threads=2)
    family.check(function, [block], result)
    family.assert_same_bits(function, result, function([np.asfortranarray(block)], threads=1))
    family.check(bl.batched_lq_full, [block.T], bl.batched_lq_full([block.T]))
    block[0, -1] = np.inf
    with pytest.raises(bl.NonFiniteError, match="NaN or Inf"):
        function([block])


@pytest.mark.parametrize("shape", [(403, 377), (410, 2)], ids=str)
@family.over([bl.batched_svd_full, bl.batched_eigh_full, bl.batched_qr_compact])
def test_threads_share_one_block_without_changing_its_bits(function, shape, rng):
    blocks = family.blocks_for(function, rng, [shape, (3, 3)], "complex128")
    alone = function(blocks, threads=1)
    family.check(function, blocks, alone)
    for _ in range(5):
        family.assert_same_bits(function, alone, function(blocks, threads=4))


@over_dtypes
@family.over([bl.batched_svd_compact, bl.batched_eigh_full])
def test_vectors_that_end_early_in_the_reduced_matrix(function, dtype, rng):
    block = with_values(rng, 0.93 ** np.arange(150), 150, dtype, function in family.EIGH)
    result = function([block])
    family.check(function, [block], result)
    assert_orthonormal(result[1 if function in family.EIGH else 0][0])


@over_dtypes
@pytest.mark.parametrize("shape", [(300, 7), (75, 70), (30, 45)], ids=str)
def test_a_qr_scales_only_where_it_has_to(shape, dtype, rng):
    """A power of two changes no digit, whether or not the block is then scaled back."""
    function = bl.batched_qr_compact
    (block,) = family.blocks_for(function, rng, [shape], dtype)
    (Q,), (R,) = function([block])
    for power in (-0.8, -0.1, 0.1, 0.8):
        factor = 2.0 ** int(power * np.finfo(dtype).maxexp)
        (own_Q,), (own_R,) = function([block * factor])
        np.testing.assert_array_equal(own_Q, Q)
        np.testing.assert_array_equal(own_R, R * factor)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1503, 361), "float32"), ((3001, 110), "float64"), ((75, 11_003), "complex128")],
    ids=str,
)
@family.over([bl.batched_svd_compact, bl.batched_svd_vals])
def test_a_tall_block_beyond_the_cache_starts_with_a_qr(function, shape, dtype, rng):
    blocks = family.blocks_for(function, rng, [shape], dtype)
    assert family.kernels(function, [shape], dtype) == {"fold"}
    result = function(blocks, threads=2)
    family.check(function, blocks, result)
    family.assert_same_bits(function, result, function(blocks, threads=1))
