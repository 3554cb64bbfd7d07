"""Derivatives through `Packed`, products, copies and contractions, against finite differences."""

import batched_linalg as bl
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

DTYPES = pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def check(function, *inputs):
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@DTYPES
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("offsets", [None, [1, 4, 4, 15]], ids=["dense", "overlapping"])
@pytest.mark.parametrize(
    ("function", "keywords", "used"),
    [
        (bl.batched_svd_compact, {}, [0, 1, 2]),
        (bl.batched_svd_compact, {}, [2]),
        (bl.batched_svd_trunc, {"maxrank": 3}, [0, 1, 2]),
        (bl.batched_svd_trunc, {"maxrank": 3}, [0, 3]),
        (bl.batched_svd_trunc, {"maxrank": 3, "absorb": "both"}, [0, 2]),
        (bl.batched_qr_compact, {}, [0, 1]),
        (bl.batched_eigh_full, {}, [0]),
    ],
)
def test_factorizations(dtype, order, offsets, function, keywords, used):
    shapes = [(3, 2), (0, 2), (2, 4), (2, 2)]

    def factor(data):
        A = bl.Packed(data, shapes, offsets, order)
        if function is bl.batched_eigh_full:
            A = bl.batched_matmul(A, A, transb="C")
        result = function(A, **keywords)
        return tuple(result[i].data if i < 3 else result[i] for i in used)

    check(factor, leaf(18 if offsets is None else 20, dtype=dtype))


def test_the_caller_may_change_inputs_and_results_in_place():
    def gradient(spoil):
        torch.manual_seed(1)
        data = (x := leaf(6)) * 1
        S = bl.batched_svd_vals(bl.Packed(data, [(2, 3)])).data
        loss = (S.mul_(2) if spoil else 2 * S).sum()
        data.mul_(1 + spoil)
        return torch.autograd.grad(loss, x)[0]

    torch.testing.assert_close(gradient(True), gradient(False))


def test_it_is_a_pytree():
    A = bl.pack([torch.randn(3, 2, dtype=torch.float64), torch.eye(2, dtype=torch.float64)])
    gradient = torch.func.grad(lambda A: bl.batched_svd_vals(A).data.square().sum())(A)
    torch.testing.assert_close(list(gradient), [2 * block for block in A])


@DTYPES
@pytest.mark.parametrize("transa", "NTC")
@pytest.mark.parametrize("transb", "NTC")
def test_packed_products(dtype, transa, transb):
    def multiply(a, b):
        A = bl.Packed(a, [(2, 3)[:: 1 if transa == "N" else -1]] * 3, [0, 2, 9])
        B = bl.Packed(b, [(3, 4)[:: 1 if transb == "N" else -1]] * 2, order="F")
        keywords = {
            "transa": transa,
            "transb": transb,
            "scale": [2, 1j if a.is_complex() else -1, 3],
        }
        return bl.batched_matmul(A, B, pairs=[(0, 0, 1), (1, 1, 1), (0, 1, 0)], **keywords).data

    check(multiply, leaf(16, dtype=dtype), leaf(24, dtype=dtype))


def test_lists_stacks_and_mixed_dtypes():
    check(bl.batched_matmul, leaf(2, 3, 4), leaf(2, 4, 2, dtype=torch.complex128))
    check(lambda a, b: tuple(bl.batched_matmul([a, b.T], [b, b])), leaf(2, 3), leaf(3, 4))


@DTYPES
@pytest.mark.parametrize("conj", [False, True])
def test_copies(dtype, conj):
    table = ([(2, 3), (2, 2)], [0, 5], [(3, 1), (0, -1)], [0, 4], [(1, 2), (1, 1)])
    moves = bl.Moves(*table, scale=[2 + 1j, -1])
    check(lambda x: bl.batched_copy(x, moves, size=9, conj=conj), leaf(8, dtype=dtype))


@DTYPES
def test_contractions(dtype):
    def contract(a, b, c):
        A, B = {(0, 1, 0): a, (0, 2, 0): b}, {(5, 1): c, (5, 2): c[:, :2], (5, 3): c}
        return tuple(bl.batched_tensordot(A, B, (1, 1)).values())

    check(contract, leaf(2, 3, 2, dtype=dtype), leaf(2, 2, 2, dtype=dtype), leaf(4, 3, dtype=dtype))


def test_function_transforms():
    a, b = leaf(2, 3, 4), leaf(2, 4, 2)
    for transform in (torch.func.jacrev, torch.func.jacfwd, torch.func.hessian):
        ours, theirs = (
            transform(lambda a, f=f: f(f(a, b), f(a, b).mT).sum(0))(a)
            for f in (bl.batched_matmul, torch.matmul)
        )
        torch.testing.assert_close(ours, theirs)
