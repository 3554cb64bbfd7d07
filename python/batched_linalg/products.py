"""Many matrix products in one call."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from ._blocks.matmul_call import MatmulCall
from ._call.bind import Operation
from ._dispatch import dispatch

__all__ = ["batched_matmul"]

MATMUL = Operation[Any]("matmul", MatmulCall)


def batched_matmul(
    A: Any,
    B: Any,
    *,
    pairs: ArrayLike | None = None,
    transa: Literal["N", "T", "C"] = "N",
    transb: Literal["N", "T", "C"] = "N",
    scale: ArrayLike | None = None,
    out: Any = None,
    accumulate: bool = False,
    threads: int | None = None,
) -> Any:
    """`C[i] = A[i] @ B[i]`, for two lists, `Packed` or stacks, or two mappings' common keys.

    NaN and Inf pass through as in BLAS, and the bits do not depend on the thread count.

    Args:
        pairs: For lists and `Packed`, integers with a row (i, j, k) per product: `C[k]` is the sum
            of its `A[i] @ B[j]`. Without `out`, every k up to the largest must occur.
        transa, transb: Take each block as it is ("N"), transposed ("T") or as its adjoint ("C").
        scale: One factor for all products, or one for each.
        out: A container like the result, to fill and return. A block that gets no product becomes
            zero. With `accumulate`, the products are added to it.

    Raises:
        ValueError: The shapes of a product do not fit.
    """
    keywords = {
        "pairs": pairs,
        "transa": transa,
        "transb": transb,
        "scale": scale,
        "accumulate": accumulate,
        "threads": threads,
    }
    return dispatch(MATMUL, (A, B), keywords, out)
