import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

CONTAINERS = {
    "list": list,
    "dict": lambda blocks: dict(zip("ba", blocks, strict=True)),
    "stack": lambda blocks: blocks,
    "packed": lambda blocks: bl.Packed(blocks.reshape(-1), [blocks.shape[1:]] * 2),
    "tensor": lambda blocks: bl.BlockTensor({(i, i): x for i, x in enumerate(blocks)}),
}


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
def test_it_gives_what_numpys_arrays_do_under_jit_and_vmap(rng, contain):
    samples = rng.normal(size=(2, 3, 2, 260, 260)) * 0.7 ** np.arange(260)
    keywords = {"trans": "NTN", "maxrank": 5, "padded": True}

    def leaves(module, factors):
        return jax.tree.leaves(module.batched_product_svd_trunc(map(contain, factors), **keywords))

    found = jax.jit(jax.vmap(lambda factors: leaves(bj, factors)))(samples)
    for i, factors in enumerate(samples):
        for ours, expected in zip(found, leaves(bl, factors), strict=True):
            np.testing.assert_array_equal(ours[i], expected)


@pytest.mark.parametrize("kind", ["dict", "tensor"])
def test_derivatives(rng, kind):
    def loss(factors):
        given = map(CONTAINERS[kind], factors)
        result = bj.batched_product_svd_trunc(given, trans="CN", maxrank=3, absorb="both")
        return sum(jnp.sum(abs(leaf) ** 4) for leaf in jax.tree.leaves(result))

    factors = jnp.asarray(rng.normal(size=(2, 2, 3, 3, 2)) @ [1, 1j])
    check_grads(jax.jit(loss), (factors,), order=1, eps=1e-6)
