"""Calls with on_error="nan" on our own kernels: no wait, no upload, and capture in a graph."""

from itertools import chain

import batched_linalg as bl
import numpy as np
import pytest
from support.family import EIGH, FUNCTIONS, TRUNCATING, blocks_for, factors, over

from gpu_sim import backends, simulator
from gpu_sim.checks import (
    all_waits,
    capturing,
    counted,
    in_fresh_process,
    memory_of,
    on_new_stream,
    send_packed,
)

SHAPES = [(6, 4), (3, 7), (5, 5), (0, 2), (1, 1)]


def keywords_for(function, **more):
    rule = {"maxrank": 7, "padded": True} if function in TRUNCATING else {}
    return {"driver": "device", "on_error": "nan"} | rule | more


def flat(gpu, function, result):
    return [gpu.fetch(factor.data) for factor in factors(function, result)]


@over(FUNCTIONS)
def test_a_repeated_call_on_packed_blocks_costs_only_launches(gpu, rng, function):
    first, second = (blocks_for(function, rng, SHAPES) for _ in range(2))
    second[2][1, 1] = np.inf
    kept = function(send_packed(gpu, first), **keywords_for(function))  # so that addresses differ
    given = send_packed(gpu, second)
    result, counters = counted(lambda: function(given, **keywords_for(function)))
    assert all_waits(counters) == counters["bytes_to_host"] == 0
    assert counters["bytes_to_device"] == counters["stand_in_uploads"] == 0
    assert counters["launches"] <= 4
    # An array per factor, and workspace. Staging, the decision and the error may add three.
    assert (
        counters["allocations"]
        <= len(factors(function, kept)) + 1 + 3 * (function in TRUNCATING) + 1
    )

    expected = function(bl.pack(second), **keywords_for(function, driver="auto"))
    for found, other in zip(flat(gpu, function, result), factors(function, expected), strict=True):
        np.testing.assert_array_equal(np.isnan(found), np.isnan(other.data))
        if function is not bl.batched_svd_full:  # whose null spaces have no one basis
            np.testing.assert_allclose(found, other.data, atol=1e-12)
    if function in TRUNCATING:
        assert np.isnan(gpu.fetch(result.error))


@over([bl.batched_svd_compact, bl.batched_eigh_full])
def test_block_jacobi_does_not_wait_either(gpu, rng, function):
    blocks, keywords = (
        blocks_for(function, rng, SHAPES),
        keywords_for(function, driver="block_jacobi"),
    )
    blocks[0][0, 0] = np.nan
    function(gpu.send(blocks), **keywords)
    result, counters = counted(lambda: function(gpu.send(blocks), **keywords))
    assert all_waits(counters) == 0
    for factor in gpu.fetch(result):
        assert np.isnan(factor[0]).all()
        assert all(np.isfinite(array).all() for array in factor[1:])


def test_the_device_judges_hermitian_blocks_as_the_host_does(gpu, rng):
    noise, skew = 1e-17 * rng.standard_normal((3, 3)), np.triu(np.ones((3, 3)))
    blocks, groups = [np.eye(2), noise, noise, skew, np.eye(2)], [0, 0, 1, 2, 3]
    keywords = keywords_for(bl.batched_eigh_trunc, groups=groups)
    error = gpu.call(bl.batched_eigh_trunc, blocks, **keywords).error
    assert [np.isnan(error[group]) for group in range(4)] == [False, True, True, False]


