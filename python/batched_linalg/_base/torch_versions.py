"""What each version of torch can do with us. docs/versions.md says which have run."""

import re

OLDEST_IN_FULL, _OLDEST_TRACED = (2, 10), (2, 8)

CURE = "upgrade to torch {}.{} or later".format(*OLDEST_IN_FULL)


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def can_trace(version: str) -> bool:
    return release(version) >= _OLDEST_TRACED
