"""This process's resident memory, on Linux."""

import ctypes
import re
from pathlib import Path

import pytest

MEGABYTE = 10**6


def resident(field="VmRSS"):
    status = Path("/proc/self/status")
    if not status.exists():
        pytest.skip("reads memory use from /proc")
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1])


def peak_growth(action):
    """How far `action()` raises the resident memory at its peak, and what it returns."""
    resident()
    # Memory that malloc has kept would hide the growth.
    getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = resident(), action()
    return resident("VmHWM") - before, result
