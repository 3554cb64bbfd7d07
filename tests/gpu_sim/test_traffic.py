"""What a call launches, copies, allocates and waits for."""

import ctypes
import itertools

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg import _runtime
from support.family import FUNCTIONS, POLAR, TRUNCATING, blocks_for, over
from support.kinds import DTYPES, KINDS, matrix_of_kind

from gpu_sim import simulator
from gpu_sim.checks import matrices_by_driver, run, run_warm, samples

COSTS = (
    "launches",
    "vendor_calls",
    "waits",
    "internal_waits",
    "copies_to_host",
)
STATUS_BYTES = 4


@over(FUNCTIONS)
def test_costs_do_not_grow_with_blocks_or_shapes(gpu, rng, function):
    first = [(8, 8), (16, 16), (32, 32)]
    more = [(3, 2), (1, 1), (5, 7), (5, 7), (12, 9), (10, 13), (20, 17), (4, 6), (2, 2)]
    keywords = {"maxrank": 20} if function in TRUNCATING else {}
    few, many = (blocks_for(function, rng, shapes, kind="ones") for shapes in (first, first + more))
    before = run_warm(gpu, function, few, **keywords)
    after = run(gpu, function, many, **keywords)
    assert [after[cost] for cost in COSTS] == [before[cost] for cost in COSTS]
    assert after["vendor_calls"] == 0
    assert after["launches"] == 1 + (function in (*TRUNCATING, *POLAR))
    assert after["copies_to_device"] <= 3  # tables

    # A truncation also waits for the spectra, and for the copy of what it keeps.
    # A polar decomposition waits for its products.
    assert after["waits"] == (3 if keywords else 2 if function in POLAR else 1)
    spectra = sum(8 * min(block.shape) for block in many) if keywords else 0
    assert after["bytes_to_host"] == STATUS_BYTES * len(many) + spectra
    assert after["stand_in_downloads"] == after["library_allocations"] == 0


# platform: driver: what serves small blocks, and what serves those beyond 32
SERVERS = {
    "cuda": {
        "gesvdj": ("gesvdjBatched", "gesvdj"),
        "gesvd": ("gesvd", "gesvd"),
        "gesvda": ("gesvdaStridedBatched", "gesvdaStridedBatched"),
        "gesvdp": ("Xgesvdp", "Xgesvdp"),
    },
    "rocm": {driver: (driver, driver) for driver in ("gesvdj", "gesvd", "gesvdx", "gesdd")},
}


def every_kind(rng, dtype, hermitian=False):
    shapes = rng.integers(2, 9, (len(KINDS), 2))
    pairs = zip(KINDS, shapes, strict=True)
    return [matrix_of_kind(kind, rng, m, n, dtype, hermitian) for kind, (m, n) in pairs]


# The fallbacks would hide a broken driver from the accuracy suite. A second wait shows them.
@pytest.mark.parametrize("dtype", DTYPES)
@over([bl.batched_svd_compact, bl.batched_svd_full, bl.batched_svd_vals])
def test_a_named_driver_serves_every_kind_itself(gpu, rng, function, dtype):
    blocks = [*every_kind(rng, dtype), *blocks_for(function, rng, [(3, 33)], dtype)]
    for driver, (small, large) in SERVERS[gpu.platform].items():
        function(gpu.send(blocks[-2:]), driver=driver)
        counters = run(gpu, function, blocks, driver)
        served = matrices_by_driver(counters)
        assert (set(served), sum(served.values())) == ({small, large}, len(blocks))
        assert counters["waits"] == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_kind_needs_a_fallback_in_the_other_functions(gpu, rng, dtype):
    hermitian = [*every_kind(rng, dtype, hermitian=True), np.ones((33, 33), dtype)]
    for driver in ("jacobi", "syevj", "syevd"):
        counters = run_warm(gpu, bl.batched_eigh_full, hermitian, driver)
        assert (counters["waits"], counters["vendor_calls"] > 0) == (1, driver != "jacobi")
    assert run_warm(gpu, bl.batched_qr_compact, every_kind(rng, dtype))["waits"] == 1
    assert run_warm(gpu, bl.batched_svd_compact, every_kind(rng, dtype), "jacobi")["waits"] == 1


@over([bl.batched_qr_compact, bl.batched_lq_compact])
def test_a_qr_beyond_shared_memory_takes_the_vendors_driver(gpu, rng, function):
    counters = run_warm(gpu, function, blocks_for(function, rng, [(3000, 4), (4, 3000)], complex))
    assert matrices_by_driver(counters) == {"geqrf": 2, "orgqr": 2}
    assert counters["waits"] == 1


def test_a_batched_driver_takes_one_call_per_size_class(gpu, rng):
    shapes = [(8, 8), (16, 16), (32, 32), (3, 2), (5, 7), (12, 9), (10, 13), (20, 17)]
    blocks = blocks_for(bl.batched_svd_compact, rng, shapes, kind="ones")
    driver = {"cuda": "gesvdj", "rocm": "gesvdx"}[gpu.platform]
    counters = run_warm(gpu, bl.batched_svd_compact, blocks, driver)
    assert (counters["vendor_calls"], counters["launches"], counters["waits"]) == (3, 9, 1)


def test_the_host_driver_copies_all_blocks_at_once(gpu):
    few = run_warm(gpu, bl.batched_svd_compact, samples(), "host")
    many = run(gpu, bl.batched_svd_compact, 5 * samples(), "host")
    assert [many[cost] for cost in COSTS] == [few[cost] for cost in COSTS]
    assert (many["copies_to_host"], many["vendor_calls"], many["pageable_bytes"]) == (1, 0, 0)
    assert many["copies_to_device"] <= 3  # the results, and at most a table for each way


@over(FUNCTIONS)
def test_only_the_results_outlive_a_call(gpu, function):
    given = gpu.send(samples(function))
    gpu.fetch(function(given))
    simulator.reset_counters()
    before = simulator.counters()["live_bytes"]
    result = function(given, **({"maxrank": 3} if function in TRUNCATING else {}))
    fetched = gpu.fetch(result)
    arrays = [x for field in fetched for x in (field if isinstance(field, list) else [field])]
    assert simulator.counters()["live_bytes"] - before == sum(array.nbytes for array in arrays)


def test_calls_leave_no_garbage_in_julia(gpu):
    """Its collector is off, so the least would add up in a long run."""

    def allocated():
        total = ctypes.c_int64()
        _runtime.current_session().library.jl_gc_get_total_bytes(ctypes.byref(total))
        return total.value

    def calls():
        for function in (bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_left_polar):
            keywords = {"padded": True} if function in TRUNCATING else {}
            for driver, on_error in itertools.product(gpu.drivers(function), ("raise", "nan")):
                function(blocks, driver=driver, on_error=on_error, **keywords)
        bl.batched_matmul(blocks + wide, blocks + wide, transb="T")
        for factors in ([blocks] * 2, [steep] * 4):
            bl.batched_product_svd_trunc(factors, maxrank=2)
        bl.batched_copy(vector, bl.Moves([[1]], [0], [[1]], [1], [[1]]))

    blocks, wide, vector = gpu.send([[np.eye(2)], [np.ones((2, 2048))], np.ones(1)])
    steep = gpu.send([np.diag(0.5 ** np.arange(220))])  # It iterates.
    # The first round loads kernels and checks drivers.
    growths = []
    for _ in range(2):
        before = allocated()
        calls()
        growths.append(allocated() - before)
    assert growths[-1] == 0
