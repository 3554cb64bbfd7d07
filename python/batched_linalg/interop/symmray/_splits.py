"""symmray's splits, and so quimb's, in one batch per array.

Every split ends in `_split_abelian`, which takes the function `fn` that factors one block. The
adapter factors all blocks beforehand and passes an `fn` that looks them up. Charges, fermionic
phases and the truncation remain symmray's work.
"""

from collections.abc import Callable, Hashable
from typing import Any

import autoray
import numpy as np
from symmray.linalg_common import Absorb

from ...svd import batched_svd_compact, batched_svd_trunc
from .._noise import all_with_noise
from ..hooks import DeclinedError
from ._blocks import functions_for
from ._ties import rounding, with_exact_ties, with_lapacks_zeros

_Options = dict[str, Any]
_Split = tuple[Any, Any, Any]

# By symmray's code for `absorb`: the powers of s that go into the left and the right factor, or
# None for a factor that is not returned.
_POWERS: dict[int | None, tuple[float | None, float | None]] = {
    None: (0, 0), 2: (None, None), 0: (0.5, 0.5), -1: (1, 0), 1: (0, 1),
    10: (0, None), -10: (1, None), -12: (0.5, None), -11: (None, 0), 11: (None, 1), 12: (None, 0.5),
}  # fmt: skip
_QR_CODES, _LQ_CODES = (1, 10, 11), (-1, -10, -11)

_KNOWN_OPTIONS = frozenset(
    ("method", "absorb", "charge_side", "cutoff", "cutoff_mode", "max_bond", "max_bond_mode",
     "renorm", "positive", "stabilized", "use_abs")
)  # fmt: skip


def split(
    layout: str, own_split: Callable[..., Any], threads: int | None, self: Any, **options: Any
) -> Any:
    if (given := options.pop("fn", None)) not in (None, svd_by_lapack):
        # A truncation calls `_split_abelian` again, with our function.
        raise DeclinedError(*() if isinstance(given, _LookUp) else ["other options"])
    is_known = self.ndim == 2 and options.keys() <= _KNOWN_OPTIONS
    if not is_known or (method := _method(options, Absorb.parse(options["absorb"]))) is None:
        raise DeclinedError("other options")
    blocks = [self.blocks] if layout == "flat" else list(self.get_all_blocks())
    functions, is_numpy = functions_for(blocks), type(blocks[0]) is np.ndarray
    if layout == "packed" and not is_numpy:
        raise DeclinedError("other arrays or dtypes")
    if layout == "flat":
        splits = [_factor(method, functions, blocks[0], options, threads)]
    else:
        splits = list(zip(*_factor(method, functions, blocks, options, threads), strict=True))
        if method not in ("qr", "lq") and _cuts_by_count(options):
            if is_numpy:
                splits = with_lapacks_zeros(method, splits, blocks, options["max_bond"])
            elif not functions.pack([x[method == "svd"] for x in splits]).data.all():
                raise DeclinedError("values of zero, which tie")
    return own_split(self, fn=_LookUp(method, blocks, splits), **options)


def svd_by_lapack(block: Any, absorb: Any, max_bond: int = -1, **_: Any) -> _Split:
    """For the trial."""
    return _finish("svd", np.linalg.svd(block, False), Absorb.parse(absorb), max_bond)


class _LookUp:
    """Stands for the function that factors one block."""

    def __init__(self, method: str, blocks: list[Any], splits: list[Any]) -> None:
        self._method, self._by_block = (
            method,
            dict(zip(map(_identity, blocks), splits, strict=True)),
        )

    def __call__(self, block: Any, absorb: Any, max_bond: int = -1, **_: Any) -> _Split:
        factors = self._by_block[_identity(block)]
        return _finish(self._method, factors, Absorb.parse(absorb), max_bond)


def _identity(block: Any) -> Hashable:
    """Packed arrays make a new view of a block each time, so `id` will not do for NumPy's."""
    if type(block) is not np.ndarray:
        return id(block)
    return block.__array_interface__["data"], block.shape, block.strides


