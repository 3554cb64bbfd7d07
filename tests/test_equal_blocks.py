"""On the CPU, blocks of one call that are equal bit for bit get equal factors."""

import batched_linalg as bl
import numpy as np
import pytest
from support import family
from support.kinds import DTYPES, KINDS, gaussian, mirrored

over_dtypes = pytest.mark.parametrize("dtype", DTYPES)


def assert_equal_factors(function, result, sources):
    """Blocks with one entry in `sources` agree in all the columns that both keep."""
    found = {}
    for source, factors in zip(sources, family.per_block(function, result), strict=True):
        for earlier in found.setdefault(source, [])[-3:]:
            for ours, theirs in zip(factors, earlier, strict=True):
                common = tuple(map(slice, map(min, ours.shape, theirs.shape)))
                assert ours[common].tobytes() == theirs[common].tobytes()
        found[source].append(factors)


def random_block(function, rng, longest, dtype):
    shape = rng.integers(1, longest + 1, 2).tolist()
    if rng.random() < 0.7:
        kind = rng.choice([kind for kind in KINDS if "overflow" not in kind])
        return family.blocks_for(function, rng, [shape], dtype, kind)[0]
    # Zeros of either sign, and rows out of order.
    block = (rng.integers(-1, 2, shape) * rng.choice([-1, 0, 1, 1e-9], shape)).astype(dtype)
    return mirrored(block[: min(shape), : min(shape)]) if function in family.EIGH else block


@over_dtypes
@family.over(family.FUNCTIONS)
def test_copies_among_other_shapes(function, dtype, rng):
    for longest in [4, 9, 20] * 6 + [45]:
        distinct = [random_block(function, rng, longest, dtype) for _ in range(4)]
        sources = rng.integers(0, 4, rng.integers(2, 40))
        blocks = [np.array(distinct[i], order=rng.choice(["C", "F"])) for i in sources]
        assert_equal_factors(function, function(blocks), sources)


@pytest.mark.parametrize("count", [9, 17, 25, 2049, 4097])
@pytest.mark.parametrize("side", [5, 20])
@family.over([bl.batched_svd_compact, bl.batched_eigh_full, bl.batched_qr_compact])
def test_one_more_copy_than_fills_the_lanes(function, side, count, rng):
    blocks = family.blocks_for(function, rng, [(side, side)]) * count
    assert_equal_factors(function, function(blocks), [0] * count)


@over_dtypes
@pytest.mark.parametrize("kind", ["geometric", "repeated", "low rank", "gaussian"])
@pytest.mark.parametrize("shape", [(40, 40), (130, 150), (3000, 40)], ids=str)
@family.over(family.TRUNCATING)
def test_copies_that_keep_different_numbers(function, shape, kind, dtype, rng):
    block, other = family.blocks_for(function, rng, [shape] * 2, dtype, kind)
    blocks, sources = [block, other, np.asfortranarray(block), block], [0, 1, 0, 0]
    rules = [
        {"maxrank": 10},
        {"block_maxrank": [1, 3, 30, 9]},
        {"groups": "aabc", "maxrank": {"a": 3, "b": 0, "c": 37}},
    ]
    for rule in rules:
        result = function(blocks, **rule)
        family.check(function, blocks, result)
        assert_equal_factors(function, result, sources)


@pytest.mark.parametrize("padded", [False, True])
def test_copies_absorb_their_own_groups_values(padded, rng):
    block = gaussian(rng, 70, 80)
    rule = {"groups": "ab", "maxrank": {"a": 2, "b": 9}, "normalize": True, "absorb": "left"}
    L, _, R, _ = bl.batched_svd_trunc([block, block], padded=padded, **rule)
    U, S, Vh = np.linalg.svd(block)
    for left, right, rank in zip(L, R, (2, 9), strict=True):
        expected = U[:, :rank] * S[:rank] @ Vh[:rank] / np.linalg.norm(S[:rank])
        np.testing.assert_allclose(left @ right, expected, atol=1e-13)


def test_a_copy_that_its_group_refuses_spoils_no_other(rng):
    noise = gaussian(rng, 70, 70) * 1e-17
    rule = {"groups": "abb", "block_maxrank": [9, 2, 1], "on_error": "nan"}
    D, V, error = bl.batched_eigh_trunc([noise, noise, np.eye(2)], **rule)
    assert np.isnan(error["a"]) and list(map(len, D)) == [0, 2, 1]
    np.testing.assert_allclose((noise + noise.T) / 2 @ V[1], V[1] * D[1], atol=1e-29)
