"""Contractions and factorizations by axes under JAX's transformations."""

import batched_linalg as bl
import batched_linalg.jax as blj
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.networks import effective_hamiltonian, example

LEG = {0: 2, "x": 1}


def in_jax(blocks):
    return jax.tree.map(jnp.asarray, bl.BlockTensor(blocks))


def loss(array):
    return ((array + 0.3) ** 2 * (1 + 0.5j)).real.sum()


def as_dense(network, result):
    return result.to_dense(network.legs_of(network.output)) if network.output else result


def by_jax(network, tensors):
    arrays = [x.to_dense(network.legs_of(s)) for s, x in zip(network.inputs, tensors, strict=True)]
    return jnp.einsum(network.subscripts, *arrays)


def assert_close(found, expected):
    jax.tree.map(
        lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-10, atol=1e-10), found, expected
    )


@pytest.mark.parametrize("subscripts", ["abb,a,ac->c", "ab,bc,ca->"])
def test_values_and_derivatives(rng, subscripts):
    network = example(rng, subscripts, dict.fromkeys("abc", LEG), 0.8, ["float64", "complex128"])
    tensors = list(map(in_jax, network.operands))

    def everything(contract):
        value = jax.value_and_grad(lambda tensors: loss(contract(tensors)))
        stacks = jax.tree.map(lambda x: jnp.stack([x, 2 * x]), tensors)
        return jax.jit(lambda: (jax.jvp(value, [tensors], [tensors]), jax.vmap(contract)(stacks)))()

    ours = everything(lambda x: as_dense(network, blj.batched_einsum(subscripts, *x)))
    assert_close(ours, everything(lambda x: by_jax(network, x)))


def test_a_contraction_with_constants(rng):
    network = effective_hamiltonian(rng, 3)
    tensors = list(map(in_jax, network.operands))

    def ours(theta):
        operands = [network.operands[0], theta, *tensors[2:]]
        H = blj.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
        A = H.operator()
        assert H.flops > 0 and A.dtype == np.float64
        return loss(as_dense(network, H(theta) + A.unflatten(A.matvec(A.flatten(theta)))) / 2)

    def theirs(theta):
        return loss(by_jax(network, [tensors[0], theta, *tensors[2:]]))

    assert_close(*(jax.jit(jax.value_and_grad(f))(tensors[1]) for f in (ours, theirs)))


def test_factorizations_by_axes(rng):
    theta = in_jax(effective_hamiltonian(rng, 3).operands[1])
    keywords = {"axes": ([0, 1], [2, 3]), "maxrank": 4, "absorb": "left"}

    @jax.jit
    @jax.value_and_grad
    def overlap(theta):
        U, _, Vh, _ = blj.batched_svd_trunc(theta, **keywords)
        return blj.batched_einsum("ask,ktc,astc->", U, Vh, theta)

    U, S, Vh, _ = bl.batched_svd_trunc(jax.tree.map(np.asarray, theta), **keywords)
    value, gradient = overlap(theta)
    assert value == pytest.approx(S.norm() ** 2)
    expected = 2 * bl.batched_einsum("ask,ktc->astc", U, Vh).to_dense(theta.legs)
    assert_close(gradient.to_dense(), expected)


def test_what_reads_entries_needs_concrete_arrays():
    tensor = in_jax({(0,): np.ones(2)})
    with pytest.raises(TypeError, match="from_dense needs concrete arrays"):
        jax.jit(lambda x: bl.BlockTensor.from_dense(x, [{0: 2}]))(tensor.data)
    with pytest.raises(TypeError, match="operand 1 needs concrete arrays"):
        jax.jit(lambda x: blj.Contraction("a,a->", x, x, constants=[1])(x))(tensor)
