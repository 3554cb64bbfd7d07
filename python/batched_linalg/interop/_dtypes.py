"""Which dtypes the core computes in."""

import functools
from typing import Any


@functools.cache
def is_lapacks(dtype: Any) -> bool:
    """For a dtype of NumPy's or torch's."""
    return str(dtype).removeprefix("torch.") in ("float32", "float64", "complex64", "complex128")
