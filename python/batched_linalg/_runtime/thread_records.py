"""Keep Julia from waiting for a thread that is in Python, or is gone.

Julia stops all threads to collect, and from 1.12 on to load a package. It waits for each that is
marked as running Julia code, and the first thread keeps that mark when it is back in Python.
Julia's C interface clears only a thread's own mark. It is one byte of the thread's record, which
`Records` locates by experiment.
"""

import ctypes
from functools import partial

from .session import CCall, Session

# Bounds on where two fields lie in Julia's records of a task and of a thread.
_TASK_WORDS = 40
_THREAD_BYTES = 32
WORD = ctypes.sizeof(ctypes.c_size_t)


class Records:
    """A thread is named by its `jl_get_pgcstack()`: where it keeps the chain of its Julia frames.

    Must be made on a thread that Julia knows.
    """

    def __init__(self, session: Session) -> None:
        self._library = library = session.library
        record, size = ctypes.c_void_p(library.jl_get_ptls_states()), ctypes.c_size_t(_THREAD_BYTES)
        inside, outside = (ctypes.create_string_buffer(_THREAD_BYTES) for _ in range(2))
        first_task, task, *_ = session.run_inside(
            partial(library.jl_eval_string, b"Base.roottask"),
            partial(library.jl_eval_string, b"current_task()"),
            partial(library.memcpy, inside, record, size),
            library.jl_gc_safe_enter,
            partial(library.memcpy, outside, record, size),
        )
        # The mark is the one byte of the record that changes when a thread leaves Julia.
        (self._mark_offset,) = (i for i in range(_THREAD_BYTES) if inside[i] != outside[i])
        self.outside = outside.raw[self._mark_offset]
        # Each task holds its frames, and points to the record of the thread that runs it.
        frames_offset = library.jl_get_pgcstack() - task
        words = list((ctypes.c_size_t * _TASK_WORDS).from_address(task))
        self._frames_to_record = words.index(record.value) * WORD - frames_offset
        self.first: int = first_task + frames_offset

    def frames(self, thread: int) -> ctypes.c_size_t:
        """Zero unless Julia code has called what the thread runs now."""
        return ctypes.c_size_t.from_address(thread)

    def record(self, thread: int) -> int:
        return ctypes.c_size_t.from_address(thread + self._frames_to_record).value

    def mark(self, thread: int) -> ctypes.c_uint8:
        """A dummy if the thread has ended, or runs another task than its first."""
        if not (record := self.record(thread)):
            return ctypes.c_uint8(self.outside)
        return ctypes.c_uint8.from_address(record + self._mark_offset)

    def parking(self) -> tuple[list[CCall], list[CCall]]:
        """The calls that clear the first thread's mark, and those that put it back.

        That thread must be in Python, and another keep the GIL from the first call to the last.
        """
        mark, saved = ctypes.byref(self.mark(self.first)), ctypes.byref(ctypes.c_uint8())
        copy, fill, size = self._library.memcpy, self._library.memset, ctypes.c_size_t(1)
        park: list[CCall] = [
            partial(copy, saved, mark, size),
            partial(fill, mark, self.outside, size),
        ]
        return park, [partial(copy, mark, saved, size)]
