"""Equal and vanishing values, extreme scales, and the guards that make them finite."""

import batched_linalg as bl
import numpy as np
import pytest
import torch
from support import family
from support.gradient_tools import (
    as_loss,
    as_vector_function,
    assert_close,
    blocks_for,
    directions,
    gradient_of,
    joined,
    over_functions,
    tensors,
)
from support.kinds import DTYPES, KINDS


def matrix(rows, dtype=torch.float64):
    return torch.tensor(rows, dtype=dtype)


def diagonal(*values, dtype=torch.float64):
    return matrix(values, dtype).diag()


def truncated(block, rank, **keywords):
    U, S, Vh, _ = bl.batched_svd_trunc(block, maxrank=rank, **keywords)
    return (U * S) @ Vh


def polar_entry(block):
    U, _, Vh = bl.batched_svd_compact(block)
    return (U @ Vh)[0, 0].real


KNOWN = {
    "equal values": (
        diagonal(2, 2, 1),
        lambda A: truncated(A, 2)[0, 2],
        [[0, 0, 4 / 3], [0, 0, 0], [2 / 3, 0, 0]],
    ),
    # The true gradient has 1 and 0 for these halves; the docs state this limit.
    "inside a multiplet": (
        diagonal(2, 2, 1),
        lambda A: truncated(A, 2)[0, 1],
        [[0, 0.5, 0], [-0.5, 0, 0], [0, 0, 0]],
    ),
    "zero values": (
        diagonal(2, 0, 0),
        lambda A: truncated(A, 1).sum(),
        [[1, 1, 1], [1, 0, 0], [1, 0, 0]],
    ),
    "discarded values": (
        matrix([[3, 0], [0, 2], [0, 0]]),
        lambda A: truncated(A, 1)[0, 1] + truncated(A, 1)[2, 0],
        [[0, 9 / 5], [6 / 5, 0], [1, 0]],
    ),
    "relative phase": (
        diagonal(3 + 4j, 1, dtype=torch.complex128),
        polar_entry,
        [[0.128 - 0.096j, 0], [0, 0]],
    ),
    "no error": (diagonal(2, 0), lambda A: bl.batched_svd_trunc(A, maxrank=1).error, [[0, 0]] * 2),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_gradients(case, rng):
    block, loss, rows = KNOWN[case]
    expected, direction = matrix(rows, block.dtype), directions(rng, [block])
    assert_close(gradient_of(loss)(block), expected, 1e-14)
    slope = torch.func.jvp(loss, (block,), direction)[1]
    assert_close(slope, joined(expected) @ joined(direction), 1e-14)


def test_more_kept_values_than_the_rank():
    def weight(*blocks):
        return joined(bl.batched_svd_trunc(blocks, maxrank=3).S).square().sum()

    zero = torch.zeros(2, 3, dtype=torch.float64)
    gradient = gradient_of(weight)(matrix([[3, 0], [4, 5]]), zero)
    assert_close(gradient, [matrix([[6, 0], [8, 10]]), zero], 1e-14)


@pytest.mark.parametrize("dtype", DTYPES)
@over_functions
def test_all_derivatives_are_finite(function, dtype, rng):
    kinds = [kind for kind in KINDS if "flow" not in kind]
    blocks = [
        block
        for kind in kinds
        for block in blocks_for(function, rng, dtype, [(7, 5), (4, 6)], kind)
    ]
    keywords = {}
    if function in family.TRUNCATING:
        keywords = {"maxrank": 7, "groups": [i // 2 for i in range(len(blocks))]}
    if function is bl.batched_svd_trunc:
        keywords |= {"absorb": "both", "normalize": True}
    broadening = 1e-12 if dtype in ("float64", "complex64") else None
    loss = as_loss(as_vector_function(function, broadening=broadening, **keywords))
    gradient = joined(torch.autograd.grad(loss(*blocks), blocks, create_graph=True))
    curvature = joined(torch.autograd.grad(gradient.sum(), blocks))
    slope = torch.func.jvp(loss, tuple(blocks), directions(rng, blocks))[1]
    assert joined([gradient, curvature, slope]).isfinite().all()


@pytest.mark.parametrize("function", [bl.batched_qr_compact, bl.batched_lq_compact])
def test_the_independent_columns_of_a_rank_deficient_qr_are_exact(function, rng):
    (block,) = tensors([rng.standard_normal((5, 2)) @ rng.standard_normal((2, 4))])

    def ours(A):
        Q = function(A).Q if function is bl.batched_qr_compact else function(A.T).Q.T
        return Q[:, :2].flatten()

    def theirs(A):
        Q, R = torch.linalg.qr(A[:, :2])
        return (Q * R.diagonal().sign()).flatten()

    assert_close(gradient_of(as_loss(ours))(block), gradient_of(as_loss(theirs))(block))


@pytest.mark.parametrize("broadening", [None, 0, 1e-12, 0.25])
@pytest.mark.parametrize("gap", [0.5, 1e-6, 3e-12, 1e-12, 0])
def test_the_guard(gap, broadening):
    """Each loss has one term, 1/x with x = c × gap. Rounding ends near 1e-15."""
    c = 8

    def guarded(x):
        y = x / c
        if broadening is not None:
            return y / (y * y + broadening) / c if y else 0
        return 1 / x if y > 2e-15 else 0

    def turn(A):
        V = bl.batched_eigh_trunc(A, block_maxrank=2, broadening=broadening).V
        return V[2, 1] + V[1, 1] * (gap == 0)

    def tilt(function):
        return lambda A: function(A, broadening=broadening)[0][2, 1]

    # The largest magnitude is negative, and one partner in the gap is discarded.
    upper = 1 + c * gap
    (gradient,) = gradient_of(turn)(diagonal(-c, upper, 1))
    assert gradient[2, 1].item() == pytest.approx(guarded(upper - 1) / 2, rel=1e-12)
    for function in (bl.batched_svd_compact, bl.batched_qr_compact):
        (gradient,) = gradient_of(tilt(function))(matrix([[c, 0], [0, c * gap], [0, 0]]))
        assert gradient[2, 1].item() == pytest.approx(guarded(c * gap), rel=1e-12)


@pytest.mark.parametrize(
    ("dtype", "exponents", "tolerance"),
    [("complex128", (-1000, -665, 665, 1000), 1e-9), ("float32", (-100, -70, 70, 100), 1e-3)],
)
@over_functions
def test_each_block_has_its_own_scale(function, dtype, exponents, tolerance, rng):
    """Scaling a block by c scales its values by c, and leaves its vectors alone."""
    blocks = blocks_for(function, rng, dtype, [(4, 3), (3, 3), (2, 4), (3, 3)])
    direction = directions(rng, blocks)
    rule = {"maxrank": 2, "groups": range(4)} if function in family.TRUNCATING else {}

    def derivatives(scales):
        def loss(*blocks):
            blocks = [block * scale for block, scale in zip(blocks, scales, strict=True)]
            if function in family.EIGH:
                blocks = [block + block.mH for block in blocks]
            result, names = function(blocks, **rule), family.FIELDS[function]
            fields = zip(names, result if names[1:] else [result], strict=True)
            return joined(
                [
                    field[i] * (1 / scale if name in ("S", "D", "R", "L", "P", "error") else 1)
                    for name, field in fields
                    for i, scale in enumerate(scales)
                ]
            )

        gradient = torch.autograd.grad(as_loss(loss)(*blocks), blocks, create_graph=True)
        curvature = torch.autograd.grad(gradient, blocks, direction)
        return gradient, curvature, torch.func.jvp(loss, tuple(blocks), direction)[1]

    assert_close(derivatives([2.0**e for e in exponents]), derivatives([1.0] * 4), tolerance)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_normalize_and_absorb_at_extreme_scales(scale, rng):
    blocks = blocks_for(bl.batched_svd_trunc, rng, "complex128")

    def gradient(scale):
        def factors(*blocks):
            scaled = [block * scale for block in blocks]
            return joined(
                bl.batched_svd_trunc(scaled, maxrank=5, normalize=True, absorb="both")[:3]
            )

        return gradient_of(as_loss(factors))(*blocks)

    assert_close(gradient(scale), gradient(1.0))


def test_small_values_of_a_padded_square_block_take_no_noise(rng):
    """The term for tall blocks divides by s, and is rounding noise in a square one."""
    left, right = (np.linalg.qr(rng.standard_normal((3, 3)))[0] for _ in range(2))
    square, tall = tensors([left * [1, 0.5, 1e-11] @ right, rng.standard_normal((5, 2))])
    loss = as_loss(lambda *blocks: joined(bl.batched_svd_compact(blocks).U[0]))
    assert_close(gradient_of(loss)(square, tall)[0], gradient_of(loss)(square), 1e-9)
