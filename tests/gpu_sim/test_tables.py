"""Products and copies: one launch, the vendor's gemm, and tables that stay on the device."""

import itertools

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, normal

from gpu_sim import simulator
from gpu_sim.checks import (
    all_waits,
    capturing,
    counted,
    finish_all_streams,
    memory_of,
    on_new_stream,
    on_passing_stream,
    send_packed,
)

DEPTH = 2048  # from which on a product counts as large
RING_SLOTS = 4096


def assert_one_launch_alone(counters):
    assert (counters["launches"], counters["vendor_calls"]) == (1, 0)
    assert all_waits(counters) == counters["bytes_to_device"] == counters["bytes_to_host"] == 0
    assert counters["allocations"] == 1


def reversal(size):
    return bl.Moves([[size]], [size - 1], [[-1]], [0], [[1]])


def test_a_table_of_products_is_uploaded_once(gpu, rng):
    sides = rng.integers(1, 20, (30, 3))
    A, B = ([normal(rng, triple[i : i + 2], float) for triple in sides] for i in (0, 1))
    first = send_packed(gpu, A), send_packed(gpu, B)
    bl.batched_matmul(gpu.send(A[:1]), gpu.send(B[:1]))  # for the self-check
    _, counters = counted(lambda: bl.batched_matmul(*first))
    assert (counters["copies_to_device"], counters["pageable_bytes"], all_waits(counters)) == (
        1,
        0,
        0,
    )
    elsewhere = send_packed(gpu, A), send_packed(gpu, B)
    C, counters = counted(lambda: bl.batched_matmul(*elsewhere))
    assert_one_launch_alone(counters)
    for a, b, c in zip(A, B, gpu.fetch(list(C)), strict=True):
        np.testing.assert_allclose(c, a @ b, atol=1e-13)


