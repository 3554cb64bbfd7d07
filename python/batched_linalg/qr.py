"""QR and LQ decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._derivatives import qr
from ._derivatives.formula import Derivative, Transposed
from ._dispatch import Operation, factorize
from ._types import Array, Factors, Key, Keywords, OnError
from .packed import Packed


class QRResult(NamedTuple, Generic[Factors]):
    """Each block is `Q @ R`."""

    Q: Factors
    R: Factors


class LQResult(NamedTuple, Generic[Factors]):
    """Each block is `L @ Q`."""

    L: Factors
    Q: Factors


QR_COMPACT = Operation("qr_compact", QRResult, Derivative("qr_compact", qr))
LQ_COMPACT = Operation("lq_compact", LQResult, Derivative("lq_compact", Transposed(qr)))
QR_FULL = Operation("qr_full", QRResult, Derivative("qr_full", qr))
LQ_FULL = Operation("lq_full", LQResult, Derivative("lq_full", Transposed(qr)))


@overload
def batched_qr_compact(blocks: Array, **keywords: Unpack[Keywords]) -> QRResult[Array]: ...
@overload
def batched_qr_compact(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> QRResult[dict[Key, Array]]: ...
@overload
def batched_qr_compact(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> QRResult[Packed[Array]]: ...
@overload
def batched_qr_compact(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> QRResult[list[Array]]: ...
@overload
def batched_qr_compact(blocks: object, **keywords: Unpack[Keywords]) -> QRResult[Any]: ...
def batched_qr_compact(
    blocks: Any,
    *,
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
    return factorize(blocks, out, QR_COMPACT, threads, driver, broadening, on_error, {})


@overload
def batched_lq_compact(blocks: Array, **keywords: Unpack[Keywords]) -> LQResult[Array]: ...
@overload
def batched_lq_compact(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> LQResult[dict[Key, Array]]: ...
@overload
def batched_lq_compact(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> LQResult[Packed[Array]]: ...
@overload
def batched_lq_compact(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> LQResult[list[Array]]: ...
@overload
def batched_lq_compact(blocks: object, **keywords: Unpack[Keywords]) -> LQResult[Any]: ...
def batched_lq_compact(
    blocks: Any,
    *,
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
    return factorize(blocks, out, LQ_COMPACT, threads, driver, broadening, on_error, {})


@overload
def batched_qr_full(blocks: Array, **keywords: Unpack[Keywords]) -> QRResult[Array]: ...
@overload
def batched_qr_full(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> QRResult[dict[Key, Array]]: ...
@overload
def batched_qr_full(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> QRResult[Packed[Array]]: ...
@overload
def batched_qr_full(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> QRResult[list[Array]]: ...
@overload
def batched_qr_full(blocks: object, **keywords: Unpack[Keywords]) -> QRResult[Any]: ...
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
    return factorize(blocks, out, QR_FULL, threads, driver, broadening, on_error, {})


@overload
def batched_lq_full(blocks: Array, **keywords: Unpack[Keywords]) -> LQResult[Array]: ...
@overload
def batched_lq_full(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> LQResult[dict[Key, Array]]: ...
@overload
def batched_lq_full(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> LQResult[Packed[Array]]: ...
@overload
def batched_lq_full(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> LQResult[list[Array]]: ...
@overload
def batched_lq_full(blocks: object, **keywords: Unpack[Keywords]) -> LQResult[Any]: ...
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
    return factorize(blocks, out, LQ_FULL, threads, driver, broadening, on_error, {})
