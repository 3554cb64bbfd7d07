"""The one accuracy suite: every function, driver, dtype and back end, on every kind of matrix."""

import functools
import itertools

import numpy as np
import pytest
from support.backends import ALL_DRIVERS
from support.family import EIGH, FUNCTIONS, TRUNCATING, check, over, short_name
from support.kinds import DTYPES, KINDS, matrix_of_kind

SMALL_SHAPES = [(1, 1), (2, 2), (3, 3), (7, 1), (2, 9), (8, 8), (13, 10), (11, 16), (32, 32)]
LARGE_SHAPES = [(33, 33), (45, 31), (21, 70), (150, 20), (66, 72), (97, 97)]

CASES = [
    pytest.param(function, driver, id=f"{short_name(function)}-{driver}")
    for function in FUNCTIONS
    for driver in (ALL_DRIVERS if "svd" in function.__name__ else ("auto", "host"))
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
        ranks = [min(block.shape) * (1, 2, 4, 3, 0)[i % 5] // 4 for i, block in enumerate(blocks)]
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
    is_alias = driver == "host" or (driver, backend.platform) == ("jacobi", "cpu")
    share = min(backend.scale, 0.1 if is_alias else 1 if driver == "auto" else 0.5)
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
