"""Between the tensors of a container and one flat tensor, by operations that torch can follow."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._arrays import library_of
from .._arrays.layout import Layout, expand_ranges
from .._arrays.torch import is_tracing
from .._base.types import Shape
from .._call.containers import Blocks, Container, Flat

OptionalTensors: TypeAlias = Sequence[Tensor | None]  # `None` stands for zeros


class Holder(NamedTuple):
    """One operand's container, and where its blocks lie once they are joined."""

    container: Container
    layout: Layout

    @property
    def shapes(self) -> list[Shape]:
        """Those of its tensors."""
        return self.container.arranged(self.layout)[1]

    def join(self, tensors: OptionalTensors) -> Tensor | None:
        """It may be a view."""
        given = [tensor for tensor in tensors if tensor is not None]
        if len(tensors) == 1 or not given:
            return given[0].reshape(-1) if given else None
        if len(given) < len(tensors):
            zeros = functools.cache(given[0].new_zeros)
            pairs = zip(tensors, self.layout.sizes.tolist(), strict=True)
            given = [zeros(size) if tensor is None else tensor for tensor, size in pairs]
        flat: Tensor = library_of(given[0]).concatenate(given)
        return flat

    def split(self, flat: Tensor) -> list[Tensor]:
        """Copies, each of which may be changed in place."""
        if self.container.has_array_per_block:
            return library_of(flat).split(flat.clone(), self.layout)
        return [flat.reshape(self.shapes[0]).clone()]

    def views(self, flat: Tensor) -> list[Tensor]:
        """Of a new flat tensor, which nothing else holds."""
        if not self.container.has_array_per_block:
            return [flat.reshape(self.shapes[0])]
        library = library_of(flat)
        if flat.is_cpu and are_unwatched([flat]):  # Through NumPy that takes half the time.
            return library.split(flat.resolve_conj().resolve_neg(), self.layout)
        return library.views(flat, self.layout)


def are_unwatched(tensors: list[Tensor]) -> bool:
    """Whether their memory may be read, because nothing follows what is done with them."""
    library = library_of(tensors[0])
    return (
        not library.needs_derivatives(tensors)
        and not is_tracing()
        and set(map(type, tensors)) == {Tensor}
        and {tensor.layout for tensor in tensors} == {torch.strided}
        and library.own_their_memory(tensors)
    )


def without_gaps(blocks: Blocks) -> Blocks:
    """The same blocks. Those of a flat tensor then lie back to back, and fill it."""
    if not isinstance(blocks.container, Flat):
        return blocks
    layout, (flat,) = blocks.container.layout, blocks.arrays
    assert isinstance(flat, Tensor)
    if not layout.is_back_to_back:
        _, entries = expand_ranges(layout.offsets, layout.sizes)
        flat = flat.index_select(0, torch.from_numpy(entries).to(flat.device))
    elif flat.shape[0] > layout.reach:
        flat = flat.narrow(0, 0, layout.reach)
    return blocks._replace(container=Flat(layout.densely()), arrays=[flat])
