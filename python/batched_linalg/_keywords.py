"""Checks of keyword values."""

import ctypes
import math
import operator
import os
from collections.abc import Sequence
from typing import Any

from ._protocol import DRIVERS, NO_SUCH_DRIVER


def nonnegative(keyword: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, str | bytes | complex) else float(value)
    except OverflowError:
        number = math.inf if value > 0 else math.nan
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if not number >= 0:
        raise ValueError(f"{keyword} must be a nonnegative number, not {value!r}")
    return number


def choice(keyword: str, value: Any, choices: Sequence[Any]) -> int:
    try:
        return choices.index(value)
    except (ValueError, RuntimeError):
        names = ", ".join(map(repr, choices))
        raise ValueError(f"{keyword} must be one of {names}, not {value!r}") from None


def flag(keyword: str, value: Any) -> bool:
    return value is True or bool(choice(keyword, value, (False, True)))


_RAISE = "raise"


def gives_nan(on_error: Any) -> bool:
    return on_error is not _RAISE and choice("on_error", on_error, (_RAISE, "nan")) == 1


def triangle_number(uplo: Any) -> int:
    """Like NumPy and torch, it takes small letters too."""
    return choice("UPLO", uplo.upper() if isinstance(uplo, str) else uplo, (None, "L", "U"))


def driver_number(driver: Any) -> int:
    return DRIVERS.get(driver, NO_SUCH_DRIVER) if isinstance(driver, str) else NO_SUCH_DRIVER


# More workers than this are never started, and the number has to fit the request.
_MOST_THREADS = 4096


def thread_count(threads: Any) -> int:
    if threads is None:
        threads = _default_threads()
    if type(threads) is int and 1 <= threads <= _MOST_THREADS:
        return threads
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads < 1:
        raise ValueError(f"threads must be a positive integer, not {threads!r}")
    return min(operator.index(threads), _MOST_THREADS)


# os.environ writes through to C's environment, and takes several times as long to read.
_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))


def _default_threads() -> int:
    if own := (_getenv(b"BATCHED_LINALG_NUM_THREADS") or b"").strip():
        if not own.isdigit() or int(own) < 1:
            raise ValueError(
                f"BATCHED_LINALG_NUM_THREADS must be a positive integer, not {os.fsdecode(own)!r}"
            )
        return int(own)
    if counts := _getenv(b"OMP_NUM_THREADS"):
        # OpenMP lists one count per level of nesting.
        outermost = counts.partition(b",")[0].strip()
        if outermost.isdigit() and int(outermost) > 0:
            return int(outermost)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
