"""This process's resident memory, on Linux."""

import ctypes
import re
from pathlib import Path

import pytest

MEGABYTE = 10**6
_SET_THP_DISABLE = 41


def resident(field="VmRSS"):
    status = Path("/proc/self/status")
    if not status.exists():
        pytest.skip("reads memory use from /proc")
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1])


def peak_growth(action):
    """How far `action()` raises the resident memory at its peak, and what it returns."""
    resident()
    libc = ctypes.CDLL(None)
    # Memory that malloc has kept would hide the growth.
    getattr(libc, "malloc_trim", lambda _: None)(0)
    Path("/proc/self/clear_refs").write_text("5")
    # Huge pages, which NumPy and the core ask for, would round it up by megabytes.
    libc.prctl(_SET_THP_DISABLE, 1, 0, 0, 0)
    try:
        before, result = resident(), action()
    finally:
        libc.prctl(_SET_THP_DISABLE, 0, 0, 0, 0)
    return resident("VmHWM") - before, result
