"""Derivatives for torch: reverse and forward mode, to second order.

node.py is what torch sees, and batch.py what it calls. That pads the blocks into a few stacks
(buckets.py, packing.py) and applies the formulas (svd.py, eigh.py, qr.py, lq.py, truncation.py).
direct.py is a faster node for the usual case.
"""

from typing import Any

from torch import Tensor

from .._call import Call, Outcome
from .._outputs import FACTORS
from . import direct
from .batch import Batch
from .buckets import sort_into_buckets
from .node import apply
from .ranks import decide

__all__ = ["decide", "factorize"]


def factorize(call: Call, tensors: list[Tensor]) -> Outcome:
    """What `run` returns, as the outputs of one node of the graph."""
    first = tensors[0]
    if call.rule and first.ndim > 2:
        if not len(first):  # no blocks, and errors that are the empty sum
            errors = [first.real.sum() for _ in call.rule.maxrank]
            return [[] for _ in FACTORS[call.operation]], errors
        tensors = list(first.unbind())
    if direct.serves(call, tensors):
        function: Any = direct.DirectSVD
        batch, outputs = Batch(call, len(tensors), []), function.apply(call, *tensors)
    else:
        shapes = tuple(tensor.shape[-2:] for tensor in tensors)
        buckets = sort_into_buckets(call.operation, shapes, first.is_complex(), first.is_cpu)
        batch = Batch(call, len(tensors), buckets)
        outputs = apply(batch, tensors)
    results, errors, _ = batch.split(outputs)
    return list(results.values()), errors
