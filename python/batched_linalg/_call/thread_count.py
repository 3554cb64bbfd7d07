"""How many threads a call may use."""

import ctypes
import operator
import os
from collections.abc import Callable
from typing import Any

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
_getenv: Callable[[bytes], bytes | None]
if os.name == "posix":
    _getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
else:
    _getenv = dict[bytes, bytes]().get  # the call is about to end in a SetupError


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
    return _MOST_THREADS  # of which the core takes as many as it has cores for
