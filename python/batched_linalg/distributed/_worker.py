"""What runs on the workers."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arrays import library_of
from .._arrays.library import Shape
from .._blocks import Keyed
from .._inputs import common_dtype, in_memory, prepare
from .._protocol import DType

# A factored batch has a list of blocks for each of its factors. eigh has no right one.
Factors = list[list[Any]]
LEFT, VALUES, RIGHT = range(3)


class Description(NamedTuple):
    shape: Shape
    dtype: DType
    library: str
    largest: float  # of the entries, if it was asked for and all are finite; else 0


class Cut(NamedTuple):
    """Keep `rank` values, divide them by `norm`, and absorb this `power` of them into vectors."""

    rank: int
    norm: float = 1.0
    power: float = 0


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
    (array,) = in_memory(library, Keyed([name]), arrays)
    largest = float(abs(array).max()) if measures and all(array.shape) else 0.0
    largest = largest if math.isfinite(largest) else 0.0
    return Description(tuple(array.shape), common_dtype(library, arrays), library.name, largest)


def describe_batch(measures: bool, blocks: dict[Hashable, Any]) -> list[Description]:
    return [describe_block(name, block, measures) for name, block in blocks.items()]


def beside_peaks(
    eigh: Callable[..., Any],
    groups: list[int],
    peaks: dict[int, float],
    blocks: dict[Hashable, Any],
) -> Any:
    """`eigh` of a part of the batch, with a 1×1 block for the largest entry of each whole group."""
    like = next(iter(blocks.values()))
    library, present = library_of(like), list(dict.fromkeys(groups))
    stand_ins = library.empty([(1, 1)] * len(present), library.working_dtype(like))
    for stand_in, group in zip(stand_ins, present, strict=True):
        stand_in[...] = peaks[group]
    result = eigh(blocks | {object(): block for block in stand_ins}, groups=groups + present)
    D, V = ({name: factor[name] for name in blocks} for factor in result[:2])
    return result._replace(D=D, V=V)


def factor_batch(
    function: Callable[..., Any], dtype: DType, blocks: dict[Hashable, Any]
) -> Factors:
    library = library_of(next(iter(blocks.values())))
    promoted = {name: library.readable(library.adopt(A), dtype) for name, A in blocks.items()}
    result = function(promoted)
    factors = (result.U, result.S, result.Vh) if hasattr(result, "U") else (result.V, result.D)
    return [list(factor.values()) for factor in factors]


def spectra_of(factors: Factors) -> list[Any]:
    """A block that has failed in a truncation keeps no values, and stands here as one NaN."""
    spectra = map(library_of(factors[VALUES][0]).to_numpy, factors[VALUES])
    truncated = len(factors) <= RIGHT
    return [
        np.full(1, np.nan, values.dtype) if truncated and len(values) < len(vectors) else values
        for values, vectors in zip(spectra, factors[LEFT], strict=True)
    ]


def cut_out(factors: Factors, block: int, cut: tuple[int, float, float] | None, factor: int) -> Any:
    """One factor of one block, in memory of its own, so that the batch can be freed."""
    whole = factors[factor][block]
    rank, norm, power = cut or Cut(len(factors[VALUES][block]))
    values = factors[VALUES][block][:rank] / norm
    if factor == VALUES:
        return values
    scales = values**power
    return whole[:, :rank] * scales if factor == LEFT else whole[:rank] * scales[:, None]
