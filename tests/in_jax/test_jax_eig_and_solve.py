"""eig and solve in JAX, against the plain functions and their differences."""

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import numpy as np
import pytest
from jax_tools import (
    assert_close,
    central_difference,
    check_first_order,
    direction_like,
    loss_of,
    on_host,
)
from support.kinds import normal

pytestmark = pytest.mark.slow

SQUARES, COLUMNS = [(3, 3), (4, 4), (1, 1), (0, 0)], [(3, 2), (4, 5), (1, 1), (0, 1)]
CONTAINERS = {
    "list": list,
    "mapping": lambda blocks: dict(zip("abcd", blocks, strict=True)),
    "Packed": bl.pack,
    "stack": lambda blocks: np.stack([blocks[0], blocks[0] ** 2]),
}
over_functions = pytest.mark.parametrize("name", ["eig_full", "eig_vals", "solve"])


def operands(rng, name, dtype, container=list):
    shapes = [SQUARES, COLUMNS] if name == "solve" else [SQUARES]
    return [container([normal(rng, shape, dtype) for shape in listed]) for listed in shapes]


def functions(name):
    return getattr(bj, f"batched_{name}"), getattr(bl, f"batched_{name}")


@over_functions
@pytest.mark.parametrize(
    ("container", "dtype"),
    [
        ("list", "float64"),
        ("mapping", "complex128"),
        ("Packed", "complex128"),
        ("stack", "float64"),
    ],
)
def test_results_and_first_order(rng, name, container, dtype):
    point, (ours, plain) = operands(rng, name, dtype, CONTAINERS[container]), functions(name)
    assert_close(on_host(jax.jit(ours)(*point)), plain(*point))
    check_first_order(rng, lambda x: loss_of(ours(*x)), lambda x: loss_of(plain(*x)), point)


@over_functions
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_second_order(rng, name, dtype):
    point, (ours, _) = operands(rng, name, dtype), functions(name)
    gradient, direction = jax.jit(jax.grad(lambda x: loss_of(ours(*x)))), direction_like(rng, point)
    curvature = jax.jvp(gradient, (point,), (direction,))[1]
    assert_close(on_host(curvature), central_difference(gradient, point, direction), 1e-4)


def test_a_gradient_by_one_operand_under_vmap(rng):
    A, B = normal(rng, (3, 3)), normal(rng, (4, 3, 2))
    for position in (0, 1):
        ours, theirs = (
            jax.vmap(jax.grad(lambda a, b, f=f: loss_of(f(a, b)), position), (None, 0))(A, B)
            for f in (bj.batched_solve, jax.numpy.linalg.solve)
        )
        assert_close(ours, theirs, 1e-8)


def test_a_singular_block_gives_nan_or_on_request_an_error():
    A, B = {"a": np.eye(2), "b": np.ones((2, 2))}, dict.fromkeys("ab", np.ones((2, 1)))
    X = bj.batched_solve(A, B)
    assert (X["a"] == 1).all() and np.isnan(X["b"]).all()
    with pytest.raises(Exception, match="block 'b' is singular"):
        jax.block_until_ready(bj.batched_solve(A, B, on_error="raise"))
