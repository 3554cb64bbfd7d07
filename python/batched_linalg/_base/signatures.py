"""What the signatures of the public functions share."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar


class Dimensioned(Protocol):
    """An array, as far as it takes to tell it from a container of arrays."""

    @property
    def ndim(self) -> int: ...


ArrayT = TypeVar("ArrayT", bound=Dimensioned)
Key = TypeVar("Key")
Factors = TypeVar("Factors")
OnError: TypeAlias = Literal["raise", "nan"]
Triangle: TypeAlias = Literal["L", "U"] | None
Absorb: TypeAlias = Literal["left", "right", "both", "inverse"] | None
Limit: TypeAlias = float | Mapping[Any, float | None] | None


# The keywords that go with each kind of function.
class Rule(TypedDict, total=False):
    maxrank: Limit
    atol: Limit
    rtol: Limit
    maxerror: Limit
    maxrelerror: Limit
    minrank: Limit
    multiplet_tol: Limit
    block_maxrank: int | Iterable[int | None] | Mapping[Any, int | None] | None
    weights: Iterable[float] | Mapping[Any, float] | None
    multiplet: Literal["shrink", "grow"]
    groups: Iterable[Hashable] | Mapping[Any, Hashable] | None


class _Common(TypedDict, total=False):
    driver: str
    threads: int | None
    broadening: float | None
    on_error: OnError


class CommonKeywords(_Common, total=False):
    out: Any


class GaugeKeywords(CommonKeywords, total=False):
    fix_gauge: bool


class Hermitian(CommonKeywords, total=False):
    UPLO: Triangle


class HermitianGauge(Hermitian, GaugeKeywords): ...


class SVDCut(_Common, Rule, total=False):
    fix_gauge: bool
    padded: bool
    absorb: Absorb
    normalize: bool


class EighCut(_Common, Rule, total=False):
    fix_gauge: bool
    padded: bool
    UPLO: Triangle