def random_rule(rng, count):
    """Few numbers, so that limits fall on ties and on the very values."""
    labels = rng.integers(3, size=count).tolist()
    rule = {
        "groups": labels,
        "maxrank": {0: 0, 1: 5, 2: 40},
        "atol": rng.choice([0, 0.25, 1]),
        "rtol": rng.choice([0, 0.125, 0.5]),
        "maxerror": rng.choice([0, 0.7, 5]),
        "maxrelerror": rng.choice([0.01, 0.3]),
        "minrank": rng.integers(1, 12),
        "multiplet_tol": rng.choice([0, 0.2, 0.6]),
        "multiplet": "grow",
        "weights": rng.choice([0.1, 1, 3], count),
        "block_maxrank": rng.integers(0, 5, count),
    }
    rule = {name: value for name, value in rule.items() if rng.random() < 0.4}
    return rule | (
        {} if "groups" in rule and "maxrank" in rule else {"maxrank": rng.choice([None, 9, 0.7])}
    )


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1), ("float64", 2.0**-600)])
@over(TRUNCATING)
def test_the_device_decides_as_the_host_does(gpu, rng, function, dtype, scale):
    """Diagonal blocks give both the very same spectra."""
    for _ in range(30):
        sides = rng.integers(0, 7, rng.integers(1, 25))
        values = [scale * rng.choice([0, 2**-20, 0.25, -0.25, 1, -1.125, 2], n) for n in sides]
        blocks, rule = (
            [np.diag(spectrum).astype(dtype) for spectrum in values],
            random_rule(rng, len(sides)),
        )
        rule |= {name: scale * rule[name] for name in ("atol", "maxerror") if name in rule}
        if function not in EIGH:
            rule |= {"normalize": rng.random() < 0.5, "absorb": rng.choice([None, "both", "left"])}
        (*found, error), (*other, expected) = (
            gpu.call(function, blocks, driver="jacobi", padded=True, on_error=on_error, **rule)
            for on_error in ("nan", "raise")
        )
        for x, y in zip(chain(*found), chain(*other), strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-6, strict=True, err_msg=str(rule))
        if "groups" in rule:
            error, expected = ([*errors.values()] for errors in (error, expected))
        np.testing.assert_allclose(error, expected, rtol=1e-6)


@over([bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact, bl.batched_left_polar])
def test_a_graph_works_on_new_data(gpu, rng, function):
    """Its tables take several launches, and it is captured on a stream that has not seen them."""
    old, new = (blocks_for(function, rng, 6 * SHAPES) for _ in range(2))
    expected = flat(gpu, function, function(send_packed(gpu, new), **keywords_for(function)))
    with on_new_stream(gpu):
        given = send_packed(gpu, old)
        with capturing(given.data) as replay:
            result = function(given, **keywords_for(function))
        replay()
        assert not np.array_equal(flat(gpu, function, result)[0], expected[0])
        memory_of(given.data).upload(bl.pack(new).data)
        replay()
        for found, other in zip(flat(gpu, function, result), expected, strict=True):
            np.testing.assert_array_equal(found, other)


@pytest.mark.parametrize(
    "change",
    [{"on_error": "raise"}, {"padded": False}, {"driver": "host"}, {"driver": "gesvd"}],
    ids=str,
)
def test_a_call_that_waits_is_refused_before_it_spoils_a_capture(gpu, change):
    given, keywords = gpu.send([np.eye(3)]), keywords_for(bl.batched_svd_trunc, **change)
    bl.batched_svd_trunc(given, **keywords)
    with capturing(given[0]), pytest.raises(ValueError, match=r"cannot capture .* wait"):
        bl.batched_svd_trunc(given, **keywords)


@in_fresh_process
def test_a_first_call_cannot_be_captured():
    gpu = backends.start("cupy", "cuda")
    given = gpu.send([np.eye(3)])
    simulator.reset_counters()
    for call in (
        lambda: bl.batched_svd_vals(given, on_error="nan"),
        lambda: bl.batched_svd_vals(given, driver="gesvd"),  # which would have CuPy load its solver
        lambda: bl.batched_matmul(given, given),
    ):
        with capturing(given[0]), pytest.raises(ValueError, match="once beforehand"):
            call()
    counters = simulator.counters()
    assert counters["compilations"] == counters["stand_in_uploads"] == 0
