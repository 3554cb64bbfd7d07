"""The same bits on every run and for any thread count, and where that count comes from."""

import os
from concurrent.futures import ThreadPoolExecutor

import batched_linalg as bl
import pytest
from batched_linalg._call.thread_count import thread_count
from support.family import FUNCTIONS, TRUNCATING, assert_same_bits, blocks_for, check, over


def mixed_batch(function, rng, dtype):
    """Small blocks, and one that dwarfs them."""
    blocks = blocks_for(function, rng, [*rng.integers(1, 30, (60, 2)), (170, 160)], dtype)
    return blocks + blocks_for(function, rng, [(70, 70), (300, 40)], dtype, "steep")


@over(FUNCTIONS)
def test_every_run_gives_the_same_bits(backend, rng, function):
    shapes = [*rng.integers(1, 9, (6, 2)), (backend.side(60), 60 if backend.scale == 1 else 5)]
    blocks = blocks_for(function, rng, shapes, "complex64", "geometric")
    first = backend.call(function, blocks)
    backend.call(function, blocks_for(function, rng, shapes[::-1], "complex64"))
    assert_same_bits(function, first, backend.call(function, blocks))


@over(FUNCTIONS)
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_the_thread_count_changes_no_bit(rng, function, dtype):
    blocks = mixed_batch(function, rng, dtype)
    rule = {"maxrank": 150} if function in TRUNCATING else {}
    alone = function(blocks, threads=1, **rule)
    for threads in (2, 7):
        assert_same_bits(function, alone, function(blocks, threads=threads, **rule))


@pytest.mark.parametrize("driver", ["gesvdj", "gesvdx", "gesvd", "gesdd"])
def test_nor_with_any_driver(rng, driver):
    function = bl.batched_svd_compact
    blocks = mixed_batch(function, rng, "float64")
    assert_same_bits(function, *(function(blocks, driver=driver, threads=n) for n in (1, 3)))


@pytest.mark.parametrize(
    ("function", "shape", "driver"),
    [
        (bl.batched_svd_compact, (600, 520), "auto"),
        (bl.batched_svd_compact, (600, 520), "gesdd"),
        (bl.batched_eigh_full, (600, 600), "syevd"),
        (bl.batched_qr_compact, (600, 520), "auto"),
        (bl.batched_left_polar, (1100, 130), "auto"),
        (bl.batched_left_polar, (130, 1100), "auto"),
    ],
)
def test_nor_for_a_lone_large_block(rng, function, shape, driver):
    blocks = blocks_for(function, rng, [shape], "float32")
    alone, shared = (function(blocks, driver=driver, threads=n) for n in (1, 2))
    check(function, blocks, shared)
    assert_same_bits(function, alone, shared)


def test_concurrent_calls_do_not_disturb_each_other(rng):
    function = bl.batched_svd_trunc
    blocks = mixed_batch(function, rng, "float64")
    alone = function(blocks, maxrank=99)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda n: function(blocks, maxrank=99, threads=n), [1, 2, 3] * 2):
            assert_same_bits(function, alone, result)


def test_where_the_thread_count_comes_from(monkeypatch):
    monkeypatch.delenv("BATCHED_LINALG_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert thread_count(None) >= os.cpu_count()  # of which the core takes the usable ones
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert thread_count(None) == 5
    monkeypatch.setenv("BATCHED_LINALG_NUM_THREADS", "6")
    assert (thread_count(None), thread_count(7)) == (6, 7)
    monkeypatch.setenv("BATCHED_LINALG_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="BATCHED_LINALG_NUM_THREADS"):
        bl.batched_svd_vals([])
