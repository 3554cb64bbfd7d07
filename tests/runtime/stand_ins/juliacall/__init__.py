"""Starts Julia as juliacall does, for machines that cannot install PythonCall.

One thread, no signal handlers, the collector on, the importing thread left GC-unsafe, and Julia's
exit hook run at exit.
"""

import atexit
import ctypes
import os

from batched_linalg._runtime import shared_libraries
from batched_linalg._runtime.locate import find_julia

_julia = find_julia()
shared_libraries.check(_julia)
_library = ctypes.PyDLL(_julia.library, ctypes.RTLD_GLOBAL)
_options = (ctypes.c_char_p * 4)(b"julia", b"--threads=1", b"--handle-signals=no")
_library.jl_parse_opts(ctypes.byref(ctypes.c_int(3)), ctypes.byref(ctypes.pointer(_options)))
_library.jl_init_with_image(os.fsencode(_julia.executable.parent), None)
_library.jl_eval_string.restype = ctypes.c_void_p
atexit.register(_library.jl_atexit_hook, 0)


class Main:
    @staticmethod
    def seval(code):
        if _library.jl_eval_string(code.encode()) is None:
            raise RuntimeError(f"Julia raised an error in: {code}")
