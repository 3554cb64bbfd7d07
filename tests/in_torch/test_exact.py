"""Gradients that are known exactly, on both sides of every change of kernel."""

import batched_linalg as bl
import numpy as np
import pytest
import torch
from support import family
from support.crossovers import crossovers
from support.exact_gradients import (
    ABSORBED,
    NOISY,
    assert_near,
    block_of,
    exact,
    product,
    weights_for,
)
from support.kinds import DTYPES, mirrored
from torch.utils.checkpoint import checkpoint

SVD, TRUNC, EIGH = bl.batched_svd_compact, bl.batched_svd_trunc, bl.batched_eigh_full
CALLS = {
    "svd": (SVD, {}),
    "svd_full": (bl.batched_svd_full, {}),
    "svd_trunc": (TRUNC, {}),
    **{absorb: (TRUNC, {"absorb": absorb}) for absorb in ABSORBED},
    "eigh": (EIGH, {}),
    "eigh_trunc": (bl.batched_eigh_trunc, {}),
    "qr": (bl.batched_qr_compact, {}),
    "lq": (bl.batched_lq_compact, {}),
}
# Within a kernel: LAPACK's divide and conquer, reductions that pause, and SVDs that stop at noise.
THRESHOLDS = (25, 31, 64)

over_dtypes = pytest.mark.parametrize("dtype", DTYPES)


def as_product(function, count=1, **keywords):
    name, absorbs = family.short_name(function), keywords.get("absorb") is not None
    return lambda A: product(name, function([A] * count, **keywords), absorbs)


def derivatives(mapped, block, W):
    """By reverse mode and by forward mode."""
    A, W = torch.tensor(block, requires_grad=True), torch.tensor(W)
    (gradient,) = torch.autograd.grad(mapped(A), A, W)
    return gradient.numpy(force=True), torch.func.jvp(mapped, (A,), (W,))[1].numpy(force=True)


def hold_whole_product(rng, function, kind, shape, dtype, count=1, **keywords):
    hermitian = function in family.EIGH
    block = block_of(kind, rng, shape, dtype, hermitian)
    W = weights_for(rng, block, hermitian)
    for derivative in derivatives(as_product(function, count, **keywords), block, W):
        assert_near(derivative, W, (kind, shape, count))


@over_dtypes
@pytest.mark.parametrize("call", CALLS)
def test_the_product_of_the_factors_around_each_crossover(call, dtype, rng):
    function, keywords = CALLS[call]
    on_lanes = crossovers(function, dtype, lambda n: (n, n), 2, 100, count=16)
    assert on_lanes
    cases = [(n, 16) for n in on_lanes] + [(n, 1) for n in THRESHOLDS]
    for side, count in [(n + step, count) for n, count in cases for step in (0, 1)]:
        # The QR of a block of ones has exact zeros on its diagonal, in LAPACK too.
        for kind in NOISY[: 2 if call in ("qr", "lq") else 3]:
            hold_whole_product(rng, function, kind, (side, side), dtype, count, **keywords)


@over_dtypes
@pytest.mark.parametrize("shape", [(90, 66), (66, 90), (7, 12), (600, 6), (9, 1000)], ids=str)
@pytest.mark.parametrize("call", ["svd", "both"])
def test_oblong_and_folded_blocks(call, shape, dtype, rng):
    function, keywords = CALLS[call]
    for kind in NOISY:
        hold_whole_product(rng, function, kind, shape, dtype, **keywords)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@family.over([SVD, EIGH])
def test_every_driver_on_every_device(backend, function, dtype, rng):
    """The pullback sees only the factors, so what matters is that their values are apart."""
    hermitian = function is EIGH
    for driver in backend.drivers(function):
        for kind, side in (("rank 4", 12), ("decaying", backend.side(70))):
            block = block_of(kind, rng, (side, side), dtype, hermitian)
            values = backend.call(function, [block], driver=driver)[0 if hermitian else 1][0]
            assert len(set(values)) == side, (driver, kind)
            assert hermitian or values.min() > 0


@pytest.mark.parametrize("driver", ["gesvdj", "gesvdx", "gesdd", "gesvd"])
def test_the_product_with_each_driver(driver, rng):
    for kind in ("decaying", "rank 4"):
        hold_whole_product(rng, SVD, kind, (70, 70), "float64", driver=driver)


@family.over([SVD, EIGH])
def test_a_block_whose_products_are_shared_and_whose_reflectors_are_parked(function, rng):
    hold_whole_product(rng, function, "decaying", (520, 520), "complex128")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@family.over([SVD, EIGH])
