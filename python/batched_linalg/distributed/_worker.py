"""What runs on the workers."""

import functools
import math
from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._arrays import library_of
from .._arrays.library import DType
from .._base.types import Shape
from .._call.containers import Blocks, Container, Keyed
from .._call.inputs import Prepared, in_memory, prepare
from .._call.job import Job
from .._call.keywords import Keywords
from .._call.run import run
from .._call.shapes import outputs_for

# A factored batch has a list of blocks for each of its outputs.
Factors = list[list[Any]]


class BlockSummary(NamedTuple):
    shape: Shape
    dtype: DType
    library: str
    largest: float  # of the entries, if it was asked for and all are finite; else 0


class Decision(NamedTuple):
    """A block keeps `rank` values, which are divided by `divisor` and padded to `width`."""

    rank: int
    width: int
    divisor: float


@dataclass(repr=False)
class Task:
    function: Callable[[dict[Hashable, Any]], Any]
    blocks: dict[Hashable, Any]
    awaited: list[Hashable]  # the blocks that arrive as arguments

    def __call__(self, *arrived: Any) -> Any:
        return self.function(self.blocks | dict(zip(self.awaited, arrived, strict=True)))


def describe_block(name: Hashable, block: Any, measures: bool) -> BlockSummary:
    prepared = prepare([Blocks(Keyed([name]), [block], 2)])
    if prepared.needs_derivatives:
        raise ValueError(f"block {name!r} has a gradient, which Dask cannot carry; detach it")
    (block,) = in_memory(prepared.library, *prepared.inputs).arrays
    largest = float(abs(block).max()) if measures and all(block.shape) else 0.0
    largest = largest if math.isfinite(largest) else 0.0
    return BlockSummary(tuple(block.shape), prepared.dtype, prepared.library.name, largest)


def describe_batch(measures: bool, blocks: dict[Hashable, Any]) -> list[BlockSummary]:
    return [describe_block(name, block, measures) for name, block in blocks.items()]


def factor_batch(
    keywords: Keywords,
    threads: int,
    dtype: DType,
    groups: list[int],
    peaks: dict[int, float],
    blocks: dict[Hashable, Any],
) -> Factors:
    """With `groups`, a 1×1 block joins each, for the largest entry that it has on any worker."""
    library = library_of(next(iter(blocks.values())))
    arrays = [library.readable(library.adopt(block), dtype) for block in blocks.values()]
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups), start=1)}
    for stand_in, group in zip(library.empty([(1, 1)] * len(numbers), dtype), numbers, strict=True):
        stand_in[...] = peaks[group]
        arrays.append(stand_in)
    tables = keywords.tables | {"groups": array("q", map(numbers.__getitem__, [*groups, *numbers]))}
    keywords = replace(keywords, tables=tables, labels=list(numbers) or None)
    container = Keyed([*blocks, *numbers])
    factors = _run(Job(keywords, threads, container), [Blocks(container, arrays, 2)], dtype)
    return [factor[: len(blocks)] for factor in factors]


def cut_batch(
    keywords: Keywords, threads: int, decisions: list[Decision], whole: Factors
) -> Factors:
    """The client has applied the rule. So each block is a group, whose only limit is its rank."""
    count, (ranks, widths, divisors) = len(decisions), zip(*decisions, strict=True)
    tables = {name: keywords.tables[name] for name in keywords.given & {"absorb", "padded"}}
    tables |= {"block_maxrank": array("d", ranks), "width": array("d", widths)}
    tables |= {"divisor": array("d", divisors), "groups": array("q", range(1, count + 1))}
    keywords, container = (
        replace(keywords, tables=tables, labels=list(range(count))),
        Container(count),
    )
    slots = zip(keywords.description.inputs, whole, strict=True)
    inputs = [Blocks(container, arrays, slot.ndim) for slot, arrays in slots]
    library = library_of(whole[0][0])
    dtype = DType(max(library.working_dtype(arrays[0]) for arrays in whole))
    return _run(Job(keywords, threads, container), inputs, dtype)


def _run(job: Job, inputs: list[Blocks], dtype: DType) -> Factors:
    prepared = Prepared(library_of(inputs[0].arrays[0]), inputs, dtype)
    rule = functools.partial(outputs_for, job.description, inputs, job.container)
    return [blocks.arrays for blocks in run(job, prepared, job.container, rule).outputs]


def spectra_of(factors: Factors, values: int | None) -> list[Any]:
    if values is None:
        return [None] * len(factors[0])
    return list(map(library_of(factors[0][0]).to_numpy, factors[values]))


def copy_out(factors: Factors, block: int, output: int) -> Any:
    """One output of one block, in memory of its own, so that the batch can be freed."""
    return factors[output][block] * 1
