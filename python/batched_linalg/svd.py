"""Singular value decompositions."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import (
    Absorb,
    ArrayT,
    CommonKeywords,
    Factors,
    GaugeKeywords,
    Key,
    OnError,
    Rule,
    SVDCut,
)
from ._blocks.by_axes import ByAxes
from ._call.bind import Blockwise
from ._dispatch import dispatch
from ._formulas import svd
from ._formulas.formula import Derivative
from .packed import Packed
from .tensors import BlockTensor


class SVDResult(NamedTuple, Generic[Factors]):
    """Each block is `U @ diag(S) @ Vh`."""

    U: Factors
    S: Factors
    Vh: Factors


class TruncatedSVDResult(NamedTuple, Generic[Factors]):
    """The kept factors, and the 2-norm of the discarded values."""

    U: Factors
    S: Factors
    Vh: Factors
    error: Any


SVD_COMPACT = ByAxes("svd_compact", SVDResult, Derivative("svd_compact", svd))
SVD_FULL = Blockwise("svd_full", SVDResult, Derivative("svd_full", svd))
SVD_VALS = ByAxes[Any]("svd_vals", None, Derivative("svd_resolved", svd))
SVD_TRUNC = ByAxes("svd_trunc", TruncatedSVDResult, Derivative("svd_compact", svd, "svd_cut"))


@overload
def batched_svd_compact(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[GaugeKeywords]
) -> SVDResult[BlockTensor[ArrayT]]: ...
@overload
def batched_svd_compact(blocks: ArrayT, **keywords: Unpack[GaugeKeywords]) -> SVDResult[ArrayT]: ...
@overload
def batched_svd_compact(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[dict[Key, ArrayT]]: ...
@overload
def batched_svd_compact(
    blocks: Packed[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[Packed[ArrayT]]: ...
@overload
def batched_svd_compact(
    blocks: Iterable[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[list[ArrayT]]: ...
@overload
def batched_svd_compact(blocks: object, **keywords: Unpack[GaugeKeywords]) -> SVDResult[Any]: ...
def batched_svd_compact(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> SVDResult[Any]:
    """Factor each m×n block as `U @ diag(S) @ Vh`.

    With k = min(m, n), `U` is m×k and `Vh` is k×n, with orthonormal columns and rows; `S` descends.

    Args:
        blocks: An iterable of matrices, a mapping from sectors to matrices, a `Packed`, or one
            array of shape (..., m, n), of NumPy, torch or CuPy. Each factor comes back as a list,
            a dict, a `Packed` or a stack, in the same library and on the same device.
        axes: For a `BlockTensor`, which counts as one matrix: the axes of its rows, and those of
            its columns. Each factor is a `BlockTensor` too, whose new bond counts the sectors.
        driver: The algorithm; "auto" chooses for each block.
        fix_gauge: Make the first largest entry of each column of `U` real and positive.
        threads: How many CPU threads may work.
        out: Containers like the result's, with any strides, to fill and return.
        broadening: Smooths the divisions by gaps between values, in gradients only.
        on_error: With "nan", a block that fails gets NaN in all its outputs, in place of an
            exception. In a truncation it keeps nothing, and its group's `error` is NaN.

    Raises:
        NonFiniteError: A block holds NaN or Inf, or its result overflows.
        ConvergenceError: Neither the driver nor its fallback converged.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(SVD_COMPACT, (blocks,), keywords, out)


