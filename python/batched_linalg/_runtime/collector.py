"""Share Julia's collector with the user's own Julia code.

That code has to collect and to load packages during our calls, which `fault_handler` allows. And
although the core allocates nothing, Julia does so on our threads: to adopt one, and from 1.12 on to
look each C function up again after any method has been defined. So a thread of ours may start a
collection, which waits for Julia's first thread. Where that is decides how a call runs:

- In Python, with no Julia code below it. We mark it as outside Julia, for good. PythonCall marks it
  as inside whenever it enters.
- In a call of ours. It stops as any thread does.
- In Julia code, or in Python code that Julia has called, which may be waiting for this very call.
  The call runs with the collector off, and such calls leave gaps.
"""

import atexit
import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from . import lost_threads
from .session import Session, in_one_go
from .thread_records import Records

Result = TypeVar("Result")

# Once Julia has allocated so much without collecting, calls that forbid it pause for so long.
_GAP_AFTER_BYTES = 64 << 20
_GAP_SECONDS = 0.01


class SharedCollector:
    def __init__(self, session: Session) -> None:
        self._session, self._library = session, session.library
        self._library.jl_gc_total_hrtime.restype = ctypes.c_uint64
        self._records: Records | None = None
        self._first_may_rest = False
        self._fault_action = 0
        self._first_is_working = ctypes.c_bool()  # the core's own flag, once that is loaded
        self._helpers: list[int] = []
        self._pool_workers = ctypes.c_size_t()  # the head of pool.jl's list of them
        self._last_gap = (0, 0)  # the time that Julia had collected for, and the bytes allocated
        self._forget_calls()
        os.register_at_fork(after_in_child=self._forget_calls)

    def rest_first_thread(self) -> None:
        """The sooner the better, but only on a thread that Julia knows."""
        if self._records is not None or not self._session.knows_this_thread():
            return
        self._records = records = Records(self._session)
        # Another host may enter through Julia's C interface, which leaves the mark as it is.
        self._first_may_rest = "lib" in getattr(sys.modules.get("juliacall"), "CONFIG", ())
        if not self._first_may_rest:
            return
        atexit.register(self._library.jl_gc_unsafe_enter)  # before juliacall runs Julia's exit hook
        if self._library.jl_get_pgcstack() == records.first and not records.frames(records.first):
            self._library.jl_gc_safe_enter()  # which also frees a collection that waits already

    def handle_faults(self) -> None:
        """Without the handler, all calls run with the collector off."""
        from . import fault_handler  # imports subprocess, which is slow

        self._fault_action = fault_handler.install(self._library)

    def connect(self, binding: str) -> None:
        """Tell the core, whose Python binding is this Julia expression."""
        self.rest_first_thread()
        reply = (ctypes.c_size_t * 2)()
        arguments = f"UInt({self._fault_action}), UInt({ctypes.addressof(reply)})"
        self._session.evaluate(f'{binding}.share_collector({arguments}); ""')
        self._first_is_working = ctypes.c_bool.from_address(reply[0])
        self._pool_workers = ctypes.c_size_t.from_address(reply[1])
        lost_threads.forget_after_forks(self._session, self._our_threads)

    def adopt_this_thread(self) -> None:
        records = self._records
        if records is not None and not self._first_would_stop() and _is_main_thread_in_python():
            self._session.adopt_this_thread(*records.parking())
        else:
            self._session.adopt_this_thread()
        self.rest_first_thread()

    def adopt_helper(self) -> None:
        self.adopt_this_thread()
        self._library.jl_gc_enable_finalizers(None, 0)  # the user's may rely on the user's threads
        self._helpers.append(self._library.jl_get_pgcstack())

    def run(self, function: Callable[[], Result]) -> Result:
        """Call `function`, which enters Julia, on a helper."""
        if self._fault_action and self._first_would_stop():
            return function()
        pause, resume = (partial(self._library.jl_gc_enable, on) for on in (0, 1))
        with self._between_gaps():
            try:
                result: Result = in_one_go(pause, function, resume)[1]
            finally:
                resume()
        return result

    def _first_would_stop(self) -> bool:
        records = self._records
        if self._first_is_working:
            return True
        if records is None or not self._first_may_rest:
            return False
        frames, mark = records.frames(records.first), records.mark(records.first)
        if frames.value:
            return False
        # Python switches threads only at calls and loops, so the frames are still none.
        mark.value = records.outside
        return True

    @contextmanager
    def _between_gaps(self) -> Iterator[None]:
        with self._entrance:
            collected, allocated = self._totals()
            collected_then, allocated_then = self._last_gap
            if collected != collected_then:
                self._last_gap = (collected, allocated)
            elif allocated - allocated_then > _GAP_AFTER_BYTES:
                while self._pausing:
                    time.sleep(0.001)
                time.sleep(_GAP_SECONDS)
                self._last_gap = self._totals()
            self._pausing.add(threading.get_ident())
        try:
            yield
        finally:
            self._pausing.discard(threading.get_ident())

    def _totals(self) -> tuple[int, int]:
        allocated = ctypes.c_int64()
        self._library.jl_gc_get_total_bytes(ctypes.byref(allocated))
        return self._library.jl_gc_total_hrtime(), allocated.value

    def _our_threads(self) -> Iterator[int]:
        yield from self._helpers
        link = self._pool_workers.value
        while link:
            link, worker = (ctypes.c_size_t * 2).from_address(link)
            yield worker

    def _forget_calls(self) -> None:
        self._entrance = threading.Lock()
        self._pausing: set[int] = set()


def _is_main_thread_in_python() -> bool:
    """If it waits for the GIL in one of juliacall's functions, it may be running Julia code."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    return frame is not None and frame.f_globals.get("__name__") != "juliacall"
