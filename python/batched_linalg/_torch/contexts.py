"""What the nodes have to guard against in torch's contexts."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def save(ctx: Any, tensors: Sequence[Tensor]) -> None:
    """For both modes."""
    ctx.saved_kinds = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def restored(ctx: Any) -> list[Tensor]:
    """The saved tensors as they were. Hooks may hand them back as something else."""
    tensors = []
    for tensor, (shape, dtype, device) in zip(ctx.saved_tensors, ctx.saved_kinds, strict=True):
        if tensor.shape != shape:
            raise RuntimeError(
                f"a saved factor of shape {tuple(shape)} came back as {tuple(tensor.shape)}; "
                "let the saved_tensors_hooks restore the shape"
            )
        tensors.append(tensor.to(device, dtype))
    return tensors


def without_autocast(device: torch.device) -> contextlib.AbstractContextManager[object]:
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return contextlib.nullcontext()


def with_forward_mode() -> contextlib.AbstractContextManager[object]:
    """torch turns forward mode off in a node's jvp, which makes a jvp of that silently zero."""
    return torch.autograd.forward_ad._set_fwd_grad_enabled(True)
