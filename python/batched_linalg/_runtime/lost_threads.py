"""A forked child has one thread. Its Julia would still wait for the others, and for their locks."""

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Iterable
from functools import partial

from .session import Session
from .thread_records import WORD, Records

# In a thread's record, the list of the locks that it holds lies so near after its task.
_WORDS_TO_LOCKS = 64


class _List(ctypes.Structure):
    """Julia's `small_arraylist_t`."""

    _fields_ = (
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("items", ctypes.POINTER(ctypes.c_size_t)),
    )


class _Lock(ctypes.Structure):
    """Julia's `jl_mutex_t`."""

    _fields_ = (("owner", ctypes.c_size_t), ("count", ctypes.c_uint32))


def forget_after_forks(session: Session, our_threads: Callable[[], Iterable[int]]) -> None:
    """Call this on a thread that Julia knows. Threads are named as in `Records`."""
    library, records, forking = session.library, Records(session), threading.local()
    locks_offset = _locate_locks(session)

    def before() -> None:
        # This waits for a collection on another thread, which in the child would never end.
        forking.resumes = session.knows_this_thread() and library.jl_gc_enable(0)

    def after() -> None:
        if getattr(forking, "resumes", False):
            library.jl_gc_enable(1)

    def after_in_child() -> None:
        for thread in {records.first, *our_threads()} - {library.jl_get_pgcstack()}:
            records.frames(thread).value = 0  # its stack goes to the child's next thread
            records.mark(thread).value = records.outside
            if locks_offset is not None and (record := records.record(thread)):
                _release(_List.from_address(record + locks_offset))
        after()

    os.register_at_fork(before=before, after_in_parent=after, after_in_child=after_in_child)


def _release(locks: _List) -> None:
    """Our threads take them only to look a C function up, whose readers need no lock."""
    for address in locks.items[: locks.length]:
        lock = _Lock.from_address(address)
        lock.owner = lock.count = 0
    locks.length = 0


def _locate_locks(session: Session) -> int | None:
    """The offset in a thread's record of the list that grows as the thread takes a lock."""
    library = session.library
    record = library.jl_get_ptls_states()
    (task,) = session.run_inside(partial(library.jl_eval_string, b"current_task()"))
    addresses = itertools.count(record, WORD)
    start = next(at for at in addresses if ctypes.c_size_t.from_address(at).value == task)
    unlocked, locked = ((ctypes.c_size_t * _WORDS_TO_LOCKS)() for _ in range(2))
    source = (ctypes.c_void_p(start), ctypes.c_size_t(ctypes.sizeof(locked)))
    session.run_inside(
        partial(library.memcpy, unlocked, *source),
        library.jl_iolock_begin,
        partial(library.memcpy, locked, *source),
        library.jl_iolock_end,
    )
    raised = (word for word in range(_WORDS_TO_LOCKS) if locked[word] == unlocked[word] + 1)
    return next((start + word * WORD - record for word in raised), None)