@overload
def batched_svd_full(blocks: ArrayT, **keywords: Unpack[GaugeKeywords]) -> SVDResult[ArrayT]: ...
@overload
def batched_svd_full(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[dict[Key, ArrayT]]: ...
@overload
def batched_svd_full(
    blocks: Packed[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[Packed[ArrayT]]: ...
@overload
def batched_svd_full(
    blocks: Iterable[ArrayT], **keywords: Unpack[GaugeKeywords]
) -> SVDResult[list[ArrayT]]: ...
@overload
def batched_svd_full(blocks: object, **keywords: Unpack[GaugeKeywords]) -> SVDResult[Any]: ...
def batched_svd_full(
    blocks: Any,
    *,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> SVDResult[Any]:
    """Like `batched_svd_compact`, but `U` is m×m and `Vh` is n×n. `S` has min(m, n) values."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
    }
    return dispatch(SVD_FULL, (blocks,), keywords, out)


@overload
def batched_svd_vals(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[CommonKeywords]
) -> BlockTensor[ArrayT]: ...
@overload
def batched_svd_vals(blocks: ArrayT, **keywords: Unpack[CommonKeywords]) -> ArrayT: ...
@overload
def batched_svd_vals(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[CommonKeywords]
) -> dict[Key, ArrayT]: ...
@overload
def batched_svd_vals(
    blocks: Packed[ArrayT], **keywords: Unpack[CommonKeywords]
) -> Packed[ArrayT]: ...
@overload
def batched_svd_vals(
    blocks: Iterable[ArrayT], **keywords: Unpack[CommonKeywords]
) -> list[ArrayT]: ...
@overload
def batched_svd_vals(blocks: object, **keywords: Unpack[CommonKeywords]) -> Any: ...
def batched_svd_vals(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    threads: int | None = None,
    out: Any = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
) -> Any:
    """The singular values of each block, descending. No vectors are computed."""
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(SVD_VALS, (blocks,), keywords, out)


@overload
def batched_svd_trunc(
    blocks: BlockTensor[ArrayT], *, axes: Any = None, **keywords: Unpack[SVDCut]
) -> TruncatedSVDResult[BlockTensor[ArrayT]]: ...
@overload
def batched_svd_trunc(blocks: ArrayT, **keywords: Unpack[SVDCut]) -> TruncatedSVDResult[Any]: ...
@overload
def batched_svd_trunc(
    blocks: Mapping[Key, ArrayT], **keywords: Unpack[SVDCut]
) -> TruncatedSVDResult[dict[Key, ArrayT]]: ...
@overload
def batched_svd_trunc(
    blocks: Packed[ArrayT], **keywords: Unpack[SVDCut]
) -> TruncatedSVDResult[Packed[ArrayT]]: ...
@overload
def batched_svd_trunc(
    blocks: Iterable[ArrayT], **keywords: Unpack[SVDCut]
) -> TruncatedSVDResult[list[ArrayT]]: ...
@overload
def batched_svd_trunc(blocks: object, **keywords: Unpack[SVDCut]) -> TruncatedSVDResult[Any]: ...
def batched_svd_trunc(
    blocks: Any,
    *,
    axes: Any = None,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    broadening: float | None = None,
    on_error: OnError = "raise",
    absorb: Absorb = None,
    normalize: bool = False,
    padded: bool = False,
    **rule: Unpack[Rule],
) -> TruncatedSVDResult[Any]:
    """Keep the largest singular values of all blocks together, and their vectors.

    `truncation_ranks` lists the keywords of the `rule`, such as `maxrank` and `rtol`, and
    `batched_svd_compact` the others. A stack has one batch axis and gives lists, or none.

    Args:
        normalize: Scale each group's kept values to a 2-norm of 1. `error` stays as it was.
        absorb: Then multiply them into `U` ("left"), into `Vh` ("right"), or their roots into
            each ("both"). "inverse" divides each by the roots, and gives zeros for a zero value.
        padded: Give each block the most columns that the rule could keep of it, with zeros for the
            discarded ones. Shapes then do not depend on the data, and a stack stays a stack.
    """
    keywords = {
        "driver": driver,
        "threads": threads,
        "broadening": broadening,
        "on_error": on_error,
        "fix_gauge": fix_gauge,
        "absorb": absorb,
        "normalize": normalize,
        "padded": padded,
        **rule,
    }
    if axes is not None:
        keywords["axes"] = axes
    return dispatch(SVD_TRUNC, (blocks,), keywords)
