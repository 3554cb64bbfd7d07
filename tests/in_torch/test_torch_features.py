"""Containers, torch.func, checkpointing, torch.compile, and the shape of the graph."""

import gc
import pickle
import weakref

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
    leaves,
    over_functions,
    tensors,
)
from torch.func import grad, jacfwd, jacrev, jvp, vmap
from torch.utils.checkpoint import checkpoint


def rule_for(function):
    return {"maxrank": 7} if function in family.TRUNCATING else {}


@over_functions
def test_containers_agree(function, rng):
    blocks = blocks_for(function, rng, "complex128", [(3, 2)] * 4)
    axes = (4,) if function in family.TRUNCATING else (2, 2)

    def derivatives(wrap, blocks):
        def squares(*blocks):
            fields = function(wrap(blocks), **rule_for(function))
            return (joined(fields) + 1).square().sum()

        return gradient_of(squares)(*blocks), jvp(squares, tuple(blocks), tuple(blocks[::-1]))[1]

    expected = derivatives(list, blocks)
    assert_close(
        derivatives(lambda blocks: dict(zip("abcd", blocks, strict=True)), blocks), expected
    )
    assert_close(
        derivatives(lambda blocks: torch.stack(blocks).unflatten(0, axes), blocks), expected
    )
    assert_close(derivatives(lambda blocks: blocks[0], blocks[:1]), derivatives(list, blocks[:1]))


@pytest.mark.parametrize("shape", [(0, 2, 2), (2, 0, 0), (0, 0)])
@over_functions
def test_empty_stacks(function, shape):
    stack = torch.zeros(shape, requires_grad=True)
    result, plain = function(stack), function(stack.detach())
    assert [(type(x), x.shape, x.dtype) for x in leaves(result)] == [
        (type(x), x.shape, x.dtype) for x in leaves(plain)
    ]
    joined(result).sum().backward()
    assert stack.grad.shape == shape


def test_views_mixed_dtypes_and_constant_blocks(rng):
    real, other, constant = tensors(rng.standard_normal((3, 3, 4)))
    constant = constant.detach()

    def function(real, other):
        return joined(bl.batched_svd_compact([real[::2], (other * (1 + 2j)).mH, constant]))

    loss, blocks = as_loss(function), (real, other)
    direction = directions(rng, blocks)
    slope = joined(gradient_of(loss)(*blocks)) @ joined(direction)
    assert_close(slope, central_difference(loss, blocks, direction), 1e-7)
    assert_close(jvp(loss, blocks, direction)[1], slope)


@over_functions
def test_single_precision(function, rng):
    blocks = blocks_for(function, rng, "complex64")
    gradient = gradient_of(as_loss(as_vector_function(function)))
    single = gradient(*blocks)
    assert {block.dtype for block in single} == {torch.complex64}
    assert_close(joined(single).double(), gradient(*(x.cdouble() for x in blocks)), 1e-3)


def test_autocast_does_not_lower_the_precision(rng):
    blocks = blocks_for(bl.batched_svd_compact, rng, "float32")
    loss, direction = as_loss(as_vector_function(bl.batched_svd_compact)), directions(rng, blocks)

    def derivatives():
        return gradient_of(loss)(*blocks), jvp(loss, tuple(blocks), direction)[1]

    with torch.autocast("cpu"):
        inside = derivatives()
    assert_close(inside, derivatives(), 0)


@over_functions
def test_a_batch_is_one_node(function, rng):
    blocks = blocks_for(function, rng)
    results = leaves(function(blocks, **rule_for(function)))  # in torch 2.10 they hold the node
    (node,) = {leaf.grad_fn for leaf in results}
    assert [id(parent.variable) for parent, _ in node.next_functions] == list(map(id, blocks))


