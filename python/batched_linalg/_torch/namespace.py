"""torch as the `Namespace` of the derivative formulas."""

import sys
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from .._base.types import NumPyArray
from .._formulas.guard import entry_sizes, unit_for
from .._formulas.namespace import Namespace

# After `torch.set_num_threads`, MKL's LU of a stack fails or hangs from a side of about 150.
_LARGEST_LU_SIDE = 64

xp = cast(Namespace, sys.modules[__name__])


def __getattr__(name: str) -> Any:
    """What NumPy has too."""
    return globals().setdefault(name, getattr(torch, name))


def stop_gradient(tensor: Tensor) -> Tensor:
    # The batched cotangents of `is_grads_batched` have no `detach`.
    return tensor if torch._C._functorch.is_legacy_batchedtensor(tensor) else tensor.detach()


def asarray_like(array: NumPyArray, like: Tensor) -> Tensor:
    dtype = like.dtype.to_real() if array.dtype.kind == "f" else None
    return torch.from_numpy(array).to(like.device, dtype)


def pad_to(stack: Tensor, shape: Sequence[int]) -> Tensor:
    missing = [new - old for new, old in zip(shape[::-1], stack.shape[::-1], strict=False)]
    if not any(missing):
        return stack
    return torch.nn.functional.pad(stack, [side for count in missing for side in (0, count)])


def divide_by_triangle(stack: Tensor, triangle: Tensor, *, upper: bool) -> Any:
    solve = torch.linalg.solve_triangular
    return solve(triangle, stack, upper=upper, left=False, unitriangular=True)


def solve(squares: Tensor, columns: Tensor) -> Any:
    if not squares.is_cpu or squares.shape[-1] <= _LARGEST_LU_SIDE:
        return torch.linalg.solve_ex(squares, columns).result
    # Unlike elimination with pivots, a QR needs rows of one size.
    units = unit_for(xp, xp.amax(entry_sizes(xp, squares), -1))[..., None]
    Q, R = torch.linalg.qr(squares * units)
    return torch.linalg.solve_triangular(R, Q.mH @ (columns * units), upper=True)


def segment_sum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    zeros = torch.zeros(count, dtype=values.dtype, device=values.device)
    return zeros.index_add(0, segments, values)


def segment_max(sizes: Tensor, segments: Tensor, count: int) -> Tensor:
    return sizes.new_zeros(count).scatter_reduce(0, segments, sizes, "amax")
