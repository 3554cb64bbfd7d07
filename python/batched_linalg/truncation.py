"""The truncation rule on its own."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._base.signatures import Dimensioned, Factors, Key, Rule
from ._call.bind import Operation, RankingCall
from ._dispatch import dispatch


class RanksResult(NamedTuple, Generic[Factors]):
    """How many values each block keeps, and the 2-norm of the others."""

    ranks: Factors
    error: Any


TRUNCATION_RANKS = Operation("truncation_ranks", RankingCall, RanksResult)


@overload
def truncation_ranks(spectra: Dimensioned, **rule: Unpack[Rule]) -> RanksResult[Any]: ...
@overload
def truncation_ranks(
    spectra: Mapping[Key, Any], **rule: Unpack[Rule]
) -> RanksResult[dict[Key, int]]: ...
@overload
def truncation_ranks(spectra: Iterable[Any], **rule: Unpack[Rule]) -> RanksResult[list[int]]: ...
def truncation_ranks(spectra: Any, **rule: Unpack[Rule]) -> RanksResult[Any]:
    """Decide how many values each block keeps.

    `spectra` is a container of real vectors, ranked by magnitude over all blocks together; equal
    ones are kept in block order. The limits default to None and apply in this order:

    - `block_maxrank`: at most so many per block; one number, or one per block.
    - `atol`, `rtol`: keep values above `max(atol, rtol * largest)`.
    - `maxerror`, `maxrelerror`: keep no more than it takes to bring `error` down to
      `max(maxerror, maxrelerror * norm)`.
    - `minrank`, then `maxrank`: keep at least, and at most, so many.
    - `multiplet_tol`, `multiplet="shrink"`: never cut where `s1 - s2 <= multiplet_tol * s1`; keep
      fewer, or with "grow" more.

    With `weights`, one per block, each value counts that much against the ranks, and its square in
    `error`. With `groups`, one label per block, each group is cut on its own, `error` is a dict by
    label, and each limit may be one too.
    """
    return dispatch(TRUNCATION_RANKS, (spectra,), rule)
