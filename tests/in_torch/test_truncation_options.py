"""`padded` and `absorb="inverse"`, against finite differences to second order."""

import batched_linalg as bl
import pytest
import torch
from support.gradient_tools import (
    as_loss,
    assert_close,
    blocks_for,
    central_difference,
    directions,
    gradient_of,
    joined,
    over_dtypes,
)
from torch.func import grad, jvp

SVD, EIGH = bl.batched_svd_trunc, bl.batched_eigh_trunc


@over_dtypes
@pytest.mark.parametrize("shapes", [[(3, 3), (4, 2), (2, 3), (2, 0)], None], ids=["list", "stack"])
@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (SVD, {"absorb": "inverse"}),
        (SVD, {"absorb": "inverse", "normalize": True, "padded": True}),
        (SVD, {"padded": True}),
        (EIGH, {"padded": True}),
    ],
)
def test_derivatives(rng, function, keywords, shapes, dtype):
    blocks = blocks_for(function, rng, dtype, shapes or [(3, 3)] * 4)

    def called(given, **rule):
        return function(given if shapes else torch.stack(list(given)), **rule)

    def mapped(*given):
        given = [x + x.mH for x in given] if function is EIGH else given
        return joined(called(given, maxrank=2 if "padded" in keywords else 4, **keywords))

    loss, direction = as_loss(mapped), directions(rng, blocks)
    assert_close(mapped(*blocks), mapped(*(block.detach() for block in blocks)))
    slope = joined(gradient_of(loss)(*blocks)) @ joined(direction)
    assert_close(slope, central_difference(loss, blocks, direction)[0], 1e-6)
    assert_close(jvp(loss, tuple(blocks), direction)[1], slope)
    curvature = jvp(grad(loss, tuple(range(len(blocks)))), tuple(blocks), direction)[1]
    assert_close(curvature, central_difference(gradient_of(loss), blocks, direction), 1e-5)


def test_a_zero_value_has_no_inverse_root_and_a_finite_gradient():
    block = torch.tensor([[4.0, 0], [0, 0]], dtype=torch.float64, requires_grad=True)
    U, _, Vh, _ = SVD([block], absorb="inverse")
    (U[0] @ Vh[0])[0, 0].backward()
    assert block.grad.tolist() == [[-1 / 16, 0], [0, 0]]
