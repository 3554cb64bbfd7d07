"""The usual case, an SVD of a list on the CPU in reverse mode, with its pullback in the core.

On small blocks the formulas spend their time calling torch. So this node keeps the whole factors
end to end, without padding, and turns to the formulas only if its backward pass is itself
differentiated or mapped, or if `error` has a cotangent.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.library import Library, Shape
from .._arrays.numpy import NUMPY
from .._arrays.torch import is_tracing
from .._blocks import Stacked
from .._call import Call, run
from .._decision import decide
from .._failures import public_error
from .._inputs import common_dtype
from .._outputs import FACTORS, Factor, factor_shapes
from .._protocol import HOST, Operation, core, pack_request
from .batch import Batch
from .buckets import sort_into_buckets
from .node import restored, save, without_autocast

_OPERATIONS = (Operation.SVD_COMPACT, Operation.SVD_VALS, Operation.SVD_TRUNC)
_WHOLE = FACTORS[Operation.SVD_COMPACT]
# The addresses of the whole factors, and the broadening or -1.
_pack_saved = struct.Struct("3Qd").pack


def serves(call: Call, tensors: Sequence[Tensor]) -> bool:
    forward: Any = torch.autograd.forward_ad
    return (
        call.operation in _OPERATIONS
        and not (call.rule and (call.rule.normalize or call.rule.absorb))
        and tensors[0].is_cpu
        and not isinstance(call.container, Stacked)
        and forward._current_level < 0
        and not torch._C._are_functorch_transforms_active()
    )


class DirectSVD(torch.autograd.Function):
    """The outputs are those of a `Batch`, but each whole factor is one flat tensor."""

    @staticmethod
    def forward(ctx: Any, call: Call, *blocks: Tensor) -> tuple[Tensor, ...]:
        library = library_of(blocks[0])
        compact = replace(call, operation=Operation.SVD_COMPACT, rule=None)
        (U, S, Vh), _ = run(compact, list(blocks), as_numpy=True)
        whole = library.from_core([np.concatenate(factor, axis=None) for factor in (U, S, Vh)])
        ctx.call, ctx.shapes, ctx.ranks, errors = call, [block.shape for block in blocks], [], []
        if call.rule:
            ctx.ranks, sizes = decide(call.rule, call.container, NUMPY, S, call.gives_nan)
            errors = [library.scalar(size, common_dtype(NUMPY, S)) for size in sizes]
            U = [u[:, :rank].copy() for u, rank in zip(U, ctx.ranks, strict=True)]
            S = [s[:rank].copy() for s, rank in zip(S, ctx.ranks, strict=True)]
            Vh = [vh[:rank].copy() for vh, rank in zip(Vh, ctx.ranks, strict=True)]
        save(ctx, whole)
        ctx.set_materialize_grads(False)
        results = S if call.operation == Operation.SVD_VALS else U + S + Vh
        return *library.from_core(results), *errors, *whole

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        whole, count = restored(ctx), len(FACTORS[ctx.call.operation]) * len(ctx.shapes)
        library = library_of(whole[0])
        given = [cotangent for cotangent in cotangents if cotangent is not None]
        if (
            given
            and all(cotangent is None for cotangent in cotangents[count:])
            and not library.needs_derivatives(given + whole)
            and not is_tracing()
            and _are_in_memory(library, given + whole)
        ):
            return None, *_pull_in_core(ctx.call, library, ctx.shapes, whole, cotangents[:count])
        with without_autocast(whole[0].device):
            return None, *_pull_by_formulas(ctx.call, ctx.shapes, ctx.ranks, whole, cotangents)


def _are_in_memory(library: Library, tensors: list[Tensor]) -> bool:
    return (
        set(map(type, tensors)) == {Tensor}
        and {tensor.layout for tensor in tensors} == {torch.strided}
        and library.own_their_memory(tensors)
    )


def _pull_in_core(
    call: Call,
    library: Library,
    shapes: list[Shape],
    whole: list[Tensor],
    cotangents: Sequence[Tensor | None],
) -> list[Tensor]:
    count, dtype = len(shapes), common_dtype(library, whole)
    whole = [flat.resolve_conj().resolve_neg().contiguous() for flat in whole]
    held, operands = [], []
    for factor, flat in zip(_WHOLE, whole, strict=True):
        nothing = flat.new_empty((0,) * factor.ndim)
        tensors = [nothing] * count
        if factor in (factors := FACTORS[call.operation]):
            given = cotangents[factors.index(factor) * count :][:count]
            tensors = [nothing if cotangent is None else cotangent for cotangent in given]
        if any(map(Tensor.is_conj, tensors)) or any(map(Tensor.is_neg, tensors)):
            tensors = [tensor.resolve_conj().resolve_neg() for tensor in tensors]
        held.append(tensors)
        operands.append(library.operand(tensors, factor.ndim))
    broadening = -1 if call.broadening is None else call.broadening
    saved = _pack_saved(*map(library.address, whole), broadening)
    request = pack_request(0, dtype, 0, call.fix_gauge, call.threads, 0, False, count, 0, *HOST)
    gradients, failure = NUMPY.empty(shapes, dtype), list[Any]()
    if status := core().pullback(request, gradients, [saved, *operands], None, failure):
        raise public_error(status, failure, call.container)
    return library.from_core(gradients)


def _pull_by_formulas(
    call: Call,
    shapes: list[Shape],
    ranks: list[int],
    whole: Sequence[Tensor],
    cotangents: Sequence[Tensor | None],
) -> list[Tensor | None]:
    buckets = sort_into_buckets(call.operation, tuple(shapes), whole[0].is_complex(), True)

    def as_stacks(flats: Sequence[Tensor | None]) -> list[Any]:
        parts = [_split(flat, factor, shapes) for flat, factor in zip(flats, _WHOLE, strict=True)]
        return [
            bucket.factors[factor].pack_sparse(bucket.select(tensors))
            for bucket in buckets
            for factor, tensors in zip(_WHOLE, parts, strict=True)
        ]

    given = [*cotangents[: -len(whole)], *as_stacks(cotangents[-len(whole) :])]
    return Batch(call, len(shapes), buckets).pullback(as_stacks(whole), ranks, given)


def _split(flat: Tensor | None, factor: Factor, blocks: list[Shape]) -> list[Tensor | None]:
    if flat is None:
        return [None] * len(blocks)
    shapes = factor_shapes(Operation.SVD_COMPACT, factor, blocks, None)
    pieces = flat.split_with_sizes(list(map(math.prod, shapes)))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
