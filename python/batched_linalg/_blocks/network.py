"""A contraction in the caller's terms: subscripts, and tensors with any labels."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.structure import (
    Comparison,
    Leg,
    Numbering,
    Structure,
    StructureIdentity,
    renumbered,
)
from .._base.cache import CACHE
from .._base.types import NumPyArray
from .contracting import Contracting, Indexed, Wiring
from .subscripts import Path, parse_subscripts

# The subscripts, the operands, the path, the constants, their nonzeros as the core takes them, and
# any result that is prescribed. Exported programs store this.
NetworkIdentity: TypeAlias = tuple[
    str, tuple[StructureIdentity, ...], Path, tuple[int, ...], bytes, StructureIdentity | None
]


class Network:
    """Making one calls no NumPy, so torch.compile can."""

    def __init__(self, identity: NetworkIdentity, structures: Sequence[Structure] = ()) -> None:
        self.identity = identity
        self.structures = tuple(structures or map(Structure, identity[1]))
        # The operands of the last call, and its result.
        self._last: tuple[Sequence[Structure], Structure] | None = None

    @property
    def constants(self) -> tuple[int, ...]:
        return self.identity[3]

    @property
    def nbytes(self) -> int:
        return self.contracting.nbytes + sum(structure.nbytes for structure in self.structures)

    def _numbered(self, structures: Sequence[Structure]) -> tuple[list[Numbering], list[Indexed]]:
        text = self.identity[0]
        letters, subscripts, _ = parse_subscripts(text)
        if len(subscripts) != len(structures):
            counts = f"{len(subscripts)} operands, but there are {len(structures)}"
            raise ValueError(f"subscripts {text!r} name {counts}; pass one for each")
        numberings, operands = [Numbering() for _ in letters], []
        for position, (indices, given) in enumerate(zip(subscripts, structures, strict=True)):
            structure, name = given.with_rank(len(indices)), f"operand {position}"
            if structure.rank != len(indices):
                named = "".join(letters[index] for index in indices)
                raise ValueError(
                    f"{name} has {structure.rank} axes, but the subscripts {named!r}; give each "
                    "axis one"
                )
            codes = renumbered(structure, [numberings[index] for index in indices], name)
            operands.append(Indexed(indices, codes, structure.layout))
        return numberings, operands

    @functools.cached_property
    def contracting(self) -> Contracting:
        text, _, path, constants, nonzeros, result = self.identity
        (numberings, operands), output = self._numbered(self.structures), parse_subscripts(text)[2]
        open_legs = [numberings[index] for index in output]
        codes = result and renumbered(Structure(result), open_legs, "the result")
        self._open_legs = tuple(numbering.leg for numbering in open_legs)
        sizes = [np.array([size for _, size in x.leg], np.int64) for x in numberings]
        words = np.frombuffer(nonzeros, np.int64)
        return Contracting(Wiring(sizes, operands, output, path, codes, constants, words))

    @functools.cached_property
    def result(self) -> Structure:
        if (prescribed := self.identity[5]) is not None:
            return Structure(prescribed)
        codes, layout = self.contracting.result
        return Structure.with_layout(self._open_legs, codes, layout)

    def result_for(self, structures: Sequence[Structure]) -> Structure:
        """A plan serves all labels that are equal, such as 1 and True. A call gets its own back."""
        known, result = self._last or (self.structures, self.result)
        if not all(map(operator.is_, structures, known)):
            numberings, output = self._numbered(structures)[0], self.contracting.wiring.output
            legs: tuple[Leg, ...] = tuple(numberings[index].leg for index in output)
            self._last = structures, (result := self.result.with_legs(legs))
        return result

    def closed(self, position: int) -> "Network":
        """With the operand at this `position`, and the result, on every block that they reach."""
        structures, (text, _, path, constants, nonzeros, _) = list(self.structures), self.identity
        space, reached = structures[position], self.result
        while True:
            comparison = Comparison(reached, space, ("the result", f"operand {position}"))
            is_the_same = np.array_equal(comparison.positions, np.arange(len(space)))
            if is_the_same and space is self.structures[position]:
                return self  # with the plan that it has
            structures[position] = space = comparison.union()
            operands = tuple(structure.identity for structure in structures)
            if (comparison.positions >= 0).all():
                return Network(
                    (text, operands, path, constants, nonzeros, space.identity), structures
                )
            reached = Network((text, operands, path, constants, nonzeros, None), structures).result


def cached_network(subscripts: str, structures: Sequence[Structure], path: Path) -> Network:
    key = ("network", subscripts, path, *structures)
    if (network := CACHE.get(key)) is None:
        identities = tuple(structure.identity for structure in structures)
        network = remember(key, Network((subscripts, identities, path, (), b"", None), structures))
    assert isinstance(network, Network)
    return network


def recalled_network(identity: NetworkIdentity) -> Network:
    """For a traced program, whose constants are arguments that may change from call to call."""
    key = ("traced network", identity)
    if (network := CACHE.get(key)) is None:
        network = Network(identity)
        network.contracting.keeps_constants = False
        remember(key, network)
    assert isinstance(network, Network)
    return network


def remember(key: Any, network: Network) -> Network:
    network.contracting.count_in_cache(key)
    return CACHE.put(key, network, network.nbytes)


# Beyond this many entries, a constant's nonzeros are listed only if they are the minority.
_SMALL_CONSTANT, _MOST_NONZEROS = 4096, 2**20


def listed_nonzeros(position: int, entries: NumPyArray) -> bytes:
    """The core's table for the constant at this `position`, or none if it is dense."""
    is_nonzero = entries != 0
    most = min(len(entries) // 2, _MOST_NONZEROS)
    if len(entries) > _SMALL_CONSTANT and np.count_nonzero(is_nonzero) > most:
        return b""
    places = np.flatnonzero(is_nonzero)
    parts = entries[places].astype(np.complex128).view(np.int64).reshape(-1, 2)
    rows = np.column_stack([places, parts])
    return np.concatenate([[position, len(places)], rows], axis=None, dtype=np.int64).tobytes()
