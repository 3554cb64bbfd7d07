"""Long batches and long runs take bounded memory, and no Python per block."""

import contextlib
import sys

import batched_linalg as bl
import numpy as np
import pytest
from support.family import check
from support.memory import MEGABYTE, peak_growth, resident

SVD = bl.batched_svd_compact


def test_a_large_stack_needs_little_beyond_its_outputs(rng):
    distinct = rng.standard_normal((100, 32, 32))
    # A copy of the input would count as growth, so it need not exist in full.
    stack = np.broadcast_to(distinct, (500, 100, 32, 32))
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
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            SVD(blocks, out=earlier if with_out else None)
        finally:
            sys.setprofile(None)
        return events.count("call")

    assert python_calls(300) < python_calls(3) + 10
