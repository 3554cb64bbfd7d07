"""Tensors whose memory is not what it seems."""

import batched_linalg as bl
import pytest
import torch
from support.gradient_tools import assert_close
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd.graph import saved_tensors_hooks
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

SPECTRA = {
    "svd of a list": lambda A: bl.batched_svd_vals([A])[0],
    "svd of a stack": lambda A: bl.batched_svd_vals(A),
    "truncation": lambda A: bl.batched_svd_trunc([A]).S[0],
    "eigh": lambda A: bl.batched_eigh_vals([A])[0],
    "qr": lambda A: bl.batched_qr_compact([A]).R[0],
}
over_spectra = pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
BLOCK = torch.tensor([[4.0, 1, 2], [1, 5, 0], [2, 0, 7]])


def storage_free_zeros():
    x = torch.ones(3, 3, requires_grad=True)
    (zeros,) = torch.autograd.grad(torch.sgn(x).sum(), x)
    assert zeros._is_zerotensor()
    return zeros


def fake():
    return FakeTensorMode().from_tensor(BLOCK)


def resized(tensor, entries):
    tensor.untyped_storage().resize_(entries * tensor.itemsize)
    return tensor


WITHOUT_DATA = {
    "wrapper": lambda: TwoTensor(BLOCK, BLOCK),
    "freed": lambda: resized(BLOCK.clone(), 0),
    "freed, at an offset": lambda: resized(torch.ones(4, 3)[1:], 0),
    "shrunk": lambda: resized(BLOCK.clone(), 8),
    "shrunk and strided": lambda: resized(torch.ones(6, 3)[::2], 14),
}


@over_spectra
def test_zeros_without_storage_are_zeros(spectrum):
    assert spectrum(storage_free_zeros()).abs().sum() == 0
    assert bl.truncation_ranks(storage_free_zeros(), atol=0).ranks == [0, 0, 0]


def test_a_view_that_ends_with_its_storage_is_read():
    assert bl.batched_svd_vals(resized(torch.ones(6, 3)[::2], 15))[0] == pytest.approx(3)


@pytest.mark.parametrize("make", WITHOUT_DATA.values(), ids=WITHOUT_DATA)
def test_a_tensor_without_data_is_refused(make):
    with pytest.raises(TypeError, match="block 1 has no data"):
        bl.batched_svd_compact([BLOCK, make()])
    with pytest.raises(TypeError, match="no data"):
        bl.truncation_ranks(make())


@pytest.mark.parametrize("make", [storage_free_zeros, fake, *WITHOUT_DATA.values()])
def test_nor_is_it_written(make):
    with pytest.raises(ValueError, match="out for block 0"):
        bl.batched_qr_compact([BLOCK], out=([make()], [torch.empty(3, 3)]))


@over_spectra
@pytest.mark.parametrize(
    "pack", [torch.Tensor.double, lambda t: t.bfloat16(), lambda t: torch._neg_view(-t)]
)
def test_saved_tensors_that_come_back_as_another_kind(spectrum, pack):
    A = BLOCK.clone().requires_grad_()
    with saved_tensors_hooks(pack, lambda tensor: tensor):
        values = spectrum(A)
    values.backward(2 * values.detach())
    assert_close(A.grad, 2 * BLOCK, 0.05 if pack(A).dtype == torch.bfloat16 else 1e-5)


def test_saved_tensors_of_another_shape_are_refused():
    with saved_tensors_hooks(lambda tensor: tensor[:1], lambda tensor: tensor):
        (values,) = bl.batched_svd_vals([BLOCK.clone().requires_grad_()])
    with pytest.raises(RuntimeError, match="saved_tensors_hooks"):
        values.sum().backward()


def test_a_traced_backward_pass_follows_its_cotangent():
    A = BLOCK.clone().requires_grad_()
    (values,) = bl.batched_svd_vals([A])
    traced = make_fx(lambda g: torch.autograd.grad(values, A, g)[0])(torch.ones(3))
    assert_close(traced(2 * values.detach()), 2 * BLOCK, 1e-5)
