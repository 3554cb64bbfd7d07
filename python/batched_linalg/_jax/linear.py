"""Work that is linear in each input. Its derivatives are such work again, so all orders follow."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.layout import Layout
from .._arrays.library import DType
from .._arrays.numpy import working_dtype
from .._base.cache import CACHE
from .._base.types import Shape
from .._blocks.contracting import Contracting
from .._blocks.linear import Apply, Linear
from .._blocks.products import Products
from .._call.containers import Container
from .._call.job import Job
from .._call.keywords import parse
from .._call.protocol import description_of
from .arrangements import Arrangement
from .descriptors import Descriptor
from .primitives import Arrays, CoreWork, OptionalArrays, with_nones, without_nones


class BlockCopy(CoreWork):
    """The same blocks in another arrangement, with zeros wherever they do not reach."""

    def __init__(self, source: Arrangement, target: Arrangement, dtype: DType, threads: int):
        self.source, self.target = source.within(target), target.within(source)
        container = Container(len(source.owners))
        job = Job(parse(description_of("block_copy"), container, {}), threads, container)
        super().__init__(Descriptor(job, dtype, [self.source, self.target]))
        self._common = dtype, threads

    def apply(self, arrays: OptionalArrays, batch_axes: int = 0) -> OptionalArrays:
        """Like a call, but `None` stands for zeros, and what a reshape can do takes no job."""
        places, present = without_nones(arrays)
        if not present:
            return [None] * len(self.results)
        if not all(places):
            return BlockCopy(self.source.only(places), self.target, *self._common)(
                present, batch_axes
            )
        if self.source.is_reshaped(self.target):
            return [present[0].reshape((*present[0].shape[:batch_axes], *self.results[0].shape))]
        return self(present, batch_axes)

    @functools.cached_property
    def backwards(self) -> "BlockCopy":
        return BlockCopy(self.target, self.source, *self._common)

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        return self(primals, batch_axes), self.apply(tangents, batch_axes)

    def transpose(
        self, cotangents: OptionalArrays, arrays: OptionalArrays, batch_axes: int
    ) -> OptionalArrays:
        pairs = zip(self.backwards.apply(cotangents, batch_axes), arrays, strict=True)
        return [cotangent if array is None else None for cotangent, array in pairs]


def joining(layout: Layout, dtype: DType, threads: int) -> BlockCopy:
    """From an array per block, of any number of axes, to the flat array of a dense `layout`."""

    def make() -> BlockCopy:
        vectors = Layout(layout.sizes[:, None], layout.offsets)
        listed = Arrangement.listed(vectors, layout.shape_list)
        return BlockCopy(listed, Arrangement.flat(vectors), dtype, threads)

    return CACHE.made(("joining", layout, dtype, threads), make)


class FlatMap(CoreWork):
    """Products or copies, between flat arrays of these `shapes`."""

    def __init__(self, linear: Linear, shapes: Sequence[Shape], dtype: DType, threads: int) -> None:
        self.linear, self.shapes, self.threads = linear, shapes, threads
        output, job = linear.output(dtype, threads), linear.job(threads)
        # Without a table, the products of all samples are just more products.
        joins = (
            isinstance(linear, Products) and linear.table.pairs is None and len(linear.scale) < 2
        )
        if joins:
            tables = {
                name: table for name, table in job.keywords.tables.items() if name != "outputs"
            }
            job.keywords = replace(job.keywords, tables=tables)
        if isinstance(linear, Contracting):  # Its arrays are the blocks of one operand.
            reaches = Layout(np.concatenate([layout.shapes for layout in linear.inputs]))
            operands = [Arrangement.listed(reaches, shapes)]
        else:
            operands = list(map(Arrangement.flat, linear.inputs, shapes))
        operands.append(Arrangement.flat(output))
        super().__init__(Descriptor(job, dtype, operands, joins=joins))
        self.nbytes += linear.nbytes

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        terms = (
            self([*primals[:i], tangent, *primals[i + 1 :]], batch_axes)[0]
            for i, tangent in enumerate(tangents)
            if tangent is not None and i not in self.linear.constants
        )
        first = next(terms, None)
        return self(primals, batch_axes), [functools.reduce(operator.add, terms, first)]

    def transpose(
        self, cotangents: OptionalArrays, arrays: OptionalArrays, batch_axes: int
    ) -> OptionalArrays:
        places = [array is None for array in arrays]
        position, apply = places.index(True), applying(self.threads, batch_axes)
        # JAX's transpose is the adjoint between two conjugations.
        (size,), g = self.shapes[position], without_nones(cotangents)[1][0].conj()
        return with_nones(places, [self.linear.adjoint(position, arrays, size, g, apply).conj()])


def applying(threads: int, batch_axes: int = 0) -> Apply:
    """For flat arrays of one dtype."""

    def apply(linear: Linear, /, *arrays: Any) -> Any:
        shapes = tuple(array.shape[batch_axes:] for array in arrays)
        parts = (linear, shapes, working_dtype(arrays[0].dtype), threads)
        return CACHE.made(parts, lambda: FlatMap(*parts))(arrays, batch_axes)[0]

    return apply
