"""A blockwise call as a function from tensors to tensors.

Beside the results and a truncation's errors and ranks, it gives the whole factors, as one flat
tensor each. The caller never sees those, and the derivatives are computed from them alone. As
outputs they carry a graph, through which torch finds second derivatives. As private copies they
leave the caller free to change a result in place.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.layout import Layout
from .._arrays.library import DType
from .._arrays.torch import DTYPES
from .._autodiff.bucketed import Bucketed
from .._autodiff.buckets import Bucket, sort_into_buckets
from .._autodiff.factors import cut_job, output_names, whole_factors
from .._base.types import Integers
from .._call.containers import Blocks, Container, Flat
from .._call.description import Slot
from .._call.inputs import Prepared
from .._call.job import Job
from .._call.run import decide, run
from .._call.shapes import Output, flat_outputs, output_layouts
from .._formulas.cut import NamedStacks
from .._formulas.formula import Derivative
from .contexts import without_autocast
from .holders import Holder, OptionalTensors
from .namespace import xp
from .padding import Padding, padding

# What the torch calls for one more bucket cost.
_CPU_BUCKET_COST, _GPU_BUCKET_COST = 12_000, 1_000_000

Item = TypeVar("Item")


class Parts(NamedTuple, Generic[Item]):
    """The outputs of a batch, or their tangents or cotangents."""

    results: list[list[Item]]  # for each output of the operation
    errors: list[Item]
    whole: list[Item]
    ranks: list[Item]  # one for a truncation, and otherwise none

    def flatten(self) -> tuple[Item, ...]:
        return tuple(itertools.chain(*self.results, self.errors, self.whole, self.ranks))


class Batch:
    def __init__(
        self,
        job: Job,
        derivative: Derivative,
        inputs: list[Holder],
        container: Container,
        dtype: DType,
        device: torch.device,
    ) -> None:
        """`container` is the kind in which the results come."""
        self.job, self.derivative, self.inputs, self.container = job, derivative, inputs, container
        self.dtype, self.device, self.description = dtype, device, job.description
        self.whole, self.layouts = whole_factors(derivative), [held.layout for held in inputs]
        self.whole_layouts = self.whole.layouts(self.layouts)
        # How many columns a truncation gives each block. Its run finds that out.
        self.widths: Integers | None = None

    @functools.cached_property
    def results(self) -> list[Holder]:
        layouts = output_layouts(self.description, self.layouts, self.widths)
        return [Holder(self.container.arranged(layout)[0], layout) for layout in layouts]

    def by_input(self, items: Sequence[Item]) -> list[list[Item]]:
        rest = iter(items)
        return [list(itertools.islice(rest, held.container.array_count)) for held in self.inputs]

    def parts(self, items: Sequence[Item]) -> Parts[Item]:
        rest, count = iter(items), self.container.array_count
        results = [list(itertools.islice(rest, count)) for _ in self.description.outputs]
        groups = self.description.truncates * self.job.keywords.group_count
        errors = list(itertools.islice(rest, groups))
        return Parts(
            results, errors, list(itertools.islice(rest, len(self.whole.slots))), list(rest)
        )

    def evaluate(self, tensors: Sequence[Tensor]) -> Parts[Tensor]:
        description, arrays = self.whole.description, self.by_input(tensors)
        inputs = [
            Blocks(held.container, list(given), slot.ndim, slot.name if arrays[1:] else "")
            for held, given, slot in zip(self.inputs, arrays, description.inputs, strict=True)
        ]
        prepared = Prepared(library := library_of(tensors[0]), inputs, self.dtype)
        whole = [library.concatenate(arrays[i]) for i in self.whole.kept_inputs]
        if description is self.description:
            outputs = run(self.job, prepared, self.container, self._outputs).outputs
            results = cast("list[list[Tensor]]", [blocks.arrays for blocks in outputs])
            return Parts(results, [], [*whole, *map(library.concatenate, results)], [])
        job, flats = (
            self.job.as_operation(description.name),
            flat_outputs(description, self.layouts),
        )
        whole += tensors_in(run(job, prepared, flats[0].container, lambda _: flats).outputs)
        return self._cut(whole) if self.description.truncates else self._derive(whole)

    def _outputs(self, widths: Integers | None) -> list[Output]:
        self.widths = widths
        pairs = zip(self.results, self.description.outputs, strict=True)
        return [Output.on(*held, slot.element) for held, slot in pairs]

    def _derive(self, whole: list[Tensor]) -> Parts[Tensor]:
        """The results follow from the factors by a formula, or are some of them."""
        if self.derivative.derived:
            with without_autocast(self.device):
                flats = self.unpad_results(self.bucketed(whole, []).results())
        else:
            flats = [whole[self.whole.names.index(slot.name)] for slot in self.description.outputs]
        return Parts(list(map(Holder.split, self.results, flats)), [], whole, [])

    def whole_blocks(self, whole: Sequence[Tensor]) -> list[Blocks]:
        triples = zip(self.whole_layouts, whole, self.whole.slots, strict=True)
        return [Blocks(Flat(layout), [flat], slot.ndim) for layout, flat, slot in triples]

    def _cut(self, whole: list[Tensor]) -> Parts[Tensor]:
        library, factors = library_of(whole[0]), self.whole_blocks(whole)
        prepared = Prepared(library, factors, self.dtype, are_in_memory=True)
        job = cut_job(self.job, self.derivative)
        results, errors, ranks = run(job, prepared, self.container, self._outputs)
        if ranks is None:
            ranks, _ = decide(self.job, library, factors[self.description.values_position])
        if self.widths is None:  # The core has made the arrays itself.
            is_padded = self.job.keywords.chosen("padded")
            self.widths = job.padded_widths(factors) if is_padded else ranks
        arrays = cast("list[list[Tensor]]", [blocks.arrays for blocks in results])
        on_device = torch.from_numpy(ranks.copy()).to(self.device)
        return Parts(arrays, list(map(torch.as_tensor, errors)), whole, [on_device])

    # The rest leads to the formulas and back.

    @functools.cached_property
    def buckets(self) -> list[Bucket]:
        cost = _CPU_BUCKET_COST if self.device.type == "cpu" else _GPU_BUCKET_COST
        is_complex = any(self.dtype_of(slot).is_complex for slot in self.whole.slots)
        return sort_into_buckets(self.whole.description, self.layouts, is_complex, cost)

    def dtype_of(self, slot: Slot) -> torch.dtype:
        return DTYPES[slot.element.dtype(self.dtype)]

    def _paddings(
        self, layouts: Sequence[Layout], padded: list[list[tuple[int, ...]]]
    ) -> list[Padding]:
        """`padded` has a shape for each bucket and layout."""
        pairs = zip(layouts, zip(*padded, strict=True), strict=True)
        return [padding(layout, self.buckets, shapes) for layout, shapes in pairs]

    @functools.cached_property
    def input_paddings(self) -> list[Padding]:
        return self._paddings(self.layouts, [bucket.padded for bucket in self.buckets])

    @functools.cached_property
    def _whole_paddings(self) -> list[Padding]:
        return self._paddings(self.whole_layouts, list(map(self.whole.padded_shapes, self.buckets)))

    @functools.cached_property
    def _result_paddings(self) -> list[Padding]:
        padded = [bucket.output_shapes(self.description, self.widths) for bucket in self.buckets]
        return self._paddings([held.layout for held in self.results], padded)

    def _pad(
        self, names: list[str], paddings: list[Padding], flats: OptionalTensors
    ) -> list[NamedStacks]:
        triples = zip(names, paddings, flats, strict=True)
        stacks = {name: padder.pad(flat) for name, padder, flat in triples if flat is not None}
        return [{name: stacks[name][i] for name in stacks} for i in range(len(self.buckets))]

    def pad_whole(self, flats: OptionalTensors) -> list[NamedStacks]:
        return self._pad(self.whole.names, self._whole_paddings, flats)

    def pad_results(self, flats: OptionalTensors) -> list[NamedStacks]:
        return self._pad(output_names(self.description), self._result_paddings, flats)

    def unpad_whole(self, stacks: list[NamedStacks]) -> list[Tensor]:
        return _unpad(self.whole.names, self._whole_paddings, stacks)

    def unpad_results(self, stacks: list[NamedStacks]) -> list[Tensor]:
        return _unpad(output_names(self.description), self._result_paddings, stacks)

    def bucketed(self, whole: Sequence[Tensor], ranks: Sequence[Tensor]) -> Bucketed:
        keywords, is_complex = self.job.keywords, DTYPES[self.dtype].is_complex
        stacks, kept = self.pad_whole(whole), ranks[0] if ranks else None
        return Bucketed(
            xp, keywords, self.derivative, is_complex, self.buckets, stacks, self.widths, kept
        )


def _unpad(names: list[str], paddings: list[Padding], stacks: list[NamedStacks]) -> list[Tensor]:
    pairs = zip(names, paddings, strict=True)
    return [padder.unpad([cast(Tensor, named[name]) for named in stacks]) for name, padder in pairs]


def tensors_in(operands: Sequence[Blocks]) -> list[Tensor]:
    return cast("list[Tensor]", [*itertools.chain(*[blocks.arrays for blocks in operands])])
