"""Polar decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import ArrayT, CommonKeywords, Factors, Key, OnError
from ._call.bind import Blockwise
from ._dispatch import dispatch
from ._formulas import polar, svd
from ._formulas.formula import Derivative, Transposed
from .packed import Packed


class LeftPolarResult(NamedTuple, Generic[Factors]):
    """Each block is `W @ P`."""

    W: Factors
    P: Factors


class RightPolarResult(NamedTuple, Generic[Factors]):
    """Each block is `P @ Wh`."""

    P: Factors
    Wh: Factors


LEFT_POLAR = Blockwise("left_polar", LeftPolarResult, Derivative("svd_compact", svd, derived=polar))
RIGHT_POLAR = Blockwise(
    "right_polar", RightPolarResult, Derivative("svd_compact", svd, derived=Transposed(polar))
)


@overload
def batched_left_polar(
    blocks: ArrayT, **keywords: Unpack[CommonKeywords]
) -> LeftPolarResult[ArrayT]: ...
@overload
def batched_left_polar(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> LeftPolarResult[dict[Key, ArrayT]]: ...
@overload
def batched_left_polar(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LeftPolarResult[Packed[ArrayT]]: ...
@overload
def batched_left_polar(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> LeftPolarResult[list[ArrayT]]: ...
@overload
def batched_left_polar(
    blocks: object, **keywords: Unpack[CommonKeywords]
) -> LeftPolarResult[Any]: ...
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
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(LEFT_POLAR, (blocks,), keywords, out)


@overload
def batched_right_polar(
    blocks: ArrayT, **keywords: Unpack[CommonKeywords]
) -> RightPolarResult[ArrayT]: ...
@overload
def batched_right_polar(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> RightPolarResult[dict[Key, ArrayT]]: ...
@overload
def batched_right_polar(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> RightPolarResult[Packed[ArrayT]]: ...
@overload
def batched_right_polar(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> RightPolarResult[list[ArrayT]]: ...
@overload
def batched_right_polar(
    blocks: object, **keywords: Unpack[CommonKeywords]
) -> RightPolarResult[Any]: ...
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
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(RIGHT_POLAR, (blocks,), keywords, out)
