"""`on_error`, `.indices`, `UPLO`, and the sector that holds only rounding noise."""

import pickle

import batched_linalg as bl
import numpy as np
import pytest
from support.family import (
    EIGH,
    FUNCTIONS,
    TRUNCATING,
    WITH_OUT,
    as_result,
    blocks_for,
    check,
    factors,
    over,
    per_block,
)
from support.kinds import DTYPES, epsilon, gaussian, mirrored

DENSITY = np.array([[0.5, 0.25], [0.25, 0.5]])
NOISE = np.array([[2e-18, 1e-17], [-4e-18, 0]])


def spoiled(backend, function, rng, dtype="float64"):
    """Blocks for every kernel, and the positions of those with a fault."""
    blocks = blocks_for(
        function, rng, [(4, 4)] * 8 + [(backend.side(70), 60)] * 2 + [(0, 0)], dtype
    )
    blocks[1][2, 1], blocks[4][0, 0], blocks[8][5, 3] = np.nan, np.inf, np.nan
    blocks[6][:] = np.finfo(dtype).max
    if function in EIGH:
        blocks[3][0, 1] = np.finfo(dtype).max / 100
    return blocks, [1, 3, 4, 6, 8] if function in EIGH else [1, 4, 6, 8]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("driver", ["auto", "host"])
@over(WITH_OUT)
def test_failed_blocks_get_nan_and_the_others_are_right(backend, rng, function, driver, dtype):
    blocks, failed = spoiled(backend, function, rng, dtype)
    result = backend.call(function, blocks, driver=driver, on_error="nan")
    for position, (block, arrays) in enumerate(
        zip(blocks, per_block(function, result), strict=True)
    ):
        if position in failed:
            assert all(array.size and np.isnan(array).all() for array in arrays)
        else:
            check(function, block, as_result(function, arrays))


@over(TRUNCATING)
def test_a_failed_block_keeps_nothing_and_spoils_its_groups_error(backend, rng, function):
    blocks, failed = spoiled(backend, function, rng)
    groups = ["sound" if position in (0, 2) else "mixed" for position in range(len(blocks))]
    result = backend.call(function, blocks, maxrank=5, groups=groups, on_error="nan")
    emptied = [np.zeros((0, 0)) if i in failed else block for i, block in enumerate(blocks)]
    expected = backend.call(function, emptied, maxrank=5, groups=groups)
    assert np.isnan(result.error["mixed"])
    assert result.error["sound"] == pytest.approx(expected.error["sound"])
    for ours, theirs in zip(factors(function, result), factors(function, expected), strict=True):
        assert [x.size for x in ours] == [x.size for x in theirs]
        np.testing.assert_allclose(
            np.concatenate(ours, None), np.concatenate(theirs, None), atol=1e-11
        )


def test_a_stack_with_two_faults(backend):
    stack = np.arange(1.0, 7)[:, None, None] * [[2, 1], [1, 2]]
    stack[1, 0, 0], stack[4, 1, 1] = np.nan, np.inf
    expected = np.array([1, np.nan, 3, 4, np.nan, 6])[:, None] * [1, 3]
    np.testing.assert_allclose(backend.call(bl.batched_eigh_vals, stack, on_error="nan"), expected)
    with pytest.raises(bl.NonFiniteError, match="2 blocks") as raised:
        backend.call(bl.batched_eigh_vals, stack)
    assert raised.value.indices == [(1,), (4,)]


@over(FUNCTIONS)
def test_indices_are_all_blocks_with_that_fault(backend, rng, function):
    blocks = dict(zip("abcdefghijk", spoiled(backend, function, rng)[0], strict=True))
    with pytest.raises(bl.NonFiniteError) as raised:
        backend.call(function, blocks)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.index, error.indices) == ("b", ["b", "e", "g", "i"])


def test_an_error_that_was_pickled_without_indices_has_them():
    stored = (
        b"\x80\x02cbatched_linalg.errors\nNonFiniteError\nX\x03\x00\x00\x00bad\x85R"
        b"}X\x05\x00\x00\x00indexK\x07sb."
    )
    assert pickle.loads(stored).indices == [7]


@pytest.mark.parametrize("keywords", [{"on_error": "ignore"}, {"on_error": None}, {"UPLO": "both"}])
def test_bad_values_of_the_keywords(keywords):
    with pytest.raises(ValueError, match=f"{next(iter(keywords))} must be one of"):
        bl.batched_eigh_full([DENSITY], **keywords)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("uplo", ["L", "U"])
@over(EIGH)
def test_one_triangle_is_read_alone(backend, rng, function, uplo, dtype):
    sides = [3] * 16 + [1, backend.side(70)]
    uppers = [np.triu(gaussian(rng, n, n, dtype)) for n in sides]
    meant = [mirrored(upper) if uplo == "U" else mirrored(upper).T for upper in uppers]
    blocks = [upper + np.tril(np.full_like(upper, np.nan), -1) for upper in uppers]
    blocks = blocks if uplo == "U" else [block.T for block in blocks]
    for driver in backend.drivers(function):
        # Only the CPU has lanes to fill.
        part = slice(None) if backend.platform == "cpu" or driver == "auto" else slice(15, 17)
        check(function, meant[part], backend.call(function, blocks[part], UPLO=uplo, driver=driver))


def test_the_error_for_one_filled_triangle_names_the_cure(backend):
    block = np.array([[5.0, 0], [4, 5]])
    with pytest.raises(bl.NotHermitianError, match="UPLO"):
        backend.call(bl.batched_eigh_vals, block)
    np.testing.assert_allclose(backend.call(bl.batched_eigh_vals, block, UPLO="L"), [1, 9])
    with pytest.raises(bl.NonFiniteError):
        backend.call(bl.batched_eigh_vals, block * [[1, 1], [np.nan, 1]], UPLO="L")


@pytest.mark.parametrize("driver", ["auto", "host"])
def test_a_sector_of_noise_is_accepted(backend, driver):
    D, _, error = backend.call(bl.batched_eigh_trunc, [NOISE, DENSITY], maxrank=2, driver=driver)
    assert len(D[0]) == 0
    np.testing.assert_allclose(D[1], [0.75, 0.25])
    assert error == pytest.approx(np.linalg.norm(NOISE + NOISE.T) / 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [2, 70])
def test_noise_ends_at_fifty_ulps_of_the_groups_largest_entry(backend, side, dtype):
    def noise(ulps):
        return (8 * ulps * epsilon(dtype) * np.eye(backend.side(side), k=1)).astype(dtype)

    large, unusable = np.full((1, 1), -8, dtype), np.full((1, 1), np.inf, dtype)
    with pytest.raises(bl.NotHermitianError) as raised:
        backend.call(bl.batched_eigh_vals, [noise(55), noise(45), large, noise(60), unusable])
    assert raised.value.indices == [0, 3]
    with pytest.raises(bl.NotHermitianError) as raised:
        backend.call(bl.batched_eigh_trunc, [noise(1), large, noise(1)], groups="aab")
    assert raised.value.indices == [2]
