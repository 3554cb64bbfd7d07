"""Derivatives that are known exactly: forward, reverse and of second order, under `jit`."""

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import numpy as np
import pytest
from support.exact_gradients import ABSORBED, assert_near, block_of, exact, product, weights_for
from support.kinds import DTYPES, epsilon, with_eigenvalues

# Fused multiply-adds, which only an optimizing XLA makes, are among what is tested.
OPTIMIZED = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}


def over_dtypes(test):
    slow = [pytest.param(dtype, marks=pytest.mark.slow) for dtype in DTYPES[1:]]
    return pytest.mark.parametrize("dtype", [DTYPES[0], *slow])(test)


def as_product(name, **keywords):
    function, absorbs = getattr(bj, f"batched_{name}"), keywords.get("absorb") is not None
    return lambda A: product(name, function([A], **keywords), absorbs)


def compiled(function):
    return jax.jit(function, compiler_options=OPTIMIZED)


def first_derivatives(mapped):
    def both(A, W):
        (gradient,) = jax.vjp(mapped, A)[1](W.conj())
        return gradient.conj(), jax.jvp(mapped, (A,), (W,))[1]

    return compiled(both)


def second_derivatives(mapped):
    """Those of sum(W ∘ mapped) along `direction`, by three of the four orders."""

    def all_orders(A, W, direction):
        def loss(A):
            return (W.conj() * mapped(A)).real.sum()

        def slope(A):
            return jax.jvp(loss, (A,), (direction,))[1]

        def gradient_along(A):
            return (jax.grad(loss)(A) * direction).real.sum()

        forward_over_reverse = jax.jvp(jax.grad(loss), (A,), (direction,))[1]
        return forward_over_reverse, jax.grad(slope)(A), jax.grad(gradient_along)(A)

    return compiled(all_orders)


@over_dtypes
@pytest.mark.parametrize("side", [9, pytest.param(64, marks=pytest.mark.slow), 65])
@pytest.mark.parametrize("name", ["svd_compact", "eigh_full", "qr_compact"])
def test_the_product_of_the_factors(name, side, dtype, rng):
    hermitian, derivatives = name == "eigh_full", first_derivatives(as_product(name))
    for kind in ("decaying", "rank 4"):
        block = block_of(kind, rng, (side, side), dtype, hermitian)
        W = weights_for(rng, block, hermitian)
        for derivative in derivatives(block, W):
            assert_near(derivative, W, kind)


@over_dtypes
@pytest.mark.parametrize("absorb", [None, *ABSORBED, "inverse"])
def test_few_kept_values_with_multiplets_among_them(absorb, dtype, rng):
    block = block_of("multiplets" if absorb else "decaying", rng, (70, 66), dtype)
    W = weights_for(rng, block)
    for derivative in first_derivatives(as_product("svd_trunc", maxrank=5, absorb=absorb))(
        block, W
    ):
        assert_near(derivative, exact(block, W, 5, power=-1 if absorb == "inverse" else 1))


@over_dtypes
@pytest.mark.parametrize("name", ["svd_compact", "eigh_full"])
def test_a_broadening_gives_the_documented_formula(name, dtype, rng):
    hermitian = name == "eigh_full"
    derivatives = first_derivatives(as_product(name, broadening=1e-12))
    apart = with_eigenvalues(rng, np.linspace(0.7, 3.1, 6), dtype)
    for block in (apart, np.diag([3.1, 0.7, 0.7, 0.3, 0, 0]).astype(dtype)):
        W, factors = weights_for(rng, block, hermitian), getattr(bl, f"batched_{name}")(block)
        if hermitian:
            factors = factors.V, factors.D, factors.V.conj().T
        expected = exact(block, W, 6, broadening=1e-12, factors=factors, hermitian=hermitian)
        for derivative in derivatives(block, W):
            assert_near(derivative, expected)


@over_dtypes
@pytest.mark.parametrize("broadening", [pytest.param(None, marks=pytest.mark.slow), 1e-14])
@pytest.mark.parametrize("name", ["svd_compact", "eigh_full"])
def test_the_product_has_no_curvature(name, broadening, dtype, rng):
    """To rounding where the values are apart, and finite where they are noise or equal."""
    hermitian, side = name == "eigh_full", 6
    derivatives = second_derivatives(as_product(name, broadening=broadening))
    block = with_eigenvalues(rng, np.linspace(0.7, 3.1, side), dtype)
    W, direction = (weights_for(rng, block, hermitian) for _ in range(2))
    for curvature in derivatives(block, W, direction):
        assert abs(curvature).max() < 1e4 * epsilon(dtype) + 1e4 * (broadening or 0)
    for kind in ("rank 4", "multiplets", "ones"):
        block = block_of(kind, rng, (side, side), dtype, hermitian)
        assert np.isfinite(derivatives(block, W, direction)).all()


@pytest.mark.parametrize("name", ["svd_compact", "eigh_full"])
def test_the_curvature_of_the_sum_of_squares_on_a_decaying_spectrum(name, rng):
    hermitian = name == "eigh_full"
    block = block_of("decaying", rng, (65, 65), "float64", hermitian)
    direction = weights_for(rng, block, hermitian)

    def half_of_squares(A):
        return (getattr(bj, f"batched_{name}")(A)[0 if hermitian else 1] ** 2).sum() / 2

    curvature = compiled(lambda A: jax.jvp(jax.grad(half_of_squares), (A,), (direction,))[1])(block)
    assert_near(curvature, direction)
