"""YASTN's own answers about charges and legs, remembered.

It works them out in every contraction and sum. With a few small blocks that takes a sixth of a run,
which is more than it costs to ask us about each step.
"""

import sys
from functools import lru_cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from ..hooks import DeclinedError, Hook
from . import _trials as trials

_MATCHING = "_unpack_trans_test_axes_pair"


def hooks(yastn: ModuleType, _: ModuleType, backends: dict[str, ModuleType]) -> list[Hook]:
    trial = partial(trials.bookkeeping, yastn, next(iter(backends.values())))
    hook = partial(Hook, "charges and legs", yastn, trial=trial, wraps=True)
    users = (sys.modules.get(f"{yastn.__name__}.tensor.{x}") for x in ("_algebra", "_contractions"))
    return [
        hook("sym.sym_abelian.add_charges", _add_charges),
        hook(f"tensor._tests.{_MATCHING}", _match_legs, aliases=list(users)),
    ]


def _add_charges(
    original: Any,
    _: int | None,
    cls: Any,
    *charges: Any,
    signatures: Any = None,
    new_signature: Any = 1,
) -> Any:
    if signatures is not None:  # which is rare, and mostly a list
        raise DeclinedError
    try:
        return _sum(original, cls, charges, new_signature)
    except TypeError as error:  # A list or an array is no key.
        raise DeclinedError from error


@lru_cache(maxsize=1024, typed=True)
def _sum(original: Any, symmetry: Any, charges: Any, sign: Any) -> Any:
    return original(symmetry, *charges, new_signature=sign)


def _match_legs(
    original: Any, _: int | None, a: Any, b: Any, sgn: int = 1, axes: Any = None
) -> Any:
    legs = (a.struct.s, a.mfs, a.hfs, a.trans), (b.struct.s, b.mfs, b.hfs, b.trans)
    try:
        return _match(original, legs, sgn, axes)
    except TypeError as error:
        raise DeclinedError from error


@lru_cache(maxsize=1024)
def _match(original: Any, legs: Any, sign: int, axes: Any) -> Any:
    """YASTN sees nothing but the key, so a version that reads more fails the trial."""
    a, b = (
        SimpleNamespace(
            struct=SimpleNamespace(s=s), mfs=mfs, hfs=hfs, trans=trans, ndim=len(mfs), ndim_n=len(s)
        )
        for s, mfs, hfs, trans in legs
    )
    return original(a, b, sign, axes)
