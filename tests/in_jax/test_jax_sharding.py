"""A stack that is sharded over four CPU devices stays where it is."""

import re

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from jax_tools import assert_close

over_axis_types = pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)


def run_sharded(function, stack, axis_type):
    """The result, and the most entries that one exchange between the devices gives."""
    mesh = jax.make_mesh((4,), ("x",), (axis_type,))
    with jax.set_mesh(mesh):
        stack = jax.device_put(stack, NamedSharding(mesh, P("x")))
        compiled = jax.jit(function).lower(stack).compile()
        result = compiled(stack)
    lines = re.findall(r"= (.*) (?:all-\w+|all-to-all|collective-\w+)\(", compiled.as_text())
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(lines))
    return result, max((np.prod(list(map(int, shape.split(",")))) for shape in shapes), default=0)


def with_gradient(stack):
    def squares(stack):
        Q, _ = bj.batched_qr_compact(stack)
        return (bj.batched_svd_vals(bj.batched_matmul(Q, stack, transa="T")) ** 2).sum()

    return bj.batched_svd_compact(stack), jax.grad(squares)(stack)


@over_axis_types
@pytest.mark.parametrize("how", ["plain", "shard_map", "vmap"])
def test_nothing_is_exchanged(how, axis_type, rng):
    function = {
        "plain": with_gradient,
        "shard_map": lambda x: jax.shard_map(with_gradient, in_specs=P("x"), out_specs=P("x"))(x),
        "vmap": jax.vmap(with_gradient),
    }[how]
    stack = rng.standard_normal((8, 5, 3))
    result, exchanged = run_sharded(function, stack, axis_type)
    assert_close(result, (bl.batched_svd_compact(stack), 2 * stack))
    assert exchanged == 0
    assert {leaf.addressable_shards[0].data.shape[0] for leaf in jax.tree.leaves(result)} == {2}


@over_axis_types
def test_a_truncation_exchanges_only_the_spectra(axis_type, rng):
    def cut(stack):
        return bj.batched_svd_trunc(stack, maxrank=10)

    def kept_norm(stack):
        return (cut(stack).S ** 2).sum()

    stack = rng.standard_normal((8, 5, 3))
    result, exchanged = run_sharded(lambda x: (cut(x), jax.grad(kept_norm)(x)), stack, axis_type)
    U, S, Vh, _ = expected = bl.batched_svd_trunc(stack, maxrank=10, padded=True)
    assert_close(result, (expected, 2 * U * S[:, None] @ Vh))
    assert 0 < exchanged <= 8 * 3
    assert result[0].U.addressable_shards[0].data.shape[0] == 2
