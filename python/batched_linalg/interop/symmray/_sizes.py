"""Which of symmray's steps have enough blocks for us. Each function takes the arguments of one."""

from typing import Any

import numpy as np

# With fewer of NumPy's blocks, symmray fuses as fast. The other steps count in units of that.
FEWEST_BLOCKS = 64


def _are_many(count: float, array: Any) -> bool:
    """Blocks of torch or JAX cost symmray several times as much."""
    if count >= FEWEST_BLOCKS or 4 * count < FEWEST_BLOCKS:
        return count >= FEWEST_BLOCKS
    return type(array.get_any_array()) is not np.ndarray


def fusing(self: Any, *_: Any, **__: Any) -> bool:
    return _are_many(self.num_blocks, self)


def pieces(array: Any, axis: int) -> float:
    """About how many blocks unfusing gives."""
    extents = array.indices[axis].subinfo.extents
    return float(array.num_blocks * sum(map(len, extents.values())) / max(len(extents), 1))


def unfusing(self: Any, axis: int, inplace: bool = False) -> bool:
    return _are_many(pieces(self, axis), self)


def signs(self: Any, *_: Any, **__: Any) -> bool:
    return bool(4 * self.num_blocks >= FEWEST_BLOCKS)


def scaling(self: Any, v: Any, axis: Any, *_: Any, **__: Any) -> bool:
    axes = len(axis) if isinstance(axis, tuple | list) else 1
    return _are_many(self.num_blocks * axes / 2.5, self)


def contraction(a: Any, b: Any, *_: Any, **__: Any) -> bool:
    """symmray's loop over matrices takes a fraction of the time of that over tensors."""
    weight = 0.5 if a.ndim <= 2 and b.ndim <= 2 else 2.5
    return _are_many(weight * (a.num_blocks + b.num_blocks), a)


def alignment(a: Any, b: Any, *_: Any, **__: Any) -> bool:
    return bool(a.num_blocks + b.num_blocks >= 16 * FEWEST_BLOCKS)