def test_values_whose_squares_underflow(function, dtype, rng):
    block = np.diag(np.geomspace(1, np.finfo(dtype).tiny ** 0.75, 9)).astype(dtype)
    W = weights_for(rng, block, function is EIGH)
    for derivative in derivatives(as_product(function), block, W):
        assert_near(derivative, W)


@pytest.mark.parametrize("side", [64, 65, 100])
def test_the_values_alone_are_resolved_at_any_side(side, rng):
    """The sum of their logarithms is log |det A|, whose gradient is the inverse transpose."""
    balanced = np.linalg.qr(rng.standard_normal((side, side)))[0]
    scales = np.geomspace(1, 1e-40, side)
    A = torch.tensor(balanced * scales, requires_grad=True)
    loss = bl.batched_svd_vals(A).log().sum()
    assert loss.item() == pytest.approx(np.log(scales).sum(), 1e-12)
    assert_near(torch.autograd.grad(loss, A)[0].numpy() * scales, balanced)


def test_a_loss_on_the_small_values_alone(rng):
    block = block_of("decaying", rng, (70, 70), "float64")
    W = weights_for(rng, block)

    def tail(A):
        U, S, Vh = SVD(A)
        return U[:, 9:] * S[9:] @ Vh[9:]

    for derivative in derivatives(tail, block, W):
        assert_near(derivative, W - exact(block, W, 9))


@over_dtypes
@pytest.mark.parametrize("shape", [(6, 6), (31, 33), (65, 65), (150, 120)], ids=str)
@pytest.mark.parametrize("absorb", [None, *ABSORBED, "inverse"])
def test_few_kept_values_with_multiplets_among_them(absorb, shape, dtype, rng):
    block = block_of("multiplets" if absorb else "decaying", rng, shape, dtype)
    W = weights_for(rng, block)
    expected = exact(block, W, 5, power=-1 if absorb == "inverse" else 1)
    for padded in (False, True):
        mapped = as_product(TRUNC, maxrank=5, absorb=absorb, padded=padded)
        for derivative in derivatives(mapped, block, W):
            assert_near(derivative, expected)


@over_dtypes
@pytest.mark.parametrize("side", [6, 65, 150])
def test_few_kept_eigenvalues(side, dtype, rng):
    block = block_of("decaying", rng, (side, side), dtype, hermitian=True)
    W = weights_for(rng, block, hermitian=True)
    for derivative in derivatives(as_product(bl.batched_eigh_trunc, maxrank=5), block, W):
        assert_near(derivative, exact(block, W, 5, hermitian=True))


@over_dtypes
@pytest.mark.parametrize("absorb", ABSORBED)
def test_multiplets_at_every_scale_down_to_the_noise(absorb, dtype, rng):
    hold_whole_product(rng, TRUNC, "multiplets", (66, 70), dtype, absorb=absorb)


@pytest.mark.parametrize("absorb", [*ABSORBED, "inverse"])
def test_any_loss_that_ignores_a_turn_of_the_bond(absorb, rng):
    block = block_of("multiplets", rng, (7, 6), "complex128")
    W, X, Y = (torch.tensor(weights_for(rng, np.ones((n, n), complex))) for n in (7, 7, 6))

    def loss(A):
        L, S, R, _ = TRUNC(A, maxrank=5, absorb=absorb, normalize=True)
        return ((X * (L @ L.mH)).sum() + (Y * (R.mH @ R)).sum()).real + S.pow(3).sum()

    A, direction = torch.tensor(block, requires_grad=True), W[:, :6]
    with torch.no_grad():
        slope = (loss(A + 1e-7 * direction) - loss(A - 1e-7 * direction)).item() / 2e-7
    (gradient,) = torch.autograd.grad(loss(A), A)
    assert (gradient.conj() * direction).real.sum().item() == pytest.approx(slope, 1e-6)
    assert torch.func.jvp(loss, (A,), (direction,))[1].item() == pytest.approx(slope, 1e-6)


@pytest.mark.parametrize("as_stack", [False, True])
def test_pivots_on_the_edge_of_a_tie(as_stack, rng):
    """The second entry of each first vector is imaginary, and larger by about the tolerance."""
    ratios = 1 + np.finfo("float32").eps ** 0.5 * np.linspace(0.998, 1.002, 200)
    U = np.array([[[1, x], [1j * x, -1j]] / np.hypot(1, x) for x in ratios])
    phases = np.exp(1j * rng.random((200, 1, 2)))
    A = torch.tensor((U * [2, 1] * phases).astype("complex64"), requires_grad=True)
    W = torch.tensor(np.stack([weights_for(rng, block) for block in A.numpy(force=True)]))
    U, S, Vh = SVD(A) if as_stack else map(torch.stack, SVD(list(A)))
    assert_near(torch.autograd.grad(U * S[:, None] @ Vh, A, W)[0], W.numpy())


