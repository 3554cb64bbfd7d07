"""The operator `batched_linalg::run`, which stands for any call of ours in a traced graph.

Its derivatives are the same operator with one more step, as programs.py describes. They come from
an `autograd.Function`, since `torch.library.register_autograd` answers forward mode with zeros.
"""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from .._arrays import library_of
from .._arrays.torch import is_tracing
from .._torch.contexts import with_forward_mode
from .abstract import Arithmetic
from .programs import is_continuous, load

_LIBRARY: Any = torch.library.Library("batched_linalg", "DEF")  # type: ignore[no-untyped-call]
_LIBRARY.define(
    "run(Tensor[] tensors, str call, str steps) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe),
)
RUN: Any = torch.ops.batched_linalg.run.default


def _then(steps: str, *step: Any) -> str:
    return json.dumps([*json.loads(steps), step])


def _as_at_the_top() -> Any:
    """On its way here the dispatcher has turned off autograd, torch.func and lazy conjugation."""
    core: Any = torch._C
    keys, off = core.DispatchKey, core._dispatch_tls_local_exclude_set()
    stay_off = core.DispatchKeySet(keys.AutocastCPU).add(keys.AutocastCUDA)
    stay_off = stay_off.add(keys.Python) if off.has(keys.Python) else stay_off
    return core._ForceDispatchKeyGuard(core._dispatch_tls_local_include_set(), stay_off)


def _run(tensors: list[Tensor], call: str, steps: str) -> list[Tensor]:
    """Each output has dense memory of its own, as `_fake` promises."""
    with torch.inference_mode(False), _as_at_the_top(), torch.no_grad():
        outputs = load(call).run(json.loads(steps), tensors)
        taken = {tensor.untyped_storage().data_ptr() for tensor in tensors}
        for position, output in enumerate(outputs):
            storage, is_plain = output.untyped_storage(), not (output.is_conj() or output.is_neg())
            is_alone = storage.data_ptr() not in taken and storage.nbytes() == output.nbytes
            taken.add(storage.data_ptr())
            if not (is_alone and is_plain and output.is_contiguous()):
                outputs[position] = output.new_empty(output.shape).copy_(output)
    return outputs


def _fake(tensors: list[Tensor], call: str, steps: str) -> list[Tensor]:
    def unknown(most: Any) -> Any:
        return torch.library.get_ctx().new_dynamic_size(max=most if type(most) is int else None)

    return load(call).fake(json.loads(steps), tensors, Arithmetic(torch.sym_min, unknown))


def _differentiable(tensors: list[Tensor], call: str, steps: str) -> list[Tensor]:
    forward: Any = torch.autograd.forward_ad
    # A graph of torch.compile's enters forward mode without telling Python, where we would look.
    if forward._current_level < 0 and any(map(_has_tangent, tensors)):
        forward._current_level = 0
        try:
            return _differentiable(tensors, call, steps)
        finally:
            forward._current_level = -1
    if not library_of(tensors[0]).needs_derivatives(tensors):
        with torch._C._AutoDispatchBelowAutograd():
            return list(RUN(tensors, call, steps))
    if is_tracing() or is_fake(tensors[0]):
        node: Any = _Node
        return list(node.apply(call, steps, *tensors)[:-1])
    return load(call).evaluate(json.loads(steps), *tensors)  # a traced graph is being run


def _has_tangent(tensor: Tensor) -> bool:
    while torch._C._functorch.is_batchedtensor(tensor):  # vmap has no rule for the question
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return torch.autograd.forward_ad.unpack_dual(tensor, level=0).tangent is not None


class _Node(torch.autograd.Function):
    """Its last output is the token."""

    @staticmethod
    def forward(call: str, steps: str, *tensors: Tensor) -> tuple[Tensor, ...]:
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(RUN(tensors, call, _then(steps, "keep")))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        ctx.call, ctx.steps, *tensors = inputs
        ctx.save_for_backward(*tensors, outputs[-1])
        ctx.save_for_forward(*tensors, *outputs)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        *tensors, token = ctx.saved_tensors
        wanted = [i for i, is_wanted in enumerate(ctx.needs_input_grad[2:]) if is_wanted]
        taken = {i: g for i, g in enumerate(cotangents) if g is not None}
        steps = _then(ctx.steps, "pull", len(tensors), wanted, list(taken))
        gradients = RUN([*tensors, *taken.values(), token], ctx.call, steps) if taken else ()
        return None, None, *map(dict(zip(wanted, gradients, strict=False)).get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> tuple[Tensor | None, ...]:
        count, forward = len(given) - 2, torch.autograd.forward_ad
        tensors, outputs = ctx.saved_tensors[:count], ctx.saved_tensors[count:]
        taken = {i: tangent for i, tangent in enumerate(given[2:]) if tangent is not None}
        wanted = {i: output.detach() for i, output in enumerate(outputs) if is_continuous(output)}
        steps = _then(ctx.steps, "push", count, list(wanted), list(taken))
        with with_forward_mode():
            primals = [forward.unpack_dual(tensor, level=0).primal for tensor in tensors]
            tangents = RUN([*primals, *taken.values(), *wanted.values()], ctx.call, steps)
        return tuple(map(dict(zip(wanted, tangents, strict=True)).get, range(len(outputs))))

    @staticmethod
    def vmap(info: Any, axes: Any, call: str, steps: str, *tensors: Tensor) -> Any:
        node: Any = _Node
        outputs = node.apply(call, _then(steps, "map", axes[2:]), *tensors)
        return outputs, (*[0] * (len(outputs) - 1), None)


_LIBRARY.impl("run", _run, "CompositeExplicitAutograd")
_LIBRARY.impl("run", _differentiable, "Autograd")
# Only ahead of torch.func's layers can a Function be applied.
_LIBRARY.impl("run", _differentiable, "FuncTorchDynamicLayerFrontMode")
torch.library.register_fake(RUN, _fake, lib=_LIBRARY)
