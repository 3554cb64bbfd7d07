"""The one cache, for whatever is worked out once and grows with the number of blocks."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value")
SizedValue = TypeVar("SizedValue", bound=Sized)


@dataclass(slots=True)
class _Entry:
    value: Any
    nbytes: int
    last_use: int


class Shelf:
    """The entries that follow from one object. That holds the shelf, so they go when it does."""

    __slots__ = ("__weakref__", "entries", "nbytes")

    def __init__(self) -> None:
        self.entries: dict[Hashable, _Entry] = {}
        self.nbytes = 0

    def drop(self, key: Hashable) -> None:
        if (entry := self.entries.pop(key, None)) is not None:
            self.nbytes -= entry.nbytes


class Cache:
    """Beyond its `budget` in bytes, it drops what was used longest ago, from whichever shelf.

    One shelf gets a sixteenth of the budget. So that a run with huge tables does not plan in every
    call, the `SPARED` entries on shelves that were used last stay at any size.
    """

    SPARED = 8

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._common = Shelf()  # for entries that belong to no object
        self._oversized = Shelf()  # for those of them that have grown beyond half the budget
        self._shelves = weakref.WeakSet([self._common])
        self._shared_shelves = weakref.WeakValueDictionary[Hashable, Shelf]()
        self._counted = 0  # includes shelves that have gone since the last sweep
        self._clock = itertools.count()
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(shelf.nbytes for shelf in self._shelves)

    def reserve(self, budget: int) -> None:
        """Raise the budget, for tables that take the place of another library's own."""
        self.budget = max(self.budget, budget)

    def shared_shelf(self, identity: Hashable) -> Shelf:
        """The shelf of all objects with this identity."""
        with self._lock:
            return self._shared_shelves.setdefault(identity, Shelf())

    def get(self, key: Hashable, shelf: Shelf | None = None) -> Any:
        """The value, or None."""
        entry = (shelf or self._common).entries.get(key)
        if entry is None and shelf is None and self._oversized.entries:
            entry = self._oversized.entries.get(key)
        if entry is None:
            return None
        entry.last_use = next(self._clock)
        return entry.value

    def put(self, key: Hashable, value: Value, nbytes: int, shelf: Shelf | None = None) -> Value:
        if shelf is None and nbytes > self.budget // 2:  # it would push out everything else
            return value
        with self._lock:
            target = shelf or self._common
            target.drop(key)
            target.entries[key] = _Entry(value, nbytes, next(self._clock))
            target.nbytes += nbytes
            if shelf is not None:
                self._shelves.add(shelf)
                self._trim(shelf)
            self._counted += nbytes
            if self._counted > self.budget:
                self._sweep()
        return value

    def grow(self, key: Hashable, nbytes: int) -> None:
        """Count so many more bytes for an entry that belongs to no object, if it is still there."""
        with self._lock:
            for shelf in (self._common, self._oversized):
                if (entry := shelf.entries.get(key)) is not None:
                    shelf.drop(key)
                    total = entry.nbytes + nbytes
                    is_oversized = total > self.budget // 2
                    self.put(key, entry.value, total, self._oversized if is_oversized else None)
                    return

    def made(
        self, key: Hashable, make: Callable[[], SizedValue], shelf: Shelf | None = None
    ) -> SizedValue:
        """The value for this key, which is made if need be."""
        value: SizedValue | None = self.get(key, shelf)
        if value is None:
            value = make()
            self.put(key, value, value.nbytes, shelf)
        return value

    def _trim(self, shelf: Shelf) -> None:
        if shelf.nbytes > self.budget // 16 and len(shelf.entries) > self.SPARED:
            oldest_first = sorted(shelf.entries, key=lambda key: shelf.entries[key].last_use)
            for key in oldest_first[: -self.SPARED]:
                if shelf.nbytes > self.budget // 16 * 7 // 8:
                    shelf.drop(key)

    def _sweep(self) -> None:
        """It leaves an eighth of the budget free, so that sweeps are rare."""
        entries = [
            (entry.last_use, shelf, key, entry.nbytes)
            for shelf in self._shelves
            for key, entry in shelf.entries.items()
        ]
        entries.sort(key=lambda entry: entry[0], reverse=True)
        room, spared, self._counted = self.budget * 7 // 8, 0, 0
        for _, shelf, key, nbytes in entries:
            if shelf is not self._common and spared < self.SPARED:
                spared += 1
                nbytes = min(nbytes, self.budget // 16)  # or they alone would cause sweeps
            elif nbytes > room:
                shelf.drop(key)
                room = 0
                continue
            room -= nbytes
            self._counted += nbytes


class Variants(dict[Hashable, Value]):
    """The few forms of one table, as for other dtypes or devices. They count towards its size."""

    MOST = 8

    def add(self, key: Hashable, value: Value) -> Value:
        if len(self) >= self.MOST:
            self.clear()
        self[key] = value
        return value


CACHE = Cache(128 << 20)
