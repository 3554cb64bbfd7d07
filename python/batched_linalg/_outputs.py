"""The factors of each operation, and the arrays that take them."""

import warnings
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from ._aliasing import first_overlap
from ._arrays.library import Library, Shape
from ._blocks import Container, Stacked
from ._failures import OVERLAPS_INPUT
from ._protocol import DType, Operand, Operation


class Factor(Enum):
    """Every operation writes a block as left @ diag(values) @ right, or a part of that."""

    LEFT = auto()
    VALUES = auto()
    RIGHT = auto()

    @property
    def ndim(self) -> int:
        return 1 if self is Factor.VALUES else 2

    def dtype(self, of_blocks: DType) -> DType:
        return of_blocks.real_type if self is Factor.VALUES else of_blocks


_SVD = (Factor.LEFT, Factor.VALUES, Factor.RIGHT)
_EIGH = (Factor.VALUES, Factor.LEFT)
_QR = (Factor.LEFT, Factor.RIGHT)
_VALS = (Factor.VALUES,)

# By operation, in the order in which its function returns them.
FACTORS = (_SVD, _SVD, _VALS, _SVD, _EIGH, _VALS, _EIGH, _QR, _QR)
TRUNCATING = (Operation.SVD_TRUNC, Operation.EIGH_TRUNC)


_SVD_NAMES = ("U", "S", "Vh")
_FIELDS = {
    Operation.SVD_COMPACT: _SVD_NAMES,
    Operation.SVD_FULL: _SVD_NAMES,
    Operation.EIGH_FULL: ("D", "V"),
    Operation.QR_COMPACT: ("Q", "R"),
    Operation.LQ_COMPACT: ("L", "Q"),
}


def in_result_order(operation: Operation, out: Any) -> Any:
    """A named tuple goes by name. Outputs under other names take the places that are left."""
    names, given = _FIELDS.get(operation, ()), getattr(out, "_fields", ())
    if not names or len(given) != len(names) or given == names:
        return out
    others = (getattr(out, name) for name in given if name not in names)
    return tuple(getattr(out, name) if name in given else next(others) for name in names)


def factor_shapes(
    operation: Operation, factor: Factor, shapes: Sequence[Shape], ranks: Sequence[int] | None
) -> list[Shape]:
    """The factor's shape for each block or stack. A truncation has taken its stack apart."""
    if not shapes:
        return []
    # By whole columns, so that the loops over the blocks run in C.
    *batch_axes, rows, cols = zip(*shapes, strict=True)
    if ranks is None:
        if operation == Operation.SVD_FULL and factor is not Factor.VALUES:
            ranks = rows if factor is Factor.LEFT else cols
        else:
            ranks = [m if m < n else n for m, n in zip(rows, cols, strict=True)]
    sides = {Factor.LEFT: (rows, ranks), Factor.VALUES: (ranks,), Factor.RIGHT: (ranks, cols)}
    return list(zip(*batch_axes, *sides[factor], strict=True))


class OutputHooks:
    """Serves the core's requests for memory from the caller's library, and holds that memory."""

    def __init__(self, library: Library, operation: Operation, dtype: DType, arrays: list[Any]):
        self.library, self.operation, self.dtype = library, operation, dtype
        self.shapes: list[Shape] = [array.shape for array in arrays]
        self.factors: list[list[Any]] = []
        self.workspace: dict[int, Any] = {}

    def take_given(self, out: Any, container: Container, converted: Sequence[Any]) -> None:
        """Check the user's `out`. `converted` holds the blocks of which the core sees copies."""
        factors = FACTORS[self.operation]
        if len(factors) > 1 and not (isinstance(out, tuple | list) and len(out) == len(factors)):
            raise ValueError(f"out must be a tuple of {len(factors)} containers, like the result")
        for factor, given in zip(factors, out if len(factors) > 1 else [out], strict=True):
            items = [given] if isinstance(container, Stacked) else container.per_block(given, "out")
            dtype = factor.dtype(self.dtype)
            shapes = factor_shapes(self.operation, factor, self.shapes, None)
            if not self._can_take(items, dtype, shapes):
                for position, (item, shape) in enumerate(zip(items, shapes, strict=True)):
                    if not self._can_take([item], dtype, [shape]):
                        raise ValueError(
                            f"out for {container.item_label(position)} must be a writable "
                            f"{dtype.name.lower()} array of shape {shape} ({self.library.name}, "
                            f"without gradients or lazy flags), not {_describe(item)}"
                        )
            if converted and (position := first_overlap(self.library, converted, items)) >= 0:
                raise ValueError(OVERLAPS_INPUT.format(container.item_label(position)))
            self.factors.append(items)

    def _can_take(self, items: list[Any], dtype: DType, shapes: list[Shape]) -> bool:
        return self.library.are_writable(items, dtype) and [x.shape for x in items] == shapes

    def outputs(self, ranks: bytes) -> list[Operand]:
        factors = FACTORS[self.operation]
        if self.factors:
            pairs = zip(self.factors, factors, strict=True)
            return [self.library.operand(arrays, factor.ndim) for arrays, factor in pairs]
        blocks, kept, operands = self.shapes, None, []
        if self.operation in TRUNCATING:
            kept = memoryview(ranks).cast("q").tolist()
            blocks = [blocks[0][-2:]] * len(kept) if len(blocks) == 1 else blocks
        for factor in factors:
            shapes = factor_shapes(self.operation, factor, blocks, kept)
            self.factors.append(self.library.empty(shapes, factor.dtype(self.dtype)))
            operands.append(self.library.new_operand(self.factors[-1], shapes))
        return operands

    def allocate(self, size: int) -> int:
        try:
            (buffer,) = self.library.empty([(-(-size // 8),)], DType.FLOAT64)
        except Exception as error:
            if self.library.is_out_of_memory(error):
                return 0
            raise
        address = self.library.address(buffer)
        self.workspace[address] = buffer
        return address

    def free(self, address: int) -> None:
        del self.workspace[address]

    def warn(self, message: bytes) -> None:
        warnings.warn(message.decode(), RuntimeWarning, stacklevel=5)


def _describe(item: Any) -> str:
    details = (
        f" of {name} {getattr(item, name)}" for name in ("dtype", "shape") if hasattr(item, name)
    )
    return f"a {type(item).__name__}{','.join(details)}"
