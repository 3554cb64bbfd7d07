"""The usual case: a list on the CPU in reverse mode, where the core has the pullback.

On small blocks the formulas spend their time calling torch. So this node keeps the whole factors
end to end, without padding, and turns to the formulas only if its backward pass is itself
differentiated or mapped, or if `error` has a cotangent.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.library import Library, Operand, Shape
from .._arrays.numpy import NUMPY
from .._arrays.torch import is_tracing
from .._bucketed import values_name
from .._call.containers import Stacked
from .._call.description import Description, Slot
from .._call.inputs import common_dtype
from .._call.protocol import core
from .._call.run import decide, run, submit
from .batch import Batch
from .node import restored, save, without_autocast


def serves(batch: Batch) -> bool:
    forward: Any = torch.autograd.forward_ad
    return (
        f"{batch.whole.name}_pullback" in core().operations
        and not batch.derivative.derived
        and not any(map(batch.call.keywords.chosen, ("normalize", "absorb", "padded")))
        and batch.device.type == "cpu"
        and not isinstance(batch.call.container, Stacked)
        and forward._current_level < 0
        and not torch._C._are_functorch_transforms_active()
    )


class DirectNode(torch.autograd.Function):
    """The outputs are those of a `Batch`, but each whole factor is one flat tensor."""

    @staticmethod
    def forward(ctx: Any, batch: Batch, *blocks: Tensor) -> tuple[Tensor, ...]:
        library, ctx.batch, errors = library_of(blocks[0]), batch, []
        lists, _ = run(batch.call.as_operation(batch.whole.name), list(blocks), raw=True)
        whole = library.from_core([np.concatenate(factor, axis=None) for factor in lists])
        computed = {slot.name: own for slot, own in zip(batch.whole.outputs, lists, strict=True)}
        if batch.own.decides_ranks:
            spectra = computed[values_name(batch.own)]
            batch.ranks, sizes = decide(batch.call, NUMPY, spectra)
            batch.widths = batch.ranks
            errors = [library.scalar(size, common_dtype(NUMPY, spectra)) for size in sizes]
            for name, letters, _ in batch.own.outputs:
                pairs, by_rows = zip(computed[name], batch.ranks, strict=True), letters[0] == "r"
                computed[name] = [(x[:r] if by_rows else x[:, :r]).copy() for x, r in pairs]
        save(ctx, whole)
        ctx.set_materialize_grads(False)
        results = [array for slot in batch.own.outputs for array in computed[slot.name]]
        return *library.from_core(results), *errors, *whole

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        batch, whole = ctx.batch, restored(ctx)
        library, (gresults, gerrors, gwhole) = library_of(whole[0]), batch.split(cotangents)
        given = [cotangent for cotangent in cotangents if cotangent is not None]
        if given and all(g is None for g in gerrors + gwhole) and can_pull(given + whole):
            return None, *_pull_in_core(batch, library, whole, gresults)
        with without_autocast(whole[0].device):
            others = [*cotangents[: -len(whole)], *_as_stacks(batch, gwhole)]
            return None, *batch.pullback(_as_stacks(batch, whole), others)


def can_pull(tensors: list[Tensor]) -> bool:
    """Whether the core may read these, because nothing watches what is done with them."""
    library = library_of(tensors[0])
    return (
        not library.needs_derivatives(tensors)
        and not is_tracing()
        and set(map(type, tensors)) == {Tensor}
        and {tensor.layout for tensor in tensors} == {torch.strided}
        and library.own_their_memory(tensors)
    )


def _pull_in_core(
    batch: Batch, library: Library, whole: list[Tensor], cotangents: dict[str, list[Any]]
) -> list[Tensor]:
    whole = [flat.resolve_conj().resolve_neg().contiguous() for flat in whole]
    held, shapes = [], tuple(batch.shapes)
    factors: list[Operand] = []
    for slot, flat in zip(batch.whole.outputs, whole, strict=True):
        factors.append((flat.data_ptr(), _end_to_end(batch.whole, slot, shapes, flat.itemsize)))
        nothing = flat.new_empty((0,) * len(slot.letters))
        given = cotangents.get(slot.name) or [None] * len(shapes)
        tensors = [nothing if cotangent is None else cotangent for cotangent in given]
        if any(map(Tensor.is_conj, tensors)) or any(map(Tensor.is_neg, tensors)):
            tensors = [tensor.resolve_conj().resolve_neg() for tensor in tensors]
        held.append(tensors)
    operands = factors + [library.operand(tensors, tensors[0].ndim) for tensors in held]
    call = batch.call.as_operation(f"{batch.whole.name}_pullback", driver="auto")
    return library.from_core(submit(call, operands, common_dtype(library, whole))[0])


@functools.lru_cache(maxsize=96)
def _end_to_end(whole: Description, slot: Slot, blocks: tuple[Shape, ...], element: int) -> bytes:
    """The table of an output whose blocks lie one after another, in C order."""
    rows, cols = np.array([(*shape, 1)[:2] for shape in whole.shapes(slot, blocks)]).T
    offsets = (np.cumsum(rows * cols) - rows * cols) * element
    strides = [cols * element, np.full_like(rows, element)]
    return np.column_stack([offsets, rows, cols, *strides]).tobytes()


def _as_stacks(batch: Batch, flats: Sequence[Tensor | None]) -> list[Any]:
    lists: dict[str, list[Any]] = {}
    for slot, flat in zip(batch.whole.outputs, flats, strict=True):
        shapes = batch.whole.shapes(slot, batch.shapes)
        pieces = () if flat is None else flat.split_with_sizes(list(map(math.prod, shapes)))
        lists[slot.name] = list(map(Tensor.reshape, pieces, shapes)) or [None] * len(shapes)
    return [stack for stacks in batch.pack(batch.whole, lists) for stack in stacks.values()]
