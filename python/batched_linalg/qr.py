"""QR and LQ decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._call import factorize
from ._protocol import Operation
from ._types import Array, Factors, Key, Keywords, OnError


class QRResult(NamedTuple, Generic[Factors]):
    """Each block is `Q @ R`."""

    Q: Factors
    R: Factors


class LQResult(NamedTuple, Generic[Factors]):
    """Each block is `L @ Q`."""

    L: Factors
    Q: Factors


@overload
def batched_qr_compact(blocks: Array, **keywords: Unpack[Keywords]) -> QRResult[Array]: ...
@overload
def batched_qr_compact(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> QRResult[dict[Key, Array]]: ...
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
    return QRResult._make(
        factorize(Operation.QR_COMPACT, blocks, driver, threads, broadening, on_error, out=out)
    )


@overload
def batched_lq_compact(blocks: Array, **keywords: Unpack[Keywords]) -> LQResult[Array]: ...
@overload
def batched_lq_compact(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> LQResult[dict[Key, Array]]: ...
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
    return LQResult._make(
        factorize(Operation.LQ_COMPACT, blocks, driver, threads, broadening, on_error, out=out)
    )
