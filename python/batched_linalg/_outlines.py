"""What a tracer has to know of a function that it cannot look into: the outline of its result."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from ._arrays.library import Shape

# An array's dtype, by way of the one to which the inputs are promoted.
Entries: TypeAlias = Literal["same", "real", "complex", "integer"]


class Sketch(NamedTuple):
    """An array of a result. Its sides may be symbols."""

    shape: Shape
    entries: Entries = "same"


class Sides(NamedTuple):
    """The tracer's arithmetic. Using a symbol in any other way fixes it at its present value."""

    least: Callable[[Any, Any], Any]
    unknown: Callable[[Any], Any]  # a new side that depends on the data, from its largest value


class Outlined(NamedTuple):
    evaluate: Callable[..., Any]
    # From `Sides` and the same arguments to the result, with a `Sketch` for each array. It need
    # not check shapes, since `evaluate` will.
    outline: Callable[..., Any]
    operands: int  # how many of the first arguments hold data. `out` follows them.


# Exported programs store these names and the order of the arguments, so neither may change.
FUNCTIONS: dict[str, Outlined] = {}
# For the objects among arguments and results. An argument says how in its `_as_literal()`.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {}


def entries_with(scale: Any) -> Entries:
    return "complex" if scale.dtype.kind == "c" else "same"