def test_a_table_of_moves_is_uploaded_once(gpu):
    """One move is cut into pieces, and the gap between the two has to be cleared."""
    moves = bl.Moves(
        [[100, 50], [1, 3]], [0, 5000], [[1, 100], [0, 1]], [0, 5002], [[50, 1], [0, 1]]
    )
    source = np.arange(5003.0)
    first, second = gpu.send([source, -source])
    bl.batched_copy(first, moves)
    target, counters = counted(lambda: bl.batched_copy(second, moves))
    assert_one_launch_alone(counters)
    expected = np.concatenate([source[:5000].reshape(50, 100).T.ravel(), [0, 0], source[5000:]])
    np.testing.assert_array_equal(gpu.fetch(target), -expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_large_products_take_gemm_in_every_form_and_order(gpu, rng, dtype):
    turns = {"N": lambda x: x, "T": np.transpose, "C": lambda x: x.conj().T}
    a, b, c = (
        np.round(3 * normal(rng, shape, dtype)) for shape in [(3, DEPTH), (DEPTH, 2), (3, 2)]
    )
    scale, by_gemm = np.array([2, -1, 1]) * (1j if c.dtype.kind == "c" else 1), 0
    bl.batched_matmul(gpu.send([a, c]), gpu.send([b, c.T]))  # for the self-checks
    for transa, transb, *orders in itertools.product(turns, turns, "CF", "CF"):
        A = [np.asarray(turns[transa](x), order=orders[0]) for x in (a, a[:, :4])]
        B = [np.asarray(turns[transb](x), order=orders[0]) for x in (b, b[:4])]
        out, adds = gpu.send([np.asarray(c, order=orders[1])] * 2), transa != transb
        keywords = {"transa": transa, "transb": transb, "scale": scale, "accumulate": adds}
        simulator.reset_counters()
        bl.batched_matmul(
            gpu.send(A), gpu.send(B), pairs=[(0, 0, 0), (0, 0, 0), (1, 1, 1)], out=out, **keywords
        )
        counters = simulator.counters()
        assert (counters["launches"], all_waits(counters)) == (1, 0)
        by_gemm += counters["vendor_calls:gemm"] == 2
        large, small = gpu.fetch(out)
        np.testing.assert_array_equal(large, adds * c + scale[:2].sum() * a @ b)
        np.testing.assert_array_equal(small, adds * c + scale[2] * a[:, :4] @ b[:4])
    # BLAS has no form for a conjugate that is not transposed.
    assert by_gemm == (26 if c.dtype.kind == "c" else 36)


def test_what_gemm_cannot_take_stays_on_our_kernel(gpu):
    a, b = np.ones((4, 2 * DEPTH))[::2, ::2], np.ones((DEPTH, 2))
    for A, scale, expected in ((a, 1, DEPTH), (np.full_like(a, np.nan), 0, 0)):
        (C,), counters = counted(
            lambda A=A, scale=scale: bl.batched_matmul(gpu.send([A]), gpu.send([b]), scale=scale)
        )
        assert counters["vendor_calls"] == 0
        assert (gpu.fetch(C) == expected).all()


def test_plan_shows_both_ways(gpu):
    shapes = [(300, 300), (4, 4), (5, 5)]
    lines = str(bl.plan(bl.batched_matmul, (shapes, shapes), float, device=gpu.device)).splitlines()
    assert [line.split() for line in lines[1:3]] == [
        ["multiply", "5x5", "1", "2"],
        ["gemm", "300x300", "1", "1"],
    ]


def test_each_stream_uploads_its_own_table(gpu):
    """The first stream's upload is still pending, so the second would read nothing."""
    moves, source = reversal(77), np.arange(77.0)
    pending = bl.batched_copy(gpu.send(source), moves)
    with on_new_stream(gpu):
        np.testing.assert_array_equal(
            gpu.fetch(bl.batched_copy(gpu.send(source), moves)), source[::-1]
        )
    np.testing.assert_array_equal(gpu.fetch(pending), source[::-1])


def test_a_new_stream_with_the_handle_of_a_destroyed_one_finds_its_table(gpu):
    """On CUDA the first upload is still pending. Without it, the kernel would follow old bytes."""
    moves, source = reversal(78), np.arange(78.0)
    gpu.fetch(bl.batched_copy(gpu.send(source), reversal(3)))  # for the self-check, which waits
    with on_passing_stream(gpu) as first:
        given = gpu.send(source)
        pending = bl.batched_copy(given, moves)
    with on_passing_stream(gpu) as second:
        assert second == first
        found = gpu.fetch(bl.batched_copy(gpu.send(source), moves))
    finish_all_streams(gpu)
    np.testing.assert_array_equal([found, gpu.fetch(pending)], 2 * [source[::-1]])


def test_the_ring_passes_over_the_tables_of_a_destroyed_stream(gpu):
    source = np.arange(79.0)
    gpu.fetch(bl.batched_copy(gpu.send(source), reversal(3)))
    with on_passing_stream(gpu):
        given = gpu.send(source)
        pending = bl.batched_copy(given, reversal(79))
    A = gpu.send([np.ones((1, 1))])
    for number in range(RING_SLOTS + 1):
        (last,) = bl.batched_matmul(A, A, scale=number + 0.25)
    assert gpu.fetch(last).item() == RING_SLOTS + 0.25
    np.testing.assert_array_equal(gpu.fetch(pending), source[::-1])


def test_a_table_in_constant_use_never_makes_a_call_wait(gpu):
    """The device keeps up, but for the last few calls."""
    moves, source, A = reversal(80), gpu.send(np.arange(80.0)), gpu.send([np.ones((1, 1))])
    gpu.fetch([bl.batched_copy(source, moves), *bl.batched_matmul(A, A)])
    simulator.reset_counters()
    for number in range(RING_SLOTS + 100):
        bl.batched_copy(source, moves)
        bl.batched_matmul(A, A, scale=number + 0.75)
        if number % 50 == 49:
            finish_all_streams(gpu)
    counters = simulator.counters()
    assert all_waits(counters) == 0
    assert counters["copies_to_device"] <= RING_SLOTS + 100 + 2


@pytest.mark.parametrize("gpu", ["torch-rocm"], indirect=True)
def test_rocblas_adds_without_atomics(gpu):
    A = gpu.send([np.ones((2, DEPTH))])
    bl.batched_matmul(A, A, transb="T")
    bl.batched_svd_vals(gpu.send([np.eye(2)]), driver="gesvdx")
    counters = simulator.counters()
    assert counters["vendor_calls:gemm"] and counters["vendor_calls:gesvdx"]
    assert counters["calls_with_atomics"] == 0


@pytest.mark.parametrize("gpu", ["cupy-cuda"], indirect=True)
@pytest.mark.parametrize(("calls", "rows"), [(RING_SLOTS + 100, 1), (5, 40_000), (1, 170_000)])
def test_no_table_is_overwritten_before_its_work_has_run(gpu, calls, rows):
    """The tables exceed the ring's slots, its bytes, and the whole of it, which takes a wait."""
    A, scale = gpu.send([np.ones((1, 1))]), np.zeros(rows)
    simulator.reset_counters()
    results = []
    for call in range(calls):
        scale[-1] = call + 0.5
        results += bl.batched_matmul(A, A, pairs=np.zeros((rows, 3), int), scale=scale)
    assert all_waits(simulator.counters()) > 0
    assert [result.item() for result in gpu.fetch(results[:3] + results[-3:])] == [
        call + 0.5 for call in [*range(calls)[:3], *range(calls)[-3:]]
    ]


def test_a_graph_holds_products_and_copies(gpu):
    def chain():
        square = bl.batched_matmul(A, A, transb="T")
        return bl.batched_copy(square.data, moves)

    blocks, moves = [np.ones((2, DEPTH)), np.ones((1, 3))], reversal(5)
    A = send_packed(gpu, blocks)
    chain()
    with capturing(A.data) as replay:
        result = chain()
    memory_of(A.data).upload(2 * bl.pack(blocks).data)
    replay()
    assert gpu.fetch(result).tolist() == [12] + 4 * [4 * DEPTH]
