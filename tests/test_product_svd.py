"""The truncated SVD of a product, against LAPACK's of the formed one.

julia/test/HostileProducts.jl has the hostile cases.
"""

import functools

import batched_linalg as bl
import numpy as np
import pytest
from support.networks import dense, on_device, on_host

# A block of this side iterates if it keeps about ten values, and a smaller one is formed.
SIDE = 300
TURNS = {"N": lambda x: x, "T": lambda x: x.T, "C": lambda x: x.conj().T}


def isometry(rng, rows, columns, dtype):
    entries = rng.normal(size=(rows, columns, 2)) @ [1, 1j]
    return np.linalg.qr(entries if np.dtype(dtype).kind == "c" else entries.real)[0]


def chain(rng, values, dtype="float64", trans="NNNN"):
    """Oblong factors, whose product has these singular values."""
    count = len(values)
    bases = [isometry(rng, count + i % 3, count, dtype) for i in range(len(trans) + 1)]
    share = values ** (1 / len(trans))
    return [
        TURNS[letter](bases[i] * share @ bases[i + 1].conj().T).astype(dtype)
        for i, letter in enumerate(trans)
    ]


def steep(side, first=1.0):
    return first * 0.45 ** np.arange(side)


def lists(rng, dtype="float64", trans="NNNN"):
    side = SIDE if len(trans) > 1 else 40  # A lone factor never iterates.
    spectra = [steep(side), steep(7, 0.6), steep(side + 9, 0.01), steep(0), steep(1, 1e-9)]
    chains = [chain(rng, values, dtype, trans) for values in spectra]
    return spectra, list(map(list, zip(*chains, strict=True)))


def products(factors, trans="NNNN"):
    return [
        functools.reduce(np.matmul, [TURNS[x](A) for x, A in zip(trans, blocks, strict=True)])
        for blocks in zip(*factors, strict=True)
    ]


def check(result, formed, spectra, **rule):
    exact, eps = bl.truncation_ranks(spectra, **rule), np.finfo(formed[0].dtype).eps
    for M, U, S, Vh, values, rank in zip(formed, *result[:3], spectra, exact.ranks, strict=True):
        close = functools.partial(np.testing.assert_allclose, rtol=0, atol=60 * eps)
        close(S, values[:rank])
        close(M @ Vh.conj().T, U * S)
        close(U.conj().T @ M, S[:, None] * Vh)
        close(U.conj().T @ U, np.eye(rank))
        close(Vh @ Vh.conj().T, np.eye(rank))
    assert exact.error / 2 - 60 * eps <= result.error <= 2 * exact.error + 60 * eps


@pytest.mark.parametrize(
    ("dtype", "trans"),
    [("float64", "NNNN"), ("complex128", "CTNC"), ("float32", "TNTTN"), ("complex64", "C")],
)
def test_it_equals_the_formed_product(backend, rng, dtype, trans):
    spectra, factors = lists(rng, dtype, trans)
    result = backend.call(bl.batched_product_svd_trunc, factors, trans=trans, maxrank=14)
    check(result, products(factors, trans), spectra, maxrank=14)


@pytest.mark.parametrize(
    "rule",
    [
        {"rtol": 1e-4},
        {"atol": 1e-3, "minrank": 30},
        {"block_maxrank": [3, 0, 9, 1, 1]},
        {"maxrank": 12, "weights": [1, 3, 2, 1, 1]},
        {"maxerror": 1e-5},
        {"maxrank": 0},
        {},
    ],
    ids=str,
)
def test_the_rule(rng, rule):
    spectra, factors = lists(rng)
    check(bl.batched_product_svd_trunc(factors, **rule), products(factors), spectra, **rule)


