"""Ways to lay an array out in memory. Each keeps the shape and the values."""

import numpy as np


def _spread(array):
    room = np.full([3 * side + 1 for side in array.shape], np.nan, array.dtype)
    view = room[(slice(1, None, 3),) * array.ndim]
    view[...] = array
    return view


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "sliced": _spread,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "last axis reversed": lambda array: _spread(array[..., ::-1].T).T[..., ::-1],
}
