"""First and second derivatives against finite differences of the plain functions."""

import batched_linalg as bl
import pytest
import torch
from support import family
from support.gradient_tools import (
    as_loss,
    as_vector_function,
    assert_close,
    blocks_for,
    central_difference,
    directions,
    gradient_of,
    joined,
    over_dtypes,
    over_functions,
    tensors,
)
from torch.autograd import gradcheck, gradgradcheck

pytestmark = pytest.mark.slow


def check_to_second_order(function, blocks):
    tight = {"atol": 1e-7, "rtol": 1e-5, "fast_mode": True}
    assert gradcheck(function, blocks, check_forward_ad=True, **tight)
    assert gradgradcheck(function, blocks, check_fwd_over_rev=True, **tight)


def check_along_a_direction(function, blocks, rng):
    """The same in a few calls, for blocks too large or too many for gradcheck."""
    direction, loss = directions(rng, blocks), as_loss(function)
    _, tangent = torch.func.jvp(function, tuple(blocks), direction)
    assert_close(tangent, central_difference(function, blocks, direction, 1e-7), 1e-5)
    gradient = torch.autograd.grad(loss(*blocks), blocks, create_graph=True)
    slope = joined(gradient) @ joined(direction)
    assert_close(slope, central_difference(loss, blocks, direction, 1e-7), 1e-5)
    curvature = joined(torch.autograd.grad(slope, blocks, materialize_grads=True))
    expected = central_difference(gradient_of(loss), blocks, direction, 1e-7)
    assert (curvature - expected).norm() <= 1e-5 * expected.norm()


@over_dtypes
@over_functions
def test_raw_factors(function, dtype, rng):
    check_to_second_order(as_vector_function(function), blocks_for(function, rng, dtype))


@over_functions
def test_blocks_in_several_buckets(function, rng):
    shapes = [(70, 60), (3, 2), (9, 40), (2, 2), (0, 3), (3, 2), (5, 7), (70, 60), (1, 4)]
    rule = {"maxrank": 120} if function in family.TRUNCATING else {}
    blocks = blocks_for(function, rng, "complex128", shapes)
    check_along_a_direction(as_vector_function(function, **rule), blocks, rng)


@over_dtypes
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("absorb", [None, "left", "right", "both"])
def test_what_follows_a_truncation(absorb, normalize, dtype, rng):
    function = as_vector_function(
        bl.batched_svd_trunc,
        maxrank={"a": 3, "b": 3, "c": 0},
        groups=["a", "b", "a", "b", "c"],
        weights=[1, 1.5, 2, 1, 3],
        absorb=absorb,
        normalize=normalize,
    )
    blocks = blocks_for(bl.batched_svd_trunc, rng, dtype, [(4, 4), (5, 3), (2, 4), (1, 1), (2, 2)])
    check_along_a_direction(function, blocks, rng)
    assert_close(function(*blocks), function(*(block.detach() for block in blocks)))


@pytest.mark.parametrize(
    ("function", "field"),
    [(function, name) for function, names in family.FIELDS.items() for name in names if names[1:]],
    ids=lambda part: getattr(part, "__name__", part),
)
def test_a_loss_on_one_field_of_one_block(function, field, rng):
    rule = {"block_maxrank": 2} if function in family.TRUNCATING else {}
    if function is bl.batched_svd_trunc:
        rule |= {"absorb": "both", "normalize": True}

    def one_field(*blocks):
        if function in family.EIGH:
            blocks = [block + block.mH for block in blocks]
        result = getattr(function(blocks, **rule), field)
        return joined(result if field == "error" else result[1])

    blocks = blocks_for(function, rng, "complex128", [(4, 3), (3, 3), (2, 4)])
    check_along_a_direction(one_field, blocks, rng)


@family.over(family.GAUGED)
def test_free_phases_without_gauge_fixing(function, rng):
    rule = {"maxrank": 4} if function in family.TRUNCATING else {}

    def first_terms(*blocks):
        if function in family.EIGH:
            _, V, *_ = function([block + block.mH for block in blocks], fix_gauge=False, **rule)
            return joined([v[:, :1] @ v[:, :1].mH for v in V])
        U, _, Vh, *_ = function(blocks, fix_gauge=False, **rule)
        return joined([u[:, :1] @ vh[:1] for u, vh in zip(U, Vh, strict=True)])

    blocks = blocks_for(function, rng, "complex128", [(3, 3), (4, 2), (2, 3)])
    check_along_a_direction(first_terms, blocks, rng)


def test_the_gauge_follows_the_first_of_tied_entries(rng):
    """The second entry of the vector is the larger, but by less than √ε."""
    vector = torch.tensor([1, 1j * (1 + 5e-9)], dtype=torch.complex128)
    block = vector.outer(vector.conj()) + torch.eye(2)
    tangent = directions(rng, [block])
    _, moved = torch.func.jvp(lambda A: bl.batched_svd_compact(A).U, (block,), tangent)
    assert moved[0, 0].imag.abs() < 1e-14 < 1e-3 < moved[1, 0].real.abs()


@pytest.mark.parametrize("as_stack", [False, True])
def test_the_error_of_truncation_ranks(as_stack, rng):
    def errors(*spectra):
        spectra = torch.stack(spectra) if as_stack else spectra
        rule = {"maxrank": 3, "weights": [1, 2, 1], "groups": [0, 0, 1]}
        return joined(bl.truncation_ranks(spectra, **rule).error)

    spectra = tensors(rng.standard_normal((3, 5)))
    check_to_second_order(errors, spectra)
    check_along_a_direction(errors, spectra, rng)
