"""Linear systems, against their residuals and LAPACK."""

import pickle

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, epsilon, gaussian, normal, widened, with_spectrum
from support.layouts import LAYOUTS

# Both sides of each crossover between kernels.
SHAPES = [(1, 1), (2, 1), (8, 8), (8, 9), (9, 2), (33, 5), (64, 64), (0, 2), (3, 0), (257, 3)]


def systems(rng, shapes, dtype="float64"):
    return [gaussian(rng, n, n, dtype) for n, _ in shapes], [
        gaussian(rng, n, r, dtype) for n, r in shapes
    ]


def backward_error(a, x, b):
    """In units of n ε."""
    unit = len(a) * epsilon(x.dtype)
    a, x, b = (array.astype(widened(array.dtype)) for array in (a, x, b))
    return np.abs(a @ x - b).max() / (np.abs(a).sum(1).max() * np.abs(x).max() * unit)


def check(A, B, X):
    for a, b, x in zip(A, B, X, strict=True):
        assert (x.shape, x.dtype) == (b.shape, np.result_type(a, b))
        assert not x.size or backward_error(a, x, b) < 5


@pytest.mark.parametrize("dtype", DTYPES)
def test_residuals(backend, rng, dtype):
    A, B = systems(rng, SHAPES + [(3, 2)] * 19, dtype)
    check(A, B, backend.fetch(bl.batched_solve(*backend.send([A, B]))))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [5, 40])
def test_nearly_singular_blocks_do_as_well_as_in_lapack(backend, rng, dtype, side):
    values = np.geomspace(1, 64 * epsilon(dtype), side)
    A = [with_spectrum(rng, side, side, values, dtype) for _ in range(12)]
    B = [a @ gaussian(rng, side, 2, dtype) for a in A]
    ours = backend.fetch(bl.batched_solve(*backend.send([A, B])))
    errors = [list(map(backward_error, A, X, B)) for X in (ours, map(np.linalg.solve, A, B))]
    # NumPy solves single precision in double, and leaves only the rounding of the result.
    assert np.mean(errors[0]) < max(2 * np.mean(errors[1]), 0.5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_out(backend, rng, layout):
    A, B = systems(rng, [(3, 2), (12, 5)])
    a, b, out = backend.send([list(map(LAYOUTS[layout], x)) for x in (A, B, B)])
    assert bl.batched_solve(a, b, out=out) is out
    check(A, B, backend.fetch(out))


def test_containers(backend, rng):
    A, B = systems(rng, [(3, 2), (4, 1)])
    B[0] = B[0].astype("complex64")
    expected = list(map(np.linalg.solve, A, B))
    a, b = backend.send([A, B])
    keyed = bl.batched_solve({"x": a[0], "y": a[1]}, {"y": b[1], "x": b[0]})
    assert list(keyed) == ["y", "x"]
    packed = bl.batched_solve(bl.pack(a), bl.pack(b))
    assert isinstance(packed, bl.Packed)
    for found in ([keyed["x"], keyed["y"]], list(packed), bl.batched_solve(bl.pack(a), iter(b))):
        assert all(map(np.allclose, backend.fetch(found), expected))
    for axes in [(), (5,), (2, 3), (0,)]:
        stacks = [normal(rng, (*axes, 3, 3)), normal(rng, (*axes, 3, 2))]
        found = backend.fetch(bl.batched_solve(*backend.send(stacks)))
        np.testing.assert_allclose(found, np.linalg.solve(*stacks), 1e-9, strict=True)
    assert bl.batched_solve([], []) == []


@pytest.mark.parametrize("side", [2, 20])
def test_a_pivot_of_zero_is_an_error_of_its_block(backend, side):
    A = backend.send({"fine": 2 * np.eye(side), "flat": np.ones((side, side))})
    B = backend.send(dict.fromkeys(A, np.ones((side, 1))))
    with pytest.raises(bl.SingularError, match="block 'flat' is singular") as raised:
        bl.batched_solve(A, B)
    assert isinstance(raised.value, np.linalg.LinAlgError)
    assert pickle.loads(pickle.dumps(raised.value)).indices == ["flat"]
    X = backend.fetch(bl.batched_solve(A, B, on_error="nan"))
    assert (X["fine"] == 0.5).all() and np.isnan(X["flat"]).all()


@pytest.mark.parametrize(
    ("A", "B", "kind", "message"),
    [
        ([np.eye(2)], [np.ones((3, 1))], ValueError, "block 0 do not fit"),
        ([np.ones((2, 3))], [np.ones((2, 1))], ValueError, "block 0 is not square"),
        ([np.eye(2)], [np.ones(2)], ValueError, r"block 0 of B has shape \(2,\)"),
        ([np.eye(2)] * 2, [np.ones((2, 1))], ValueError, "A has 2 blocks and B 1"),
        ({1: np.eye(2)}, {2: np.ones((2, 1))}, ValueError, "A has no block 2"),
        ({0: np.eye(2)}, [np.ones((2, 1))], TypeError, "different kinds"),
        (np.ones((2, 1, 1)), np.ones((3, 1, 1)), ValueError, "one batch shape"),
        ([np.eye(2)], [np.full((2, 1), np.inf)], bl.NonFiniteError, "block 0"),
    ],
)
def test_bad_input(A, B, kind, message):
    with pytest.raises(kind, match=message):
        bl.batched_solve(A, B)


def test_out_must_not_overlap_an_input():
    B = [np.ones((2, 2))]
    with pytest.raises(ValueError, match="overlap"):
        bl.batched_solve([np.eye(2)], B, out=B)


def test_plan(backend):
    shapes = {"a": (30, 30)}, {"a": (30, 4)}
    planned = bl.plan(bl.batched_solve, shapes, float, device=backend.device)
    assert planned.shapes == {"a": (30, 4)}
    assert planned.flops == pytest.approx(2 / 3 * 30**3 + 2 * 4 * 30**2, rel=0.5)
    assert bl.plan("solve", ((7, 3, 3), (7, 3, 2)), float).shapes == (7, 3, 2)
