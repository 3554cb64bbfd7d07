"""The signs of fermions, for all blocks at once."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ...copies import Moves
from .._tables import Table, starts_of
from ..cache import cached
from ..hooks import DeclinedError
from ._blocks import SECTOR_BYTES, Charges


class Exchange(NamedTuple):
    """The sign of bringing the axes into this `order`, times the parity of the `flipped` ones."""

    order: tuple[int, ...]
    flipped: tuple[int, ...] = ()

    def signs(self, parities: Table) -> Any:
        order = np.array(self.order, np.int64)
        crosses = np.triu(order[:, None] > order).astype(float)
        moved = parities[:, order].astype(float)
        counts = (moved @ crosses * moved).sum(1) + parities[:, list(self.flipped)].sum(1)
        return 1 - 2 * (counts.astype(np.int8) & 1)


class Signs:
    """For the flat array of these blocks: the signs of an exchange, and the array's lazy ones."""

    def __init__(self, exchange: Exchange, parities: Table, shapes: Table) -> None:
        self._fixed, self._sizes = exchange.signs(parities), shapes.prod(1)

    def apply(self, array: Any, flat: Any, functions: Any, threads: int | None) -> Any:
        signs, sizes = self._fixed, self._sizes
        if array.phases:
            signs = signs * np.fromiter(map(array.phases.get, array.blocks, repeat(1)), np.int8)
        if signs.min() > 0:
            return flat
        if type(flat) is np.ndarray:
            flat *= signs.repeat(sizes)
            return flat
        place = starts_of(sizes), np.ones((len(sizes), 1), np.int64)
        moves = Moves(sizes[:, None], *place, *place, signs)
        return functions.batched_copy(flat, moves, threads=threads)


class _Phases(NamedTuple):
    signs: Any
    nbytes: int


def permutation_phases(
    _: int | None, self: Any, axes: Sequence[int] | None, axes_flip: Sequence[int] = ()
) -> Any:
    order = range(self.ndim)[::-1] if axes is None else axes
    exchange, sectors = Exchange(tuple(order), tuple(axes_flip)), self.sectors

    def make() -> _Phases:
        if not sectors or min(exchange.order, default=0) < 0:
            raise DeclinedError("no blocks, or negative axes")
        charges = Charges(*self.indices)
        parities = charges.parities(charges.table(sectors), self.symmetry)
        return _Phases(exchange.signs(parities), SECTOR_BYTES * len(sectors))

    return cached((exchange, self.symmetry, sectors), make).signs.tolist()
