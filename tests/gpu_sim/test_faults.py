"""Drivers that fail or lie, memory that runs out, and a context that dies."""

import batched_linalg as bl
import numpy as np
import pytest
from support.family import blocks_for, check, over
from support.kinds import with_spectrum

from gpu_sim import simulator
from gpu_sim.checks import matrices_by_driver, run, run_warm, samples

svd, eigh, qr = bl.batched_svd_compact, bl.batched_eigh_full, bl.batched_qr_compact
BATCHED_SVD = {"cuda": ("gesvdj", "gesvdjBatched"), "rocm": ("gesvd", "gesvd")}
BATCHED_EIGH = {"cuda": ("syevj", "syevjBatched"), "rocm": ("syevd", "syevd")}


def test_only_the_failed_block_is_redone(gpu):
    driver, failing = BATCHED_SVD[gpu.platform]
    run(gpu, svd, samples(), driver)
    # The driver that takes over checks itself on first use.
    simulator.inject("info", failing, matrix=0, calls=1)
    run(gpu, svd, samples(), driver)
    redone = {"gesvdj": 1} if gpu.platform == "cuda" else {}
    for kind in ("info", "wrong_vectors"):
        simulator.inject(kind, failing, matrix=0, calls=1)
        counters = run(gpu, svd, samples(), driver)
        assert (counters["faults_struck"], counters["waits"]) == (1, 2)
        assert matrices_by_driver(counters) == {failing: len(samples()), **redone}
        assert counters["bytes_to_host"] == 4 * (len(samples()) + 1)


@pytest.mark.parametrize("kind", ["info", "wrong_vectors", "skewed_vectors", "other_convention"])
def test_no_fault_of_a_driver_reaches_the_caller(gpu, rng, kind):
    driver, failing = BATCHED_SVD[gpu.platform]
    cases = [(svd, driver, failing), (bl.batched_svd_trunc, driver, failing)]
    for function, driver, failing in [*cases, (eigh, *BATCHED_EIGH[gpu.platform])]:
        blocks = blocks_for(function, rng, [(6, 6), (5, 4)], complex)
        run(gpu, function, blocks, driver)
        simulator.inject(kind, failing, calls=1)
        assert run(gpu, function, blocks, driver)["faults_struck"] == len(blocks)


@pytest.mark.parametrize("failing", ["geqrf", "orgqr"])
def test_a_wrong_qr_is_redone_on_the_host(gpu, rng, failing):
    blocks = blocks_for(qr, rng, [(3000, 4)], complex)
    run(gpu, qr, blocks)
    simulator.inject("wrong_vectors", failing)
    counters = run(gpu, qr, blocks)
    assert counters["faults_struck"] == 1
    assert counters["bytes_to_host"] > blocks[0].nbytes


def test_our_panels_come_after_the_vendors_eigh_drivers(gpu):
    chain = {"cuda": ["XsyevBatched", "syevd"], "rocm": ["syevd", "syevj"]}[gpu.platform]
    blocks = [np.ones((80, 80), complex)]  # beyond shared memory
    # Each driver passes its self-check before it begins to fail.
    for driver in chain:
        assert "launches:begin_block_eigh" not in run(gpu, eigh, blocks)
        simulator.inject("info", driver)
    counters = run_warm(gpu, eigh, blocks)
    assert matrices_by_driver(counters) == dict.fromkeys(chain, 1)
    assert counters["launches:begin_block_eigh"] == 1


@pytest.mark.parametrize("gpu", ["torch-rocm"], indirect=True)
def test_the_host_comes_after_every_method_of_the_device(gpu):
    blocks = [np.ones((4100, 2))]  # beyond both of our kernels
    # Each driver passes its self-check before it begins to fail.
    for driver in ("gesvd", "gesvdx"):
        assert run_warm(gpu, svd, blocks)["event_waits"] == 0
        simulator.inject("info", driver)
    counters = run_warm(gpu, svd, blocks)
    assert matrices_by_driver(counters) == {"gesvd": 1, "gesvdx": 1}
    assert counters["bytes_to_host"] > blocks[0].nbytes


@pytest.mark.parametrize("gpu", ["torch-rocm"], indirect=True)
def test_gesvdx_keeps_an_ill_conditioned_block(gpu):
    blocks = [with_spectrum(np.random.default_rng(0), 8, 4, [1, 1e-5, 1e-10, 1e-15])]
    run(gpu, svd, blocks, "gesvdx")
    assert run(gpu, svd, blocks, "gesvdx")["waits"] == 1


@pytest.mark.parametrize("gpu", ["torch-rocm"], indirect=True)
def test_what_gesvdx_returns_is_checked(gpu):
    run(gpu, svd, samples(), "gesvdx")
    simulator.inject("too_few_vectors", "gesvdx")
    assert run(gpu, svd, samples(), "gesvdx")["faults_struck"] == len(samples())


@pytest.mark.parametrize("gpu", ["cupy-cuda"], indirect=True)
def test_what_gesvdp_has_perturbed_is_redone(gpu):
    run(gpu, svd, samples(), "gesvdp")
    simulator.configure(err_sigma=1e-3)
    assert run(gpu, svd, samples(), "gesvdp")["waits"] > 1


def test_a_batch_too_large_for_memory_runs_in_chunks(gpu):
    blocks, (driver, _) = 20 * samples(), BATCHED_SVD[gpu.platform]
    whole = run_warm(gpu, svd, blocks, driver)
    simulator.configure(memory_limit=0.7 * whole["peak_bytes"])
    chunked = run(gpu, svd, blocks, driver)
    assert chunked["vendor_calls"] > whole["vendor_calls"] == 1
    assert matrices_by_driver(chunked) == matrices_by_driver(whole)


@pytest.mark.parametrize("gpu", ["cupy-cuda"], indirect=True)
def test_a_batch_too_large_for_a_driver_runs_in_chunks(gpu, rng):
    stack = rng.standard_normal((2**14 + 1, 1, 1))
    gpu.call(bl.batched_eigh_vals, stack[:1], driver="syevj")
    simulator.reset_counters()
    assert np.array_equal(gpu.call(bl.batched_eigh_vals, stack, driver="syevj"), stack[:, 0])
    assert simulator.counters()["vendor_calls"] == 2


@over([svd, bl.batched_svd_trunc, eigh, qr])
def test_each_allocation_may_fail(gpu, function):
    blocks = samples(function)[:2]
    allocations = run_warm(gpu, function, blocks)["allocations"]
    given, refusals = gpu.send(blocks), 0
    live = simulator.counters()["live_bytes"]
    for failing in range(1, allocations + 1):
        simulator.configure(fail_allocation=failing)
        try:
            check(function, blocks, gpu.fetch(function(given)))
        except MemoryError:
            refusals += 1
        run(gpu, function, blocks)
        assert simulator.counters()["live_bytes"] <= live
    # A smaller workspace may be tried in place of the one that failed.
    assert refusals >= allocations - 1


@pytest.mark.parametrize("driver", ["auto", "gesvd", "host"])
def test_a_context_may_die_at_any_wait(gpu, driver):
    counters = run_warm(gpu, bl.batched_svd_trunc, samples(), driver)
    given = gpu.send(samples())
    for fatal in range(1, counters["waits"] + counters["internal_waits"] + 1):
        simulator.configure(illegal_address=fatal)
        with pytest.raises(bl.DeviceError, match="illegal memory access"):
            bl.batched_svd_trunc(given, driver=driver)
        with pytest.raises(bl.DeviceError, match="restart"):
            bl.batched_svd_trunc(given, driver=driver)
        assert simulator.violations() == []
        simulator.reset()
