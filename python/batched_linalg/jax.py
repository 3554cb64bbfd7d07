"""The functions of `batched_linalg` for JAX's arrays, under `jit`, `grad`, `vmap` and the rest.

Containers and keywords are as there, with three differences: there is no `out`, truncations are
always `padded`, and `on_error` is "nan" by default. Keywords are constants of a compiled program.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack

import jax

from . import (
    copies,
    eig,
    eigh,
    einsum,
    polar,
    product_svd,
    products,
    qr,
    solve,
    svd,
    tensordot,
    truncation,
)
from ._arrays.numpy import NUMPY
from ._base.pytrees import JAX_TREES, register_with
from ._base.signatures import (
    CommonKeywords,
    EighCut,
    GaugeKeywords,
    Hermitian,
    HermitianGauge,
    Rule,
    SVDCut,
)
from ._call.bind import Blockwise, GivenKeywords, Inputs, Operation, Result
from ._call.thread_count import thread_count
from ._jax.calls import evaluate
from ._jax.inputs import common_dtype
from .copies import Moves
from .packed import Packed
from .tensors import BlockTensor

__all__ = [
    "BlockTensor",
    "Contraction",
    "Moves",
    "Packed",
    "batched_copy",
    "batched_eig_full",
    "batched_eig_vals",
    "batched_eigh_full",
    "batched_eigh_trunc",
    "batched_eigh_vals",
    "batched_einsum",
    "batched_left_polar",
    "batched_lq_compact",
    "batched_lq_full",
    "batched_matmul",
    "batched_product_svd_trunc",
    "batched_qr_compact",
    "batched_qr_full",
    "batched_right_polar",
    "batched_solve",
    "batched_svd_compact",
    "batched_svd_full",
    "batched_svd_trunc",
    "batched_svd_vals",
    "batched_tensordot",
    "pack",
    "truncation_ranks",
    "unpack",
]

register_with(JAX_TREES)


def _blockwise(operation: Blockwise[Result], keywords: Mapping[str, Any], *inputs: Any) -> Result:
    return evaluate(operation, inputs, _with_defaults(keywords, operation.description.truncates))


def _with_defaults(keywords: Mapping[str, Any], truncates: bool) -> GivenKeywords:
    defaults = {"on_error": "nan", **({"padded": True} if truncates else {})}
    if keywords.get("padded", True) is not True:
        raise ValueError("JAX needs shapes that do not depend on the data; leave padded out")
    return {**defaults, **keywords}


def batched_svd_compact(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[GaugeKeywords]
) -> svd.SVDResult[Any]:
    """`U, S, Vh`, with min(m, n) vectors."""
    return _blockwise(svd.SVD_COMPACT, {"axes": axes, **keywords}, blocks)


def batched_svd_full(blocks: Any, **keywords: Unpack[GaugeKeywords]) -> svd.SVDResult[Any]:
    """`U, S, Vh`, with square `U` and `Vh`."""
    return _blockwise(svd.SVD_FULL, keywords, blocks)


def batched_svd_vals(blocks: Any, *, axes: Any = None, **keywords: Unpack[CommonKeywords]) -> Any:
    """The singular values, descending."""
    return _blockwise(svd.SVD_VALS, {"axes": axes, **keywords}, blocks)


def batched_svd_trunc(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[SVDCut]
) -> svd.TruncatedSVDResult[Any]:
    """`U, S, Vh, error`, with zeros in place of what the rule discards."""
    return _blockwise(svd.SVD_TRUNC, {"axes": axes, **keywords}, blocks)


def batched_product_svd_trunc(
    factors: Iterable[Any], *, trans: str | None = None, **keywords: Unpack[SVDCut]
) -> svd.TruncatedSVDResult[Any]:
    """`batched_svd_trunc` of the product of the factors."""
    given = _with_defaults({"trans": trans, **keywords}, truncates=True)
    inputs = product_svd.as_inputs(factors)
    result: svd.TruncatedSVDResult[Any] = evaluate(product_svd.PRODUCT_SVD_TRUNC, inputs, given)
    return result


def batched_eig_full(blocks: Any, **keywords: Unpack[GaugeKeywords]) -> eig.EigResult[Any]:
    """`D, V`, both complex, with `D` descending in magnitude."""
    return _blockwise(eig.EIG_FULL, keywords, blocks)


def batched_eig_vals(blocks: Any, **keywords: Unpack[CommonKeywords]) -> Any:
    """The complex eigenvalues, descending in magnitude."""
    return _blockwise(eig.EIG_VALS, keywords, blocks)


def batched_eigh_full(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[HermitianGauge]
) -> eigh.EighResult[Any]:
    """`D, V`, with `D` ascending."""
    return _blockwise(eigh.EIGH_FULL, {"axes": axes, **keywords}, blocks)


def batched_eigh_vals(blocks: Any, *, axes: Any = None, **keywords: Unpack[Hermitian]) -> Any:
    """The eigenvalues, ascending."""
    return _blockwise(eigh.EIGH_VALS, {"axes": axes, **keywords}, blocks)


def batched_eigh_trunc(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[EighCut]
) -> eigh.TruncatedEighResult[Any]:
    """`D, V, error`, by descending magnitude, with zeros in place of what the rule discards."""
    return _blockwise(eigh.EIGH_TRUNC, {"axes": axes, **keywords}, blocks)


def batched_qr_compact(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[CommonKeywords]
) -> qr.QRResult[Any]:
    """`Q, R`, with min(m, n) vectors."""
    return _blockwise(qr.QR_COMPACT, {"axes": axes, **keywords}, blocks)


def batched_qr_full(blocks: Any, **keywords: Unpack[CommonKeywords]) -> qr.QRResult[Any]:
    """`Q, R`, with a square `Q`."""
    return _blockwise(qr.QR_FULL, keywords, blocks)


def batched_lq_compact(
    blocks: Any, *, axes: Any = None, **keywords: Unpack[CommonKeywords]
) -> qr.LQResult[Any]:
    """`L, Q`, with min(m, n) vectors."""
    return _blockwise(qr.LQ_COMPACT, {"axes": axes, **keywords}, blocks)


def batched_lq_full(blocks: Any, **keywords: Unpack[CommonKeywords]) -> qr.LQResult[Any]:
    """`L, Q`, with a square `Q`."""
    return _blockwise(qr.LQ_FULL, keywords, blocks)


def batched_left_polar(
    blocks: Any, **keywords: Unpack[CommonKeywords]
) -> polar.LeftPolarResult[Any]:
    """`W, P`, where each block is `W @ P`."""
    return _blockwise(polar.LEFT_POLAR, keywords, blocks)


def batched_right_polar(
    blocks: Any, **keywords: Unpack[CommonKeywords]
) -> polar.RightPolarResult[Any]:
    """`P, Wh`, where each block is `P @ Wh`."""
    return _blockwise(polar.RIGHT_POLAR, keywords, blocks)


def batched_solve(A: Any, B: Any, **keywords: Unpack[CommonKeywords]) -> Any:
    """`X`, with `A[i] @ X[i] == B[i]`."""
    return _blockwise(solve.SOLVE, keywords, A, B)


def truncation_ranks(spectra: Any, **rule: Unpack[Rule]) -> truncation.RanksResult[Any]:
    """`ranks, error`. The ranks are an array of integers, or for a mapping a dict of them."""
    return evaluate(truncation.TRUNCATION_RANKS, (spectra,), rule)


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
    keywords = {
        "pairs": pairs,
        "transa": transa,
        "transb": transb,
        "scale": scale,
        "threads": threads,
    }
    return evaluate(products.MATMUL, (A, B), keywords)


def batched_copy(
    source: Any,
    moves: Moves,
    *,
    size: int | None = None,
    conj: bool = False,
    threads: int | None = None,
) -> Any:
    """The flat array that is the sum of the `moves` from the flat array `source`."""
    keywords = {"moves": moves, "size": size, "conj": conj, "threads": threads}
    return evaluate(copies.COPY, (source,), keywords)


def batched_tensordot(
    A: Mapping[Any, Any], B: Mapping[Any, Any], axes: Any, *, threads: int | None = None
) -> Any:
    """Contract two tensors that map tuples of labels, one per axis, to arrays."""
    return evaluate(tensordot.TENSORDOT, (A, B), {"axes": axes, "threads": threads})


def batched_einsum(
    subscripts: str, *operands: Mapping[Any, Any], optimize: Any = None, threads: int | None = None
) -> Any:
    """Contract a network of tensors, each a `BlockTensor` or a mapping as that takes."""
    keywords = {"subscripts": subscripts, "optimize": optimize, "threads": threads}
    return evaluate(einsum.EINSUM, operands, keywords)


class Contraction(einsum.Contraction):
    """One plan of `batched_einsum`, which is called with the operands that are not constants."""

    @staticmethod
    def _evaluate(
        operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords, out: object = None
    ) -> Result:
        if out is not None:
            raise TypeError("JAX's arrays cannot be filled; use the result in place of out")
        return evaluate(operation, inputs, keywords)

    def _constant(self, tensor: Any, position: int) -> Any:
        with jax.ensure_compile_time_eval():
            return self._copy(tensor)

    def _prepare(self, tensors: list[Any]) -> None:
        """XLA's handler makes the plans, so this one only tells their cost."""
        self._library, wiring = NUMPY, self._network.contracting.wiring
        self._dtype = common_dtype([tensor.data.dtype for tensor in tensors])
        self._summary = wiring.summarize("contract", self._dtype, thread_count(None))


def pack(blocks: Any) -> Packed[Any]:
    """A copy of the blocks, back to back in one flat array."""
    return evaluate(copies.PACK, (blocks if isinstance(blocks, Mapping) else list(blocks),), {})


def unpack(packed: Packed[Any]) -> list[Any]:
    """The blocks as arrays, by one operation."""
    return evaluate(copies.UNPACK, (packed,), {})
