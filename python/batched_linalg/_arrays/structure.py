"""Which blocks a `BlockTensor` has, and where they lie in its flat array."""

import contextlib
import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .._base.types import Integers, Shape
from .layout import Layout, find_rows, row_keys

Key: TypeAlias = tuple[Hashable, ...]
# The labels of one axis, each with its size. A label's position here is its *code*.
Leg: TypeAlias = tuple[tuple[Hashable, int], ...]
# The legs, a row of codes for each block, and the offsets. torch.compile takes these for constants.
StructureIdentity: TypeAlias = tuple[tuple[Leg, ...], bytes, bytes]


class Structure:
    """It never changes. Making one calls no NumPy, so torch.compile can."""

    def __init__(self, identity: StructureIdentity) -> None:
        self.identity = identity

    @staticmethod
    def with_codes(
        legs: Iterable[Leg], codes: Integers, offsets: Integers | None = None
    ) -> "Structure":
        """Without `offsets`, the blocks lie back to back."""
        legs = tuple(legs)
        layout = Layout(shapes_for(list(map(leg_sizes, legs)), codes), offsets)
        return Structure.with_layout(legs, codes, layout)

    @staticmethod
    def with_layout(legs: tuple[Leg, ...], codes: Integers, layout: Layout) -> "Structure":
        structure = Structure((legs, codes.tobytes(), layout.offsets.tobytes()))
        structure.layout = layout
        return structure

    @property
    def legs(self) -> tuple[Leg, ...]:
        return self.identity[0]

    @property
    def rank(self) -> int:
        return len(self.identity[0])

    def __len__(self) -> int:
        return len(self.identity[2]) // 8

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Structure) and self.identity == other.identity)

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.identity)

    def __reduce__(self) -> tuple[object, ...]:
        return Structure, (self.identity,)

    @property
    def nbytes(self) -> int:
        return self.layout.nbytes + len(self.identity[1]) + 128 * sum(map(len, self.legs))

    @functools.cached_property
    def codes(self) -> Integers:
        return np.frombuffer(self.identity[1], np.int64).reshape(len(self), self.rank)

    @functools.cached_property
    def layout(self) -> Layout:
        shapes = shapes_for(list(map(leg_sizes, self.legs)), self.codes)
        return Layout(shapes, np.frombuffer(self.identity[2], np.int64))

    @functools.cached_property
    def positions(self) -> dict[Key, int]:
        """Of each block, by its key."""
        return dict(zip(keys_for(self.legs, self.codes), itertools.count()))

    def key(self, block: int) -> Key:
        return keys_for(self.legs, self.codes[block : block + 1])[0]

    def densely(self) -> "Structure":
        """The same blocks, back to back."""
        return self if self.layout.is_back_to_back else Structure.with_codes(self.legs, self.codes)

    def with_rank(self, rank: int) -> "Structure":
        """An empty mapping does not tell how many axes it has, so it may have any number."""
        return self if len(self) or self.rank else Structure((((),) * rank, b"", b""))

    def with_legs(self, legs: tuple[Leg, ...]) -> "Structure":
        """For legs that are equal to its own, but hold other objects."""
        structure = Structure((legs, *self.identity[1:]))
        structure.layout = self.layout
        return structure


def leg_sizes(leg: Leg) -> Integers:
    return np.array([size for _, size in leg], np.int64)


def shapes_for(sizes: Sequence[Integers], codes: Integers) -> Integers:
    """`sizes` has, for each axis, that of each code."""
    shapes = np.empty(codes.shape, np.int64)
    for axis, table in enumerate(sizes):
        shapes[:, axis] = table[codes[:, axis]]
    return shapes


