"""All that the work of a blockwise operation depends on."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax

from .._arrays.layout import Layout
from .._arrays.library import DType
from .._base.types import Shape
from .._call.containers import Blocks, Container, Flat
from .._call.job import Job
from .._call.shapes import output_layouts
from .._formulas.formula import Derivative
from .arrangements import Arrangement
from .descriptors import Descriptor
from .primitives import Item


@dataclass(frozen=True)
class ArrayForm:
    """What holds the blocks: an array each, one flat array, or one stack with these `axes`."""

    is_list: bool = False
    axes: Shape = ()

    def arrange(self, layout: Layout) -> Arrangement:
        if self.is_list:
            return Arrangement.listed(layout)
        return Arrangement.flat(layout, (*self.axes, *layout.shape_list[0]) if self.axes else None)


def by_operand(operands: Sequence[Arrangement], arrays: Sequence[Item]) -> list[list[Item]]:
    """The arrays of each operand, and last those that are left."""
    rest = iter(arrays)
    return [*(list(itertools.islice(rest, len(x.arrays))) for x in operands), list(rest)]


class Problem:
    """Its results are the arrays of each output, and then a truncation's errors."""

    def __init__(
        self,
        job: Job,
        derivative: Derivative,
        dtype: DType,
        layouts: Sequence[Layout],
        input_form: ArrayForm,
        output_form: ArrayForm,
    ) -> None:
        """The inputs' `layouts` are dense."""
        self.job, self.derivative, self.dtype, self.layouts = job, derivative, dtype, layouts
        self.description, self.widths = job.description, None
        self.input_form, self.output_form = input_form, output_form
        if self.description.truncates:
            self.widths = job.padded_widths([Blocks(Flat(layout), [], 2) for layout in layouts])
        self.output_layouts = output_layouts(self.description, layouts, self.widths)
        self.inputs = list(map(input_form.arrange, layouts))
        self.outputs = list(map(output_form.arrange, self.output_layouts))
        # Only a truncation holds a stack as one sample. Otherwise its axes are batch axes.
        self.is_stack = bool(input_form.axes)
        self.may_be_sharded = self.is_stack and jax.device_count() > 1
        self.descriptor = Descriptor(job, dtype, self.inputs + self.outputs, is_stack=self.is_stack)

    @property
    def factor_form(self) -> ArrayForm:
        """That of the whole factors. Those that the caller never sees take one array each."""
        are_private = self.description.truncates or self.derivative.derived
        return ArrayForm() if are_private and not self.is_stack else self.output_form

    def whole(self) -> "Problem":
        """That of the whole factors. A stack's axes are its batch axes, and so may stay sharded."""
        job, layouts = self.job.as_operation(self.derivative.whole), self.layouts
        forms = self.input_form, self.factor_form
        if self.is_stack:
            tables = {
                name: table for name, table in job.keywords.tables.items() if name != "groups"
            }
            job = Job(replace(job.keywords, tables=tables, labels=None), job.threads, Container(1))
            layouts = [Layout(layout.shapes[:1]) for layout in layouts]
            forms = ArrayForm(is_list=True), ArrayForm(is_list=True)
        derivative = self.derivative._replace(cut=None, derived=None)
        return Problem(job, derivative, self.dtype, layouts, *forms)
