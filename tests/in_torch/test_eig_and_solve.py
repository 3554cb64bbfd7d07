"""The derivatives of eig and solve, against differences, closed forms and torch's own."""

import batched_linalg as bl
import numpy as np
import pytest
import torch
from support.gradient_tools import (
    as_loss,
    assert_close,
    central_difference,
    directions,
    gradient_of,
    joined,
    over_dtypes,
    tensors,
)
from support.kinds import DTYPES, epsilon, gaussian, isometry, normal
from torch.func import grad, jvp, vmap

SQUARES = [(3, 3), (4, 4), (1, 1), (0, 0)]
CALLS = {
    "eig_full": (lambda *A: joined(bl.batched_eig_full(A)), SQUARES),
    "eig_vals": (lambda *A: joined(bl.batched_eig_vals(A)), SQUARES),
    "eig of a Packed": (lambda *A: bl.batched_eig_full(bl.pack(A)).V.data.imag, SQUARES),
    "eig of a stack": (lambda A: joined(bl.batched_eig_full(A)), [(2, 3, 3)]),
    "solve": (
        lambda *AB: joined(bl.batched_solve(AB[:4], AB[4:])),
        [*SQUARES, (3, 2), (4, 5), (1, 0), (0, 1)],
    ),
    "solve of Packed": (
        lambda *AB: joined(bl.batched_solve(bl.pack(AB[:2]), bl.pack(AB[2:])).data),
        [(3, 3), (2, 2), (3, 1), (2, 4)],
    ),
    "solve of stacks": (lambda A, B: joined(bl.batched_solve(A, B)), [(3, 3, 3), (3, 3, 1)]),
}
over_calls = pytest.mark.parametrize(("call", "shapes"), CALLS.values(), ids=CALLS)


@over_calls
@over_dtypes
def test_first_and_second_order(rng, call, shapes, dtype):
    given, options = tensors(normal(rng, shape, dtype) for shape in shapes), {"fast_mode": True}
    assert torch.autograd.gradcheck(
        call, given, check_forward_ad=True, check_batched_grad=True, **options
    )
    assert torch.autograd.gradgradcheck(call, given, check_fwd_over_rev=True, **options)
    direction = directions(rng, given)

    def slope(*point):
        return jvp(call, point, direction)[1]

    curvature = jvp(slope, tuple(given), direction)[1]
    assert_close(curvature, central_difference(slope, given, direction), 1e-4)


@over_calls
def test_vmap_and_tracing(rng, call, shapes):
    samples = [tensors(normal(rng, shape) for shape in shapes) for _ in range(2)]
    loss, positions = as_loss(call), tuple(range(len(shapes)))
    stacks = [torch.stack(column).detach() for column in zip(*samples, strict=True)]
    expected = [gradient_of(loss)(*sample) for sample in samples]
    mapped = vmap(grad(loss, positions))(*stacks)
    assert_close(mapped, [torch.stack(column) for column in zip(*expected, strict=True)])
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert_close(gradient_of(as_loss(compiled))(*samples[0]), expected[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_the_gradient_of_v_d_over_v_is_the_weight(rng, dtype, scale):
    blocks = tensors(scale * gaussian(rng, n, n, dtype) for n in (2, 9, 64, 65, 210))
    weights = [torch.tensor(gaussian(rng, *block.shape, dtype)) for block in blocks]
    loss = 0
    for D, V, W in zip(*bl.batched_eig_full(blocks), weights, strict=True):
        D, V = D.to(torch.complex128), V.to(torch.complex128)
        loss += (W.conj() * torch.linalg.solve(V, V * D, left=False)).real.sum()
    for found, W in zip(torch.autograd.grad(loss, blocks), weights, strict=True):
        assert (found - W).norm() < 1000 * len(W) * epsilon(dtype) * W.norm()


@over_dtypes
def test_large_stacks_on_several_threads(rng, dtype):
    """torch's own solve fails on these, so it takes each block alone. The rows are graded."""
    torch.set_num_threads(2)
    rows = np.geomspace(1, 1e-12, 160)[rng.permutation(160), None]
    A, B = tensors(rows * normal(rng, (3, 160, width), dtype) for width in (160, 2))
    ours = gradient_of(lambda A, B: bl.batched_solve(A, B).abs().sum())(A, B)
    for sample in range(3):
        theirs = gradient_of(lambda a, b: torch.linalg.solve(a, b).abs().sum())(
            A[sample], B[sample]
        )
        for found, wanted in zip(ours, theirs, strict=True):
            errors = (found[sample] - wanted).norm(dim=-1) / wanted.norm(dim=-1)
            assert errors.max() < 1e-7


@pytest.mark.parametrize("broadening", [None, 1e-8])
def test_equal_values_leave_the_gradient_finite(rng, broadening):
    Q = isometry(rng, 4, 4)
    blocks = tensors([np.eye(3), np.zeros((2, 2)), Q * [2, 2, 1, 1] @ Q.T])
    loss = as_loss(lambda *A: joined(bl.batched_eig_full(A, broadening=broadening)))
    assert joined(gradient_of(loss)(*blocks)).isfinite().all()
    traces = gradient_of(lambda *A: joined([D.sum().real for D in bl.batched_eig_vals(A)]).sum())
    assert_close(traces(*blocks), [torch.eye(len(x), dtype=x.dtype) for x in blocks])


def test_broadening_follows_its_formula():
    (A,) = tensors([np.diag([2j, 1])])
    bl.batched_eig_full(A, broadening=0.5).V[1, 0].real.backward()
    gap = (2j - 1) / 2
    assert A.grad[1, 0].item() == pytest.approx(gap / (abs(gap) ** 2 + 0.5) / 2)


def test_blocks_that_the_loss_ignores_or_that_fail_spoil_no_other():
    A = tensors([np.diag([2.0, 1]), np.eye(30, k=1), np.full((2, 2), np.nan)])
    bl.batched_eig_vals(A, on_error="nan")[0][0].real.backward()
    assert A[0].grad.tolist() == [[1, 0], [0, 0]] and not A[1].grad.any()
    A, B = tensors([np.eye(2), np.ones((2, 2))]), tensors([np.ones((2, 1))] * 2)
    bl.batched_solve(A, B, on_error="nan")[0].sum().backward()
    assert A[0].grad.tolist() == [[-1, -1], [-1, -1]] and B[0].grad.tolist() == [[1], [1]]


def test_an_input_may_change_after_the_call(rng):
    A, B = tensors([normal(rng, (3, 3)), normal(rng, (3, 2))])
    copy = A * 1
    X = bl.batched_solve(copy, B.detach())
    copy.zero_()
    expected = gradient_of(lambda a: torch.linalg.solve(a, B.detach()).sum())(A)
    assert_close(torch.autograd.grad(X.sum(), A), expected)