def test_an_entry_inside_a_multiplet():
    A = torch.tensor([2.0, 2, 1], dtype=float).diag().requires_grad_()
    (gradient,) = torch.autograd.grad(as_product(TRUNC, maxrank=2, absorb="both")(A)[0, 1], A)
    assert_near(gradient, np.array([[0, 1, 0], [0, 0, 0], [0, 0, 0]]))


@pytest.mark.parametrize("absorb", [None, "both"])
@pytest.mark.parametrize("value", [0.5, 1e-6, 1e-10])
def test_a_cut_through_a_multiplet_leaves_out_its_turn(value, absorb, rng):
    U, V = (np.linalg.qr(rng.standard_normal((5, 5)))[0] for _ in range(2))
    block = U * [1, value, value, value / 9, 0] @ V
    W = weights_for(rng, block)
    for derivative in derivatives(as_product(TRUNC, maxrank=2, absorb=absorb), block, W):
        assert abs(derivative).max() < 2 * abs(W).max()


@over_dtypes
@pytest.mark.parametrize("side", [6, 64, 65])
@pytest.mark.parametrize("kind", ["decaying", "rank 4", "multiplets"])
@family.over([SVD, EIGH])
def test_a_broadening_gives_the_documented_formula(function, kind, side, dtype, rng):
    hermitian, broadening = function is EIGH, 1e-6 if dtype in ("float32", "complex64") else 1e-12
    block = block_of(kind, rng, (side, side), dtype, hermitian)
    W, factors = weights_for(rng, block, hermitian), function(block)
    if hermitian:
        factors = factors.V, factors.D, factors.V.conj().T
    expected = exact(block, W, side, broadening=broadening, factors=factors, hermitian=hermitian)
    for derivative in derivatives(as_product(function, broadening=broadening), block, W):
        assert_near(derivative, expected)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(7, 7), (65, 80)], ids=str)
@pytest.mark.parametrize("absorb", [None, *ABSORBED, "inverse"])
def test_a_broadening_of_a_truncation(absorb, shape, dtype, rng):
    block = block_of("multiplets", rng, shape, dtype)
    W, (U, S, Vh) = weights_for(rng, block), bl.batched_svd_full(block)
    power, broadening = -1 if absorb == "inverse" else 1, 1e-4
    expected = exact(block, W, 5, power=power, broadening=broadening, factors=(U, S, Vh))
    if absorb == "both":  # the derivative of a root divides by the value
        diagonal = (U[:, :5].conj().T @ W @ Vh[:5].conj().T).diagonal().real
        expected -= U[:, :5] * (diagonal * broadening / (S[:5] ** 2 + broadening)) @ Vh[:5]
    mapped = as_product(TRUNC, maxrank=5, absorb=absorb, broadening=broadening)
    for derivative in derivatives(mapped, block, W):
        assert_near(derivative, expected)


@family.over([SVD, EIGH])
def test_factors_that_leave_a_checkpoint_or_a_compiled_function(function, rng):
    """Their first values come from a call without gradients."""
    block = mirrored(block_of("decaying", rng, (65, 65), "float64", hermitian=True))
    A, W = torch.tensor(block, requires_grad=True), weights_for(rng, block, hermitian=True)

    def factor(A):
        return tuple(function(A))

    for factors in (
        checkpoint(factor, A, use_reentrant=True),
        torch.compile(factor, fullgraph=True, backend="aot_eager")(A),
    ):
        A.grad = None
        product(family.short_name(function), [[x] for x in factors]).backward(torch.tensor(W))
        assert_near(A.grad, W)


@family.over([SVD, EIGH])
def test_exact_zeros_are_only_those_of_empty_rows_and_columns(backend, function, rng):
    block = block_of("rank 4", rng, (33, 33), "float64", hermitian=True)
    block[:3], block[:, :3] = 0, 0
    result = backend.call(function, [block])
    family.check(function, [block], result)
    assert np.count_nonzero(result[0 if function is EIGH else 1][0]) >= 30
    assert backend.call(SVD, np.diag([2.0, 0, 0])).S.tolist() == [2, 0, 0]
