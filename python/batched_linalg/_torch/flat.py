"""Derivatives of a factorization of a `Packed`.

The usual case, which direct.py describes, costs nothing per block. All others go through the list
of the blocks' views.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import library_of
from .._bucketed import values_name
from .._call.flat import FlatOutcome, decide_flat, output_layouts, run_flat
from .._call.run import Call
from .._call.tabled import run_tabled
from .._derivatives.formula import Derivative
from .._layout import Layout
from .._linear import relaying, spreading
from ..packed import Packed, on_layout
from . import direct, factorize
from .batch import Batch
from .node import restored, save


def factorize_flat(call: Call, derivative: Derivative, blocks: Packed[Tensor]) -> FlatOutcome:
    """What `run_flat` returns, with a graph."""
    data, layout = blocks.data, blocks._layout
    batch = Batch(call, derivative, layout.shape_list, data.dtype, data.device)
    if not direct.serves(batch):
        return _through_views(batch, blocks)
    node: Any = _FlatNode
    # The node may have to factor again, by when the caller may have changed the original.
    layouts, *outputs = node.apply(batch, layout, data.clone())
    return list(map(on_layout, layouts, outputs)), outputs[len(layouts) :]


def _through_views(batch: Batch, blocks: Packed[Tensor]) -> FlatOutcome:
    lists, errors = factorize(batch.call, batch.derivative, list(blocks))
    factors = []
    for own in lists:
        layout = Layout(np.array([tensor.shape for tensor in own]), None, blocks.order)
        rows = own if blocks.order == "C" else [tensor.t() for tensor in own]
        factors.append(on_layout(layout, library_of(own[0]).concatenate(rows)))
    return factors, errors


class _FlatNode(torch.autograd.Function):
    """The outputs are the results' layouts, their flat tensors, and a truncation's errors."""

    @staticmethod
    def forward(ctx: Any, batch: Batch, layout: Layout, data: Tensor) -> tuple[Any, ...]:
        library, call, errors = library_of(data), batch.call, list[Any]()
        whole, _ = run_flat(call.as_operation(batch.whole.name), on_layout(layout, data))
        named = {slot.name: own for slot, own in zip(batch.whole.outputs, whole, strict=True)}
        wanted = [named[slot.name] for slot in batch.own.outputs]
        if batch.own.decides_ranks:
            ranks, errors = decide_flat(call, named[values_name(batch.own)])
            layouts = output_layouts(batch.own, layout, ranks)
            results = [
                relaying(own._layout, cut, cut.reach)(own.data, threads=call.threads)
                for own, cut in zip(wanted, layouts, strict=True)
            ]
        else:
            layouts = [own._layout for own in wanted]
            results = [library.concatenate([own.data]) for own in wanted]  # copies
        ctx.batch, ctx.layout, ctx.layouts = batch, layout, layouts
        save(ctx, [data, *(own.data for own in whole)])
        ctx.set_materialize_grads(False)
        return layouts, *results, *errors

    @staticmethod
    def backward(ctx: Any, _: None, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        batch, (data, *whole) = ctx.batch, restored(ctx)
        given = [cotangent for cotangent in cotangents if cotangent is not None]
        if not given:
            return None, None, None
        is_differentiated = torch.is_grad_enabled()
        of_errors = cotangents[len(ctx.layouts) :]
        if not is_differentiated and all(g is None for g in of_errors) and direct.can_pull(given):
            return None, None, _pull_in_core(ctx, whole, cotangents, len(data))
        with torch.enable_grad():
            data = data if data.requires_grad else data.detach().requires_grad_()
            factors, errors = _through_views(batch, on_layout(ctx.layout, data))
        outputs = zip([own.data for own in factors] + errors, cotangents, strict=True)
        used = [output for output, cotangent in outputs if cotangent is not None]
        return None, None, *torch.autograd.grad(used, data, given, create_graph=is_differentiated)


def _pull_in_core(ctx: Any, whole: list[Tensor], cotangents: Any, size: int) -> Any:
    batch, layout, library = ctx.batch, ctx.layout, library_of(whole[0])
    dtype, call = library.working_dtype(whole[0]), batch.call
    pairs = list(zip(whole, output_layouts(batch.whole, layout), strict=True))
    names = [slot.name for slot in batch.own.outputs]
    given = dict(zip(names, zip(cotangents, ctx.layouts, strict=False), strict=True))
    for slot, (flat, own) in zip(batch.whole.outputs, pairs.copy(), strict=True):
        cotangent, cut = given.get(slot.name, (None, None))
        pairs.append((flat, Layout(0 * own.shapes)) if cotangent is None else (cotangent, cut))
    dense, spread = spreading(layout, size)
    (blocks,) = library.empty([(dense.reach,)], dtype)
    pairs = [(flat.resolve_conj().resolve_neg(), own) for flat, own in pairs] + [(blocks, dense)]
    pullback = call.as_operation(f"{batch.whole.name}_pullback", driver="auto")
    run_tabled(pullback, library, [library.flat_operand(*pair) for pair in pairs], dtype, False)
    return blocks if spread is None else spread(blocks, threads=call.threads)