@over_functions
def test_results_are_independent_and_as_without_gradients(function, rng):
    blocks = blocks_for(function, rng, "complex128", [(3, 3), (3, 3), (4, 2)])
    first, *others = leaves(function(blocks, **rule_for(function)))
    with torch.no_grad():
        assert_close([first, *others], function(blocks, **rule_for(function)), 1e-12)
    for leaf in (first, *others):
        assert leaf.is_contiguous() and not leaf.is_conj()
        assert len(pickle.dumps(leaf.detach())) <= len(pickle.dumps(leaf.detach().clone())) + 16
    rest = sum(leaf.abs().square().sum() for leaf in others)
    expected = torch.autograd.grad(rest + 2 * first.real.sum(), blocks, retain_graph=True)
    assert_close(torch.autograd.grad(rest + first.mul_(2).real.sum(), blocks), expected)


def test_the_graph_is_freed_without_the_collector(rng):
    gc.disable()
    try:
        result = bl.batched_svd_trunc(blocks_for(bl.batched_svd_trunc, rng), maxrank=3)
        node = weakref.ref(result.error.grad_fn)
        del result
        assert node() is None
    finally:
        gc.enable()


def test_errors_name_the_block_and_out_is_refused():
    good = torch.eye(2, requires_grad=True)
    with pytest.raises(bl.NonFiniteError) as caught:
        bl.batched_svd_trunc({"good": good, "bad": good / 0}, maxrank=1)
    assert caught.value.index == "bad"
    with pytest.raises(ValueError, match="out"):
        bl.batched_svd_vals([good], out=[torch.empty(2)])


@over_functions
def test_torch_func_to_second_order_in_every_order(function, rng):
    block, other = blocks_for(function, rng, "float64", [(3, 2), (2, 2)])
    rule = {"maxrank": 3} if function in family.TRUNCATING else {}
    both = as_loss(as_vector_function(function, **rule))

    def loss(block):
        return both(block, other.detach() + block[:2, :2])

    assert_close(grad(loss)(block), gradient_of(loss)(block))
    expected = torch.autograd.functional.hessian(loss, block)
    for outer in (jacfwd, jacrev):
        for inner in (jacfwd, jacrev):
            assert_close(outer(inner(loss))(block), expected)


@family.over(family.WITH_OUT)
def test_vmap(function, rng):
    shapes = [(3, 2), (2, 4)]
    samples = [blocks_for(function, rng, "complex128", shapes) for _ in range(3)]
    first = torch.stack([sample[0] for sample in samples], 1).detach()
    second = samples[0][1].detach()
    vector = as_vector_function(function)
    loss = as_loss(vector)
    looped = [vector(block, second) for block in first.unbind(1)]
    assert_close(vmap(vector, (1, None))(first, second), looped)
    gradients = torch.stack([gradient_of(loss)(x, second)[0] for x in first.unbind(1)])
    assert_close(vmap(grad(loss), (1, None))(first, second), gradients)
    summed = grad(lambda first: vmap(loss, (1, None))(first, second).sum())
    assert_close(summed(first).movedim(1, 0), gradients)


def test_nested_vmap_over_a_stack_and_its_errors(rng):
    stack = torch.tensor(rng.standard_normal((2, 3, 4, 3, 2)))
    assert_close(vmap(vmap(bl.batched_svd_vals))(stack), torch.linalg.svdvals(stack))
    stack[1, 2, 3, 0, 0] = torch.nan
    with pytest.raises(bl.NonFiniteError) as caught:
        vmap(vmap(bl.batched_svd_vals))(stack)
    assert caught.value.index == (3,)
    with pytest.raises(bl.NonFiniteError) as caught:
        vmap(vmap(lambda x: bl.batched_svd_vals({"a": x[0], "b": x[3], "c": x[1]})))(stack)
    assert caught.value.index == "b"


