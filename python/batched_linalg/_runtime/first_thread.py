"""Keep Julia from waiting for the thread that started it.

Julia 1.12 stops all threads to load a package. The first thread still counts as running Julia
code when it is back in Python, so a load on any other thread would wait for it for ever.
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
    if not hasattr(session.library, "jl_safepoint_suspend_thread") or _is_first(session):
        yield
        return
    with session.without_collector():
        mark, outside = _find_mark(session)
        before, mark.value = mark.value, outside
        try:
            yield
        finally:
            mark.value = before


def _is_first(session: Session) -> bool:
    return session.evaluate('Threads.threadid() == 1 ? "yes" : ""') == "yes"


def _find_mark(session: Session) -> tuple[ctypes.c_uint8, int]:
    """Julia offers to set only a thread's own mark, so watch where it keeps this thread's."""
    library = session.library
    words = ctypes.c_size_t * _TASK_WORDS
    own = library.jl_get_ptls_states()
    state = library.jl_gc_unsafe_enter()
    first_task = words.from_address(library.jl_eval_string(b"Base.roottask"))
    own_task = words.from_address(library.jl_eval_string(b"current_task()"))
    inside = ctypes.string_at(own, _THREAD_BYTES)
    library.jl_gc_safe_enter()
    outside = ctypes.string_at(own, _THREAD_BYTES)
    library.jl_gc_safe_leave(state)
    first = first_task[list(own_task).index(own)] or own
    (offset,) = (i for i in range(_THREAD_BYTES) if inside[i] != outside[i])
    return ctypes.c_uint8.from_address(first + offset), outside[offset]
