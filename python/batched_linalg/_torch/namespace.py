"""torch as the namespace `xp` of the derivative formulas."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def __getattr__(name: str) -> Any:
    """What NumPy has too."""
    return globals().setdefault(name, getattr(torch, name))


def constant(tensor: Tensor) -> Tensor:
    # The batched cotangents of `is_grads_batched` have no `detach`.
    return tensor if torch._C._functorch.is_legacy_batchedtensor(tensor) else tensor.detach()


def beside(array: Any, like: Tensor) -> Tensor:
    """A NumPy array on the device of `like`, and if it holds floats in its precision."""
    dtype = like.dtype.to_real() if array.dtype.kind == "f" else None
    return torch.from_numpy(array).to(like.device, dtype)


def grown(stack: Tensor, shape: Sequence[int]) -> Tensor:
    """`stack`, with zeros appended along its last axes until these have `shape`."""
    missing = [new - old for new, old in zip(shape[::-1], stack.shape[::-1], strict=False)]
    if not any(missing):
        return stack
    return torch.nn.functional.pad(stack, [side for count in missing for side in (0, count)])


def divide_by_triangle(stack: Tensor, triangle: Tensor, *, upper: bool) -> Any:
    """`stack` times the inverse of a triangle whose diagonal counts as ones."""
    solve = torch.linalg.solve_triangular
    return solve(triangle, stack, upper=upper, left=False, unitriangular=True)


def segment_sum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    zeros = torch.zeros(count, dtype=values.dtype, device=values.device)
    return zeros.index_add(0, segments, values)


def segment_max(sizes: Tensor, segments: Tensor, count: int) -> Tensor:
    """0 for an empty segment."""
    return sizes.new_zeros(count).scatter_reduce(0, segments, sizes, "amax")
