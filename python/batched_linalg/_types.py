"""What the signatures of the public functions share."""

from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

from ._rule import Absorb, RuleKeywords


class Shaped(Protocol):
    @property
    def ndim(self) -> int: ...


Array = TypeVar("Array", bound=Shaped)
Key = TypeVar("Key")
Factors = TypeVar("Factors")
OnError: TypeAlias = Literal["raise", "nan"]
Triangle: TypeAlias = Literal["L", "U"] | None


class _CommonKeywords(TypedDict, total=False):
    driver: str
    threads: int | None
    broadening: float | None
    on_error: OnError


class Keywords(_CommonKeywords, total=False):
    out: Any


class GaugeKeywords(Keywords, total=False):
    fix_gauge: bool


class TruncKeywords(_CommonKeywords, RuleKeywords, total=False):
    fix_gauge: bool


class SVDTruncKeywords(TruncKeywords, total=False):
    absorb: Absorb
    normalize: bool


class EighKeywords(GaugeKeywords, total=False):
    UPLO: Triangle


class EighValsKeywords(Keywords, total=False):
    UPLO: Triangle


class EighTruncKeywords(TruncKeywords, total=False):
    UPLO: Triangle
