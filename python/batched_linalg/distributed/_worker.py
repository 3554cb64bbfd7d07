"""What runs on the workers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arrays import library_of
from .._arrays.library import Shape
from .._blocks import Keyed
from .._inputs import common_dtype, prepare
from .._protocol import DType

# A factored batch has a list of blocks for each of its factors. eigh has no right one.
Factors = list[list[Any]]
LEFT, VALUES, RIGHT = range(3)


class Description(NamedTuple):
    shape: Shape
    dtype: DType
    library: str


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


def describe_block(name: Hashable, block: Any) -> Description:
    library = library_of(block)
    arrays = prepare(library, Keyed([name]), [block], 2)
    if library.needs_derivatives(arrays):
        raise ValueError(f"block {name!r} has a gradient, which Dask cannot carry; detach it")
    return Description(tuple(arrays[0].shape), common_dtype(library, arrays), library.name)


def describe_batch(blocks: dict[Hashable, Any]) -> list[Description]:
    return [describe_block(name, block) for name, block in blocks.items()]


def factor_batch(
    function: Callable[..., Any], dtype: DType, blocks: dict[Hashable, Any]
) -> Factors:
    library = library_of(next(iter(blocks.values())))
    promoted = {name: library.readable(library.adopt(A), dtype) for name, A in blocks.items()}
    result = function(promoted)
    factors = (result.U, result.S, result.Vh) if hasattr(result, "U") else (result.V, result.D)
    return [list(factor.values()) for factor in factors]


def spectra_of(factors: Factors) -> list[Any]:
    return list(map(library_of(factors[VALUES][0]).to_numpy, factors[VALUES]))


def cut_out(factors: Factors, block: int, cut: tuple[int, float, float] | None, factor: int) -> Any:
    """One factor of one block, in memory of its own, so that the batch can be freed."""
    whole = factors[factor][block]
    rank, norm, power = cut or Cut(len(factors[VALUES][block]))
    values = factors[VALUES][block][:rank] / norm
    if factor == VALUES:
        return values
    scales = values**power
    return whole[:, :rank] * scales if factor == LEFT else whole[:rank] * scales[:, None]
