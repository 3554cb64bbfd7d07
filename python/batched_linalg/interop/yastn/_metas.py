"""Ties our tables to YASTN's `meta`s, so that they go when YASTN's own caches drop those."""

import sys
from collections.abc import Hashable

from ..._base.cache import CACHE, Shelf, Sized


class MetaShelves:
    """A shelf for each `meta`, by its `id`.

    The `meta` has to be kept, or another could get its `id`. Tuples and lists take no weak
    references, so now and then we look for those that nobody else refers to, and drop them.
    """

    _SWEEP_BYTES = 4 << 20

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[object, Shelf]] = {}
        self._unswept = 0

    def shelf_for(self, meta: object) -> Shelf:
        return (self._by_id.get(id(meta)) or self._by_id.setdefault(id(meta), (meta, Shelf())))[1]

    def put(self, key: Hashable, table: Sized, shelf: Shelf) -> None:
        CACHE.put(key, table, table.nbytes, shelf)
        self._unswept += table.nbytes
        if self._unswept > self._SWEEP_BYTES:
            self._unswept, only_ours = 0, _references(([], shelf))
            for identity, entry in self._by_id.copy().items():
                if _references(entry) <= only_ours:
                    self._by_id.pop(identity, None)


def _references(entry: tuple[object, Shelf]) -> int:
    return sys.getrefcount(entry[0])
