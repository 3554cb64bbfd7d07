"""The truncated SVD of a product."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from ._base.signatures import Absorb, OnError, Rule
from ._blocks.product_svd_call import ProductTruncation
from ._dispatch import dispatch
from .products import MATMUL
from .svd import SVD_TRUNC, TruncatedSVDResult

PRODUCT_SVD_TRUNC = ProductTruncation(SVD_TRUNC, MATMUL)


def batched_product_svd_trunc(
    factors: Iterable[Any],
    *,
    trans: str | None = None,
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
    """`batched_svd_trunc` of the product of the factors, which is formed only where that pays.

    What is kept is as accurate as from the formed product. `error` is an estimate, within a factor
    of two.

    Args:
        factors: Containers of one kind, as for `batched_matmul`, which are multiplied block by
            block. Or `BlockTensor`s of two axes, each of which counts as one matrix.
        trans: For each factor "N", "T" for its transpose, or "C" for its adjoint.
        driver: With any but "auto", the product is formed and goes to that driver.
    """
    keywords = {
        "trans": trans,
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
    result: TruncatedSVDResult[Any] = dispatch(PRODUCT_SVD_TRUNC, as_inputs(factors), keywords)
    return result


def as_inputs(factors: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(factors, Mapping) or not isinstance(factors, Iterable):
        raise TypeError("factors must be a list of containers, such as [A, B]")
    return tuple(factors)
