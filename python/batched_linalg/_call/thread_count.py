"""How many threads a call may use."""

import ctypes
import functools
import operator
import os
from collections.abc import Callable
from typing import Any

# More workers than this are never started, and the number has to fit the request.
_MOST_THREADS = 4096


def thread_count(threads: Any) -> int:
    if threads is None:
        ours, openmp = _getenv(b"BATCHED_LINALG_NUM_THREADS"), _getenv(b"OMP_NUM_THREADS")
        if ours is openmp is None:
            return _MOST_THREADS  # of which the core takes as many as it has cores for
        threads = _from_environment(ours or b"", openmp or b"")
    if type(threads) is int and 1 <= threads <= _MOST_THREADS:
        return threads
    if isinstance(threads, bool) or not hasattr(threads, "__index__") or threads < 1:
        raise ValueError(f"threads must be a positive integer, not {threads!r}")
    return min(operator.index(threads), _MOST_THREADS)


# os.environ writes through to C's environment, and takes several times as long to read.
_getenv: Callable[[bytes], bytes | None]
if os.name == "posix":
    _getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
else:
    _getenv = dict[bytes, bytes]().get  # the call is about to end in a SetupError


@functools.lru_cache(maxsize=8)
def _from_environment(ours: bytes, openmp: bytes) -> int:
    if ours := ours.strip():
        if not ours.isdigit() or int(ours) < 1:
            raise ValueError(
                f"BATCHED_LINALG_NUM_THREADS must be a positive integer, not {os.fsdecode(ours)!r}"
            )
        return int(ours)
    # OpenMP lists one count per level of nesting.
    outermost = openmp.partition(b",")[0].strip()
    return int(outermost) if outermost.isdigit() and int(outermost) > 0 else _MOST_THREADS
