"""What the core says of an operation. julia/src/core/description.jl explains the fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arrays.library import DType, Shape


class Slot(NamedTuple):
    """An input or an output, with a letter for each axis of its blocks."""

    name: str
    letters: str
    is_real: bool

    def dtype(self, of_blocks: DType) -> DType:
        return of_blocks.real_type if self.is_real else of_blocks


class Option(NamedTuple):
    kind: str
    choices: list[Any]


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    number: int
    inputs: list[Slot]
    outputs: list[Slot]
    options: dict[str, Option]
    drivers: dict[str, list[str]]  # the platforms of each
    decides_ranks: bool
    is_tabled: bool

    @classmethod
    def from_json(cls, number: int, given: dict[str, Any]) -> "Description":
        inputs, outputs = (
            [Slot(slot["name"], slot["letters"], slot["is_real"]) for slot in given[side]]
            for side in ("inputs", "outputs")
        )
        options = {
            # NumPy spells this one in capitals.
            own["name"].replace("uplo", "UPLO"): Option(own["kind"], own["choices"])
            for own in given["options"]
        }
        drivers, kinds = dict(given["drivers"]), ("maxrank" in options, given["is_tabled"])
        return cls(given["name"], number, inputs, outputs, options, drivers, *kinds)

    def shapes(
        self, output: Slot, blocks: Sequence[Shape], widths: Sequence[int] | None = None
    ) -> list[Shape]:
        """An output's shape for each block or stack. `widths` stand for the sides k and r."""
        if not blocks:
            return []
        # By whole columns, so that the loops over the blocks run in C.
        axes, letters = list(zip(*blocks, strict=True)), self.inputs[0].letters
        batch_axes, own = axes[: -len(letters)], axes[-len(letters) :]
        if widths is None:
            widths = [m if m < n else n for m, n in zip(*own[:2], strict=True)]
        sides = {"k": widths, "r": widths} | dict(zip(letters, own, strict=True))
        return list(zip(*batch_axes, *map(sides.__getitem__, output.letters), strict=True))
