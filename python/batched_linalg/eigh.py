"""Eigendecompositions of Hermitian blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import (
    ArrayT,
    EighCut,
    Factors,
    Hermitian,
    HermitianGauge,
    Key,
    OnError,
    Rule,
    Triangle,
)
from ._blocks.by_axes import ByAxes
from ._dispatch import dispatch
from ._formulas import eigh
from ._formulas.formula import Derivative
from .packed import Packed
from .tensors import BlockTensor


class EighResult(NamedTuple, Generic[Factors]):
    """Each block is `V @ diag(D) @ V.conj().T`."""

    D: Factors
    V: Factors


class TruncatedEighResult(NamedTuple, Generic[Factors]):
    """The kept pairs, and the 2-norm of the discarded values."""

    D: Factors
    V: Factors
    error: Any


EIGH_FULL = ByAxes("eigh_full", EighResult, Derivative("eigh_full", eigh))
EIGH_VALS = ByAxes[Any]("eigh_vals", None, EIGH_FULL.derivative)
EIGH_TRUNC = ByAxes(
    "eigh_trunc", TruncatedEighResult, Derivative("eigh_by_magnitude", eigh, "eigh_cut")
)


@overload
def batched_eigh_full(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[HermitianGauge]
) -> EighResult[BlockTensor[ArrayT]]: ...
@overload
def batched_eigh_full(blocks: ArrayT, **keywords: Unpack[HermitianGauge]) -> EighResult[ArrayT]: ...
@overload
def batched_eigh_full(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[HermitianGauge]
) -> EighResult[dict[Key, ArrayT]]: ...
@overload
def batched_eigh_full(
    blocks: Packed[ArrayT], **keywords: Unpack[HermitianGauge]
) -> EighResult[Packed[ArrayT]]: ...
@overload
def batched_eigh_full(
    blocks: Iterable[ArrayT], **keywords: Unpack[HermitianGauge]
) -> EighResult[list[ArrayT]]: ...
@overload
def batched_eigh_full(blocks: object, **keywords: Unpack[HermitianGauge]) -> EighResult[Any]: ...
def batched_eigh_full(
    blocks: Any,
    *,
    axes: Any = None,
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
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
        "UPLO": UPLO,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(EIGH_FULL, (blocks,), keywords, out)


@overload
def batched_eigh_vals(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[Hermitian]
) -> BlockTensor[ArrayT]: ...
@overload
def batched_eigh_vals(blocks: ArrayT, **keywords: Unpack[Hermitian]) -> ArrayT: ...
@overload
def batched_eigh_vals(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[Hermitian]
) -> dict[Key, ArrayT]: ...
@overload
def batched_eigh_vals(blocks: Packed[ArrayT], **keywords: Unpack[Hermitian]) -> Packed[ArrayT]: ...
@overload
def batched_eigh_vals(blocks: Iterable[ArrayT], **keywords: Unpack[Hermitian]) -> list[ArrayT]: ...
@overload
def batched_eigh_vals(blocks: object, **keywords: Unpack[Hermitian]) -> Any: ...
def batched_eigh_vals(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    UPLO: Triangle = None,
) -> Any:
    """The eigenvalues of each Hermitian block, ascending. No vectors are computed."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "UPLO": UPLO,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(EIGH_VALS, (blocks,), keywords, out)


@overload
def batched_eigh_trunc(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[EighCut]
) -> TruncatedEighResult[BlockTensor[ArrayT]]: ...
@overload
def batched_eigh_trunc(blocks: ArrayT, **keywords: Unpack[EighCut]) -> TruncatedEighResult[Any]: ...
@overload
def batched_eigh_trunc(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[dict[Key, ArrayT]]: ...
@overload
def batched_eigh_trunc(
    blocks: Packed[ArrayT], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[Packed[ArrayT]]: ...
@overload
def batched_eigh_trunc(
    blocks: Iterable[ArrayT], **keywords: Unpack[EighCut]
) -> TruncatedEighResult[list[ArrayT]]: ...
@overload
def batched_eigh_trunc(blocks: object, **keywords: Unpack[EighCut]) -> TruncatedEighResult[Any]: ...
def batched_eigh_trunc(
    blocks: Any,
    *,
    axes: Any = None,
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
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
        "UPLO": UPLO,
        "padded": padded,
        **rule,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(EIGH_TRUNC, (blocks,), keywords)
