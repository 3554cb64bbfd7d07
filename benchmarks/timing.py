"""Time competing calls fairly: interleaved, best of several, each on an idle process."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Contender:
    """A call to time. `setting` is entered around it, off the clock."""

    call: Callable[[], Any]
    setting: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    may_leave_threads_spinning: bool = True


@dataclasses.dataclass(frozen=True)
class Effort:
    """How long a race lasts.

    In each round every contender takes a turn, repeating its call for `turn_seconds`. After round
    i, a rival that is more than `margins[i]` times slower than the best rival drops out. The first
    margins are wide, so that one cold or disturbed call does not eliminate the true winner.
    """

    margins: tuple[float, ...]
    turn_seconds: float


THOROUGH = Effort((2.5, 1.5, 1.25, *[1.15] * 9), turn_seconds=0.01)
QUICK = Effort((1.5, 1.2, 1.2), turn_seconds=0.003)

# A race of slow calls ends early: after so many rounds, if it has lasted so many seconds.
_EARLY_ENDS = ((3, 6.0), (1, 20.0))

# The kernel books other threads' time at its ticks, which may be 10 ms apart.
_IDLE_WINDOW_SECONDS = 0.012
_IDLE_LIMIT_SECONDS = 0.5


def race(
    contenders: Mapping[str, Contender], effort: Effort = THOROUGH, rivals: Collection[str] = ()
) -> dict[str, float]:
    """The best time of each contender, in seconds. Only those named in `rivals` may drop out."""
    best = dict.fromkeys(contenders, math.inf)
    running = list(contenders)
    wait_until_idle()
    start = time.perf_counter()
    for rounds_done, margin in enumerate(effort.margins):
        elapsed = time.perf_counter() - start
        if any(rounds_done >= rounds and elapsed > seconds for rounds, seconds in _EARLY_ENDS):
            break
        for name in running:
            best[name] = min(best[name], _take_turn(contenders[name], effort.turn_seconds))
        cutoff = margin * min((best[name] for name in rivals), default=math.inf)
        running = [name for name in running if name not in rivals or best[name] <= cutoff]
    return best


def best_time(call: Callable[[], Any], seconds: float) -> float:
    """The shortest of as many calls as begin within `seconds`, and of at least one."""
    best = math.inf
    collecting = gc.isenabled()
    gc.disable()
    try:
        deadline = time.perf_counter() + seconds
        while True:
            start = time.perf_counter()
            call()
            end = time.perf_counter()
            best = min(best, end - start)
            if end >= deadline:
                return best
    finally:
        if collecting:
            gc.enable()


def wait_until_idle() -> None:
    """Let BLAS and OpenMP workers fall asleep: they spin after a call, and would slow the next."""
    deadline = time.perf_counter() + _IDLE_LIMIT_SECONDS
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(_IDLE_WINDOW_SECONDS)
        if time.process_time() - before < _IDLE_WINDOW_SECONDS / 10:
            return


def _take_turn(contender: Contender, seconds: float) -> float:
    with contender.setting():
        best = best_time(contender.call, seconds)
    if contender.may_leave_threads_spinning:
        wait_until_idle()
    return best
