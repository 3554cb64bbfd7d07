"""Starts Julia as juliacall does, for machines that cannot install PythonCall.

By default one thread and no signal handlers. The collector is on, the importing thread is left
GC-unsafe, and Julia's exit hook runs at exit.
"""

import atexit
import ctypes
import operator
import os
from functools import partial

_library = ctypes.PyDLL(os.environ["STAND_IN_LIBJULIA"], ctypes.RTLD_GLOBAL)
CONFIG = {"lib": _library}

_options = (ctypes.c_char_p * 4)(
    b"julia",
    b"--threads=" + os.environb.get(b"PYTHON_JULIACALL_THREADS", b"1"),
    b"--handle-signals=" + os.environb.get(b"PYTHON_JULIACALL_HANDLE_SIGNALS", b"no"),
)
_library.jl_parse_opts(ctypes.byref(ctypes.c_int(3)), ctypes.byref(ctypes.pointer(_options)))
_library.jl_init_with_image(os.path.dirname(os.environb[b"PYTHON_JULIACALL_EXE"]), None)
atexit.register(_library.jl_atexit_hook, 0)

_process = ctypes.PyDLL(None)
_process.jl_eval_string.restype = ctypes.c_void_p
_process.jl_gc_safe_enter.restype = ctypes.c_int8


class Main:
    @staticmethod
    def seval(code):
        # Like a `@cfunction`: in and out of Julia, with no switch to another thread in between.
        evaluate = partial(_process.jl_eval_string, code.encode())
        leave = partial(_process.jl_gc_unsafe_leave, _process.jl_gc_safe_enter())
        _, value, _ = map(operator.call, (_process.jl_gc_unsafe_enter, evaluate, leave))
        if value is None:
            raise RuntimeError(f"Julia raised an error in: {code}")
