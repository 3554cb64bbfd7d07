import batched_linalg as bl
import pytest
import torch


@pytest.mark.parametrize("trans", ["C", "NTC"])
@pytest.mark.parametrize("is_tensor", [False, True])
def test_gradients_match_finite_differences(trans, is_tensor):
    def loss(factors):
        given = [
            bl.BlockTensor({(0, 0): A, (1, 1): B}) if is_tensor else [A, B] for A, B in factors
        ]
        *fields, error = bl.batched_product_svd_trunc(given, trans=trans, maxrank=3, absorb="both")
        blocks = [x for field in fields for x in (field.values() if is_tensor else field)]
        return error + sum((block.abs() ** 4).sum() for block in blocks)

    generator = torch.Generator().manual_seed(0)
    factors = torch.randn(len(trans), 2, 3, 3, dtype=torch.complex128, generator=generator)
    assert torch.autograd.gradcheck(loss, factors.requires_grad_(), fast_mode=True)
