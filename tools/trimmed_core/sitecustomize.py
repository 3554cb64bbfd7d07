"""With this folder on PYTHONPATH, the package runs the trimmed core unpacked in $TRIMMED_CORE."""

import ctypes
import functools
import os
from types import SimpleNamespace

from batched_linalg._call import protocol
from batched_linalg._runtime import process_state


@functools.cache
def start() -> int:
    folder = os.path.join(os.environ["TRIMMED_CORE"], "lib")
    with process_state.preserved({}):
        julia = ctypes.PyDLL(os.path.join(folder, "libjulia.so"), ctypes.RTLD_GLOBAL)
        options = ctypes.pointer((ctypes.c_char_p * 3)(b"julia", b"--handle-signals=no"))
        julia.jl_parse_opts(ctypes.byref(ctypes.c_int(2)), ctypes.byref(options))
        entry_points = ctypes.PyDLL(os.path.join(folder, "core.so")).batched_linalg_entry_points
        entry_points.restype = ctypes.c_void_p
        address = int(entry_points())
        julia.jl_gc_enable(0)
    return address


protocol.start = start
# The trimmed runtime adopts each calling thread by itself.
protocol.calling_threads = lambda: SimpleNamespace(admit=lambda: True, run=lambda call: call())
