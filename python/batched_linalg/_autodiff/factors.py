"""What a derivative needs of a call: its whole factors, and which keywords it can follow."""

import functools
from collections.abc import Callable, Sequence
from typing import cast

from .._arrays.layout import Layout
from .._base.types import Shape
from .._call.description import Description, Slot
from .._call.job import Job
from .._call.keywords import Keywords
from .._call.protocol import core, description_of
from .._call.shapes import output_layouts
from .._formulas import cut
from .._formulas.formula import Derivative
from .._formulas.norms import Grouping
from .buckets import Bucket


class WholeFactors:
    """The factors of a formula: the inputs that it keeps, and then the outputs of `whole`."""

    def __init__(self, derivative: Derivative) -> None:
        self.description = description = description_of(derivative.whole)
        names = [slot.name for slot in description.inputs]
        self.kept_inputs = list(map(names.index, derivative.kept_inputs))
        self.slots: list[Slot] = [description.inputs[i] for i in self.kept_inputs]
        self.slots += description.outputs
        self.names = [slot.name for slot in self.slots]
        self.keywords = {*description.options, *description_of("truncation_ranks").options}

    def layouts(self, inputs: Sequence[Layout]) -> list[Layout]:
        return [inputs[i] for i in self.kept_inputs] + output_layouts(self.description, inputs)

    def padded_shapes(self, bucket: Bucket) -> list[Shape]:
        kept = [bucket.padded[i] for i in self.kept_inputs]
        return kept + bucket.output_shapes(self.description, None)


whole_factors = cast(Callable[[Derivative], WholeFactors], functools.cache(WholeFactors))


def cut_keywords(keywords: Keywords, derivative: Derivative) -> frozenset[str]:
    """Those that were given, and that neither the whole factorization nor the rule takes."""
    return keywords.given - whole_factors(derivative).keywords


def refuse_unfollowed(keywords: Keywords, derivative: Derivative) -> None:
    """A new keyword needs a formula before it can be differentiated."""
    for name in cut_keywords(keywords, derivative) - cut.KEYWORDS:
        raise NotImplementedError(f"{name} has no derivative; leave it out, or detach the blocks")


def core_pullback(job: Job, derivative: Derivative) -> Job | None:
    """The job that pulls the whole factors' cotangents back on the CPU, if the core has one."""
    name = f"{derivative.whole}_pullback"
    if derivative.derived or name not in core().operations:
        return None
    return job.as_operation(name, driver="auto")


def cut_job(job: Job, derivative: Derivative) -> Job:
    """The job that makes a truncation's results from the whole factors."""
    assert derivative.cut is not None
    return job.as_operation(derivative.cut, driver="auto")


def output_names(description: Description) -> list[str]:
    return [slot.name for slot in description.outputs]


def grouping(keywords: Keywords) -> Grouping:
    tables = keywords.tables
    return Grouping(keywords.group_count, tables.get("groups", ()), tables.get("weights", ()))
