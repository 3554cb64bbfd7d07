"""The rule against a reference, and the truncated factorizations against the rule."""

import math
import random

import batched_linalg as bl
import numpy as np
import pytest
from support.family import EIGH, TRUNCATING, blocks_for, check, over
from support.kinds import DTYPES, epsilon, with_eigenvalues, with_spectrum
from support.rule import reference_ranks

PER_GROUP = ("maxrank", "atol", "rtol", "maxerror", "maxrelerror", "minrank", "multiplet_tol")


def random_case(seed):
    """Spectra with ties, zeros and empty blocks, and limits that often fall exactly on a value."""
    draw = random.Random(seed)
    count = draw.randrange(6)
    spectra = [[draw.randrange(-3, 9) / 8 for _ in range(draw.randrange(6))] for _ in range(count)]
    options = {
        "maxrank": [*range(12), 4.5],
        "atol": [0, 0.125, 0.3, 0.5, 2],
        "rtol": [0, 0.25, 0.5, 1],
        "maxerror": [0, 0.125, 0.5, 0.625, 1, 9],
        "maxrelerror": [0, 0.125, 0.37123, 0.5, 1],
        "minrank": range(8),
        "block_maxrank": [0, 2, *[[draw.choice([0, 1, 3, None]) for _ in spectra]] * 2],
        "weights": [[draw.choice([0.5, 1, 1.5, 3]) for _ in spectra]],
        "multiplet_tol": [0, 0.125, 0.25, 1],
        "multiplet": ["grow"],
        "groups": [[draw.choice("ab") for _ in spectra]],
    }
    rule = {name: draw.choice(values) for name, values in options.items() if draw.random() < 0.4}
    if "groups" in rule and draw.random() < 0.5:
        for name in draw.sample(PER_GROUP, 3):
            rule[name] = {label: draw.choice([None, *options[name]]) for label in "ab"}
    return spectra, rule


def test_the_rule_equals_the_reference():
    for seed in range(2500):
        spectra, rule = random_case(seed)
        ranks, error = reference_ranks(spectra, **rule)
        dtype = ("float64", "float32")[seed % 2]
        found = bl.truncation_ranks([np.array(values, dtype) for values in spectra], **rule)
        assert found == (ranks, pytest.approx(error, rel=1e-14, abs=0)), (spectra, rule)


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**-600, 2.0**1015])
def test_the_rule_works_on_any_scale(scale):
    def scaled_limit(limit):
        if isinstance(limit, dict):
            return {label: scaled_limit(entry) for label, entry in limit.items()}
        return None if limit is None else scale * limit

    for seed in range(150):
        spectra, rule = random_case(seed)
        ranks, _ = bl.truncation_ranks(spectra, **rule)
        rule |= {name: scaled_limit(rule[name]) for name in rule.keys() & {"atol", "maxerror"}}
        scaled = [scale * np.array(values) for values in spectra]
        assert bl.truncation_ranks(scaled, **rule).ranks == ranks, (spectra, rule)


def test_an_error_given_as_the_bound_gives_the_same_cut(rng):
    spectra = list(rng.random((5, 20)))
    for maxrank in range(0, 100, 3):
        first = bl.truncation_ranks(spectra, maxrank=maxrank)
        assert bl.truncation_ranks(spectra, maxerror=first.error) == first


def test_exact_zeros_are_kept_unless_rtol_drops_them(backend):
    blocks = [np.diag([2.0, 0]), np.zeros((2, 3))]
    # A vendor's driver need not return an exact zero.
    driver = "jacobi" if backend.platform == "rocm" else "auto"
    for rule, ranks in [({}, [2, 2]), ({"maxrank": 3}, [2, 1]), ({"rtol": 0}, [1, 0])]:
        result = backend.call(bl.batched_svd_trunc, blocks, driver=driver, **rule)
        assert (list(map(len, result.S)), result.error) == (ranks, 0)
        check(bl.batched_svd_trunc, blocks, result)


