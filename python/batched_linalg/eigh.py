"""Eigendecompositions of Hermitian blocks."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._call import factorize
from ._protocol import Operation
from ._rule import RuleKeywords
from ._types import Array, Factors, GaugeKeywords, Key, Keywords, TruncKeywords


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
def batched_eigh_full(blocks: Array, **keywords: Unpack[GaugeKeywords]) -> EighResult[Array]: ...
@overload
def batched_eigh_full(
    blocks: Mapping[Key, Array], **keywords: Unpack[GaugeKeywords]
) -> EighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_full(
    blocks: Iterable[Array], **keywords: Unpack[GaugeKeywords]
) -> EighResult[list[Array]]: ...
@overload
def batched_eigh_full(blocks: object, **keywords: Unpack[GaugeKeywords]) -> EighResult[Any]: ...
def batched_eigh_full(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
) -> EighResult[Any]:
    """Factor each Hermitian block as `V @ diag(D) @ V.conj().T`, with `D` ascending.

    A block that is Hermitian to √ε‖A‖ counts as its Hermitian part; any other raises
    `NotHermitianError`. Containers and keywords are as in `batched_svd_compact`.
    """
    return EighResult._make(
        factorize(Operation.EIGH_FULL, blocks, driver, threads, broadening, fix_gauge, out)
    )


@overload
def batched_eigh_vals(blocks: Array, **keywords: Unpack[Keywords]) -> Array: ...
@overload
def batched_eigh_vals(
    blocks: Mapping[Key, Array], **keywords: Unpack[Keywords]
) -> dict[Key, Array]: ...
@overload
def batched_eigh_vals(blocks: Iterable[Array], **keywords: Unpack[Keywords]) -> list[Array]: ...
@overload
def batched_eigh_vals(blocks: object, **keywords: Unpack[Keywords]) -> Any: ...
def batched_eigh_vals(
    blocks: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
) -> Any:
    """The eigenvalues of each Hermitian block, ascending. No vectors are computed."""
    return factorize(Operation.EIGH_VALS, blocks, driver, threads, broadening, out=out)[0]


@overload
def batched_eigh_trunc(
    blocks: Array, **keywords: Unpack[TruncKeywords]
) -> TruncatedEighResult[Any]: ...
@overload
def batched_eigh_trunc(
    blocks: Mapping[Key, Array], **keywords: Unpack[TruncKeywords]
) -> TruncatedEighResult[dict[Key, Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: Iterable[Array], **keywords: Unpack[TruncKeywords]
) -> TruncatedEighResult[list[Array]]: ...
@overload
def batched_eigh_trunc(
    blocks: object, **keywords: Unpack[TruncKeywords]
) -> TruncatedEighResult[Any]: ...
def batched_eigh_trunc(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    broadening: float | None = None,
    **rule: Unpack[RuleKeywords],
) -> TruncatedEighResult[Any]:
    """Keep the eigenvalues of largest magnitude of all blocks together, and their vectors.

    `D` comes by descending magnitude, signs kept. `truncation_ranks` lists the keywords of the
    `rule`, and `batched_svd_compact` the others.
    """
    return TruncatedEighResult._make(
        factorize(Operation.EIGH_TRUNC, blocks, driver, threads, broadening, fix_gauge, rule=rule)
    )
