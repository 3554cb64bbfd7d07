"""QR and LQ decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import ArrayT, CommonKeywords, Factors, Key, OnError
from ._blocks.by_axes import ByAxes
from ._call.bind import Blockwise
from ._dispatch import dispatch
from ._formulas import qr
from ._formulas.formula import Derivative, Transposed
from .packed import Packed
from .tensors import BlockTensor


class QRResult(NamedTuple, Generic[Factors]):
    """Each block is `Q @ R`."""

    Q: Factors
    R: Factors


class LQResult(NamedTuple, Generic[Factors]):
    """Each block is `L @ Q`."""

    L: Factors
    Q: Factors


QR_COMPACT = ByAxes("qr_compact", QRResult, Derivative("qr_compact", qr))
LQ_COMPACT = ByAxes("lq_compact", LQResult, Derivative("lq_compact", Transposed(qr)))
QR_FULL = Blockwise("qr_full", QRResult, Derivative("qr_full", qr))
LQ_FULL = Blockwise("lq_full", LQResult, Derivative("lq_full", Transposed(qr)))


@overload
def batched_qr_compact(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[CommonKeywords]
) -> QRResult[BlockTensor[ArrayT]]: ...
@overload
def batched_qr_compact(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> QRResult[ArrayT]: ...
@overload
def batched_qr_compact(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[dict[Key, ArrayT]]: ...
@overload
def batched_qr_compact(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[Packed[ArrayT]]: ...
@overload
def batched_qr_compact(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[list[ArrayT]]: ...
@overload
def batched_qr_compact(blocks: object, **keywords: Unpack[CommonKeywords]) -> QRResult[Any]: ...
def batched_qr_compact(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> QRResult[Any]:
    """Factor each m×n block as `Q @ R`.

    With k = min(m, n), `Q` is m×k with orthonormal columns, and `R` is k×n and upper triangular,
    with a real diagonal ≥ 0. Containers and keywords are as in `batched_svd_compact`.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(QR_COMPACT, (blocks,), keywords, out)


@overload
def batched_lq_compact(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[CommonKeywords]
) -> LQResult[BlockTensor[ArrayT]]: ...
@overload
def batched_lq_compact(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> LQResult[ArrayT]: ...
@overload
def batched_lq_compact(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[dict[Key, ArrayT]]: ...
@overload
def batched_lq_compact(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[Packed[ArrayT]]: ...
@overload
def batched_lq_compact(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[list[ArrayT]]: ...
@overload
def batched_lq_compact(blocks: object, **keywords: Unpack[CommonKeywords]) -> LQResult[Any]: ...
def batched_lq_compact(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> LQResult[Any]:
    """Factor each m×n block as `L @ Q`.

    With k = min(m, n), `L` is m×k and lower triangular, with a real diagonal ≥ 0, and `Q` is k×n
    with orthonormal rows. Containers and keywords are as in `batched_svd_compact`.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(LQ_COMPACT, (blocks,), keywords, out)


@overload
def batched_qr_full(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> QRResult[ArrayT]: ...
@overload
def batched_qr_full(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[dict[Key, ArrayT]]: ...
@overload
def batched_qr_full(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[Packed[ArrayT]]: ...
@overload
def batched_qr_full(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> QRResult[list[ArrayT]]: ...
@overload
def batched_qr_full(blocks: object, **keywords: Unpack[CommonKeywords]) -> QRResult[Any]: ...
def batched_qr_full(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> QRResult[Any]:
    """Like `batched_qr_compact`, but `Q` is m×m and `R` is m×n."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(QR_FULL, (blocks,), keywords, out)


@overload
def batched_lq_full(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> LQResult[ArrayT]: ...
@overload
def batched_lq_full(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[dict[Key, ArrayT]]: ...
@overload
def batched_lq_full(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[Packed[ArrayT]]: ...
@overload
def batched_lq_full(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LQResult[list[ArrayT]]: ...
@overload
def batched_lq_full(blocks: object, **keywords: Unpack[CommonKeywords]) -> LQResult[Any]: ...
def batched_lq_full(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> LQResult[Any]:
    """Like `batched_lq_compact`, but `L` is m×n and `Q` is n×n."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(LQ_FULL, (blocks,), keywords, out)
