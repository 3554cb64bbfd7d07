"""Eigendecompositions of Hermitian blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._call import factorize
from ._protocol import Operation
from ._rule import RuleKeywords
from ._types import (
    Array,
    EighKeywords,
    EighTruncKeywords,
    EighValsKeywords,
    Factors,
    Key,
    OnError,
    Triangle,
)


class EighResult(NamedTuple, Generic[Factors]):
    """Each block is `V @ diag(D) @ V.conj().T`."""

    D: Factors
    V: Factors


class TruncatedEighResult(NamedTuple, Generic[Factors]):
    """The kept pairs, and the 2-norm of the discarded values."""

    D: Factors
    V: Factors
    error: Any


@overload
def batched_eigh_full(blocks: Array, **keywords: Unpack[EighKeywords]) -> EighResult[Array]: ...
@overload
def batched_eigh_full(
    blocks: Mapping[Key, Array], **keywords: Unpack[EighKeywords]
) -> EighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_full(
    blocks: Iterable[Array], **keywords: Unpack[EighKeywords]
) -> EighResult[list[Array]]: ...
@overload
def batched_eigh_full(blocks: object, **keywords: Unpack[EighKeywords]) -> EighResult[Any]: ...
def batched_eigh_full(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
) -> EighResult[Any]:
    """Factor each Hermitian block as `V @ diag(D) @ V.conj().T`, with `D` ascending.

    A block that is Hermitian to √ε‖A‖, or to 50 ε times the largest entry of the batch, counts as
    its Hermitian part; any other raises `NotHermitianError`. With `UPLO="L"` or `"U"`, only that
    triangle is read, as in NumPy. Containers and other keywords are as in `batched_svd_compact`.
    """
    return EighResult._make(
        factorize(
            Operation.EIGH_FULL, blocks, driver, threads, broadening, on_error, fix_gauge, out, UPLO
        )
    )


@overload
def batched_eigh_vals(blocks: Array, **keywords: Unpack[EighValsKeywords]) -> Array: ...
@overload
def batched_eigh_vals(
    blocks: Mapping[Key, Array], **keywords: Unpack[EighValsKeywords]
) -> dict[Key, Array]: ...
@overload
def batched_eigh_vals(
    blocks: Iterable[Array], **keywords: Unpack[EighValsKeywords]
) -> list[Array]: ...
@overload
def batched_eigh_vals(blocks: object, **keywords: Unpack[EighValsKeywords]) -> Any: ...
def batched_eigh_vals(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
) -> Any:
    """The eigenvalues of each Hermitian block, ascending. No vectors are computed."""
    return factorize(
        Operation.EIGH_VALS, blocks, driver, threads, broadening, on_error, out=out, uplo=UPLO
    )[0]


@overload
def batched_eigh_trunc(
    blocks: Array, **keywords: Unpack[EighTruncKeywords]
) -> TruncatedEighResult[Any]: ...
@overload
def batched_eigh_trunc(
    blocks: Mapping[Key, Array], **keywords: Unpack[EighTruncKeywords]
) -> TruncatedEighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: Iterable[Array], **keywords: Unpack[EighTruncKeywords]
) -> TruncatedEighResult[list[Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: object, **keywords: Unpack[EighTruncKeywords]
) -> TruncatedEighResult[Any]: ...
def batched_eigh_trunc(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
    **rule: Unpack[RuleKeywords],
) -> TruncatedEighResult[Any]:
    """Keep the eigenvalues of largest magnitude of all blocks together, and their vectors.

    `D` comes by descending magnitude, signs kept. `truncation_ranks` lists the keywords of the
    `rule`, and `batched_svd_compact` the others.
    """
    return TruncatedEighResult._make(
        factorize(
            Operation.EIGH_TRUNC,
            blocks,
            driver,
            threads,
            broadening,
            on_error,
            fix_gauge,
            uplo=UPLO,
            rule=rule,
        )
    )