def keys_for(legs: Sequence[Leg], codes: Integers) -> list[Key]:
    columns = [
        map([label for label, _ in leg].__getitem__, column)
        for leg, column in zip(legs, codes.T.tolist(), strict=True)
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * len(codes)


def from_keys(keys: Sequence[Any], shapes: Sequence[Shape], operand: str = "") -> Structure:
    """Of a mapping's blocks, once they are joined."""
    check_keys(keys, shapes, operand)
    rank = len(keys[0]) if keys else 0
    legs, codes = [], np.empty((len(keys), rank), np.int64)
    for axis, labels in enumerate(zip(*keys, strict=True)):
        distinct = list(dict.fromkeys(labels))
        with contextlib.suppress(TypeError):  # labels that have no order stay as they appear
            distinct = sorted(distinct)
        codes[:, axis] = list(map(dict(zip(distinct, itertools.count())).__getitem__, labels))
        legs.append([x.item() if isinstance(x, np.generic) else x for x in distinct])
    table = np.array([tuple(map(int, shape)) for shape in shapes], np.int64).reshape(codes.shape)
    return _with_sizes(legs, codes, table, None, operand)


def check_keys(keys: Sequence[Any], shapes: Sequence[Shape], operand: str = "") -> None:
    for key, shape in zip(keys, shapes, strict=True):
        if not (isinstance(key, tuple) and len(key) == len(shape) == len(shapes[0])):
            raise ValueError(
                f"block {key!r}{_of(operand)} has shape {tuple(shape)}; each block needs a tuple "
                "with a label per axis, and as many axes as the first"
            )


def from_tables(labels: Integers, shapes: Integers, offsets: Integers | None) -> Structure:
    """With a row of integer labels for each block."""
    if labels.shape != shapes.shape or (offsets is not None and len(offsets) != len(labels)):
        raise ValueError(
            f"labels is {labels.shape} and shapes {shapes.shape}; give both, and any offsets, a "
            "row per block"
        )
    legs, codes = _numbered(labels)
    keys = np.sort(row_keys(codes))
    if (keys[1:] == keys[:-1]).any():
        firsts = find_rows(codes, codes)
        second = (firsts != np.arange(len(codes))).argmax()
        first, key = firsts[second], tuple(labels[second].tolist())
        raise ValueError(f"blocks {first} and {second} both have the labels {key}; add them up")
    return _with_sizes(legs, codes, shapes, offsets, "")


def _numbered(labels: Integers) -> tuple[list[list[Any]], Integers]:
    """The distinct labels of each column, ascending, and each entry's position among those."""
    least, most = int(labels.min(initial=0)), int(labels.max(initial=0))
    if most - least > 1024 + len(labels):
        found = [np.unique(column, return_inverse=True) for column in labels.T]
        return [x.tolist() for x, _ in found], np.column_stack([codes for _, codes in found])
    # Close labels need no sorting, and all axes go at once.
    is_used = np.zeros((labels.shape[1], most - least + 1), bool)
    places = labels + (np.arange(labels.shape[1]) * is_used.shape[1] - least)
    is_used.reshape(-1)[places] = True
    legs = [(row.nonzero()[0] + least).tolist() for row in is_used]
    return legs, (is_used.cumsum(1) - 1).take(places)


def _with_sizes(
    labels: list[list[Hashable]],
    codes: Integers,
    shapes: Integers,
    offsets: Integers | None,
    operand: str,
) -> Structure:
    # The sizes of all legs, end to end.
    starts = list(itertools.accumulate(map(len, labels), initial=0))
    sizes, places = np.zeros(starts[-1], np.int64), codes + np.array(starts[:-1], np.int64)
    sizes[places] = shapes
    if (differs := sizes[places] != shapes).any():
        axis, block = np.argwhere(differs.T)[0]
        name, both = (
            labels[axis][codes[block, axis]],
            (shapes[block, axis], sizes[places[block, axis]]),
        )
        raise ValueError(
            f"label {name!r} has the sizes {both[0]} and {both[1]} on axis {axis}{_of(operand)}; "
            "give it one size"
        )
    rest = iter(sizes.tolist())
    legs = tuple(tuple(zip(names, rest, strict=False)) for names in labels)
    return Structure.with_layout(legs, codes, Layout(shapes, offsets))


def _of(operand: str) -> str:
    return f" of {operand}" if operand else ""


class Numbering:
    """One leg for several that have to agree. The labels of the first keep their codes."""

    def __init__(self) -> None:
        self.leg: Leg = ()
        self._holders: list[tuple[Leg, str]] = []

    def add(self, leg: Leg, place: str) -> Integers | None:
        """The new code for each of the leg's own, or None if they stay. Errors name its `place`."""
        self._holders.append((leg, place))
        if not self.leg or leg == self.leg:
            self.leg = self.leg or leg
            return None
        pairs, codes = list(self.leg), []
        known = {label: code for code, (label, _) in enumerate(pairs)}
        for label, size in leg:
            codes.append(code := known.get(label, len(pairs)))
            if code == len(pairs):
                pairs.append((label, size))
            elif pairs[code][1] != size:
                first = next(name for other, name in self._holders if label in dict(other))
                raise ValueError(
                    f"label {label!r} has size {pairs[code][1]} on {first}, but size {size} on "
                    f"{place}; give it one size"
                )
        self.leg = tuple(pairs)
        return np.array(codes, np.int64)


def renumbered(structure: Structure, numberings: Sequence[Numbering], name: str) -> Integers:
    """The codes of a structure's blocks, after adding each leg to the numbering for its axis."""
    codes = structure.codes
    for axis, (leg, numbering) in enumerate(zip(structure.legs, numberings, strict=True)):
        if (table := numbering.add(leg, f"axis {axis} of {name}")) is not None:
            codes = codes.copy() if codes is structure.codes else codes
            codes[:, axis] = table[codes[:, axis]]
    return codes


class Comparison:
    """The blocks of one structure among those of another."""

    def __init__(self, given: Structure, known: Structure, names: tuple[str, str]) -> None:
        given, known = given.with_rank(known.rank), known.with_rank(given.rank)
        if given.rank != known.rank:
            raise ValueError(
                f"{names[0]} has {given.rank} axes and {names[1]} {known.rank}; give both as many"
            )
        numberings = [Numbering() for _ in known.legs]
        self._known = renumbered(known, numberings, names[1])
        self._given = renumbered(given, numberings, names[0])
        self._legs = [numbering.leg for numbering in numberings]
        # For each given block, its position among the known ones, or -1.
        self.positions = find_rows(self._given, self._known)

    def union(self) -> Structure:
        """The known blocks, and then the others."""
        others = self._given[self.positions < 0]
        return Structure.with_codes(self._legs, np.concatenate([self._known, others]))


def checked_legs(legs: Any, rank: int) -> tuple[Leg, ...]:
    """From a caller's mapping for each axis."""
    given = [] if isinstance(legs, Mapping) or not isinstance(legs, Iterable) else list(legs)
    if len(given) != rank or not all(isinstance(leg, Mapping) for leg in given):
        raise ValueError(f"legs must have a mapping from labels to sizes for each of {rank} axes")
    for axis, leg in enumerate(given):
        for label, size in leg.items():
            if not hasattr(size, "__index__") or size < 0:
                raise ValueError(
                    f"label {label!r} on axis {axis} has size {size!r}; give a whole number"
                )
    return tuple(tuple((label, int(size)) for label, size in leg.items()) for leg in given)


class StructuredArray:
    """What the layers below the public functions know of a `BlockTensor`."""

    __slots__ = ("_data", "_structure")
    public_type: ClassVar[type["StructuredArray"]]

    _data: Any
    _structure: Structure


def on_structure(structure: Structure, data: Any) -> Any:
    """A `BlockTensor`. It is unchecked, since a pytree's leaf may be anything."""
    tensor = object.__new__(StructuredArray.public_type)
    tensor._structure, tensor._data = structure, data
    return tensor
