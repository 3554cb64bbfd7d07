"""Keep Julia from waiting for the thread that started it.

Julia 1.12 stops all threads to load a package. It waits for each that is marked as running Julia
code, and the first thread keeps that mark when it is back in Python. So a load on any other thread
would wait for ever. We clear the mark meanwhile, which Julia's C interface offers only for a
thread's own. It is one byte of the thread's record, which `_find_mark` locates by experiment.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from .session import Session

# Bounds on where two fields lie in Julia's records of a task and of a thread.
_TASK_WORDS = 40
_THREAD_BYTES = 32


@contextmanager
def at_rest(session: Session) -> Iterator[None]:
    """Mark the first thread as outside Julia, which is so while another one has the GIL."""
    stops_threads = hasattr(session.library, "jl_safepoint_suspend_thread")
    if not stops_threads or session.evaluate("string(Threads.threadid())") == "1":
        yield
        return
    with session.without_collector():
        mark, outside = _find_mark(session)
        before, mark.value = mark.value, outside
        try:
            yield
        finally:
            mark.value = before


def _find_mark(session: Session) -> tuple[ctypes.c_uint8, int]:
    """The first thread's mark, and the value that means "outside Julia"."""
    library, words = session.library, ctypes.c_size_t * _TASK_WORDS
    own = library.jl_get_ptls_states()  # this thread's record
    state = library.jl_gc_unsafe_enter()
    first_task = words.from_address(library.jl_eval_string(b"Base.roottask"))
    own_task = words.from_address(library.jl_eval_string(b"current_task()"))
    # The mark is the one byte of the record that changes when this thread leaves Julia.
    inside = ctypes.string_at(own, _THREAD_BYTES)
    library.jl_gc_safe_enter()
    outside = ctypes.string_at(own, _THREAD_BYTES)
    library.jl_gc_safe_leave(state)
    (offset,) = (i for i in range(_THREAD_BYTES) if inside[i] != outside[i])
    # The word in which our task points to our record leads from the first task to the first's.
    first = first_task[list(own_task).index(own)] or own
    return ctypes.c_uint8.from_address(first + offset), outside[offset]
