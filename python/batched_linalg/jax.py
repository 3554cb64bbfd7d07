"""The functions of `batched_linalg` for JAX's arrays, under `jit`, `grad`, `vmap` and the rest.

Containers and keywords are as there, with three differences: there is no `out`, truncations are
always `padded`, and `on_error` is "nan" by default. Keywords are constants of a compiled program.
"""

from collections.abc import Mapping
from typing import Any, Literal, Unpack

from . import eigh, polar, qr, svd
from ._call.thread_count import thread_count
from ._jax import calls
from ._types import EighCut, GaugeKeywords, Hermitian, HermitianGauge, Keywords, Rule, SVDCut
from .copies import Moves
from .packed import Packed, register_with
from .truncation import RanksResult

__all__ = [
    "Moves",
    "Packed",
    "batched_copy",
    "batched_eigh_full",
    "batched_eigh_trunc",
    "batched_eigh_vals",
    "batched_left_polar",
    "batched_lq_compact",
    "batched_lq_full",
    "batched_matmul",
    "batched_qr_compact",
    "batched_qr_full",
    "batched_right_polar",
    "batched_svd_compact",
    "batched_svd_full",
    "batched_svd_trunc",
    "batched_svd_vals",
    "batched_tensordot",
    "pack",
    "truncation_ranks",
]

register_with("jax.tree_util")


def _padded(keywords: Mapping[str, Any]) -> dict[str, Any]:
    if keywords.get("padded", True) is not True:
        raise ValueError("JAX needs shapes that do not depend on the data; leave padded out")
    return {**keywords, "padded": True}


def batched_svd_compact(blocks: Any, **keywords: Unpack[GaugeKeywords]) -> svd.SVDResult[Any]:
    """`U, S, Vh`, with min(m, n) vectors."""
    return calls.factorize(svd.SVD_COMPACT, blocks, keywords)


def batched_svd_full(blocks: Any, **keywords: Unpack[GaugeKeywords]) -> svd.SVDResult[Any]:
    """`U, S, Vh`, with square `U` and `Vh`."""
    return calls.factorize(svd.SVD_FULL, blocks, keywords)


def batched_svd_vals(blocks: Any, **keywords: Unpack[Keywords]) -> Any:
    """The singular values, descending."""
    return calls.factorize(svd.SVD_VALS, blocks, keywords)


def batched_svd_trunc(blocks: Any, **keywords: Unpack[SVDCut]) -> svd.TruncatedSVDResult[Any]:
    """`U, S, Vh, error`, with zeros in place of what the rule discards."""
    return calls.factorize(svd.SVD_TRUNC, blocks, _padded(keywords))


def batched_eigh_full(blocks: Any, **keywords: Unpack[HermitianGauge]) -> eigh.EighResult[Any]:
    """`D, V`, with `D` ascending."""
    return calls.factorize(eigh.EIGH_FULL, blocks, keywords)


def batched_eigh_vals(blocks: Any, **keywords: Unpack[Hermitian]) -> Any:
    """The eigenvalues, ascending."""
    return calls.factorize(eigh.EIGH_VALS, blocks, keywords)


def batched_eigh_trunc(blocks: Any, **keywords: Unpack[EighCut]) -> eigh.TruncatedEighResult[Any]:
    """`D, V, error`, by descending magnitude, with zeros in place of what the rule discards."""
    return calls.factorize(eigh.EIGH_TRUNC, blocks, _padded(keywords))


def batched_qr_compact(blocks: Any, **keywords: Unpack[Keywords]) -> qr.QRResult[Any]:
    """`Q, R`, with min(m, n) vectors."""
    return calls.factorize(qr.QR_COMPACT, blocks, keywords)


def batched_qr_full(blocks: Any, **keywords: Unpack[Keywords]) -> qr.QRResult[Any]:
    """`Q, R`, with a square `Q`."""
    return calls.factorize(qr.QR_FULL, blocks, keywords)


def batched_lq_compact(blocks: Any, **keywords: Unpack[Keywords]) -> qr.LQResult[Any]:
    """`L, Q`, with min(m, n) vectors."""
    return calls.factorize(qr.LQ_COMPACT, blocks, keywords)


def batched_lq_full(blocks: Any, **keywords: Unpack[Keywords]) -> qr.LQResult[Any]:
    """`L, Q`, with a square `Q`."""
    return calls.factorize(qr.LQ_FULL, blocks, keywords)


def batched_left_polar(blocks: Any, **keywords: Unpack[Keywords]) -> polar.LeftPolarResult[Any]:
    """`W, P`, where each block is `W @ P`."""
    return calls.factorize(polar.LEFT_POLAR, blocks, keywords)


def batched_right_polar(blocks: Any, **keywords: Unpack[Keywords]) -> polar.RightPolarResult[Any]:
    """`P, Wh`, where each block is `P @ Wh`."""
    return calls.factorize(polar.RIGHT_POLAR, blocks, keywords)


def truncation_ranks(spectra: Any, **rule: Unpack[Rule]) -> RanksResult[Any]:
    """`ranks, error`. The ranks are an array of integers, or for a mapping a dict of them."""
    return RanksResult._make(calls.rank(spectra, rule))


def batched_matmul(
    A: Any,
    B: Any,
    *,
    pairs: Any = None,
    transa: Literal["N", "T", "C"] = "N",
    transb: Literal["N", "T", "C"] = "N",
    scale: Any = None,
    threads: int | None = None,
) -> Any:
    """`C[i] = A[i] @ B[i]`, or the sums of products that `pairs` names."""
    return calls.multiply(A, B, pairs, (transa, transb), scale, thread_count(threads))


def batched_copy(
    source: Any,
    moves: Moves,
    *,
    size: int | None = None,
    conj: bool = False,
    threads: int | None = None,
) -> Any:
    """The flat array that is the sum of the `moves` from the flat array `source`."""
    return calls.copy(source, moves, size, conj, thread_count(threads))


def batched_tensordot(
    A: Mapping[Any, Any], B: Mapping[Any, Any], axes: Any, *, threads: int | None = None
) -> dict[tuple[Any, ...], Any]:
    """Contract two tensors that map tuples of labels, one per axis, to arrays."""
    return calls.contract(A, B, axes, thread_count(threads))


def pack(blocks: Any) -> Packed[Any]:
    """A copy of the blocks, back to back in one flat array."""
    return calls.pack(blocks)
