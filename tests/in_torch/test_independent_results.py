"""A change in place to one block of a result leaves the others, and their gradients, alone."""

import batched_linalg as bl
import pytest
import torch
from support.family import FUNCTIONS, TRUNCATING
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves


def diagonal(values):
    return {(q, q): value.reshape(1, 1) for q, value in enumerate(values)}


def flipped_sum(a):
    """25 a₀² - 7 a₁. The square saves one block before the other changes."""
    C = bl.batched_tensordot(diagonal(a), diagonal(torch.tensor([5.0, 7.0])), 1)
    square = C[0, 0].square()
    C[1, 1] *= -1
    return (square + C[1, 1]).sum()


def by_backward(a):
    return torch.autograd.grad(flipped_sum(a.requires_grad_()), a)[0]


def by_dual_tensors(a):
    with forward_ad.dual_level():
        duals = (flipped_sum(forward_ad.make_dual(a, tangent)) for tangent in torch.eye(2))
        return torch.stack([forward_ad.unpack_dual(dual).tangent for dual in duals])


@pytest.mark.parametrize(
    "gradient",
    [
        by_backward,
        by_dual_tensors,
        torch.func.grad(flipped_sum),
        torch.func.jacfwd(flipped_sum),
        lambda a: torch.vmap(torch.func.grad(flipped_sum))(a[None])[0],
    ],
)
def test_a_block_of_a_contraction_may_change_in_place(gradient):
    assert gradient(torch.tensor([2.0, 3.0])).tolist() == [100, -7]


def test_second_derivatives_after_a_change_in_place():
    hessian = torch.autograd.functional.hessian(flipped_sum, torch.tensor([2.0, 3.0]))
    assert hessian.tolist() == [[50, 0], [0, 0]]


def factorization(function, **keywords):
    return pytest.param(lambda blocks: function(blocks, **keywords), id=function.__name__)


@pytest.mark.parametrize("mode", ["gradients", "constants", "no_grad"])
@pytest.mark.parametrize(
    "function",
    [
        *map(factorization, FUNCTIONS),
        *(factorization(f, maxrank=1, groups=[0, 1, 1], padded=True) for f in TRUNCATING),
        factorization(bl.batched_svd_trunc, maxrank=1, groups=[0, 1, 1]),
        lambda A: bl.batched_svd_trunc(torch.stack(list(A.values())), maxrank=4),
        lambda A: bl.truncation_ranks(bl.batched_svd_vals(A), maxrank=1, groups=[0, 1, 1]).error,
        lambda A: bl.batched_matmul(A, A),
        lambda A: bl.batched_matmul(list(A.values()), bl.pack(A)),
        lambda A: bl.batched_tensordot(A, A, 1),
    ],
)
def test_every_result_may_take_in_a_factor_that_has_a_gradient(function, mode):
    def gradients(multiply):
        x = torch.tensor([[3.0, 1], [1, 2]], dtype=torch.float64, requires_grad=mode != "constants")
        weight = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
        with torch.set_grad_enabled(mode != "no_grad"):
            blocks = tree_leaves(function({(q, q): x + q for q in range(3)}))
        loss = sum(multiply(block, weight).sin().sum() for block in blocks)
        return torch.autograd.grad(loss, [weight, x] if mode == "gradients" else weight)

    torch.testing.assert_close(gradients(torch.Tensor.mul_), gradients(torch.mul))


@pytest.mark.parametrize("block", [0, 1])
def test_an_indexed_block_of_a_packed_changes_its_data(block):
    x = torch.ones(2, requires_grad=True)
    packed = bl.pack(diagonal(x))
    packed[block].mul_(3)
    packed.data.sum().backward()
    assert x.grad.tolist() == [3 if i == block else 1 for i in range(2)]
