"""A bound call that is linear in each input."""

from abc import abstractmethod
from collections.abc import Sequence

from .._arrays.layout import Layout
from .._base.types import Array
from .._call.bind import BoundCall
from .._call.description import Element
from .._call.shapes import Minimum, Output, Widths
from .linear import Apply


class MultilinearCall(BoundCall):
    """Any framework can execute it in three steps, and differentiate it through them.

    It joins each input into one flat array, `apply`s the maps, and splits the flat result.
    """

    def input_layouts(self) -> Sequence[Layout]:
        return [blocks.layout() for blocks in self.inputs]

    @abstractmethod
    def apply(self, flats: Sequence[Array], apply: Apply) -> Array: ...

    def apply_into(self, flats: Sequence[Array], apply: Apply, filling: Apply) -> None:
        """For a call with `out`. Its last map has to go through `filling`."""
        self.apply(flats, filling)

    @abstractmethod
    def output_layout(self) -> Layout: ...

    @property
    def element(self) -> Element:
        return Element.COMPLEX if self.least_dtype else Element.SAME

    def flat_output(self) -> Output:
        """What the flat result is split into. Unlike `outputs`, it needs sides that are numbers."""
        return Output.on(self.container, self.output_layout(), self.element)

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        return [self.flat_output()]