@pytest.mark.parametrize(
    "keywords",
    [
        {"absorb": "inverse", "normalize": True},
        {"padded": True, "absorb": "left"},
        {"groups": list("abbab"), "maxrank": 6},
        {"driver": "gesvd"},
    ],
    ids=str,
)
def test_keywords_act_as_in_the_truncation(backend, rng, keywords):
    _, factors = lists(rng, "complex128")
    keywords = {"maxrank": 9} | keywords
    ours = backend.call(bl.batched_product_svd_trunc, factors, **keywords)
    theirs = bl.batched_svd_trunc(products(factors), **keywords)
    for found, expected in zip(ours[:3], theirs[:3], strict=True):
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-9, strict=True)
    assert ours.error == pytest.approx(theirs.error, rel=0.5)


@pytest.mark.parametrize(("side", "dtype"), [(30, "complex128"), (420, "float64")])
@pytest.mark.parametrize("order", [1, -1])
def test_small_values_are_resolved_where_the_factors_share_them(backend, rng, side, dtype, order):
    """The formed product would give the last, 1e-13, to three digits."""
    values = 0.1 ** np.arange(side)
    factors = [[A] for A in chain(rng, values, dtype)[::order]]
    trans = "NNNN" if order == 1 else "CCCC"
    _, (S,), _, _ = backend.call(bl.batched_product_svd_trunc, factors, trans=trans, maxrank=14)
    np.testing.assert_allclose(S, values[:14], rtol=1e-10)


def test_every_container(rng):
    factors = [
        np.stack(x) for x in zip(*(chain(rng, steep(SIDE, s)) for s in (1, 0.3)), strict=True)
    ]
    truncate = functools.partial(bl.batched_product_svd_trunc, maxrank=9)
    expected = truncate(list(map(list, factors)))
    keyed = [{"a": A, "b": B} for A, B in factors]
    keyed[1] = {"c": np.eye(2), "b": keyed[1]["b"], "a": keyed[1]["a"]}
    gapped = [bl.Packed(np.append(0, x), [x.shape[1:]] * 2, [1, 1 + x[0].size]) for x in factors]
    for given in (factors, keyed, gapped, map(iter, factors), [gapped[0], *map(list, factors[1:])]):
        for found, wanted in zip(truncate(given)[:3], expected, strict=False):
            for a, b in zip(found.values() if given is keyed else found, wanted, strict=True):
                np.testing.assert_array_equal(a, b)
    assert truncate(factors, padded=True).U.shape == (2, SIDE, 9)
    assert truncate([x[0] for x in factors]).S.shape == (9,)
    assert truncate([[], []]) == ([], [], [], 0)
    assert truncate([[[[2]]], [np.float32([[3]])]]).S == [6]


def test_equal_blocks_get_equal_bits_and_bits_repeat(rng):
    first, other = chain(rng, steep(SIDE)), chain(rng, steep(SIDE))
    factors = [[A, B, np.asfortranarray(A)] for A, B in zip(first, other, strict=True)]
    results = [bl.batched_product_svd_trunc(factors, maxrank=12, threads=n) for n in (1, 2, 1)]
    for result in results:
        np.testing.assert_equal(result, results[0])
        for field in result[:3]:
            np.testing.assert_array_equal(field[0], field[2])


@pytest.mark.parametrize("side", [5, SIDE])
def test_the_factors_scales_do_not_matter(rng, side):
    factors = [[A] for A in chain(rng, steep(side))]
    scaled = [[np.ldexp(A, n)] for (A,), n in zip(factors, (-1000, -900, 900, 1000), strict=True)]
    result = bl.batched_product_svd_trunc(scaled, maxrank=4)
    check(result, products(factors), [steep(side)], maxrank=4)
    with pytest.raises(bl.NonFiniteError, match=r"block 0.*overflow"):
        bl.batched_product_svd_trunc([*factors[:2], *scaled[2:]], maxrank=4)


@pytest.mark.parametrize("block", [0, 1])
def test_a_block_with_nan_is_named(backend, rng, block):
    _, factors = lists(rng)
    factors[2][block][3, 1] = np.nan
    with pytest.raises(bl.NonFiniteError, match=f"block {block}"):
        backend.call(bl.batched_product_svd_trunc, factors, maxrank=9)
    result = backend.call(bl.batched_product_svd_trunc, factors, maxrank=9, on_error="nan")
    assert np.isnan(result.error) and sum(map(len, result.S)) == 9 and not len(result.S[block])


