"""What the SVD of a product launches, waits for and moves."""

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import normal

from gpu_sim import simulator
from gpu_sim.checks import all_waits, capturing, counted

# Four factors of the first side iterate if few values are kept, and smaller ones are formed.
ITERATED, FORMED = 220, 40


def steep_factors(rng, side, fall=0.3, scales=(1, 1, 1, 1), dtype=float):
    """Four factors of one block, and its singular values."""
    values, bases = fall ** np.arange(side), np.linalg.qr(normal(rng, (5, side, side), dtype))[0]
    factors = [[x * bases[i] * values**0.25 @ bases[i + 1].T.conj()] for i, x in enumerate(scales)]
    return factors, values


def truncate_warm(gpu, factors, **keywords):
    """The result on the host, and the counters of a call after the self-checks."""
    given = gpu.send(factors)
    bl.batched_product_svd_trunc(given, **keywords)
    result, counters = counted(lambda: bl.batched_product_svd_trunc(given, **keywords))
    return gpu.fetch(result), counters


@pytest.mark.parametrize(
    ("side", "fall", "launches", "waits"),
    [(FORMED, 0.3, 9, 7), (FORMED, 0.003, 25, 12), (ITERATED, 0.3, 53, 16)],
    ids=["formed", "formed twice", "iterated"],
)
def test_only_small_things_cross_the_bus(gpu, rng, side, fall, launches, waits):
    factors, _ = steep_factors(rng, side, fall)
    result, counters = truncate_warm(gpu, factors, maxrank=4)
    expected = bl.batched_product_svd_trunc(factors, maxrank=4)
    for (found,), (wanted,) in zip(result[:3], expected[:3], strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-10)
    assert result.error == pytest.approx(expected.error, rel=1e-3)
    assert (counters["launches:draw_panels"] > 0) == (side == ITERATED)
    assert counters["launches"] <= launches and all_waits(counters) <= waits
    # All that comes down in the whole call is a part of the formed block, or of one basis.
    assert counters["bytes_to_host"] < 8 * side * (24 if side == ITERATED else side) / 3
    # Only tables go up. They are small, and the only memory here that is pinned.
    assert counters["pageable_bytes"] == counters["bytes_to_host"]
    assert counters["largest_copy"] < 4096


def test_costs_do_not_grow_with_the_blocks(gpu, rng):
    def costs(sides):
        chains = [steep_factors(rng, side)[0] for side in sides]
        factors = [[block for (block,) in blocks] for blocks in zip(*chains, strict=True)]
        _, counters = truncate_warm(gpu, factors, block_maxrank=3)
        return counters["launches"], all_waits(counters)

    assert costs([ITERATED, 9]) == costs([ITERATED, ITERATED + 3, *range(4, 12)])


def test_a_core_beyond_shared_memory_keeps_its_small_values(gpu, rng):
    """A vendor's driver would give the last, 1e-13, to three digits."""
    factors, values = steep_factors(rng, 104, 0.1)
    result, counters = truncate_warm(gpu, factors, maxrank=14)
    np.testing.assert_allclose(result.S[0], values[:14], rtol=1e-7)
    assert counters["launches:begin_block_svd"] > 0
    assert counters["bytes_to_host"] < 8 * 104**2 / 4


@pytest.mark.parametrize("powers", [(530, 530, -530, -530), (-900, -1000, 900, 1000)], ids=str)
@pytest.mark.parametrize("side", [12, ITERATED])
def test_a_product_that_leaves_the_range_in_between_is_made_factor_by_factor(
    gpu, rng, side, powers
):
    """With the first, the panels in between lose digits, which the result does not show."""
    factors, values = steep_factors(rng, side, scales=2.0 ** np.array(powers))
    (S,) = gpu.call(bl.batched_product_svd_trunc, factors, maxrank=4).S
    np.testing.assert_allclose(S, values[:4], rtol=1e-13)


def test_a_product_that_overflows_is_named(gpu, rng):
    factors, _ = steep_factors(rng, 5, scales=[2.0**300] * 4)
    with pytest.raises(bl.NonFiniteError, match=r"block 0.*overflow"):
        gpu.call(bl.batched_product_svd_trunc, factors, maxrank=4)


def test_no_panel_outlives_a_call_even_if_memory_runs_out(gpu, rng):
    factors, values = steep_factors(rng, FORMED, 0.003)
    _, counters = truncate_warm(gpu, factors, maxrank=4)
    given = gpu.send(factors)
    before, failures = simulator.counters()["live_bytes"], 0
    for allocation in range(1, counters["allocations"] + 1, 2):
        simulator.configure(fail_allocation=allocation)
        try:
            bl.batched_product_svd_trunc(given, maxrank=4)
        except MemoryError:
            failures += 1
    simulator.configure(fail_allocation=0)
    assert failures > 3 and simulator.counters()["live_bytes"] <= before
    (S,) = gpu.fetch(bl.batched_product_svd_trunc(given, maxrank=4).S)
    np.testing.assert_allclose(S, values[:4], rtol=1e-10)


def test_a_capture_is_refused(gpu, rng):
    given = gpu.send(steep_factors(rng, 3)[0])
    with capturing(given[0][0]), pytest.raises(ValueError, match="outside of the graph"):
        bl.batched_product_svd_trunc(given, maxrank=2, padded=True, on_error="nan")
