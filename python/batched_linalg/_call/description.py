"""What the core says of an operation. julia/src/core/description.jl explains the fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from .._arrays.library import DType

# One side of all blocks: a number, or a sequence or array with an entry for each.
Side = TypeVar("Side")


class Element(Enum):
    """An array's dtype, by way of the one in which the call computes."""

    SAME = auto()
    REAL = auto()
    COMPLEX = auto()
    INTEGER = auto()  # that of ranks, which is no dtype of the core's

    def dtype(self, working: DType) -> DType:
        if self is Element.SAME:
            return working
        return working.real_type if self is Element.REAL else DType(working | DType.COMPLEX64)


class Role(Enum):
    MATRIX = auto()
    LEFT_VECTORS = auto()  # as columns
    VALUES = auto()
    RIGHT_VECTORS = auto()  # as rows


class Slot(NamedTuple):
    """An input or an output, with a letter for each axis of its blocks."""

    name: str
    letters: str
    element: Element
    role: Role
    ndim: int

    @classmethod
    def from_json(cls, given: dict[str, str]) -> "Slot":
        name, letters = given["name"], given["letters"]
        return cls(name, letters, Element[given["element"]], Role[given["role"]], len(letters))


class Option(NamedTuple):
    kind: str
    choices: list[str | bool | None]


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    number: int
    inputs: list[Slot]
    outputs: list[Slot]
    options: dict[str, Option]
    drivers: dict[str, list[str]]  # the platforms of each
    truncates: bool
    is_tabled: bool

    @classmethod
    def from_json(cls, number: int, given: dict[str, Any]) -> "Description":
        inputs, outputs = (list(map(Slot.from_json, given[side])) for side in ("inputs", "outputs"))
        options = {
            # NumPy spells this one in capitals.
            option["name"].replace("uplo", "UPLO"): Option(option["kind"], option["choices"])
            for option in given["options"]
        }
        drivers, flags = dict(given["drivers"]), (given["truncates"], given["is_tabled"])
        return cls(given["name"], number, inputs, outputs, options, drivers, *flags)

    @property
    def values_position(self) -> int:
        """Which of the outputs holds the singular values or eigenvalues."""
        return [slot.role for slot in self.outputs].index(Role.VALUES)

    def output_sides(
        self,
        inputs: Sequence[Sequence[Side]],
        shorter: Callable[[Side, Side], Side],
        widths: Side | None = None,
    ) -> list[list[Side]]:
        """The rule for all shapes: from the sides of each input's blocks to those of each output's.

        Equal letters are equal sides. Where no input has them, k is the `shorter` side of the first
        input, and r the `widths` that a truncation gives, at most k.
        """
        sides: dict[str, Side] = {}
        for slot, given in zip(self.inputs, inputs, strict=True):
            for letter, side in zip(slot.letters, given, strict=True):
                sides.setdefault(letter, side)
        if "k" not in sides:
            sides["k"] = shorter(inputs[0][0], inputs[0][-1])
        sides.setdefault("r", sides["k"] if widths is None else widths)
        return [[sides[letter] for letter in slot.letters] for slot in self.outputs]
