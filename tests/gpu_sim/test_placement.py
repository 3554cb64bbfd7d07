"""How `auto` and `device` share a call out among our kernels, the vendor and the host."""

import gc

import batched_linalg as bl
import numpy as np
import pytest
from support.family import assert_same_bits, blocks_for, check, over

from gpu_sim import backends, simulator
from gpu_sim.checks import counted, in_fresh_process, run, run_warm, send_packed

svd, eigh = bl.batched_svd_compact, bl.batched_eigh_full
# Enough small blocks to be worth a launch, around two that are beyond shared memory.
MIXED = [(150, 140), *[(9, 9)] * 40, (130, 150), *[(7, 6)] * 40]


def placement(gpu, shapes, function=svd, **keywords):
    return bl.plan(function, shapes, float, device=gpu.device, threads=1, **keywords).placement


@over([svd, eigh])
def test_the_host_takes_the_large_blocks_while_the_device_takes_the_rest(gpu, rng, function):
    blocks = blocks_for(function, rng, MIXED)
    is_large = [block.size > 100 for block in blocks]
    places = placement(gpu, [block.shape for block in blocks], function)
    assert [place == "host" for place in places] == is_large

    given = send_packed(gpu, blocks)
    first = gpu.fetch([list(factor) for factor in function(given, threads=1)])
    result, counters = counted(lambda: function(given, threads=1))
    result = type(result)(*gpu.fetch([list(factor) for factor in result]))
    check(function, blocks, result)
    assert_same_bits(function, result, type(result)(*first))

    kernel = "jacobi_svd" if function is svd else "jacobi_eigh"
    assert (counters["event_waits"], counters[f"overlapped:{kernel}"]) == (1, 1)
    assert (counters["launches"], counters["vendor_calls"], counters["waits"]) == (3, 0, 1)
    # The large blocks go down and their factors up. Only the others' status words are not pinned.
    large, status = np.flatnonzero(is_large), 4 * is_large.count(False)
    assert (counters["copies_to_host"], counters["copies_to_device"]) == (2, 1)
    assert counters["bytes_to_host"] == sum(blocks[i].nbytes for i in large) + status
    factor_bytes = sum(factor[i].nbytes for factor in result for i in large)
    assert 0 <= counters["bytes_to_device"] - factor_bytes < 256
    assert counters["pageable_bytes"] == status


def test_each_way_is_taken_where_the_model_favours_it(gpu):
    vendor = {"cuda": "gesvdj", "rocm": "gesvd"}[gpu.platform]
    assert placement(gpu, {"a": (4, 4), "b": (0, 3)}) == {"a": "jacobi", "b": "empty"}
    assert set(placement(gpu, (4096, 32, 32))) == {"jacobi"}
    assert placement(gpu, [(50, 50)]) == ["host"]
    assert placement(gpu, [(900, 900), (150, 150)]) == [vendor, "host"]
    assert set(placement(gpu, (50, 200, 200))) == {"block_jacobi"}


def test_block_jacobi_needs_a_twofold_lead(gpu):
    vendor = {"cuda": "gesvdj", "rocm": "gesvd"}[gpu.platform]
    # By the model it takes 4.6 ms for one or several, and the vendor 6.2 ms for each.
    assert placement(gpu, [(150, 150)], driver="device") == [vendor]
    assert placement(gpu, [(150, 150)] * 2, driver="device") == ["block_jacobi"] * 2


def test_device_sends_nothing_to_the_host(gpu, rng):
    assert "host" not in placement(gpu, [*MIXED, (50, 50), (900, 900)], driver="device")
    counters = run_warm(gpu, svd, blocks_for(svd, rng, [(50, 50)], kind="ones"), "device")
    assert (counters["bytes_to_host"], counters["event_waits"]) == (4, 0)


def test_faults_on_both_sides_are_reported_together(gpu, rng):
    blocks = blocks_for(svd, rng, MIXED, kind="ones")
    blocks[0][3, 3] = blocks[5][1, 1] = np.nan
    with pytest.raises(bl.NonFiniteError) as raised:
        gpu.call(svd, blocks, threads=1)
    assert raised.value.indices == [0, 5]
    U = gpu.call(svd, blocks, threads=1, on_error="nan").U
    assert [i for i, vectors in enumerate(U) if np.isnan(vectors).any()] == [0, 5]


def test_noise_on_the_device_is_judged_by_a_block_on_the_host(gpu, rng):
    blocks = blocks_for(eigh, rng, MIXED, kind="zero")
    blocks[0], blocks[7] = np.eye(len(blocks[0])), 1e-17 * rng.standard_normal((9, 9))
    assert np.isfinite(gpu.call(eigh, blocks, threads=1).D[7]).all()
    blocks[0] *= 1e-10
    with pytest.raises(bl.NotHermitianError, match="block 7"):
        gpu.call(eigh, blocks, threads=1)


@pytest.mark.parametrize("driver", ["host", "block_jacobi"])
def test_short_memory_makes_several_groups(gpu, rng, driver):
    blocks = blocks_for(svd, rng, [(12, 9), (7, 11)] * 4)
    gc.collect()  # the peak would count what earlier tests have left
    whole = run_warm(gpu, svd, blocks, driver)
    simulator.configure(memory_limit=0.8 * whole["peak_bytes"])
    assert run(gpu, svd, blocks, driver)["launches"] > whole["launches"]


@in_fresh_process
def test_without_memory_of_our_own_a_call_only_waits_more():
    gpu = backends.start("cupy", "rocm")
    simulator.configure(no_own_memory=1)
    blocks = blocks_for(svd, np.random.default_rng(0), MIXED, kind="ones")
    counters = run_warm(gpu, svd, blocks, "auto", threads=1)
    assert counters["pageable_bytes"] == counters["bytes_to_host"] + counters["bytes_to_device"]
