"""Long batches and long runs take bounded memory, and no Python per block."""

import contextlib
import ctypes
import gc
import math
import sys

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg import _runtime
from support.family import EIGH, FUNCTIONS, WITH_SQUARE_FACTOR, blocks_for, check, over
from support.kinds import DTYPES
from support.memory import MEGABYTE, peak_growth, resident

SVD = bl.batched_svd_compact


def test_a_large_stack_needs_little_beyond_its_outputs(rng):
    distinct = rng.standard_normal((100, 32, 32))
    # A copy of the input would count as growth, so it need not exist in full.
    stack = np.broadcast_to(distinct, (500, 100, 32, 32))
    SVD(distinct[0])  # starts Julia
    growth, result = peak_growth(lambda: SVD(stack, threads=2))
    assert growth - sum(factor.nbytes for factor in result) <= 64 * MEGABYTE
    check(SVD, distinct[-3:], tuple(factor[-1, -3:] for factor in result))


def test_a_long_run_with_changing_shapes_does_not_grow(rng):
    source, poisoned = rng.standard_normal((14, 14)), np.full((1, 1), np.nan)
    calls = [SVD, bl.batched_qr_compact, lambda blocks: bl.batched_svd_trunc(blocks, maxrank=5)]
    SVD([source])
    before = resident()
    for i, (a, b, c, d) in enumerate(rng.integers(1, 15, (20_000, 4)).tolist()):
        with contextlib.suppress(bl.NonFiniteError):
            calls[i % 3]([source[:a, :b], poisoned if i % 10 == 0 else source[:c, :d]])
    # Far below the 64 MB that are promised, so that a slow leak shows as well.
    assert resident() - before <= 8 * MEGABYTE


def test_two_hundred_thousand_blocks(rng):
    source = rng.standard_normal((5, 5))
    distinct = [source[:m, :n] for m in range(1, 6) for n in range(1, 6)]
    result = bl.batched_svd_trunc(distinct * 8000, maxrank=300_000)
    assert sum(map(len, result.S)) == 300_000
    check(bl.batched_svd_trunc, distinct, tuple(factor[-25:] for factor in result[:3]))


def test_the_workspace_grows_no_faster_than_the_batch():
    few, many = (bl.plan(SVD, (n, 8, 8), float, threads=2) for n in (20_000, 200_000))
    assert many.workspace_bytes <= 10 * few.workspace_bytes


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("with_out", [False, True])
def test_no_python_function_is_called_per_block(library, with_out):
    def python_calls(count):
        blocks, events = [pytest.importorskip(library).ones((2, 2))] * count, []
        earlier = SVD(blocks)
        gc.disable()  # JAX has the collector call a Python function
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            SVD(blocks, out=earlier if with_out else None)
        finally:
            sys.setprofile(None)
            gc.enable()
        return events.count("call")

    assert python_calls(300) < python_calls(3) + 10


def test_errors_leave_nothing_on_julias_heap():
    """It is never collected."""

    def allocated():
        total = ctypes.c_int64()
        _runtime.current_session().library.jl_gc_get_total_bytes(ctypes.byref(total))
        return total.value

    def growth(rounds):
        before = allocated()
        for _ in range(rounds):
            for block, keywords in faults:
                with pytest.raises(ValueError, match=r"block 0|driver"):
                    bl.batched_eigh_trunc([block], **keywords)
        return allocated() - before

    faults = [(np.full((1, 1), np.nan), {}), (np.tri(2), {}), (np.ones((1, 2)), {})]
    faults.append((np.eye(2), {"driver": "gesvdx"}))
    growth(1)
    assert growth(1000) - growth(0) < 16_000


@pytest.mark.parametrize("dtype", DTYPES)
@over(FUNCTIONS)
def test_the_workspace_is_within_six_times_a_block_at_any_aspect(function, dtype):
    for entries in (10**4, 10**5, 250_000, 500_000, 10**6, 10**7, 6 * 10**7):
        root = math.isqrt(entries)
        short_sides = {1, 2, 3, 4, 5, 8, 14, 30, 100, root // 3, root * 2 // 3, root * 3 // 4, root}
        for n in [root] if function in EIGH else short_sides:
            for shape in [(n, n)] if function in EIGH else [(entries // n, n), (n, entries // n)]:
                # Where a factor is square, the block counts as padded to a square.
                size = max(shape) ** 2 if function in WITH_SQUARE_FACTOR else math.prod(shape)
                bound = 6 * size * np.dtype(dtype).itemsize + 8 * MEGABYTE
                assert bl.plan(function, [shape], dtype).workspace_bytes <= bound, shape


@over(
    [SVD, bl.batched_svd_trunc, bl.batched_svd_vals, bl.batched_qr_compact, bl.batched_lq_compact]
)
def test_very_thin_blocks(rng, function):
    blocks = blocks_for(function, rng, [(40_000, 1), (2, 30_000), (20_000, 3)], "complex128")
    check(function, blocks, function(blocks))