def test_containers_of_spectra(backend):
    stack = np.array([[3.0, 1], [4, 2]])
    assert backend.call(bl.truncation_ranks, stack, atol=1) == ([1, 2], 1)
    assert backend.call(bl.truncation_ranks, stack[0], maxrank=1) == (1, 1)
    result = backend.call(bl.truncation_ranks, {"z": stack[0], "a": stack[1, ::-1]}, maxrank=1)
    assert list(result.ranks.items()) == [("z", 0), ("a", 1)]


def test_per_block_arguments_as_mappings_and_arrays(backend):
    blocks = {"a": np.diag([4.0, 3]), "b": np.diag([2.0, 1])}
    in_order = {"weights": [1, 4], "block_maxrank": [2, 1], "groups": [7, 8]}
    for convert in (tuple, np.array, lambda entries: {"b": entries[1], "a": entries[0]}):
        rule = {name: convert(entries) for name, entries in in_order.items()}
        result = backend.call(bl.batched_svd_trunc, blocks, maxrank={7: 1, 8: None}, **rule)
        assert {"a": pytest.approx([4]), "b": pytest.approx([2])} == result.S
        assert result.error == {7: pytest.approx(3), 8: pytest.approx(2)}


SHAPES = [(3, 5), (6, 6), (7, 6), (12, 9), (0, 2), (40, 28), (50, 90), (100, 100)]
RULES = [
    {"maxrank": 1},
    {"maxrank": 30},
    {"maxrank": 90, "weights": [1, 2, 3, 1, 1, 1.5, 1, 2]},
    {"rtol": 0.02, "block_maxrank": 9},
    {"maxrelerror": 0.01, "minrank": 3},
    {"maxrank": {0: 20, 1: 7}, "groups": [0, 1] * 4, "multiplet_tol": 0.01},
    {"atol": 1e3},
]


def decaying_blocks(backend, rng, dtype, hermitian=False):
    """Blocks of unlike norms, some wholly below the cut, with values well apart in each."""
    blocks = []
    for (m, n), size in zip(SHAPES, [1, 1e-3, 0.9, 0.3, 1, 1e-4, 0.5, 0.8], strict=True):
        m, n = (m, n) if backend.scale == 1 else (min(m, 14), min(n, 34))
        values = size * rng.uniform(0.5, 1) * 0.8 ** np.arange(min(m, n))
        if hermitian:
            blocks.append(with_eigenvalues(rng, values * rng.choice([-1, 1], len(values)), dtype))
        else:
            blocks.append(with_spectrum(rng, m, n, values, dtype))
    return blocks


