"""The classic mistakes, made on purpose. Each must fail a call that passes without it.

The library's own guards catch some of them, and would mend the result. A guard that fires fails
the tests too: by the self-check's warning, or by the wait for a second round.
"""

import contextlib

import batched_linalg as bl
import numpy as np
import pytest
from support.family import assert_same_bits, blocks_for

from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process, run, samples

svd = bl.batched_svd_compact


@in_fresh_process
def test_plain_zero_padding_fails():
    gpu = backends.start("cupy", "cuda")
    simulator.substitute("always_repairs || m < tiles.rows || n < N", "always_repairs")
    with pytest.raises(RuntimeWarning, match=r"gesvdjBatched .* self-check"):
        run(gpu, svd, samples(), "gesvdj")


@in_fresh_process
def test_v_taken_for_vh_fails():
    gpu = backends.start("cupy", "cuda")
    simulator.substitute("returns_V ? 1 : N, returns_V ? N : 1", "N, 1")
    simulator.substitute("if (returns_V)", "if (false)")
    run(gpu, svd, samples(), "gesvd")  # which does return Vᴴ
    with pytest.raises(RuntimeWarning, match=r"gesvdjBatched .* self-check"):
        run(gpu, svd, samples(), "gesvdj")


@in_fresh_process
def test_a_removed_barrier_fails():
    """With it, no bit depends on the order of threads (test_jacobi.py)."""
    gpu = backends.start("cupy", "cuda")
    between_rounds = "is_active, negligible);\n            });\n"
    simulator.substitute(f"{between_rounds}            __syncthreads();", between_rounds)
    blocks, results = blocks_for(svd, np.random.default_rng(0), [(20, 20)]), []
    for seed in (0, 1):
        simulator.configure(seed=seed)
        results.append(gpu.call(svd, blocks, driver="jacobi"))
    with pytest.raises(AssertionError):
        assert_same_bits(svd, *results)


def test_a_wrong_stream_fails(gpu):
    run(gpu, svd, samples())
    simulator.configure(wrong_stream=1)
    with pytest.raises(bl.NonFiniteError):
        run(gpu, svd, samples())


def test_an_early_free_fails(gpu):
    run(gpu, svd, samples())
    simulator.configure(early_free=1)
    with contextlib.suppress(bl.DeviceError):
        gpu.call(svd, samples())
    assert any("use after free" in violation for violation in simulator.violations())
    simulator.reset()
