"""Let a fork wait until no thread of the core is in BLAS.

A child could inherit one of OpenBLAS's locks. The core's blas_gate.jl is the other side.
"""

import ctypes
import os
import threading
import time


class _Barrier(ctypes.Structure):
    """Only Python writes `forks`, under a lock, and only the core counts threads `inside`."""

    _fields_ = (("forks", ctypes.c_ssize_t), ("inside", ctypes.c_ssize_t))


_barrier = _Barrier()
_one_fork = threading.RLock()  # without a GIL, two could count at once


def hold_back_at(address: int) -> None:
    global _barrier
    _barrier = _Barrier.from_address(address)


def _before() -> None:
    _one_fork.acquire()
    _barrier.forks += 1
    time.sleep(0)  # a system call, which keeps the write above and the read below in order
    while _barrier.inside:
        time.sleep(0.001)


def _after_in_parent() -> None:
    _barrier.forks = max(_barrier.forks - 1, 0)
    _one_fork.release()


def _after_in_child() -> None:
    _barrier.forks = _barrier.inside = 0
    _one_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=_after_in_parent, after_in_child=_after_in_child
    )
