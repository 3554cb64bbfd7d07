"""Eigendecompositions of Hermitian blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._derivatives import eigh
from ._derivatives.formula import Derivative
from ._dispatch import Operation, factorize
from ._types import Array, EighCut, Factors, Hermitian, HermitianGauge, Key, OnError, Rule, Triangle
from .packed import Packed


class EighResult(NamedTuple, Generic[Factors]):
    """Each block is `V @ diag(D) @ V.conj().T`."""

    D: Factors
    V: Factors


class TruncatedEighResult(NamedTuple, Generic[Factors]):
    """The kept pairs, and the 2-norm of the discarded values."""

    D: Factors
    V: Factors
    error: Any


EIGH_FULL = Operation("eigh_full", EighResult, Derivative("eigh_full", eigh))
EIGH_VALS = Operation[Any]("eigh_vals", None, EIGH_FULL.derivative)
EIGH_TRUNC = Operation("eigh_trunc", TruncatedEighResult, Derivative("eigh_by_magnitude", eigh))


@overload
def batched_eigh_full(blocks: Array, **keywords: Unpack[HermitianGauge]) -> EighResult[Array]: ...
@overload
def batched_eigh_full(
    blocks: Mapping[Key, Array], **keywords: Unpack[HermitianGauge]
) -> EighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_full(
    blocks: Packed[Array], **keywords: Unpack[HermitianGauge]
) -> EighResult[Packed[Array]]: ...
@overload
def batched_eigh_full(
    blocks: Iterable[Array], **keywords: Unpack[HermitianGauge]
) -> EighResult[list[Array]]: ...
@overload
def batched_eigh_full(blocks: object, **keywords: Unpack[HermitianGauge]) -> EighResult[Any]: ...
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
    own = {"fix_gauge": fix_gauge, "UPLO": UPLO}
    return factorize(blocks, out, EIGH_FULL, threads, driver, broadening, on_error, own)


@overload
def batched_eigh_vals(blocks: Array, **keywords: Unpack[Hermitian]) -> Array: ...
@overload
def batched_eigh_vals(
    blocks: Mapping[Key, Array], **keywords: Unpack[Hermitian]
) -> dict[Key, Array]: ...
@overload
def batched_eigh_vals(blocks: Packed[Array], **keywords: Unpack[Hermitian]) -> Packed[Array]: ...
@overload
def batched_eigh_vals(blocks: Iterable[Array], **keywords: Unpack[Hermitian]) -> list[Array]: ...
@overload
def batched_eigh_vals(blocks: object, **keywords: Unpack[Hermitian]) -> Any: ...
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
    return factorize(blocks, out, EIGH_VALS, threads, driver, broadening, on_error, {"UPLO": UPLO})


@overload
def batched_eigh_trunc(blocks: Array, **keywords: Unpack[EighCut]) -> TruncatedEighResult[Any]: ...
@overload
def batched_eigh_trunc(
    blocks: Mapping[Key, Array], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: Packed[Array], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[Packed[Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: Iterable[Array], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[list[Array]]: ...
@overload
def batched_eigh_trunc(blocks: object, **keywords: Unpack[EighCut]) -> TruncatedEighResult[Any]: ...
def batched_eigh_trunc(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
    padded: bool = False,
    **rule: Unpack[Rule],
) -> TruncatedEighResult[Any]:
    """Keep the eigenvalues of largest magnitude of all blocks together, and their vectors.

    `D` comes by descending magnitude, signs kept. `truncation_ranks` lists the keywords of the
    `rule`, and `batched_svd_compact` the others.
    """
    own = {"fix_gauge": fix_gauge, "UPLO": UPLO, "padded": padded}
    return factorize(blocks, None, EIGH_TRUNC, threads, driver, broadening, on_error, own | rule)
