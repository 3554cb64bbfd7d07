"""Derivatives in JAX against finite differences of the plain functions."""

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_tools import (
    SHAPES,
    assert_close,
    central_difference,
    check_first_order,
    direction_like,
    loss_of,
    namespace_of,
    rule_for,
)
from support import family

pytestmark = pytest.mark.slow


def losses(function, wrap=list, **keywords):
    """In JAX and in NumPy, without what the gauge leaves free."""

    def loss(library, blocks):
        if function in family.EIGH:
            blocks = [(block + block.conj().T) / 2 for block in blocks]
        given = library.pack(blocks) if wrap is bl.pack else wrap(blocks)
        result = getattr(library, function.__name__)(given, **rule_for(function) | keywords)
        if function in (bl.batched_svd_full, bl.batched_qr_full, bl.batched_lq_full):
            sides = [min(block.shape) for block in blocks]
            result = [
                [x[:k, :k] if x.ndim > 1 else x for x, k in zip(factor, sides, strict=True)]
                for factor in result
            ]
        return loss_of(result)

    return (lambda blocks: loss(bj, blocks)), (lambda blocks: loss(bl, blocks))


def stacked(blocks):
    return namespace_of(blocks[0]).stack(blocks)


@family.over(family.FUNCTIONS)
def test_first_order(function, rng):
    check_first_order(
        rng, *losses(function), family.blocks_for(function, rng, SHAPES, "complex128")
    )


@pytest.mark.parametrize(
    ("function", "wrap", "dtype", "keywords"),
    [
        (bl.batched_svd_compact, bl.pack, "float64", {}),
        (bl.batched_svd_compact, stacked, "complex128", {}),
        (bl.batched_svd_trunc, bl.pack, "complex128", {"absorb": "both", "normalize": True}),
        (bl.batched_svd_trunc, stacked, "float64", {"groups": [0, 1, 0], "maxrank": 2}),
        (bl.batched_left_polar, stacked, "float64", {}),
    ],
)
def test_containers(function, wrap, dtype, keywords, rng):
    blocks = family.blocks_for(function, rng, [(3, 2)] * 3 if wrap is stacked else SHAPES, dtype)
    check_first_order(rng, *losses(function, wrap, **keywords), blocks)


@family.over([bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact])
def test_second_order(function, rng):
    blocks = family.blocks_for(function, rng, [(4, 3), (3, 3)])
    gradient, direction = jax.grad(losses(function)[0]), direction_like(rng, blocks)
    expected = central_difference(jax.jit(gradient), blocks, direction)
    if function is bl.batched_eigh_full:  # reverse over reverse
        (moved,) = jax.jit(lambda blocks: jax.vjp(gradient, blocks)[1](direction))(blocks)
    else:
        _, moved = jax.jit(lambda blocks: jax.jvp(gradient, (blocks,), (direction,)))(blocks)
    assert_close(moved, expected, 1e-5)


def test_the_hessian_of_the_squared_values(rng):
    hessian = jax.jit(jax.hessian(lambda block: (bj.batched_svd_vals(block) ** 2).sum()))
    assert_close(hessian(rng.standard_normal((3, 2))).reshape(6, 6), 2 * np.eye(6))


def test_equal_values_and_broadening():
    def polar_entry(block, broadening=None):
        U, _, Vh = bj.batched_svd_compact(block, broadening=broadening)
        return (U @ Vh)[0, 1]

    assert_close(jax.jit(jax.grad(polar_entry))(np.eye(2)), np.array([[0, 0.5], [-0.5, 0]]))
    # 1/2 becomes 2 / (4 + 1).
    broadened = jax.jit(jax.grad(lambda block: polar_entry(block, 1.0)))(np.eye(2))
    assert_close(broadened, np.array([[0, 0.4], [-0.4, 0]]))


def test_gradients_through_scan_vmap_and_checkpoint(rng):
    def step(function, block):
        U, S, Vh, error = function(block, maxrank=2, padded=True)
        return block + 0.1 * U @ Vh * (S.sum() + error)

    def scanned(block):
        body = jax.checkpoint(lambda x, _: (step(bj.batched_svd_trunc, x), None))
        return jax.lax.scan(body, block, length=2)[0]

    def looped(stack):
        for _ in range(2):
            stack = np.stack([step(bl.batched_svd_trunc, block) for block in stack])
        return loss_of(stack)

    stack = rng.standard_normal((2, 4, 3))
    check_first_order(rng, lambda stack: loss_of(jax.vmap(scanned)(stack)), looped, stack)


def test_products_copies_contractions_and_ranks(rng):
    moves = bl.Moves([(2, 3), (1, 2)], [0, 1], [(3, 1)] * 2, [1, 0], [(1, 2)] * 2, scale=[2j, 1])

    def loss(library, A, B, flat):
        pairs, tensor = [(0, 0, 0), (1, 1, 0), (0, 1, 1)], {(0, 1): A, (1, 1): B}
        return loss_of(
            [
                library.batched_matmul([A, B], [B, A], pairs=pairs, transa="C", scale=1j),
                library.batched_copy(flat, moves, conj=True),
                library.batched_tensordot(tensor, tensor, ([1], [1])),
                library.truncation_ranks([flat.real, A[0].imag], maxrank=3).error,
            ]
        )

    point = direction_like(rng, [np.zeros(shape, complex) for shape in [(2, 3), (2, 3), (7,)]])
    check_first_order(rng, lambda x: loss(bj, *x), lambda x: loss(bl, *x), point)


def test_single_precision_under_strict_promotion(rng):
    block = rng.standard_normal((3, 2)).astype("float32")

    def squares(block):
        _, D, _, error = bj.batched_svd_trunc([block], maxrank=1)
        return jnp.square(D[0]).sum() + jnp.square(error)

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert_close(jax.jit(jax.grad(squares))(block), 2 * block, 1e-5)
