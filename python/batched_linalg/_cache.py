"""Tables that are planned once and used often, within a bound on memory."""

import itertools
import os
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any


class _Locked:
    """It lives as long as the process. A forked child gets a lock that nobody holds."""

    def __init__(self) -> None:
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()


@dataclass(eq=False, slots=True)
class _Entry:
    key: Hashable
    value: Any
    size: int


class Cache(_Locked):
    """Drops what was used longest ago."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self.most_bytes, self.bytes = most_bytes, 0
        self._entries: dict[Hashable, _Entry] = {}
        # The order stands apart, so that a hit hashes and compares a long key only once.
        self._by_last_use: OrderedDict[_Entry, None] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        try:
            entry = self._entries[key]
            self._by_last_use.move_to_end(entry)
        except KeyError:
            return None
        return entry.value

    def put(self, key: Hashable, value: Any, size: int) -> None:
        """What would push out everything else is not kept."""
        with self._lock:
            if (replaced := self._entries.get(key)) is not None:
                self._drop(replaced)
            if size <= self.most_bytes:
                entry = self._entries[key] = _Entry(key, value, size)
                self._by_last_use[entry] = None
                self.bytes += size
            while self.bytes > self.most_bytes:
                self._drop(self._by_last_use.popitem(last=False)[0])

    def made(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """The value for this key. What `make` returns has to know its `nbytes`."""
        if (value := self.get(key)) is None:
            value = make()
            self.put(key, value, value.nbytes)
        return value

    def _drop(self, entry: _Entry) -> None:
        self._entries.pop(entry.key, None)
        self._by_last_use.pop(entry, None)
        self.bytes -= entry.size


class IdentityCache(Cache):
    """For pairs of a table and the object whose `id` is in its key.

    The object has to be kept, or another could get its `id`. Tuples and lists take no weak
    references, so now and then we look for those that nobody else refers to, and drop them.
    """

    _SWEEP_BYTES = 4 << 20
    _unswept = 0

    def put(self, key: Hashable, value: Any, size: int) -> None:
        def references(entry: _Entry) -> int:
            return sys.getrefcount(entry.value[1])

        with self._lock:
            self._unswept += size
            if self._unswept > self._SWEEP_BYTES:
                self._unswept, only_ours = 0, references(_Entry(None, (None, []), 0))
                for entry in list(self._entries.values()):
                    if references(entry) <= only_ours:
                        self._drop(entry)
            super().put(key, value, size)


class Derived(dict[Hashable, Any]):
    """What has been worked out from a layout. All equal layouts hold one, and it goes with them."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[Hashable, int] = {}  # of what `DerivedCache.put` has added, oldest first
        self.bytes = self.last_put = 0


class DerivedCache(_Locked):
    """Finds each layout's `Derived`, and bounds their sizes.

    A plan holds the layout of its result, and that the plans for the next call. Since equal layouts
    share their plans, a loop that feeds results back closes this chain to a ring. Where the shapes
    never repeat, the bound cuts it.
    """

    # However large they are, so many plans stay with a layout, and so many layouts keep theirs.
    FEWEST = 8

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self.most_bytes = most_bytes
        self._by_layout = weakref.WeakValueDictionary[Hashable, Derived]()
        self._puts, self._unswept = itertools.count(1), 0

    def shared_by(self, identity: Hashable) -> Derived:
        with self._lock:
            return self._by_layout.setdefault(identity, Derived())

    def put(self, derived: Derived, key: Hashable, value: Any, size: int) -> None:
        share = self.most_bytes // 16
        with self._lock:
            derived.bytes += size - derived.sizes.get(key, 0)
            derived[key], derived.sizes[key], derived.last_put = value, size, next(self._puts)
            while derived.bytes > share and len(derived.sizes) > self.FEWEST:
                self._drop_oldest(derived)
            self._unswept += size
            if self._unswept > share:
                self._unswept = 0
                self._sweep()

    def _sweep(self) -> None:
        total = 0
        newest_first = sorted(self._by_layout.values(), key=attrgetter("last_put"), reverse=True)
        for position, derived in enumerate(newest_first):
            total += derived.bytes
            while derived.sizes and total > self.most_bytes and position >= self.FEWEST:
                self._drop_oldest(derived)

    @staticmethod
    def _drop_oldest(derived: Derived) -> None:
        key = next(iter(derived.sizes))
        derived.bytes -= derived.sizes.pop(key)
        del derived[key]


TABLES = Cache(128 << 20)
DERIVED = DerivedCache(128 << 20)