@family.over(family.TRUNCATING)
def test_vmap_over_a_padded_truncation(function, rng):
    samples = [blocks_for(function, rng, "complex128", [(3, 3), (4, 2), (2, 2)]) for _ in range(3)]
    stacks = tuple(torch.stack(column).detach() for column in zip(*samples, strict=True))
    rule = {"groups": list("aab"), "maxrank": {"a": 3, "b": 1}, "weights": [1, 1, 0.5]}
    rule |= {"normalize": True} if function is bl.batched_svd_trunc else {}
    vector = as_vector_function(function, padded=True, **rule)
    loss, everything = as_loss(vector), (0, 1, 2)
    assert_close(vmap(vector)(*stacks), [vector(*blocks) for blocks in samples])
    looped = [gradient_of(loss)(*blocks) for blocks in samples]
    expected = [torch.stack(column) for column in zip(*looped, strict=True)]
    assert_close(vmap(grad(loss, everything))(*stacks), expected)
    assert_close(grad(lambda *x: vmap(loss)(*x).sum(), everything)(*stacks), expected)
    slopes = vmap(lambda *blocks: jvp(loss, blocks, blocks)[1])(*stacks)
    assert_close(slopes.sum(), joined(expected) @ joined(stacks))
    twice = vmap(vmap(vector))(*(stack.expand(2, *stack.shape) for stack in stacks))
    assert_close(twice[1], vmap(vector)(*stacks))


@family.over([*family.TRUNCATING, bl.truncation_ranks])
def test_vmap_over_a_truncation_is_refused(function):
    with pytest.raises(ValueError, match=r"vmap.*truncation.*groups"):
        vmap(lambda x: function(x, maxrank=1).error)(torch.ones(3, 2, 2))


def renormalize(*blocks):
    """Two steps of something like CTMRG."""
    for _ in range(2):
        U, S, Vh, error = bl.batched_svd_trunc(blocks, maxrank=5, absorb="both", normalize=True)
        blocks = [x + (u @ vh).sin() for x, u, vh in zip(blocks, U, Vh, strict=True)]
    return joined([bl.batched_qr_compact(blocks), S, error]).cos().sum()


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, rng):
    blocks = blocks_for(bl.batched_svd_trunc, rng)
    checkpoint(renormalize, *blocks, use_reentrant=reentrant).backward()
    assert_close([block.grad for block in blocks], gradient_of(renormalize)(*blocks), 0)


def test_compile_with_a_break_in_the_graph(rng):
    def loss(first, second):
        U, S, _, error = bl.batched_svd_trunc([first * 2, second.sin()], maxrank=3)
        return U[0].sum() + S[1].sum() + error + bl.batched_qr_compact(first).Q.sum()

    compiled = torch.compile(loss, backend="aot_eager")
    for scale in (1, 0.01):  # the ranks differ
        first, second = tensors([scale * rng.standard_normal((4, 3)), rng.standard_normal((3, 3))])
        assert_close(gradient_of(compiled)(first, second), gradient_of(loss)(first, second))
        with torch.no_grad():
            assert_close(compiled(first, second), loss(first, second))


def test_compiled_code_can_catch_our_errors():
    @torch.compile(backend="aot_eager")
    def values_or_zeros(block):
        try:
            return bl.batched_svd_vals(2 * block)
        except bl.NonFiniteError:
            return torch.zeros(2)

    assert values_or_zeros(torch.eye(2)).tolist() == [2, 2]
    assert values_or_zeros(torch.eye(2) / 0).tolist() == [0, 0]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, and torch built for it")
@over_functions
def test_derivatives_on_a_gpu(function, rng):
    blocks = blocks_for(function, rng, "complex128", [(3, 3), (4, 2), (2, 3), (40, 35), (2, 0)])
    keywords = {"maxrank": 39} if function in family.TRUNCATING else {}
    if function is bl.batched_svd_trunc:
        keywords |= {"absorb": "both", "normalize": True, "weights": [1, 2, 1, 1, 1]}
    loss, direction = as_loss(as_vector_function(function, **keywords)), directions(rng, blocks)

    def derivatives(device):
        x = tuple(block.detach().to(device).requires_grad_() for block in blocks)
        dx = tuple(block.to(device) for block in direction)
        gradient = torch.autograd.grad(loss(*x), x, create_graph=True)
        result = joined([gradient, torch.autograd.grad(gradient, x, dx), jvp(loss, x, dx)[1]])
        assert result.device.type == device
        return result.cpu()

    assert_close(derivatives("cuda"), derivatives("cpu"), 1e-7)
