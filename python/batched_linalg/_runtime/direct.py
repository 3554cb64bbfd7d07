"""The direct route: load libjulia and start it with one thread, no signals and no collector."""

import ctypes
import os

from batched_linalg._runtime import process_state, through_juliacall
from batched_linalg._runtime.locate import HOW_TO_GET_JULIA, Julia
from batched_linalg._runtime.session import Session
from batched_linalg.errors import SetupError

_OPTIONS = (
    b"julia",
    b"--threads=1",
    b"--gcthreads=1",
    b"--handle-signals=no",
    b"--startup-file=no",
)


def start(julia: Julia) -> Session:
    with process_state.preserved():
        try:
            # Calls keep the GIL, so that no thread can fork a half-started Julia.
            library = ctypes.PyDLL(os.fspath(julia.library), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise SetupError(f"Julia cannot be loaded: {error}. {HOW_TO_GET_JULIA}") from error
        if not library.jl_is_initialized():
            count = ctypes.c_int(len(_OPTIONS))
            options = ctypes.pointer((ctypes.c_char_p * (len(_OPTIONS) + 1))(*_OPTIONS))
            library.jl_parse_opts(ctypes.byref(count), ctypes.byref(options))
            library.jl_init_with_image(os.fsencode(julia.executable.parent), None)
            # A collection needs Julia's signal handlers, and the core makes no garbage.
            library.jl_gc_enable(0)
            through_juliacall.refuse_later_import()
    return Session("libjulia", library)
