"""Derivatives for torch: reverse and forward mode, to second order.

node.py is what torch sees, and batch.py what it calls. That pads the blocks into a few stacks
(packing.py) and applies the formulas of `_derivatives`. direct.py is a faster node for the usual
case. A tracer sees none of these, but one operator around the whole call (tracing.py).
"""

from typing import Any

import torch
from torch import Tensor

from .._call.run import Call, Outcome, run
from .._derivatives.formula import Derivative
from . import direct
from .batch import Batch
from .node import BatchedFactorization
from .ranks import decide

__all__ = ["decide", "factorize"]


def factorize(call: Call, derivative: Derivative, tensors: list[Tensor]) -> Outcome:
    """What `run` returns, as the outputs of one node of the graph."""
    first, stacks = tensors[0], call.gives_stacks()
    is_taken_apart = call.keywords.description.decides_ranks and first.ndim > 2
    if is_taken_apart and not call.container.count:  # errors that are the empty sum
        errors = [first.real.sum() for _ in range(call.keywords.group_count)]
        return run(call, [first.new_empty(first.shape)])[0], errors
    if is_taken_apart:
        tensors = list(first.flatten(0, -3).unbind())
    shapes: list[Any] = [tensor.shape[-2:] for tensor in tensors]
    batch = Batch(call, derivative, shapes, first.dtype, first.device)
    node: Any = direct.DirectNode if direct.serves(batch) else BatchedFactorization
    results, errors, _ = batch.split(node.apply(batch, *tensors))
    lists, axes = list(results.values()), first.shape[:-2]
    if is_taken_apart and stacks:
        lists = [[torch.stack(own).view(*axes, *own[0].shape)] for own in lists]
    return lists, errors