@over(TRUNCATING)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_truncation_is_the_factorization_and_then_the_rule(backend, rng, function, dtype):
    blocks = decaying_blocks(backend, rng, dtype, function in EIGH)
    if function in EIGH:
        D, V = backend.call(bl.batched_eigh_full, blocks)
        orders = [np.argsort(-abs(values)) for values in D]
        whole = [(d[order], v[:, order]) for d, v, order in zip(D, V, orders, strict=True)]
    else:
        U, S, _ = backend.call(bl.batched_svd_compact, blocks)
        whole = list(zip(S, U, strict=True))
    rounding = 50 * 100 * epsilon(dtype)
    for rule in RULES[:: 1 if backend.scale == 1 else 5]:
        ranks, error = bl.truncation_ranks([values for values, _ in whole], **rule)
        result = backend.call(function, blocks, **rule)
        check(function, blocks, result)
        assert result.error == pytest.approx(error, abs=rounding)
        kept = zip(*(result[:2] if function in EIGH else result[1::-1]), ranks, whole, strict=True)
        for values, vectors, rank, (all_values, all_vectors) in kept:
            np.testing.assert_allclose(values, all_values[:rank], rtol=0, atol=rounding)
            # A vector is known to the rounding error over its gap.
            drift = (vectors - all_vectors[:, :rank]) * values
            assert abs(drift).max(initial=0) <= rounding * abs(all_values).max(initial=0)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("absorb", "left", "right"), [(None, 0, 0), ("left", 1, 0), ("right", 0, 1), ("both", 0.5, 0.5)]
)
def test_normalize_and_absorb(backend, rng, absorb, left, right, normalize):
    blocks = decaying_blocks(backend, rng, "complex128")
    groups, weights = np.array([0, 1] * 4), np.arange(1.0, 9)
    rule = {"maxrank": 100, "groups": groups, "weights": weights}
    plain = backend.call(bl.batched_svd_trunc, blocks, **rule)
    result = backend.call(bl.batched_svd_trunc, blocks, absorb=absorb, normalize=normalize, **rule)
    assert result.error == plain.error
    norms = np.sqrt(np.bincount(groups, weights * [values @ values for values in plain.S]))
    for i, group in enumerate(groups):
        values = plain.S[i] / (norms[group] if normalize else 1)
        np.testing.assert_allclose(result.S[i], values, rtol=1e-14)
        np.testing.assert_allclose(result.U[i], plain.U[i] * values**left, rtol=1e-14)
        np.testing.assert_allclose(result.Vh[i].T, plain.Vh[i].T * values**right, rtol=1e-14)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float64", 0), ("float64", 2.0**-1030), ("float64", 4e307), ("float32", 8e37)],
)
def test_normalize_at_the_ends_of_the_range(backend, dtype, scale):
    block = np.diag([4 * scale, 3 * scale]).astype(dtype)
    U, S, _, _ = backend.call(bl.batched_svd_trunc, block, normalize=True, absorb="left")
    assert S.tolist() == pytest.approx([0.8, 0.6] if scale else [0, 0])
    np.testing.assert_allclose(U, np.diag(S), atol=1e-6)


def test_many_small_values_are_not_lost_in_the_error():
    spectrum = np.append(1.0, np.full(200_000, 1e-9))
    error = bl.truncation_ranks([spectrum], maxrank=0).error
    assert error == pytest.approx(math.sqrt(1 + 2e-13), rel=1e-15, abs=0)


LIMITS = ("maxrank", "atol", "rtol", "maxerror", "maxrelerror", "minrank", "multiplet_tol")
BAD_VALUES = {
    **dict.fromkeys(LIMITS, (-1, np.nan, -np.inf, "1", 1j, [1, 2], np.ones(2))),
    "block_maxrank": (-1, np.nan, [1], [1, -1], [1, 2, 3], {0: 1, 1: 1}),
    "weights": (2, [1], [1, 0], [1, -1], [1, np.nan], [1, np.inf], [1, None]),
    "groups": (1, [0], [[0], [1]]),
    "multiplet": ("keep", None),
}


@over([*TRUNCATING, bl.truncation_ranks])
@pytest.mark.parametrize("keyword", BAD_VALUES)
def test_a_bad_limit_is_named(function, keyword):
    blocks = [np.ones(2) if function is bl.truncation_ranks else np.eye(2)] * 2
    for value in BAD_VALUES[keyword]:
        with pytest.raises(ValueError, match=rf"^{keyword}\b"):
            function(blocks, **{keyword: value})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"absorb": "up"}, "absorb"),
        ({"normalize": "yes"}, "normalize"),
        ({"maxrank": {"a": 1}}, "only with groups"),
        ({"maxrank": {0: 1}, "groups": [1]}, "maxrank has no entry for group 1"),
        ({"weights": {"b": 1}}, "weights has no entry for block 'a'"),
    ],
)
def test_other_bad_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        bl.batched_svd_trunc({"a": np.eye(2)}, **keywords)


@pytest.mark.parametrize("keyword", ["chi_max", "absorb", "normalize"])
def test_an_unknown_keyword_lists_the_rules(keyword):
    with pytest.raises(TypeError, match=f"{keyword}.*maxrank"):
        bl.batched_eigh_trunc([np.eye(2)], **{keyword: 1})


