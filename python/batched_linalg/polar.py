"""Polar decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._derivatives import polar, svd
from ._derivatives.formula import Derivative, Transposed
from ._dispatch import Operation, factorize
from ._types import Array, Factors, Key, Keywords, OnError
from .packed import Packed


class LeftPolarResult(NamedTuple, Generic[Factors]):
    """Each block is `W @ P`."""

    W: Factors
    P: Factors


class RightPolarResult(NamedTuple, Generic[Factors]):
    """Each block is `P @ Wh`."""

    P: Factors
    Wh: Factors


LEFT_POLAR = Operation("left_polar", LeftPolarResult, Derivative("svd_compact", svd, polar))
RIGHT_POLAR = Operation(
    "right_polar", RightPolarResult, Derivative("svd_compact", svd, Transposed(polar))
)


@overload
def batched_left_polar(blocks: Array, **keywords: Unpack[Keywords]) -> LeftPolarResult[Array]: ...
@overload
def batched_left_polar(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> LeftPolarResult[dict[Key, Array]]: ...
@overload
def batched_left_polar(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> LeftPolarResult[Packed[Array]]: ...
@overload
def batched_left_polar(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> LeftPolarResult[list[Array]]: ...
@overload
def batched_left_polar(blocks: object, **keywords: Unpack[Keywords]) -> LeftPolarResult[Any]: ...
def batched_left_polar(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> LeftPolarResult[Any]:
    """Factor each m×n block as `W @ P`.

    `W` is m×n with min(m, n) singular values of 1, at any rank, and `P` is n×n, Hermitian and
    positive semidefinite. Containers, keywords and drivers are as in `batched_svd_compact`.
    """
    return factorize(blocks, out, LEFT_POLAR, threads, driver, broadening, on_error, {})


@overload
def batched_right_polar(blocks: Array, **keywords: Unpack[Keywords]) -> RightPolarResult[Array]: ...
@overload
def batched_right_polar(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> RightPolarResult[dict[Key, Array]]: ...
@overload
def batched_right_polar(
    blocks: Packed[Array], **keywords: Unpack[Keywords]
) -> RightPolarResult[Packed[Array]]: ...
@overload
def batched_right_polar(
    blocks: Iterable[Array], **keywords: Unpack[Keywords]
) -> RightPolarResult[list[Array]]: ...
@overload
def batched_right_polar(blocks: object, **keywords: Unpack[Keywords]) -> RightPolarResult[Any]: ...
def batched_right_polar(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> RightPolarResult[Any]:
    """Factor each m×n block as `P @ Wh`, with an m×m `P`. See `batched_left_polar`."""
    return factorize(blocks, out, RIGHT_POLAR, threads, driver, broadening, on_error, {})
