"""`Moves` and `batched_copy`, against NumPy's index arithmetic."""

import math
import pickle

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, normal


def places(shape, offset, strides):
    return (offset + np.tensordot(strides, np.indices(shape), 1)).ravel()


def summed(source, table, size, scales=None):
    target = np.zeros(size, source.dtype)
    for row, (shape, *places_and_steps) in enumerate(zip(*table, strict=True)):
        scale = 1 if scales is None else scales[row]
        np.add.at(
            target,
            places(shape, *places_and_steps[2:]),
            scale * source[places(shape, *places_and_steps[:2])],
        )
    return target


def whole_numbers(rng, size, dtype):
    """Their sums are exact in any order."""
    return np.round(20 * normal(rng, (size,), dtype))


def random_table(rng, count, rank):
    """Moves within 400 entries, with strides of any sign, which overlap themselves and others."""
    shapes = rng.integers(0, 5, (count, rank))
    offsets, strides = rng.integers(150, 250, (2, count)), rng.integers(-9, 10, (2, count, rank))
    return [shapes, offsets[0], strides[0], offsets[1], strides[1]]


def transposes(rng, shapes):
    """Each block with its axes in another order, and a gap after it."""
    rows, at = [], 0
    for shape in shapes:
        strides = [
            np.array(np.empty(np.array(shape)[order], "b").strides)[np.argsort(order)]
            for order in (np.arange(len(shape)), rng.permutation(len(shape)))
        ]
        rows.append((shape, at, strides[0], at, strides[1]))
        at += math.prod(shape) + rng.integers(2)
    return list(zip(*rows, strict=True)), at


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rank", [2, 3, 5])
def test_transposes(backend, rng, dtype, rank):
    longest = {2: backend.side(90), 3: 20, 5: 6}[rank]
    count = max(4, int(60 * backend.scale))
    table, size = transposes(rng, rng.integers(1, longest, (count, rank)).tolist())
    source, moves = normal(rng, (size,), dtype), bl.Moves(*table)
    for threads in (1, 3):
        target = bl.batched_copy(backend.send(source), moves, size=size, threads=threads)
        np.testing.assert_array_equal(
            backend.fetch(target), summed(source, table, size), strict=True
        )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rank", [0, 1, 4])
def test_overlapping_moves_add_up(backend, rng, dtype, rank):
    table, scales = random_table(rng, 30, rank), whole_numbers(rng, 30, dtype)
    source, start = (whole_numbers(rng, 800, dtype)[::-2] for _ in "ab")
    moves = pickle.loads(pickle.dumps(bl.Moves(*table, scale=scales)))
    expected = summed(source.conj(), table, 400, scales)
    for accumulate in (False, True):
        out = backend.send(start)
        keywords = {"out": out, "accumulate": accumulate, "conj": True}
        assert bl.batched_copy(backend.send(source), moves, **keywords) is out
        np.testing.assert_array_equal(backend.fetch(out), expected + accumulate * start)


def test_sums_do_not_depend_on_the_thread_count(rng):
    shapes, offsets, strides = [(90, 90)] * 40, rng.integers(0, 9000, (2, 40)), [(1, 90)] * 40
    moves = bl.Moves(shapes, offsets[0], strides, offsets[1], [(90, 1)] * 40)
    source = normal(rng, (20_000,))
    assert len({bl.batched_copy(source, moves, threads=n).tobytes() for n in (1, 2, 5)}) == 1


def test_sizes_and_promotion(backend):
    moves, source = bl.Moves([[2]], [1], [[1]], [3], [[2]], scale=1j), backend.send(np.arange(3))
    assert backend.fetch(bl.batched_copy(source, moves)).tolist() == [0, 0, 0, 1j, 0, 2j]
    assert backend.fetch(bl.batched_copy(source, moves, size=7)).tolist()[5:] == [2j, 0]
    nothing = bl.Moves([], [], [], [], [])
    assert backend.fetch(bl.batched_copy(source, nothing, size=2)).tolist() == [0, 0]
    assert bl.plan(bl.batched_copy, moves, complex, device=backend.device).shapes == (6,)


def test_a_plain_move_keeps_every_bit():
    source = np.array([complex(np.inf, -0.0), complex(-0.0, np.nan)])
    assert (
        bl.batched_copy(source, bl.Moves([[2]], [0], [[1]], [0], [[1]])).tobytes()
        == source.tobytes()
    )


