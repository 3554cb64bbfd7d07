"""Tables that are planned once and used often, within a bound on memory."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any


class Cache:
    """Drops what was used longest ago. It lives as long as the process."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes, self.bytes = most_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> Any:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def put(self, key: Hashable, value: Any, size: int) -> None:
        """What would push out everything else is not kept."""
        with self._lock:
            self._drop(key)
            if size <= self.most_bytes:
                self._entries[key], self.bytes = (value, size), self.bytes + size
            while self.bytes > self.most_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]

    def made(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """The value for this key. What `make` returns has to know its `nbytes`."""
        if (value := self.get(key)) is None:
            value = make()
            self.put(key, value, value.nbytes)
        return value

    def _drop(self, key: Hashable) -> None:
        self.bytes -= self._entries.pop(key, (None, 0))[1]


class IdentityCache(Cache):
    """For pairs of a table and the object whose `id` is in its key.

    The object has to be kept, or another could get its `id`. Tuples and lists take no weak
    references, so now and then we look for those that nobody else refers to, and drop them.
    """

    _SWEEP_BYTES = 4 << 20
    _unswept = 0

    def put(self, key: Hashable, value: Any, size: int) -> None:
        def references(entry: Any) -> int:
            return sys.getrefcount(entry[0][1])

        with self._lock:
            self._unswept += size
            if self._unswept > self._SWEEP_BYTES:
                self._unswept, only_ours = 0, references(((None, []), 0))
                for old, entry in list(dict.items(self._entries)):
                    if references(entry) <= only_ours:
                        self._drop(old)
            super().put(key, value, size)


TABLES = Cache(128 << 20)
