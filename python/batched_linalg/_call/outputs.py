"""The arrays that take a call's outputs."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.library import DType, Library, Operand, Shape, Strided
from .._layout import Layout
from .aliasing import first_overlap
from .containers import Container, Stacked
from .description import Description
from .failures import explain


def in_result_order(description: Description, out: Any) -> Any:
    """A named tuple goes by name. Outputs under other names take the places that are left."""
    names, given = [slot.name for slot in description.outputs], getattr(out, "_fields", ())
    if len(names) == 1 or len(given) != len(names):
        return out
    others = (getattr(out, name) for name in given if name not in names)
    return tuple(getattr(out, name) if name in given else next(others) for name in names)


def output_shapes(
    description: Description, items: list[Shape], widths: Sequence[int], stacks: bool
) -> list[list[Shape]]:
    """For each output, the shapes that go with the `items`. Only a truncation has `widths`."""
    if description.decides_ranks and not stacks and len(items) == 1:
        items = [items[0][-2:]] * len(widths)
    decided = (widths[:1] if stacks else widths) or None
    return [description.shapes(slot, items, decided) for slot in description.outputs]


@functools.lru_cache(maxsize=256)
def _stack_shapes(description: Description, stack: Shape, *width: int) -> list[list[Shape]]:
    return output_shapes(description, [stack], width, True)


class DeviceHooks:
    """Serves the core's requests for workspace from the caller's library, and holds that memory."""

    def __init__(self, library: Library, dtype: DType) -> None:
        self.library, self.dtype = library, dtype
        self.workspace: dict[int, Any] = {}
        self.errors: list[Any] = []  # of a truncation that does not wait

    def allocate(self, size: int) -> int:
        """The address of so many bytes on the device, or 0 if there is no room."""
        try:
            (buffer,) = self.library.empty([(-(-size // 8),)], DType.FLOAT64)
        except Exception as error:
            if self.library.is_out_of_memory(error):
                return 0
            raise
        (address,) = self.library.addresses([buffer])
        self.workspace[address] = buffer
        return address

    def free(self, address: int) -> None:
        del self.workspace[address]

    def load_solver(self, _: int) -> None:
        self.library.load_solver()

    def provide_errors(self, count: int) -> int:
        """The address of so many real numbers on the device."""
        library, dtype = self.library, self.dtype.real_type
        if count == 1:
            self.errors = library.empty([()], dtype)
        else:
            (flat,) = library.empty([(count,)], dtype)
            self.errors = library.views(flat, Layout(np.zeros((count, 0), np.int64)))
        return library.addresses(self.errors[:1])[0]

    def warn(self, message: bytes) -> None:
        warnings.warn(message.decode(), RuntimeWarning, stacklevel=6)


class OutputHooks(DeviceHooks):
    """Also makes or checks the outputs, as lists or stacks."""

    def __init__(
        self, library: Library, of: Description, dtype: DType, arrays: list[Any], stacks: bool
    ) -> None:
        super().__init__(library, dtype)
        self.description, self.stacks = of, stacks
        self.shapes: list[Shape] = [array.shape for array in arrays]
        self.factors: list[list[Any]] = []

    def take_given(self, out: Any, container: Container, converted: Sequence[Any]) -> None:
        """Check the user's `out`. `converted` holds the blocks of which the core sees copies."""
        slots = self.description.outputs
        if len(slots) > 1 and not (isinstance(out, tuple | list) and len(out) == len(slots)):
            raise ValueError(f"out must be a tuple of {len(slots)} containers, like the result")
        for slot, given in zip(slots, out if len(slots) > 1 else [out], strict=True):
            items = [given] if isinstance(container, Stacked) else container.per_block(given, "out")
            dtype, shapes = slot.dtype(self.dtype), self.description.shapes(slot, self.shapes)
            if not self._can_take(items, dtype, shapes):
                for position, (item, shape) in enumerate(zip(items, shapes, strict=True)):
                    if not self._can_take([item], dtype, [shape]):
                        raise ValueError(
                            f"out for {container.item_label(position)} must be a writable "
                            f"{dtype.name.lower()} array of shape {shape} ({self.library.name}, "
                            f"without gradients or lazy flags), not {describe(item)}"
                        )
            if converted and (position := first_overlap(self.library, converted, items)) >= 0:
                kind, message = explain("OUTPUT_OVERLAPS_INPUT", container.item_label(position))
                raise kind(message)
            self.factors.append(items)

    def _can_take(self, items: list[Any], dtype: DType, shapes: list[Shape]) -> bool:
        return self.library.are_writable(items, dtype) and [x.shape for x in items] == shapes

    def outputs(self, widths: bytes) -> list[Operand]:
        """One operand per output. A truncation gives `widths`, an int64 per block."""
        slots, operands = self.description.outputs, list[Operand]()
        if self.factors:
            pairs = zip(self.factors, slots, strict=True)
            return [self.library.operand(arrays, len(slot.letters)) for arrays, slot in pairs]
        decided = memoryview(widths).cast("q").tolist()
        if self.stacks and len(self.shapes) == 1:
            all_shapes = _stack_shapes(self.description, self.shapes[0], *decided[:1])
        else:
            all_shapes = output_shapes(self.description, self.shapes, decided, self.stacks)
        for slot, shapes in zip(slots, all_shapes, strict=True):
            self.factors.append(self.library.empty(shapes, slot.dtype(self.dtype)))
            operands.append(Strided(0, self.library.addresses(self.factors[-1]), shapes, []))
        return operands


def describe(item: Any) -> str:
    details = (f" of {x} {getattr(item, x)}" for x in ("dtype", "shape") if hasattr(item, x))
    return f"a {type(item).__name__}{','.join(details)}"


def check_out(library: Library, arrays: list[Any], dtype: DType, ndim: int, name: str) -> None:
    """Refuse an `out` whose arrays cannot take results. The core judges their shapes."""
    if not (library.are_writable(arrays, dtype) and {x.ndim for x in arrays} <= {ndim}):
        for position, item in enumerate(arrays):
            if not (library.are_writable([item], dtype) and item.ndim == ndim):
                raise ValueError(
                    f"{name.format(position)} must be a writable {ndim}-D {dtype.name.lower()} "
                    f"array ({library.name}, without gradients or lazy flags), not {describe(item)}"
                )


def refuse_out(out: Any) -> None:
    """For a call whose inputs carry derivatives."""
    if out is not None:
        raise ValueError("out cannot carry gradients; leave it out, or detach the blocks")