def _method(options: _Options, absorb: int | None) -> str | None:
    """Which factorization is meant, or None if it is not one of ours."""
    name: str | None = options.get("method")
    if name == "eigh" and options.get("positive"):
        return "positive eigh"
    if name in ("qr", "lq"):
        return "qr" if absorb in _QR_CODES else "lq" if absorb in _LQ_CODES else None
    return name if name in ("svd", "eigh") else None


def _factor(
    method: str, functions: Any, blocks: Any, options: _Options, threads: int | None
) -> Any:
    """`blocks` is a list or a stack, and so is each factor."""
    if method == "qr":
        return functions.batched_qr_compact(blocks, threads=threads)
    if method == "lq":
        return functions.batched_lq_compact(blocks, threads=threads)
    if method != "svd":
        return functions.batched_eigh_full(blocks, UPLO="L", threads=threads)
    if type(blocks[0] if isinstance(blocks, list) else blocks) is not np.ndarray:
        return functions.batched_svd_compact(blocks, threads=threads)
    if isinstance(blocks, list) and _may_cut_early(options):
        U, S, Vh = _svd_cut_early(blocks, options["max_bond"], threads)
    else:
        U, S, Vh = batched_svd_compact(blocks, threads=threads)
    if isinstance(blocks, list):
        return U, all_with_noise(with_exact_ties(S, blocks), blocks, has_vectors=True), Vh
    return U, np.stack(all_with_noise([*S], [*blocks], has_vectors=True)), Vh


def _cuts_by_count(options: _Options) -> bool:
    """Whether `max_bond` alone decides, over all sectors."""
    return (
        (options.get("max_bond") or -1) > 0
        and options.get("max_bond_mode", "global") == "global"
        and options.get("cutoff", 0) <= 0
    )


def _may_cut_early(options: _Options) -> bool:
    """Whether the values beyond `max_bond` have no say in symmray's truncation."""
    cumulative = options.get("cutoff_mode", "rel") not in (1, 2, "abs", "rel")
    return (
        (options.get("max_bond") or -1) > 0
        and options.get("max_bond_mode", "global") == "global"
        and not (cumulative and options.get("cutoff", 0) > 0)
    )


def _svd_cut_early(blocks: list[Any], max_bond: int, threads: int | None) -> _Split:
    """Only the vectors that symmray may keep. It keeps all values that tie with the last."""
    tolerance = rounding(blocks[0].dtype)
    U, S, Vh, _ = batched_svd_trunc(
        blocks, maxrank=max_bond, multiplet_tol=tolerance, multiplet="grow", threads=threads
    )
    # symmray cannot hold an empty sector. It gets a zero, which lies below its cut.
    for i, block in enumerate(blocks):
        if len(S[i]) == 0:
            U[i], Vh[i] = np.zeros_like(block[:, :1]), np.zeros_like(block[:1])
            S[i] = np.zeros(1, S[i].dtype)
    return U, S, Vh


def _finish(method: str, factors: tuple[Any, ...], absorb: int | None, max_bond: int) -> _Split:
    """One block's factors, or one stack's, as `quimb.tensor.decomp.array_split` returns them."""
    left, right = _POWERS[absorb]
    if method in ("qr", "lq"):
        return None if left is None else factors[0], None, None if right is None else factors[1]
    U, s, Vh = factors if method == "svd" else _as_svd(factors, method == "positive eigh")
    if 0 < max_bond < s.shape[-1]:
        U, s, Vh = U[..., :max_bond], s[..., :max_bond], Vh[..., :max_bond, :]
    if method == "positive eigh" and 0.5 in (left, right):
        s = s.clip(0)
    return (
        None if left is None else U * s[..., None, :] ** left if left else U,
        s if absorb in (None, 2) else None,
        None if right is None else Vh * s[..., :, None] ** right if right else Vh,
    )


def _as_svd(eigenpairs: tuple[Any, ...], positive: bool) -> _Split:
    (D, V), xp = eigenpairs, autoray.get_namespace(eigenpairs[1])
    keys = -D if positive else -abs(D)
    order = (
        xp.argsort(keys, kind="stable") if type(D) is np.ndarray else xp.argsort(keys, stable=True)
    )
    V = xp.take_along_axis(V, order[..., None, :], -1)
    return V, xp.take_along_axis(D, order, -1), xp.conj(V.swapaxes(-1, -2))
