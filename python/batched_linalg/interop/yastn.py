"""A back end for YASTN that factors all blocks of a tensor in one call.

YASTN holds a tensor in one flat array. Each row of `meta` gives, for one block, the (start, stop)
and the shape of the input and of each factor; a vector has no shape.
"""

import importlib
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from .. import batched_eigh_full, batched_qr_compact, batched_svd_compact, batched_svd_vals
from ._hooks import Release

__all__ = ["backend"]

_RELEASE = Release("YASTN", "1.6", "install YASTN 1.6")

# Columns of `meta`: the bounds of a factor, and its shape or None.
_Columns = tuple[int, int | None]


def backend(base: str = "np", *, threads: int | None = None) -> ModuleType:
    """YASTN's back end `base`, "np" or "torch", with batched `svd`, `svdvals`, `eigh` and `qr`.

    Pass it to `yastn.make_config(backend=...)`. YASTN's own modules are not changed.

    Raises:
        SetupError: This version of YASTN is unknown to the adapter.
    """
    if base not in ("np", "torch"):
        raise ValueError(f"base must be 'np' or 'torch', not {base!r}")
    version = getattr(importlib.import_module("yastn"), "__version__", "")
    if version[:1].isdigit():  # A plain checkout has no number, and is judged by its hooks.
        _RELEASE.check_version(version)
    own = importlib.import_module(f"yastn.backend.backend_{base}")
    for name in ("svd", "svdvals", "eigh", "qr"):
        _RELEASE.hook(own, name, "data meta")
    return _extended(own, base, threads)


@cache  # YASTN compares configurations, and keys its caches by them.
def _extended(own: ModuleType, base: str, threads: int | None) -> ModuleType:
    xp = np if base == "np" else importlib.import_module("torch")
    factor = partial(_factor, xp, threads)

    def svd(data: Any, meta: Any, sizes: Any, ad_decomp_reg: float = 1e-12, **_: Any) -> Any:
        function = partial(batched_svd_compact, broadening=ad_decomp_reg)
        return factor(function, data, meta, 7, [(2, 3), (4, None), (5, 6)], sizes)

    def svdvals(data: Any, meta: Any, sizeS: int, **_: Any) -> Any:
        return factor(_svd_vals, data, meta, 7, [(4, None)], [sizeS])[0]

    def eigh(data: Any, meta: Any = None, sizes: Any = (1, 1), **options: Any) -> Any:
        if meta is None or options:  # One dense matrix, or an order of YASTN's own.
            return own.eigh(data, meta, sizes, **options)
        function = partial(batched_eigh_full, UPLO="L")
        return factor(function, data, meta, 5, [(4, None), (2, 3)], sizes)

    def qr(data: Any, meta: Any, sizes: Any) -> Any:
        return factor(batched_qr_compact, data, meta, 6, [(2, 3), (4, 5)], sizes)

    module = ModuleType(f"{__name__}.backend_{base}", own.__doc__)
    vars(module).update({name: item for name, item in vars(own).items() if name[:2] != "__"})
    vars(module).update(svd=svd, svdvals=svdvals, eigh=eigh, qr=qr)
    return module


def _svd_vals(blocks: list[Any], threads: int | None, out: Any = None) -> tuple[Any]:
    return (batched_svd_vals(blocks, threads=threads, out=out and out[0]),)


def _factor(
    xp: Any,
    threads: int | None,
    function: Callable[..., Any],
    data: Any,
    meta: Any,
    width: int,
    factors: list[_Columns],
    sizes: Sequence[int],
) -> tuple[Any, ...]:
    """The flat array of each factor."""
    if not all(len(row) == width and row[0][1] - row[0][0] == math.prod(row[1]) for row in meta):
        raise _RELEASE.refusal("`meta` describes the blocks in another way")
    blocks = _views(data, meta, (0, 1))
    likes = [data.real if shape is None else data for _, shape in factors]
    if xp is not np:
        # Autograd cannot follow `out`.
        return tuple(
            xp.cat([like.new_empty(0), *_in_storage_order(parts, meta, bounds)])
            for like, parts, (bounds, _) in zip(
                likes, function(blocks, threads=threads), factors, strict=True
            )
        )
    flat = tuple(np.empty(size, like.dtype) for size, like in zip(sizes, likes, strict=True))
    out = tuple(_views(array, meta, columns) for array, columns in zip(flat, factors, strict=True))
    function(blocks, threads=threads, out=out)
    return flat


def _views(flat: Any, meta: Any, columns: _Columns) -> list[Any]:
    bounds, shape = columns
    return [flat[slice(*row[bounds])].reshape(-1 if shape is None else row[shape]) for row in meta]


def _in_storage_order(parts: list[Any], meta: Any, bounds: int) -> list[Any]:
    order = sorted(range(len(meta)), key=lambda block: meta[block][bounds])
    return [parts[block].reshape(-1) for block in order]