def test_bad_spectra():
    with pytest.raises(bl.NonFiniteError, match="block 'b'"):
        bl.truncation_ranks({"a": [1.0], "b": [np.nan]})
    with pytest.raises(TypeError, match="real"):
        bl.truncation_ranks([[1j]])
    with pytest.raises(ValueError, match="block 0"):
        bl.truncation_ranks([np.eye(2)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_inverse_roots_make_a_pseudoinverse(backend, rng, dtype):
    shapes = [(5, 3), (3, 7), (backend.side(90), 33)]
    blocks = [with_spectrum(rng, m, n, np.linspace(2, 1, min(m, n)), dtype) for m, n in shapes]
    blocks.append(np.zeros((2, 2), dtype))
    U, S, Vh, _ = backend.call(bl.batched_svd_trunc, blocks, absorb="inverse")
    for block, u, vh in zip(blocks, U, Vh, strict=True):
        assert np.allclose((u @ vh).conj().T, np.linalg.pinv(block), 0, 500 * epsilon(dtype))
    assert S[-1].tolist() == [0, 0]
    assert U[-1].tolist() == Vh[-1].tolist() == [[0, 0], [0, 0]]


@over(TRUNCATING)
@pytest.mark.parametrize(
    ("rule", "widths"),
    [
        ({"rtol": 0.5}, [4, 2, 0, 33]),
        ({"maxrank": 3}, [3, 2, 0, 3]),
        ({"maxrank": 7, "weights": [2, 1, 1, 1.5], "block_maxrank": [9, 1, 1, 9]}, [3, 1, 0, 4]),
        ({"maxrank": {"a": 1, "b": 5}, "groups": ["a", "b", "a", "b"]}, [1, 2, 0, 5]),
        ({"maxrank": 3, "multiplet_tol": 0.01, "multiplet": "grow"}, [4, 2, 0, 33]),
    ],
)
def test_padded_results_are_the_plain_ones_with_zeros(backend, rng, function, rule, widths):
    shapes = [(6, 4), (2, 3), (0, 2), (40, 33)]
    blocks = blocks_for(function, rng, shapes, "complex128")
    plain = backend.call(function, blocks, **rule)
    padded = backend.call(function, blocks, padded=True, **rule)
    planned = bl.plan(function, [x.shape for x in blocks], "complex128", padded=True, **rule)
    assert padded.error == plain.error
    assert [len(values) for values in padded[function not in EIGH]] == widths
    for wide, narrow, expected in zip(padded[:-1], plain[:-1], planned.shapes, strict=False):
        assert [x.shape for x in wide] == expected
        for x, y in zip(wide, narrow, strict=True):
            missing = [(0, new - old) for new, old in zip(x.shape, y.shape, strict=True)]
            assert np.array_equal(x, np.pad(y, missing))


def test_a_padded_stack_stays_a_stack(backend):
    stack = np.arange(1.0, 7).reshape(2, 3, 1, 1) * np.diag([1.0, 0.1, 0.01])
    stack[0, 0, 0, 0] = np.nan
    U, S, Vh, error = backend.call(
        bl.batched_svd_trunc, stack, maxrank=2, padded=True, on_error="nan"
    )
    assert (U.shape, Vh.shape) == ((2, 3, 3, 2), (2, 3, 2, 3))
    assert np.allclose(S, [[[0, 0]] * 3, [[0, 0], [5, 0], [6, 0]]])
    assert np.array_equal(U.any(-2), S > 0)
    assert np.array_equal(Vh.any(-1), S > 0)
    assert np.isnan(error)


def test_limits_by_label_need_groups_and_every_label():
    spectra = [np.array([3.0, 2, 1])] * 3
    kept = bl.truncation_ranks(spectra, groups=list("aba"), block_maxrank={"a": 1, "b": 2})
    assert kept.ranks == [1, 2, 1]
    with pytest.raises(ValueError, match="rtol has no entry for group 'b'"):
        bl.truncation_ranks(spectra, groups=list("aba"), rtol={"a": 0.1})
    with pytest.raises(ValueError, match="only with groups"):
        bl.truncation_ranks(spectra, atol={"a": 0.1})
