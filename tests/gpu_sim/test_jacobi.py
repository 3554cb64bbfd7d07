"""Our own Jacobi kernel: one launch, at both warp widths and in any order of threads."""

import batched_linalg as bl
import numpy as np
import pytest
from support.family import assert_same_bits, blocks_for, check, over
from support.kinds import DTYPES, KINDS, isometry, matrix_of_kind

from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process, matrices_by_driver, run_warm, send_to

svd = bl.batched_svd_compact


@over([svd, bl.batched_svd_vals, bl.batched_svd_trunc])
def test_any_mix_of_shapes_takes_one_launch(gpu, rng, function):
    shapes = [(40, 9), (1, 1), (2, 70), *rng.integers(1, 12, (30, 2))]
    counters = run_warm(gpu, function, blocks_for(function, rng, shapes), "jacobi")
    assert (counters["launches:jacobi_svd"], counters["vendor_calls"]) == (1, 0)
    # A truncation then copies what it keeps.
    assert counters["launches"] == 1 + (function is bl.batched_svd_trunc)


def test_blocks_beyond_shared_memory_go_to_the_vendor_in_the_same_call(gpu, rng):
    limit = 1024 * {"cuda": 163, "rocm": 64}[gpu.platform]
    tallest = limit // (4 * 16)
    shapes = [(rows, 4) for rows in range(tallest - 48, tallest + 1, 8)]
    counters = run_warm(gpu, svd, blocks_for(svd, rng, shapes, complex), "jacobi")
    assert 0 < sum(matrices_by_driver(counters).values()) < len(shapes)
    assert (counters["launches:jacobi_svd"], counters["waits"]) == (1, 1)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("function", "driver"), [(svd, "jacobi"), (bl.batched_qr_compact, "auto")], ids=["svd", "qr"]
)
def test_no_bit_depends_on_the_order_of_threads_or_the_device(gpu, rng, function, driver, dtype):
    """ROCm's device 0 has 64 lanes, and its device 1 has 32. Tied norms tempt the pivoting."""
    blocks = [matrix_of_kind(kind, rng, 9, 7, dtype) for kind in KINDS]
    blocks += [isometry(rng, 20, 18, dtype).astype(dtype)]
    results = []
    for ordinal in (0, 1):
        simulator.configure(seed=ordinal)
        results.append(gpu.fetch(function(send_to(gpu, ordinal, blocks), driver=driver)))
    check(function, blocks, results[1])
    assert_same_bits(function, *results)


@in_fresh_process
def test_a_block_that_runs_out_of_sweeps_goes_to_the_vendor():
    gpu = backends.start("cupy", "cuda")
    simulator.substitute("sweep < sweeps", "sweep < (Z.cols == 9 ? 1 : sweeps)")
    blocks = blocks_for(svd, np.random.default_rng(0), [(6, 6), (9, 9), (12, 3)])
    counters = run_warm(gpu, svd, blocks, "jacobi")
    assert (matrices_by_driver(counters), counters["waits"]) == ({"gesvdjBatched": 1}, 2)
