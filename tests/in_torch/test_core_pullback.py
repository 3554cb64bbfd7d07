"""The core's pullback of the SVD against the formulas, which a differentiable backward takes."""

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, epsilon, gaussian, matrix_of_kind

torch = pytest.importorskip("torch")

SHAPES = [(1, 1), (4, 4), (9, 3), (2, 7), (0, 3), (30, 41), (128, 20)]
CALLS = {
    "compact": bl.batched_svd_compact,
    "values": lambda blocks, **keywords: [bl.batched_svd_vals(blocks, **keywords)],
    "truncated": lambda blocks, **keywords: bl.batched_svd_trunc(blocks, maxrank=70, **keywords)[
        :3
    ],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("broadening", [None, 1e-3])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_core_agrees_with_the_formulas(rng, monkeypatch, call, broadening, dtype):
    kinds = ("gaussian", "zero", "unitary", "low rank")
    arrays = [matrix_of_kind(k, rng, m, n, dtype) for m, n in SHAPES if m for k in kinds]
    blocks = [torch.tensor(a, requires_grad=True) for a in [*arrays, np.ones((0, 3), dtype)]]
    factors = call(blocks, broadening=broadening, threads=2)
    # Some cotangents are missing, and the others are strided and lazily conjugated.
    outputs = [tensor for factor in factors for tensor in factor if rng.random() < 0.8]
    cotangents = [
        torch.tensor(gaussian(rng, 2, output.numel(), output.numpy(force=True).dtype).T.copy())[
            :, 0
        ]
        .view(output.shape)
        .conj()
        for output in outputs
    ]
    expected = torch.autograd.grad(
        outputs, blocks, cotangents, create_graph=True, allow_unused=True
    )
    monkeypatch.setattr("batched_linalg._torch.batch.Batch.bucketed", None)
    for found, wanted in zip(
        torch.autograd.grad(outputs, blocks, cotangents), expected, strict=True
    ):
        wanted = torch.zeros_like(found) if wanted is None else wanted.detach()
        assert (found - wanted).norm() <= 1000 * epsilon(dtype) * wanted.norm()


def test_batched_cotangents_take_the_formulas():
    def values(A):
        return bl.batched_svd_vals([A])[0]

    A = torch.tensor([[3.0, 0], [0, -2]])
    jacobian = torch.autograd.functional.jacobian(values, A, vectorize=True)
    assert jacobian.tolist() == [[[1, 0], [0, 0]], [[0, 0], [0, -1]]]
