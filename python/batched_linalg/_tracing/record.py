"""Puts a call of a public function into a traced graph. torch.compile runs through `record`."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from .._base.dynamo import constant
from .._call.bind import GivenKeywords, Inputs
from .abstract import Arithmetic
from .old_torch import require_setting
from .operator import RUN
from .programs import load
from .stored import call_text
from .trees import Spec, flatten, unflatten


def record(name: str, inputs: Inputs, keywords: GivenKeywords, out: object) -> Any:
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        raise RuntimeError("batched_linalg cannot be traced by torch.jit.trace; use torch.export")
    if out is not None:
        raise ValueError("out cannot be traced; leave it out, and use the result")
    tensors, call = operands(name, inputs, keywords)
    if torch.compiler.is_dynamo_compiling() and not keywords.get("padded", True):
        require_setting("capture_dynamic_output_shape_ops", "pass padded=True")
    outputs = RUN(tensors, call, "[]")
    # The operator has fixed the sides on which the result's containers depend.
    shapes = [[guard_scalar(n) if has_static_value(n) else 1 for n in x.shape] for x in tensors]
    if torch.compiler.is_dynamo_compiling():  # which can follow a rank as a Python number
        outputs = [_as_number(x) if x.dtype == torch.int64 else x for x in outputs]
    return unflatten(_result_spec(call, shapes), outputs)


def _as_number(rank: Tensor) -> Any:
    require_setting("capture_scalar_outputs", "leave out fullgraph")
    return rank.item()


def operands(name: str, inputs: Inputs, keywords: GivenKeywords) -> tuple[list[Tensor], str]:
    """The operator's `tensors` and `call`."""
    tensors: list[Tensor] = []
    inputs_spec = flatten(tuple(inputs), tensors)
    if not tensors:  # The dispatcher needs one, and results of no blocks are in double precision.
        tensors.append(torch.empty(0, dtype=torch.float64))
    return tensors, _call_text(name, inputs_spec, flatten(keywords, tensors, is_keyword=True))


@constant
def _call_text(name: str, inputs: Spec, keywords: Spec) -> str:
    return call_text(name, inputs, keywords)


@constant
def _result_spec(call: str, shapes: list[list[float]]) -> Spec:
    with unset_fake_temporarily(), disable_proxy_modes_tracing():
        tensors = [torch.empty(list(map(int, shape)), device="meta") for shape in shapes]
    return load(call).abstract_result(Arithmetic(min, int), tensors)[0]
