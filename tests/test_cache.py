"""Cached tables stay within their bound, and go with what they were made for."""

from batched_linalg._cache import Cache, IdentityCache


def test_what_was_used_longest_ago_goes_first():
    cache = Cache(100)
    for key in "abc":
        cache.put(key, key, 30)
    cache.get("a")
    cache.put("d", "d", 30)
    cache.put("too large", "e", 101)
    assert [cache.get(key) for key in (*"abcd", "too large")] == ["a", None, "c", "d", None]
    assert cache.bytes == 90


def test_a_table_goes_once_nobody_else_has_its_object():
    cache, held = IdentityCache(1 << 40), [0]
    cache.put("held", ("table", held), 1)
    for key in range(1000):
        cache.put(key, ("table", [key]), 1 << 20)
    assert cache.bytes < 8 << 20
    assert cache.get("held")[1] is held
