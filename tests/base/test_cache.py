"""Cached tables stay within one budget, and go with what they were made for."""

from batched_linalg._base.cache import CACHE, Cache, Shelf
from batched_linalg.interop.cache import cached


def test_what_was_used_longest_ago_goes_first():
    cache = Cache(110)
    for key in "abc":
        cache.put(key, key, 30)
    cache.get("a")
    cache.put("d", "d", 30)
    cache.put("too large", "e", 101)
    assert [cache.get(key) for key in (*"abcd", "too large")] == ["a", None, "c", "d", None]
    assert cache.nbytes == 90


def test_all_shelves_share_the_budget():
    cache, shelves = Cache(1600), [Shelf() for _ in range(100)]
    for number, shelf in enumerate(shelves):
        cache.put("plan", number, 50, shelf)
        cache.put(number, number, 50)
        assert cache.nbytes <= 1600
    assert (cache.get("plan", shelves[0]), cache.get("plan", shelves[-1])) == (None, 99)


def test_a_shelf_goes_with_its_object():
    cache, shelf = Cache(1600), Shelf()
    cache.put("plan", "plan", 50, shelf)
    assert cache.nbytes == 50
    del shelf
    assert cache.nbytes == 0


def test_a_plan_beyond_the_budget_stays_while_it_is_in_use():
    cache, shelf = Cache(100), Shelf()
    cache.put("plan", "huge", 1000, shelf)
    for key in range(50):
        cache.put(key, key, 10)
    assert cache.get("plan", shelf) == "huge"


def test_a_table_goes_once_nobody_else_has_its_owner():
    held, table = [0], memoryview(bytes(1 << 20))
    before = CACHE.nbytes
    cached("key", lambda: table, held)
    for number in range(100):
        cached("key", lambda: table, [number])
    assert CACHE.nbytes - before < 8 << 20
    assert cached("key", lambda: table[:1], held) is table
