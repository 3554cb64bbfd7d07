"""Our own Jacobi kernels: few launches, at both warp widths and in any order of threads."""

import batched_linalg as bl
import numpy as np
import pytest
from support.family import EIGH, assert_same_bits, blocks_for, check, over
from support.hostile import hostile_matrix
from support.kinds import DTYPES, KINDS, isometry, matrix_of_kind

from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process, matrices_by_driver, run, run_warm, send_to

svd, eigh = bl.batched_svd_compact, bl.batched_eigh_full


@over([svd, bl.batched_svd_vals, bl.batched_svd_trunc])
def test_any_mix_of_shapes_takes_one_launch(gpu, rng, function):
    shapes = [(40, 9), (1, 1), (2, 70), *rng.integers(1, 12, (30, 2))]
    counters = run_warm(gpu, function, blocks_for(function, rng, shapes), "jacobi")
    assert (counters["launches:jacobi_svd"], counters["vendor_calls"]) == (1, 0)
    # A truncation then copies what it keeps.
    assert counters["launches"] == 1 + (function is bl.batched_svd_trunc)


def test_blocks_beyond_shared_memory_take_the_other_kernel_in_the_same_call(gpu, rng):
    limit = 1024 * {"cuda": 163, "rocm": 64}[gpu.platform]
    tallest = limit // (4 * 16)
    shapes = [(rows, 4) for rows in range(tallest - 48, tallest + 1, 8)]
    counters = run_warm(gpu, svd, blocks_for(svd, rng, shapes, complex), "jacobi")
    assert (counters["launches:jacobi_svd"], counters["launches:begin_block_svd"]) == (1, 1)
    assert (counters["vendor_calls"], counters["waits"]) == (0, 1)


@over([bl.batched_svd_full, eigh])
def test_all_blocks_share_the_launches_of_the_largest(gpu, rng, function):
    """They have one to five panels, and take different numbers of rounds and sweeps."""
    kinds = ["gaussian", "low rank", "clustered", "zero", "graded rows", "steep"]
    shapes = [(70, 66), (40, 50), (33, 33), (20, 20), (17, 40), (48, 16)]
    dtype = {"cuda": "float64", "rocm": "complex64"}[gpu.platform]
    pairs = zip(kinds, shapes, strict=True)
    blocks = [matrix_of_kind(kind, rng, *shape, dtype, function is eigh) for kind, shape in pairs]
    alone = run_warm(gpu, function, [0 * blocks[0]], "block_jacobi")
    counters = run(gpu, function, blocks, "block_jacobi")
    assert (counters["launches"], counters["waits"]) == (alone["launches"], 1)

    few = blocks[1:3]
    simulator.configure(seed=1)
    other_device = gpu.fetch(function(send_to(gpu, 1, few), driver="block_jacobi"))
    assert_same_bits(function, other_device, gpu.call(function, few, driver="block_jacobi"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("driver", ["jacobi", "block_jacobi"])
@over([svd, eigh])
def test_hostile_matrices_need_no_fallback(gpu, rng, function, driver, dtype):
    shapes = [*rng.integers(2, 8, (12, 2)), rng.integers(17, 36, 2)]
    is_hermitian = function in EIGH
    blocks = [
        hostile_matrix(rng, m, m if is_hermitian else n, dtype, is_hermitian) for m, n in shapes
    ]
    function(gpu.send(blocks[:1]), driver=driver)
    assert run(gpu, function, blocks, driver)["waits"] == 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("function", "driver"),
    [(svd, "jacobi"), (eigh, "jacobi"), (bl.batched_qr_compact, "device")],
    ids=["svd", "eigh", "qr"],
)
def test_no_bit_depends_on_the_order_of_threads_or_the_device(gpu, rng, function, driver, dtype):
    """ROCm's device 0 has 64 lanes, and its device 1 has 32. Tied norms tempt the pivoting."""
    blocks = [matrix_of_kind(kind, rng, 9, 7, dtype, function is eigh) for kind in KINDS]
    blocks += [isometry(rng, 20, 18, dtype).astype(dtype)] * (function is not eigh)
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
    counters = run_warm(gpu, svd, blocks)
    assert (matrices_by_driver(counters), counters["waits"]) == ({"gesvdjBatched": 1}, 2)
    # Nothing can be tried again without a wait.
    values = gpu.call(svd, blocks, driver="jacobi", on_error="nan").S
    assert [np.isnan(spectrum).all() for spectrum in values] == [False, True, False]
