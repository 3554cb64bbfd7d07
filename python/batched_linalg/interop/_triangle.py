"""eigh as the host libraries know it from LAPACK, which reads one triangle and refuses nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import NotHermitianError


def eigh_of_triangle(
    eigh: Callable[..., Any], blocks: Any, *, lower: bool = True, xp: Any = np, **keywords: Any
) -> Any:
    """`eigh(blocks)`, for a list or a stack of the library `xp`. Copies only after a refusal."""

    def mirrored(block: Any) -> Any:
        strict = xp.tril(block, -1) if lower else xp.triu(block, 1)
        return strict + strict.conj().swapaxes(-1, -2) + xp.tril(xp.triu(block.real))

    try:
        return eigh(blocks, **keywords)
    except NotHermitianError:
        hermitian = list(map(mirrored, blocks)) if isinstance(blocks, list) else mirrored(blocks)
    return eigh(hermitian, **keywords)
