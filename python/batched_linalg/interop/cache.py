"""For writing an adapter: keeping its tables in the package's one cache."""

import sys
from collections.abc import Callable, Hashable
from typing import TypeVar

from .._base.cache import CACHE, Shelf, Sized

__all__ = ["cached", "reserve"]

Value = TypeVar("Value", bound=Sized)


def cached(key: Hashable, make: Callable[[], Value], owner: object = None) -> Value:
    """The value for this `key`, which is made if need be. Its `nbytes` count towards the budget.

    Args:
        owner: An object that never changes, such as a long tuple that the library caches. Its
            identity is part of the key, and the value goes soon after the library drops it.
    """
    if owner is None:
        return CACHE.made(key, make)
    shelf = _OWNERS.shelf_for(owner)
    value: Value | None = CACHE.get(key, shelf)
    if value is None:
        value = make()
        CACHE.put(key, value, value.nbytes, shelf)
        _OWNERS.count(value.nbytes)
    return value


def reserve(nbytes: int) -> None:
    """Raise the budget to this, for tables that take the place of a library's own."""
    CACHE.reserve(nbytes)


class _Owners:
    """A shelf for each owner, by its `id`.

    The owner has to be kept, or another could get its `id`. Tuples and lists take no weak
    references, so now and then we look for those that nobody else refers to, and drop them.
    """

    _SWEEP_BYTES = 4 << 20

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[object, Shelf]] = {}
        self._unswept = 0

    def shelf_for(self, owner: object) -> Shelf:
        entry = self._by_id.get(id(owner)) or self._by_id.setdefault(id(owner), (owner, Shelf()))
        return entry[1]

    def count(self, nbytes: int) -> None:
        self._unswept += nbytes
        if self._unswept > self._SWEEP_BYTES:
            self._unswept, only_ours = 0, _references(([], Shelf()))
            for identity, entry in self._by_id.copy().items():
                if _references(entry) <= only_ours:
                    self._by_id.pop(identity, None)


def _references(entry: tuple[object, Shelf]) -> int:
    return sys.getrefcount(entry[0])


_OWNERS = _Owners()
