"""The truncation rule on its own."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Unpack, overload

from ._arrays import library_of
from ._call.containers import Container, Stacked, unwrap
from ._call.flat import decide_flat, prepared
from ._call.inputs import common_dtype, prepare
from ._call.keywords import parse
from ._call.run import Call, decide
from ._dispatch import traceable
from ._outlines import Sides, Sketch
from ._types import Factors, Key, Rule, Shaped
from .packed import Packed


class RanksResult(NamedTuple, Generic[Factors]):
    """How many values each block keeps, and the 2-norm of the others."""

    ranks: Factors
    error: Any


@overload
def truncation_ranks(spectra: Shaped, **rule: Unpack[Rule]) -> RanksResult[Any]: ...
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
    return RanksResult(*_rank(spectra, None, rule))


def _call(container: Container, rule: Rule) -> Call:
    return Call(
        parse("truncation_ranks", container, dict(rule), "auto", None, "raise"), 1, container
    )


def _outline(sides: Sides, spectra: Any, _: None, rule: Rule) -> tuple[Any, Any]:
    container = Container(len(spectra)) if isinstance(spectra, Packed) else unwrap(spectra, 1)[0]
    if isinstance(container, Stacked):
        container = Stacked(tuple(map(int, container.axes)))
    keywords = _call(container, rule).keywords
    errors = keywords.public_error([Sketch((), "real")] * keywords.group_count)
    return container.wrap([Sketch((), "integer")] * container.count), errors


@traceable("truncation_ranks", _outline)
def _rank(spectra: Any, _: None, rule: Rule) -> tuple[Any, Any]:
    if isinstance(spectra, Packed):
        library, spectra = prepared(spectra, 1)
        dtype = library.working_dtype(spectra.data)
        if dtype == dtype.real_type and not library.needs_derivatives([spectra.data]):
            call = _call(Container(len(spectra)), rule)
            decided, errors = decide_flat(call, spectra)
            return decided.tolist(), call.keywords.public_error(errors)
    container, items = unwrap(spectra, 1)
    call = _call(container, rule)
    call.gives_stacks()  # refuses several batch axes
    library = library_of(items[0] if items else None)
    library.refuse_tracing()
    with library.in_use():
        arrays = prepare(library, container, items, 1)
        dtype = common_dtype(library, arrays)
        if dtype != dtype.real_type:
            raise TypeError("spectra must be real; pass their magnitudes")
        if library.needs_derivatives(arrays):
            from . import _torch

            ranks, errors = _torch.decide(call, arrays)
        else:
            ranks, errors = decide(call, library, arrays)
    return container.wrap(ranks), call.keywords.public_error(errors)
