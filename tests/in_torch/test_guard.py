"""The guard acts on rounding errors only: right on decaying spectra, and right at equal values."""

import batched_linalg as bl
import numpy as np
import pytest
import scipy.linalg
import torch
from support import family
from support.gradient_tools import (
    as_loss,
    assert_close,
    blocks_for,
    gradient_of,
    joined,
    over_functions,
)
from support.kinds import DTYPES, epsilon, gaussian, isometry, mirrored, with_spectrum


def weights(m, n, like):
    i, j = np.indices((m, n))
    return torch.tensor((3 * i + j * j + i * j) % 7 - 3).to(like.dtype)


def by_svd(blocks):
    (U,), (S,), (Vh,) = bl.batched_svd_compact(blocks)
    return U * S @ Vh


def by_roots(blocks):
    (U,), _, (Vh,), _ = bl.batched_svd_trunc(blocks, absorb="both")
    return U @ Vh


def by_eigh(blocks):
    (D,), (V,) = bl.batched_eigh_full(blocks, UPLO="L")
    return V * D @ V.mH


def by_triangle(function):
    return lambda blocks: torch.matmul(*(factor[0] for factor in function(blocks)))


PRODUCTS = {
    "svd in the core": by_svd,
    "svd by formulas": lambda blocks: by_svd(blocks[0][None]),
    "roots": by_roots,
    "eigh": by_eigh,
    "qr": by_triangle(bl.batched_qr_compact),
    "lq": by_triangle(bl.batched_lq_compact),
}


def hold_product(name, block, tolerance):
    """The product of the factors is the block, so the gradient of sum(W ∘ product) is W."""
    A = torch.tensor(block)
    W = weights(*A.shape, A)
    (gradient,) = gradient_of(lambda A: (W * PRODUCTS[name]([A])).real.sum())(A)
    assert_close(gradient, (W + W.T) / 2 if name == "eigh" else W, tolerance)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(
    ("dtype", "ratio"), [("float64", 8), ("complex128", 8), ("float32", 2.5), ("float64", 30)]
)
def test_a_decaying_spectrum(name, dtype, ratio):
    H = scipy.linalg.hadamard(16)
    noise = 0 if ratio < 10 else mirrored(gaussian(np.random.default_rng(0), 16, 16)) * 1e-17
    block = H * float(ratio) ** -np.arange(16) @ H / 16 + noise
    hold_product(name, block.astype(dtype), 1e4 * epsilon(dtype))


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_graded_block_whose_values_lie_far_below_rounding(rng, name):
    scales = np.logspace(0, -15, 8)
    balanced = mirrored(gaussian(rng, 8, 8)) + 8 * np.eye(8)
    hold_product(name, scales[:, None] * balanced * scales, 1e-11)


def test_qr_with_a_small_column():
    A, W = torch.tensor([[1, 0], [0, 1e-13], [0, 0]], dtype=float), torch.arange(1.0, 7).view(3, 2)
    (gradient,) = gradient_of(lambda A: (W * PRODUCTS["qr"]([A])).sum())(A)
    assert_close(gradient, W.double())


def test_forward_mode_on_a_decaying_spectrum(rng):
    A = torch.tensor(with_spectrum(rng, 16, 16, 8.0 ** -np.arange(16)))
    tangent = weights(16, 16, A)
    assert_close(torch.func.jvp(lambda A: by_svd([A]), (A,), (tangent,))[1], tangent, 1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [3, 4, 16, 70])
@pytest.mark.parametrize("value", [0, 1e-3, 0.3, 1])
@pytest.mark.parametrize("kind", ["list", "stack", "eigh"])
def test_the_projector_on_equal_values(rng, kind, value, side, dtype):
    """Rounding splits them. The projector's gradient comes from the gaps to the others alone."""
    size, count = min(4, side - 1), 20 if side < 70 else 2
    others = np.linspace(0.5, 0.9, side - size) if value else np.linspace(0.5, 1, side - size)
    values = np.concatenate([np.full(size, value), others])
    vectors = [isometry(rng, side, side, dtype) for _ in range(count)]
    stack = torch.tensor(
        np.stack([mirrored((Q * values @ Q.conj().T).astype(dtype)) for Q in vectors])
    )
    W = weights(side, side, stack)
    W = W + W.T

    def loss(stack):
        if kind == "eigh":
            found, V = bl.batched_eigh_full(stack)
        else:
            V, found, _ = bl.batched_svd_compact(stack if kind == "stack" else list(stack))
        chosen = [v[:, (s - value).abs() < 0.05] for v, s in zip(V, found, strict=True)]
        return sum((W * (v @ v.mH)).real.sum() for v in chosen)

    for gradient, Q in zip(gradient_of(loss)(stack)[0].numpy(), vectors, strict=True):
        inner = Q[:, :size].conj().T @ W.numpy() @ Q[:, size:] / (value - others)
        half = Q[:, :size] @ inner @ Q[:, size:].conj().T
        deviation = (gradient + gradient.conj().T) / 2 - (half + half.conj().T)
        assert abs(deviation).max() <= 3e4 * epsilon(dtype) * side**0.5


@pytest.mark.parametrize("uplo", ["L", "U"])
def test_one_triangle_has_torchs_gradient(rng, uplo):
    A = torch.tensor(gaussian(rng, 5, 5, "complex128"))

    def gradient(eigh):
        def invariants(A):
            D, V = eigh(A, UPLO=uplo)
            return joined([D, V[:, :2] @ V[:, :2].mH])

        return gradient_of(as_loss(invariants))(A)

    assert_close(gradient(bl.batched_eigh_full), gradient(torch.linalg.eigh))


@over_functions
def test_a_failed_block_leaves_the_other_gradients_right(function, rng):
    blocks = blocks_for(function, rng, "complex128", [(3, 3), (4, 3)])
    broken = torch.full((3, 3), torch.nan, dtype=torch.complex128)
    keywords = {"maxrank": 4} if function in family.TRUNCATING else {}
    rules = [{}, {"normalize": True, "absorb": "both"}][: 1 + (function is bl.batched_svd_trunc)]
    for rule in rules:

        def sound_factors(*given, rule=rule):
            result = function(list(given), on_error="nan", **keywords, **rule)
            return joined([factor[:2] for factor in family.factors(function, result)])

        loss = gradient_of(as_loss(sound_factors))
        assert_close(loss(*blocks, broken)[:2], loss(*blocks))


def test_a_sector_of_noise_is_judged_by_its_group():
    noise = torch.tensor([[0, 1e-17], [0, 0]], dtype=float)
    blocks = [torch.eye(2, dtype=float, requires_grad=True), noise]
    assert len(bl.batched_eigh_trunc(blocks, maxrank=2).D[0]) == 2
    with pytest.raises(bl.NotHermitianError):
        bl.batched_eigh_trunc(blocks, maxrank=2, groups="ab")
