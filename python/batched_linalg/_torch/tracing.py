"""Puts a call of a public function into a traced graph. torch.compile runs through `record`."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from .._compiler import constant
from .._outlines import FUNCTIONS, Sides
from .operator import RUN
from .programs import call_text, load
from .skeletons import put_together, take_apart


def record(name: str, arguments: tuple[Any, ...]) -> Any:
    if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        raise RuntimeError("batched_linalg cannot be traced by torch.jit.trace; use torch.export")
    tensors, call = operands(name, arguments)
    outputs = RUN(tensors, call, "[]")
    # The operator has fixed the sides on which the result's containers depend.
    shapes = [[guard_scalar(n) if has_static_value(n) else 1 for n in x.shape] for x in tensors]
    if torch.compiler.is_dynamo_compiling():  # which can follow a rank as a Python number
        outputs = [own.item() if own.dtype == torch.int64 else own for own in outputs]
    return put_together(_result_skeleton(call, shapes), outputs)


def operands(name: str, arguments: tuple[Any, ...]) -> tuple[list[Tensor], str]:
    """The operator's `tensors` and `call`."""
    count = FUNCTIONS[name].operands
    tensors: list[Tensor] = []
    if arguments[count] is not None:
        raise ValueError("out cannot be traced; leave it out, and use the result")
    parts = [take_apart(own, tensors) for own in arguments[:count]]
    if not tensors:  # The dispatcher needs one, and results of no blocks are in double precision.
        tensors.append(torch.empty(0, dtype=torch.float64))
    parts += [take_apart(own, tensors, True) for own in arguments[count:]]
    return tensors, _call_text(name, ("tuple", *parts))


@constant
def _call_text(name: str, arguments: Any) -> str:
    return call_text(name, arguments)


@constant
def _result_skeleton(call: str, shapes: list[list[Any]]) -> Any:
    with unset_fake_temporarily(), disable_proxy_modes_tracing():
        tensors = [torch.empty(shape, device="meta") for shape in shapes]
    return load(call).outline(Sides(min, int), tensors)[0]
