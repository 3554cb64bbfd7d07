"""What the core asks of Python during a run. julia/src/bindings/python/caller.jl calls these."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays.layout import Layout
from .._arrays.library import DType, Library, Operand, Strided
from .._base.types import Array, Integers
from .containers import Blocks, Flat
from .description import Slot
from .shapes import Output

# From the widths that the core has decided, if any, to the outputs.
OutputRule: TypeAlias = Callable[[Integers | None], Sequence[Output]]


class DeviceHooks:
    """Serves the core's requests for workspace from the caller's library, and holds that memory."""

    def __init__(self, library: Library[Any], dtype: DType) -> None:
        self.library, self.dtype = library, dtype
        self.workspace: dict[int, Array] = {}
        self.errors: list[Array] = []  # of a truncation that does not wait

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
            self.errors = library.split(flat, Layout(np.zeros((count, 0), np.int64)))
        return library.addresses(self.errors[:1])[0]

    def warn(self, message: bytes) -> None:
        warnings.warn(message.decode(), RuntimeWarning, stacklevel=9)


class OutputHooks(DeviceHooks):
    """Also makes the outputs."""

    def __init__(
        self, library: Library[Any], dtype: DType, slots: Sequence[Slot], rule: OutputRule
    ) -> None:
        super().__init__(library, dtype)
        self.slots, self.rule = slots, rule
        self.made: list[Blocks] = []

    def outputs(self, widths: bytes) -> list[Operand]:
        library, operands = self.library, list[Operand]()
        outputs = self.rule(np.frombuffer(widths, np.int64) if widths else None)
        for slot, (container, shapes, element) in zip(self.slots, outputs, strict=True):
            arrays = library.empty(shapes, element.dtype(self.dtype))
            self.made.append(Blocks(container, arrays, slot.ndim))
            if isinstance(container, Flat):
                operands.append(library.flat_operand(arrays[0], container.layout))
            else:
                operands.append(Strided(0, library.addresses(arrays), shapes, []))
        return operands