@pytest.mark.parametrize(
    ("factors", "keywords", "kind", "message"),
    [
        ([], {}, ValueError, "factors is empty"),
        ({"a": np.eye(2)}, {}, TypeError, "list of containers"),
        ([[np.eye(2)], [np.eye(2)] * 2], {}, ValueError, "factor 1 has 2 blocks"),
        ([[np.eye(2)], [np.eye(3)]], {}, ValueError, "block 0 do not fit together"),
        ([[np.eye(2)], [np.ones(2)], [np.eye(2)]], {}, ValueError, "block 0 of factor 1"),
        ([[np.eye(2)], {0: np.eye(2)}], {}, TypeError, "different kinds"),
        ([[np.eye(2)]] * 2, {"trans": "N"}, ValueError, "a letter for each of the 2"),
        ([[np.eye(2)]] * 2, {"trans": "NX"}, ValueError, "letter of trans"),
        ([[np.eye(2)]] * 2, {"max_rank": 1}, TypeError, "max_rank"),
        ([bl.BlockTensor({(0, 0): np.eye(2)}), {}], {}, TypeError, "factor 1 is no BlockTensor"),
        ([bl.BlockTensor({(0,): np.ones(2)})], {}, ValueError, "factor 0 has 1 axes"),
    ],
)
def test_bad_input(factors, keywords, kind, message):
    with pytest.raises(kind, match=message):
        bl.batched_product_svd_trunc(factors, **keywords)


@pytest.mark.parametrize("seed", range(12))
def test_block_tensors_count_as_whole_matrices(backend, seed):
    rng = np.random.default_rng(seed)
    trans = "".join(rng.choice(list(TURNS), 1 + seed % 4))
    legs = [{label: int(rng.integers(1, 4)) for label in "abcd"} for _ in range(len(trans) + 1)]
    tensors, product = [], np.eye(sum(legs[0].values()))
    for position, letter in enumerate(trans):
        rows, columns = legs[position : position + 2][:: 1 if letter == "N" else -1]
        keys = [(i, j) for i in rows for j in columns if rng.random() < 0.2 or i == j == "c"]
        blocks = {(i, j): rng.normal(size=(rows[i], columns[j], 2)) @ [1, 1j] for i, j in keys}
        tensors.append(on_device(backend, blocks))
        product = product @ TURNS[letter](dense(blocks, [rows, columns]))
    result = bl.batched_product_svd_trunc(tensors, trans=trans, maxrank=3)
    U, S, Vh = (on_host(backend, field) for field in result[:3])
    found = U.to_dense([legs[0], S.legs[0]]) * S.to_dense() @ Vh.to_dense([S.legs[0], legs[-1]])
    u, s, vh = np.linalg.svd(product)
    np.testing.assert_allclose(found, u[:, :3] * s[:3] @ vh[:3], atol=1e-12 * s[0])


def test_block_tensors_take_keywords_by_row_and_may_not_meet():
    A = bl.BlockTensor({("p", 0): np.diag([4.0, 2]), ("q", 1): np.diag([3.0, 1])})
    weights = {("p",): 1, ("q",): 3}
    _, S, _, _ = bl.batched_product_svd_trunc([A, A], trans="NT", maxrank=4, weights=weights)
    assert S.data.tolist() == [16, 9]
    U, S, Vh, error = bl.batched_product_svd_trunc([A, A], maxrank=4)
    assert len(U) == len(S) == len(Vh) == error == 0
    with pytest.raises(ValueError, match="label 0 has size 2 on axis 1 of factor 0, but size 3"):
        bl.batched_product_svd_trunc([A, bl.BlockTensor({(0, 0): np.eye(3)})])
