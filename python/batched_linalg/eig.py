"""Eigendecompositions of any square blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import ArrayT, CommonKeywords, Factors, GaugeKeywords, Key, OnError
from ._call.bind import Blockwise
from ._dispatch import dispatch
from ._formulas import eig
from ._formulas.formula import Derivative
from .packed import Packed


class EigResult(NamedTuple, Generic[Factors]):
    """Each block times `V` is `V @ diag(D)`."""

    D: Factors
    V: Factors


EIG_FULL = Blockwise("eig_full", EigResult, Derivative("eig_full", eig))
EIG_VALS = Blockwise[Any]("eig_vals", None, EIG_FULL.derivative)


@overload
def batched_eig_full(blocks: ArrayT, **keywords: Unpack[GaugeKeywords]) -> EigResult[ArrayT]: ...
@overload
def batched_eig_full(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[GaugeKeywords]
) -> EigResult[dict[Key, ArrayT]]: ...
@overload
def batched_eig_full(
    blocks: Packed[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> EigResult[Packed[ArrayT]]: ...
@overload
def batched_eig_full(
    blocks: Iterable[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> EigResult[list[ArrayT]]: ...
@overload
def batched_eig_full(blocks: object, **keywords: Unpack[GaugeKeywords]) -> EigResult[Any]: ...
def batched_eig_full(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> EigResult[Any]:
    """The eigenvalues `D` and right eigenvectors `V` of each square block: `A @ V == V * D`.

    Both are complex, for real blocks too. `D` descends in magnitude, then in its real and its
    imaginary part, and the columns of `V` have norm 1. Containers and keywords are as in
    `batched_svd_compact`.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
    }
    return dispatch(EIG_FULL, (blocks,), keywords, out)


@overload
def batched_eig_vals(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> ArrayT: ...
@overload
def batched_eig_vals(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> dict[Key, ArrayT]: ...
@overload
def batched_eig_vals(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> Packed[ArrayT]: ...
@overload
def batched_eig_vals(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> list[ArrayT]: ...
@overload
def batched_eig_vals(blocks: object, **keywords: Unpack[CommonKeywords]) -> Any: ...
def batched_eig_vals(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> Any:
    """The eigenvalues of each square block, in the order of `batched_eig_full`, without vectors."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(EIG_VALS, (blocks,), keywords, out)