def stays_inside(shape, offset, strides, size):
    """In Python's integers, which do not overflow."""
    reaches = [(int(n) - 1) * int(stride) for n, stride in zip(shape, strides, strict=True)]
    low, high = (int(offset) + sum(pick(x, 0) for x in reaches) for pick in (min, max))
    return low >= 0 and high < size


def test_no_wrong_table_reaches_outside(backend, rng):
    wild = [-1, -300, 399, 400, 2**31, 2**32 + 1, 2**61, 2**62, 2**63 - 1, -(2**63), -(2**62)]
    source, refused = whole_numbers(rng, 400, "float64"), 0
    padded = backend.send(np.concatenate([np.full(500, np.nan), source, np.full(500, np.nan)]))
    for _ in range(int(1500 * backend.scale)):
        table, row = random_table(rng, 4, 3), rng.integers(4)
        table[0] += table[0] == 0
        for column in rng.choice(5, rng.integers(1, 4)):
            table[column][(row, rng.integers(3))[: table[column].ndim]] = rng.choice(wild)
        shape, *places_and_steps = (column[row] for column in table)
        fits = shape.min() > 0 and all(
            stays_inside(shape, *x, 400) for x in (places_and_steps[:2], places_and_steps[2:])
        )
        if fits and math.prod(shape.tolist()) > 10**5:
            continue  # within bounds, by strides of zero
        guarded = backend.send(np.full(1400, 7.0))
        out, given = (backend.view(x, (400,), (1,), 500) for x in (guarded, padded))
        if fits:
            bl.batched_copy(given, bl.Moves(*table), out=out)
        else:
            refused += 1
            with pytest.raises(ValueError, match=f"move {row}"):
                bl.batched_copy(given, bl.Moves(*table), out=out)
        expected = np.full(1400, 7.0)
        expected[500:900] = summed(source, table, 400) if fits else 7
        np.testing.assert_array_equal(backend.fetch(guarded), expected)
    assert refused > 1000 * backend.scale


def test_other_errors():
    moves, source = bl.Moves([[2]], [0], [[1]], [2], [[1]]), np.ones(4)
    for keywords, message in [
        ({"size": 3}, "move 0"),
        ({"size": -1}, "size"),
        ({"size": 5, "out": np.zeros(4)}, "size"),
        ({"out": np.zeros(4, "float32")}, "float64"),
        ({"out": source}, "overlap|share"),
        ({"accumulate": True}, "out"),
    ]:
        with pytest.raises(ValueError, match=message):
            bl.batched_copy(source, moves, **keywords)
    with pytest.raises(ValueError, match="1-D"):
        bl.batched_copy(np.ones((4, 4)), moves)
    with pytest.raises(ValueError, match="a row per move"):
        bl.Moves([[2]], [0, 0], [[1]], [2], [[1]])


def test_fusing_and_splitting(rng):
    blocks = [rng.normal(size=(2, 3, 4)), rng.normal(size=(1, 5, 1))]
    packed, expected = bl.pack(blocks), np.zeros((10, 8))
    expected[1:9, :3], expected[9:, 3:] = (
        x.transpose(2, 0, 1).reshape(-1, x.shape[1]) for x in blocks
    )
    windows = [(10, 8)] * 2, [4, 4], [(1, 0), (9, 3)], [(8, 3), (1, 5)]
    arguments = packed.shapes, packed.offsets, *windows, (2, 0, 1)
    fused = bl.batched_copy(packed.data, bl.Moves.fusing(*arguments))
    assert np.array_equal(fused, np.r_[np.zeros(4), expected.ravel()])
    assert np.array_equal(bl.batched_copy(fused, bl.Moves.splitting(*arguments)), packed.data)


@pytest.mark.parametrize(
    ("starts", "sides", "axes", "message"),
    [
        ((0, 4), (2, 3), None, "move 0 cannot"),
        ((0, 0), (3, 2), None, "merge adjacent axes"),
        ((0, 0), (2, 2), None, "move 0 cannot"),
        ((0, 0), (2, 3), (0, 0), "each of the 2 axes once"),
        ((0,), (2, 3), None, "the same columns"),
    ],
)
def test_a_window_that_does_not_fit_is_refused(starts, sides, axes, message):
    with pytest.raises(ValueError, match=message):
        bl.Moves.fusing([(2, 3)], [0], [(6, 6)], [0], [starts], [sides], axes)
