"""What runs on the workers."""

import math
from array import array
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays import library_of
from .._arrays.library import DType, Shape
from .._call.containers import Keyed
from .._call.inputs import common_dtype, in_memory, prepare
from .._call.keywords import Keywords
from .._call.run import Call, run
from .._derivatives.truncation import along, share

# A factored batch has a list of blocks for each of its outputs.
Factors = list[list[Any]]


class Description(NamedTuple):
    shape: Shape
    dtype: DType
    library: str
    largest: float  # of the entries, if it was asked for and all are finite; else 0


class Cut(NamedTuple):
    """Keep `rank` of the output number `values`, divided by `norm`, and pad them to `width`.

    Vectors, which are counted along `axis`, take up this `power` of them.
    """

    rank: int
    width: int
    norm: float
    values: int
    axis: int
    power: float


@dataclass(repr=False)
class Task:
    function: Callable[[dict[Hashable, Any]], Any]
    blocks: dict[Hashable, Any]
    awaited: list[Hashable]  # the blocks that arrive as arguments

    def __call__(self, *arrived: Any) -> Any:
        return self.function(self.blocks | dict(zip(self.awaited, arrived, strict=True)))


def describe_block(name: Hashable, block: Any, measures: bool) -> Description:
    library = library_of(block)
    arrays = prepare(library, Keyed([name]), [block], 2)
    if library.needs_derivatives(arrays):
        raise ValueError(f"block {name!r} has a gradient, which Dask cannot carry; detach it")
    (block,) = in_memory(library, Keyed([name]), arrays)
    largest = float(abs(block).max()) if measures and all(block.shape) else 0.0
    largest = largest if math.isfinite(largest) else 0.0
    return Description(tuple(block.shape), common_dtype(library, arrays), library.name, largest)


def describe_batch(measures: bool, blocks: dict[Hashable, Any]) -> list[Description]:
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
    lists, _ = run(Call(keywords, threads, Keyed([*blocks, *numbers])), arrays)
    return [own[: len(blocks)] for own in lists]


def spectra_of(factors: Factors, values: int | None) -> list[Any]:
    if values is None:
        return [None] * len(factors[0])
    return list(map(library_of(factors[0][0]).to_numpy, factors[values]))


def cut_out(factors: Factors, block: int, cut: tuple[Any, ...] | None, output: int) -> Any:
    """One output of one block, in memory of its own, so that the batch can be freed."""
    whole = factors[output][block]
    if cut is None:
        return whole * 1
    rank, width, norm, values, axis, power = cut
    kept = factors[values][block][:rank] / norm
    library, shape = library_of(whole), list(whole.shape)
    shape[axis], leading = width, np.s_[..., :rank] if axis == -1 else np.s_[:rank]
    (result,) = library.empty([tuple(shape)], library.working_dtype(whole))
    result[...] = 0
    if output != values:
        kept = whole[leading] * along(axis, share(kept, power)) if power else whole[leading]
    result[leading] = kept
    return result
