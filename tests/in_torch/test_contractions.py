"""Derivatives of contractions and of factorizations by axes, against torch's on dense tensors."""

import batched_linalg as bl
import numpy as np
import pytest
import torch
from support.networks import effective_hamiltonian, example, random_network
from torch.autograd import forward_ad
from torch.utils import _pytree as pytree

LEG = {0: 2, "x": 1}


def with_gradients(blocks):
    tensor = bl.BlockTensor(blocks)
    return tensor.with_data(torch.tensor(tensor.data, requires_grad=True))


def loss(array):
    return ((array + 0.3) ** 2 * (1 + 0.5j)).real.sum()


def as_dense(network, result):
    return result.to_dense(network.legs_of(network.output)) if network.output else result


def by_torch(network, tensors):
    arrays = [x.to_dense(network.legs_of(s)) for s, x in zip(network.inputs, tensors, strict=True)]
    return torch.einsum(network.subscripts, *(x.to(torch.complex128) for x in arrays))


def assert_same_gradients(network):
    tensors = list(map(with_gradients, network.operands))
    ours = as_dense(network, bl.batched_einsum(network.subscripts, *tensors))
    found, expected = (
        torch.autograd.grad(loss(result), [tensor.data for tensor in tensors])
        for result in (ours, by_torch(network, tensors))
    )
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("tensors", [1, 2, 3, 5])
@pytest.mark.usefixtures("any_slices")
def test_gradients_of_random_networks(rng, tensors):
    for _ in range(15):
        assert_same_gradients(random_network(rng, tensors, dtypes=["float64", "complex128"]))


@pytest.mark.parametrize("subscripts", ["aba->b", "xa,a,ay->xy", "aa,a->", "abb,cc,a->"])
def test_all_modes_and_orders(rng, subscripts):
    network = example(rng, subscripts, dict.fromkeys("abcxy", LEG), 1, ["complex128"])
    tensors = list(map(with_gradients, network.operands))

    def contract(*flats):
        return as_dense(
            network, bl.batched_einsum(subscripts, *map(bl.BlockTensor.with_data, tensors, flats))
        )

    flats = [tensor.data for tensor in tensors]
    assert torch.autograd.gradcheck(contract, flats, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(contract, flats, fast_mode=True)
    stacks = [torch.stack([flat, 2 * flat]).detach() for flat in flats]
    torch.testing.assert_close(torch.vmap(contract)(*stacks)[0], contract(*flats))


def test_gradients_reach_mappings_and_shared_entries(rng):
    data = torch.randn(12, dtype=torch.float64, requires_grad=True)
    block = torch.randn(2, 2, dtype=torch.float64, requires_grad=True)

    def contract(data, block):
        T = bl.BlockTensor.from_flat(data, [(0, 0), (1, 0)], [(2, 2), (3, 2)], [1, 3])
        return (bl.batched_einsum("ab,bc->ac", T, {(0, 0): block}) + T).norm()

    assert torch.autograd.gradcheck(contract, (data, block))


def test_constants_get_no_gradient(rng):
    network = effective_hamiltonian(rng, 4, "complex128")
    tensors = list(map(with_gradients, network.operands))
    with pytest.raises(ValueError, match="operand 0 asks for a gradient"):
        bl.Contraction(network.subscripts, *tensors, constants=(0, 2))
    theta = tensors[1]
    tensors = [x if x is theta else x.with_data(x.data.detach()) for x in tensors]

    def ours(flat):
        H = bl.Contraction(network.subscripts, *tensors, constants=(0, 2, 3, 4))
        return as_dense(network, H(theta.with_data(flat)))

    def theirs(flat):
        return by_torch(network, [tensors[0], theta.with_data(flat), *tensors[2:]])

    flat, tangent = theta.data.detach(), torch.randn_like(theta.data)
    torch.testing.assert_close(
        *(torch.func.grad(lambda x, f=f: loss(f(x)))(flat) for f in (ours, theirs))
    )
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(ours(forward_ad.make_dual(flat, tangent))).tangent
    torch.testing.assert_close(found, theirs(tangent))


def test_gradients_of_a_truncation_by_axes(rng):
    network = effective_hamiltonian(rng, 3)
    theta, legs = with_gradients(network.operands[1]), network.legs_of("astc")
    U, S, Vh, error = bl.batched_svd_trunc(theta, axes=([0, 1], [2, 3]), maxrank=4)
    ours = loss(bl.batched_einsum("ask,k,ktc->astc", U, S, Vh).to_dense(legs)) + error

    def value(flat):
        whole = theta.with_data(flat).to_dense(legs)
        u, s, vh = np.linalg.svd(whole.reshape(whole.shape[0] * 2, -1))
        return loss(u[:, :4] * s[:4] @ vh[:4]) + np.linalg.norm(s[4:])

    flat, direction = theta.data.detach().numpy(), 1e-6 * rng.normal(size=len(theta.data))
    change = torch.autograd.grad(ours, theta.data)[0].numpy() @ direction
    assert change == pytest.approx(
        (value(flat + direction) - value(flat - direction)) / 2, rel=1e-6
    )


def test_it_is_a_pytree_with_one_leaf(rng):
    theta = with_gradients(effective_hamiltonian(rng, 3).operands[1])
    assert [leaf is theta.data for leaf in pytree.tree_leaves(theta)] == [True]
    gradient = torch.func.grad(lambda tensor: tensor.norm() ** 2)(theta)
    assert list(gradient) == list(theta)
    torch.testing.assert_close(gradient.data, 2 * theta.data)
