"""The one accuracy suite: every function, driver, dtype and back end, on every kind of matrix."""

import functools
import itertools

import batched_linalg as bl
import numpy as np
import pytest
from support.backends import ALL_DRIVERS, EIGH_DRIVERS, QR_DRIVERS
from support.crossovers import crossovers
from support.family import EIGH, FUNCTIONS, TRUNCATING, blocks_for, check, over, short_name
from support.hostile import hostile_matrix
from support.kinds import DTYPES, KINDS, matrix_of_kind

SMALL_SHAPES = [(1, 1), (2, 2), (3, 3), (7, 1), (2, 9), (8, 8), (13, 10), (11, 16), (32, 32)]
LARGE_SHAPES = [(33, 33), (45, 31), (21, 70), (150, 20), (66, 72), (97, 97)]

CASES = [
    pytest.param(function, driver, id=f"{short_name(function)}-{driver}")
    for function in FUNCTIONS
    for driver in (
        ALL_DRIVERS
        if "svd" in function.__name__
        else EIGH_DRIVERS
        if function in EIGH
        else QR_DRIVERS
    )
]


@functools.cache
def table(dtype, hermitian, shapes, share):
    """Labels and blocks, for a share of all pairs of shape and kind that covers each of both."""
    rng, step = np.random.default_rng(1), round(1 / share)
    pairs = itertools.product(enumerate(shapes), enumerate(KINDS))
    chosen = [(kind, shape) for (i, shape), (j, kind) in pairs if (i + j) % step == 0]
    blocks = [matrix_of_kind(kind, rng, *shape, dtype, hermitian) for kind, shape in chosen]
    return [kind for kind, _ in chosen], blocks


def hold_to_contract(backend, function, blocks, labels, driver="auto"):
    keywords = {}
    if function in TRUNCATING:
        # Each block is cut on its own scale, at ranks from none to all.
        ranks = [min(block.shape) * (2, 1, 4, 3, 0)[i % 5] // 4 for i, block in enumerate(blocks)]
        keywords = {"groups": range(len(blocks)), "maxrank": dict(enumerate(ranks))}
    result = backend.call(function, blocks, driver=driver, **keywords)
    errors = None
    if function in TRUNCATING:
        assert [len(values) for values in result[function not in EIGH]] == ranks
        errors = result.error
    check(function, blocks, result, lossy=backend.is_lossy(driver), errors=errors, labels=labels)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("function", "driver"), CASES)
def test_every_kind(backend, function, driver, dtype):
    if driver not in backend.drivers(function):
        with pytest.raises(ValueError, match="auto"):
            backend.call(function, [np.eye(2, dtype=dtype)], driver=driver)
        return
    is_alias = driver in ("host", "device") or (driver, backend.platform) == ("jacobi", "cpu")
    share = min(backend.scale, 0.1 if is_alias else 1 if driver == "auto" else 0.5)
    if backend.scale <= 0.1 and driver in ("host", "device", "block_jacobi"):
        share /= 3  # the simulator has tests of its own for these
    large = tuple((backend.side(m), backend.side(n)) for m, n in LARGE_SHAPES)
    small_labels, small_blocks = table(dtype, function in EIGH, tuple(SMALL_SHAPES), share)
    large_labels, large_blocks = table(dtype, function in EIGH, large, share / 2)
    blocks, labels = small_blocks + large_blocks, small_labels + large_labels
    hold_to_contract(backend, function, blocks, labels, driver)


@pytest.mark.parametrize("dtype", DTYPES)
@over(FUNCTIONS)
def test_unlike_blocks_of_nearby_shapes_share_a_group(backend, rng, function, dtype):
    """Scales from underflow to overflow and ranks from 0 to full, side by side under padding."""
    labels = [str(kind) for kind in rng.permutation(list(KINDS))]
    shapes = rng.integers(5, 9, (len(labels), 2))
    blocks = [
        matrix_of_kind(kind, rng, m, n, dtype, function in EIGH)
        for kind, (m, n) in zip(labels, shapes, strict=True)
    ]
    hold_to_contract(backend, function, blocks, labels)


@pytest.mark.parametrize("dtype", DTYPES)
@over(FUNCTIONS)
def test_hostile_matrices(backend, rng, function, dtype):
    shapes = rng.integers(2, 8, (round(300 * backend.scale), 2))
    shapes[:, 1] = shapes[:, 0] if function in EIGH else shapes[:, 1]
    blocks = [hostile_matrix(rng, m, n, dtype, function in EIGH) for m, n in shapes]
    hold_to_contract(backend, function, blocks, blocks)


def hold_around_crossovers(backend, rng, function, dtype, shape_at, count, low, high):
    """Return how many there are."""
    found = crossovers(function, dtype, shape_at, low, high, count=count, device=backend.device)
    for side in sorted({max(n + step, 1) for n in found for step in (-1, 0, 1, 2)}):
        labels = ["gaussian", "steep"][: 1 + (high < 200)]
        blocks = [blocks_for(function, rng, [shape_at(side)], dtype, kind)[0] for kind in labels]
        if count == 1:
            for block, label in zip(blocks, labels, strict=True):
                hold_to_contract(backend, function, [block], [label])
        else:
            hold_to_contract(backend, function, blocks * (count // 2), labels * (count // 2))
    return len(found)


@pytest.mark.parametrize("dtype", DTYPES)
@over(FUNCTIONS)
def test_every_size_around_each_crossover(backend, rng, function, dtype):
    if backend.scale < 1 and dtype != "float64":
        pytest.skip("a light load takes one dtype")
    families = [(lambda n: (n, n), 1), (lambda n: (n, n), 8)]
    if function not in EIGH:
        families += [(lambda n: (n, 3 * n), 1), (lambda n: (4 * n, 6), 8)]
    found = [
        hold_around_crossovers(backend, rng, function, dtype, shape_at, count, 1, backend.side(160))
        for shape_at, count in families[: None if backend.scale == 1 else 1]
    ]
    assert sum(found) > 0 or backend.scale < 1


def thin(rows):
    return rows, 24


@over([bl.batched_svd_compact, bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact])
def test_large_blocks_and_their_crossovers(backend, rng, function):
    if backend.scale < 1:
        pytest.skip("too much for a light load")
    # On the CPU one kernel takes all large squares, and oblong blocks are folded from some length.
    shape_at, high = (lambda n: (n, n), 520) if backend.platform != "cpu" else (thin, 20_000)
    if function not in EIGH or backend.platform != "cpu":
        assert hold_around_crossovers(backend, rng, function, "complex128", shape_at, 1, 160, high)
    blocks = blocks_for(function, rng, [(530, 513)], "float32")
    hold_to_contract(backend, function, blocks, ["gaussian"])


@pytest.mark.parametrize("dtype", DTYPES)
@over(FUNCTIONS)
def test_every_small_side(backend, rng, function, dtype):
    """Unrolled and vectorized loops leave every possible remainder."""
    sides = range(1, backend.side(48) + 1, round(1 / backend.scale))
    blocks = blocks_for(function, rng, [(side, side + side % 3) for side in sides], dtype)
    hold_to_contract(backend, function, blocks, None)
