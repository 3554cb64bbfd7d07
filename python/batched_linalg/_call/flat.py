"""Runs a job whose blocks are packed, and packs its outputs. Nothing here loops over blocks."""

from typing import Any

import numpy as np

from .._arrays import library_of
from .._arrays.library import DType, Library, Operand
from .._arrays.numpy import NUMPY
from .._cache import DERIVED
from .._layout import Integers, Layout
from ..packed import Packed, checked, on_layout
from .description import Description
from .inputs import FLAT_ARRAY, in_memory, prepare_flat
from .outputs import DeviceHooks, check_out
from .protocol import OutputSource
from .run import Call, pop_decision, submit

# A `Packed` per output, and after a truncation each group's error.
FlatOutcome = tuple[list[Packed[Any]], list[Any]]


def output_layouts(of: Description, blocks: Layout, widths: Integers | None = None) -> list[Layout]:
    """For each output, its blocks back to back. Only a truncation has `widths`."""
    if widths is None and (known := blocks.derived.get(of)) is not None:
        return list(known)
    sides = dict(zip(of.inputs[0].letters, blocks.shapes.T, strict=True))
    sides |= {"k": blocks.shapes.min(1), "r": widths}
    shapes = [np.column_stack([sides[letter] for letter in slot.letters]) for slot in of.outputs]
    layouts = [Layout(own, None, blocks.order) for own in shapes]
    if widths is None:
        size = sum(layout.nbytes for layout in layouts)
        DERIVED.put(blocks.derived, of, [layout.holding_plans() for layout in layouts], size)
    return layouts


class _FlatHooks(DeviceHooks):
    def __init__(self, library: Library, of: Description, dtype: DType, blocks: Layout) -> None:
        super().__init__(library, dtype)
        self.description, self.blocks = of, blocks
        self.factors: list[Packed[Any]] = []

    def outputs(self, widths: bytes) -> list[Operand]:
        library, of = self.library, self.description
        if not self.factors:
            decided = np.frombuffer(widths, np.int64) if of.decides_ranks else None
            for slot, own in zip(of.outputs, output_layouts(of, self.blocks, decided), strict=True):
                (data,) = library.empty([(own.reach,)], slot.dtype(self.dtype))
                self.factors.append(on_layout(own, data))
        return [library.flat_operand(own.data, own._layout) for own in self.factors]

    def take_given(self, given: list[Packed[Any]]) -> None:
        of = self.description
        for slot, own, layout in zip(
            of.outputs, given, output_layouts(of, self.blocks), strict=True
        ):
            name = f"the data of out's {slot.name}"
            check_out(
                self.library, [checked(own.data, own._layout)], slot.dtype(self.dtype), 1, name
            )
            if own._layout is not layout and own._layout.shape_list != layout.shape_list:
                pairs = enumerate(zip(own._layout.shape_list, layout.shape_list, strict=False))
                block = next((i for i, (x, y) in pairs if x != y), min(len(own), len(layout)))
                raise ValueError(
                    f"out's {slot.name} differs in block {block} from the result's shapes; "
                    "see plan(...).shapes"
                )
        self.factors = given


def prepared(blocks: Packed[Any], ndim: int) -> tuple[Library, Packed[Any]]:
    """The same blocks, on an array that the core can read."""
    if len(blocks) and blocks.shapes.shape[1] != ndim:
        raise ValueError(f"block 0 has shape {blocks._layout.shape_list[0]}; pass {ndim}-D blocks")
    library, (data,), _ = prepare_flat([blocks.data])
    return library, blocks.with_data(data)


def run_flat(call: Call, blocks: Packed[Any], out: Any = None) -> FlatOutcome:
    """Factor prepared blocks. `out` has a `Packed` per output."""
    library = library_of(blocks.data)
    dtype = library.working_dtype(blocks.data)
    description, (data,) = call.keywords.description, in_memory(library, FLAT_ARRAY, [blocks.data])
    hooks = _FlatHooks(library, description, dtype, blocks._layout)
    source = OutputSource.FROM_HOOKS if out is None else OutputSource.FROM_USER
    if out is not None:
        hooks.take_given(out)
    with library.in_use():
        try:
            operand = library.flat_operand(data, blocks._layout)
            results = submit(call, [operand], dtype, source, library.device(), hooks)
        finally:
            hooks.workspace.clear()
            if out is not None:
                library.mark_written([own.data for own in out])
        errors = pop_decision(results)[1] if description.decides_ranks else []
        return hooks.factors, hooks.errors or [library.scalar(x, dtype.real_type) for x in errors]


def decide_flat(call: Call, spectra: Packed[Any]) -> tuple[Integers, list[Any]]:
    """Each block's rank and each group's error."""
    library = library_of(spectra.data)
    (data,) = in_memory(library, FLAT_ARRAY, [spectra.data])
    dtype = library.working_dtype(data)
    operand = NUMPY.flat_operand(library.to_numpy(data), spectra._layout)
    call = call.as_operation("truncation_ranks", driver="auto")
    ranks, errors = pop_decision(submit(call, [operand], dtype))
    return np.array(ranks, np.int64), [library.scalar(error, dtype) for error in errors]
