"""What each container returns, as a user's type checker sees it. mypy checks this; nothing runs."""

from typing import Any, assert_type

import batched_linalg as bl
import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[np.float64]


def lists(blocks: list[Array], tensors: tuple[torch.Tensor, ...]) -> None:
    U, _, Vh = bl.batched_svd_compact(blocks, driver="gesvdj", threads=2)
    assert_type(U, list[Array])
    assert_type(Vh[0], Array)
    assert_type(bl.batched_svd_full(tensors).U, list[torch.Tensor])
    assert_type(bl.batched_svd_vals(iter(tensors)), list[torch.Tensor])
    assert_type(bl.batched_svd_trunc(blocks, maxrank=4, absorb="left").S, list[Array])
    assert_type(bl.batched_eigh_full(blocks).V, list[Array])
    assert_type(bl.batched_eigh_vals(blocks), list[Array])
    assert_type(bl.batched_eigh_trunc(tensors, rtol=0).D, list[torch.Tensor])
    assert_type(bl.batched_qr_compact(blocks).R, list[Array])
    assert_type(bl.batched_lq_compact(blocks).L, list[Array])
    assert_type(bl.truncation_ranks(blocks, maxrank=4).ranks, list[int])


def mappings(blocks: dict[str, Array]) -> None:
    assert_type(bl.batched_svd_compact(blocks).U, dict[str, Array])
    assert_type(bl.batched_svd_full(blocks).Vh, dict[str, Array])
    assert_type(bl.batched_svd_vals(blocks), dict[str, Array])
    assert_type(bl.batched_svd_trunc(blocks, weights={"a": 2}).U, dict[str, Array])
    assert_type(bl.batched_eigh_full(blocks).V, dict[str, Array])
    assert_type(bl.batched_eigh_vals(blocks), dict[str, Array])
    assert_type(bl.batched_eigh_trunc(blocks).V, dict[str, Array])
    assert_type(bl.batched_qr_compact(blocks).Q, dict[str, Array])
    assert_type(bl.batched_lq_compact(blocks).Q, dict[str, Array])
    assert_type(bl.truncation_ranks(blocks).ranks, dict[str, int])


def stacks(stack: torch.Tensor) -> None:
    assert_type(bl.batched_svd_compact(stack).U, torch.Tensor)
    assert_type(bl.batched_svd_full(stack).S, torch.Tensor)
    assert_type(bl.batched_svd_vals(stack), torch.Tensor)
    assert_type(bl.batched_eigh_full(stack).V, torch.Tensor)
    assert_type(bl.batched_eigh_vals(stack), torch.Tensor)
    assert_type(bl.batched_qr_compact(stack).Q, torch.Tensor)
    assert_type(bl.batched_lq_compact(stack).L, torch.Tensor)
    # Lists or single arrays, which the number of axes decides.
    assert_type(bl.batched_svd_trunc(stack).U, Any)
    assert_type(bl.batched_eigh_trunc(stack).V, Any)


def packed(blocks: bl.Packed[Array], tensor: torch.Tensor) -> None:
    assert_type(bl.batched_svd_trunc(blocks, maxrank=4).U, bl.Packed[Array])
    assert_type(bl.batched_eigh_vals(blocks), bl.Packed[Array])
    assert_type(bl.batched_qr_compact(blocks.with_data(tensor)).Q[0], torch.Tensor)


def mistakes(blocks: list[Array]) -> None:
    """Strict mypy reports an `ignore` that silences nothing."""
    bl.batched_svd_trunc(blocks, chi_max=4)  # type: ignore[call-overload]
    bl.batched_svd_trunc(blocks, absorb="up")  # type: ignore[call-overload]
    bl.batched_qr_compact(blocks, fix_gauge=True)  # type: ignore[call-overload]
