"""What the tests in JAX share. The truth is the plain function on NumPy's arrays."""

import batched_linalg.jax as bj
import jax
import numpy as np
from support import family

SHAPES = [(3, 3), (4, 2), (2, 3), (1, 1), (2, 0)]


def in_jax(function):
    return getattr(bj, function.__name__)


def rule_for(function):
    return {"maxrank": 5, "padded": True} if function in family.TRUNCATING else {}


def on_host(tree):
    return jax.tree.map(np.asarray, tree)


def assert_close(actual, expected, tolerance=1e-11):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


def namespace_of(array):
    return jax.numpy if isinstance(array, jax.Array) else np


def loss_of(tree):
    """A smooth scalar in which every entry counts differently, in NumPy or JAX."""
    leaves = [np.reshape(leaf, -1) for leaf in jax.tree.leaves(tree)]
    vector = namespace_of(leaves[0]).concatenate(leaves)
    shifted = vector + (1 + 0.5j) * (np.arange(len(vector)) % 13) / 13
    return (shifted**3).real.sum()


def direction_like(rng, tree):
    def draw(leaf):
        x, y = rng.standard_normal((2, *leaf.shape))
        return x + 1j * y if np.iscomplexobj(leaf) else x

    return jax.tree.map(draw, tree)


def central_difference(function, point, direction, step=1e-6):
    ahead, behind = (
        function(jax.tree.map(lambda x, d, h=h: x + h * d, point, direction)) for h in (step, -step)
    )
    return jax.tree.map(lambda x, y: (np.asarray(x) - y) / (2 * step), ahead, behind)


def slope(gradient, direction):
    pairs = zip(jax.tree.leaves(gradient), jax.tree.leaves(direction), strict=True)
    return sum((g * d).real.sum() for g, d in pairs)


def check_first_order(rng, loss, plain_loss, point):
    """Reverse and forward mode against differences of `plain_loss`."""
    direction = direction_like(rng, point)

    @jax.jit
    def derivatives(point):
        value, gradient = jax.value_and_grad(loss)(point)
        return value, slope(gradient, direction), jax.jvp(loss, (point,), (direction,))[1]

    value, reverse, forward = derivatives(point)
    assert_close(value, plain_loss(point))
    assert_close(reverse, central_difference(plain_loss, point, direction), 1e-6)
    assert_close(forward, reverse, 1e-10)
