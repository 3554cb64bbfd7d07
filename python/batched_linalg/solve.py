"""Linear systems."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack, overload

from ._base.signatures import ArrayT, CommonKeywords, Key, OnError
from ._call.bind import Blockwise
from ._dispatch import dispatch
from ._formulas import solve
from ._formulas.formula import Derivative
from .packed import Packed

SOLVE = Blockwise[Any]("solve", None, Derivative("solve", solve, kept_inputs=("A",)))


@overload
def batched_solve(A: ArrayT, B: ArrayT, **keywords: Unpack[CommonKeywords]) -> ArrayT: ...
@overload
def batched_solve(
    A: Mapping[Key, ArrayT], B: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> dict[Key, ArrayT]: ...
@overload
def batched_solve(
    A: Packed[ArrayT], B: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> Packed[ArrayT]: ...
@overload
def batched_solve(
    A: Iterable[ArrayT], B: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> list[ArrayT]: ...
@overload
def batched_solve(A: object, B: object, **keywords: Unpack[CommonKeywords]) -> Any: ...
def batched_solve(
    A: Any,
    B: Any,
    *,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> Any:
    """`X` with `A[i] @ X[i] == B[i]`, for n×n blocks of `A` and n×r blocks of `B`.

    Both are containers of one kind, and mappings have the same keys. The result is like `B`. The
    keywords are as in `batched_svd_compact`; there is no gap for a `broadening` to smooth.

    Raises:
        SingularError: Elimination with partial pivoting meets a pivot of exactly zero.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    return dispatch(SOLVE, (A, B), keywords, out)
