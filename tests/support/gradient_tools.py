"""What the gradient tests share: blocks, and each function as a map to one real vector."""

import batched_linalg as bl
import pytest
import torch

from support import family

SHAPES = [(3, 3), (4, 2), (2, 3), (1, 1), (2, 0)]

over_dtypes = pytest.mark.parametrize("dtype", ["float64", "complex128"])
over_functions = family.over(family.FUNCTIONS)


def tensors(arrays):
    return [
        torch.tensor(array).clone(memory_format=torch.contiguous_format).requires_grad_()
        for array in arrays
    ]


def blocks_for(function, rng, dtype="float64", shapes=SHAPES, kind="gaussian"):
    return tensors(family.blocks_for(function, rng, shapes, dtype, kind))


def leaves(result):
    if isinstance(result, torch.Tensor):
        return [result]
    parts = result.values() if isinstance(result, dict) else result
    return [leaf for part in parts for leaf in leaves(part)]


def joined(result):
    """All numbers of a result or gradient, as one real vector."""
    parts = [(leaf.real, leaf.imag) if leaf.is_complex() else leaf for leaf in leaves(result)]
    return torch.cat([part.flatten() for part in leaves(parts)])


def as_vector_function(function, **keywords):
    """`function` of the blocks, without what its gauge leaves free."""
    if function in family.TRUNCATING:
        keywords.setdefault("maxrank", 5)

    def mapped(*blocks):
        if function in family.EIGH:
            blocks = [(block + block.mH) / 2 for block in blocks]
        result = function(blocks, **keywords)
        if function is bl.batched_svd_full:
            result = list(map(_with_projectors, *result))
        elif function is bl.batched_qr_full:
            result = list(map(_with_projector, *result))
        elif function is bl.batched_lq_full:
            result = [_with_projector(Q.mT, L.mT) for L, Q in zip(*result, strict=True)]
        return joined(result)

    return mapped


def _with_projectors(U, S, Vh):
    k = S.shape[-1]
    left, right = U[..., k:], Vh[..., k:, :]
    return U[..., :k], S, Vh[..., :k, :], left @ left.mH, right.mH @ right


def _with_projector(Q, R):
    k = min(R.shape[-2:])
    return Q[..., :k], R, Q[..., k:] @ Q[..., k:].mH


def as_loss(vector_function):
    """A smooth scalar in which every entry counts differently."""

    def loss(*blocks):
        vector = vector_function(*blocks)
        return (vector + torch.arange(len(vector), device=vector.device) % 13).sin().sum()

    return loss


def directions(rng, blocks):
    noise = [rng.standard_normal((2, *block.shape)) for block in blocks]
    return tuple(
        torch.tensor(x + 1j * y if block.is_complex() else x).to(block.dtype)
        for (x, y), block in zip(noise, blocks, strict=True)
    )


def central_difference(function, blocks, direction, step=1e-6):
    ahead, behind = (
        function(*(x.detach() + sign * step * d for x, d in zip(blocks, direction, strict=True)))
        for sign in (1, -1)
    )
    return (joined(ahead) - joined(behind)) / (2 * step)


def gradient_of(loss):
    def gradient(*blocks):
        blocks = [block.detach().requires_grad_() for block in blocks]
        return torch.autograd.grad(loss(*blocks), blocks, materialize_grads=True)

    return gradient


def assert_close(actual, expected, tolerance=1e-10):
    torch.testing.assert_close(joined(actual), joined(expected), rtol=tolerance, atol=tolerance)
