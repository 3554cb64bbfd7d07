"""The direct route: load libjulia and start it with one thread, no signals and no collector."""

import ctypes
import os

from ..errors import SetupError
from . import memory_limit, process_state, shared_libraries, through_juliacall
from .locate import HOW_TO_GET_JULIA, Julia
from .session import Session

_OPTIONS = b"julia --threads=1 --gcthreads=1 --handle-signals=no --startup-file=no".split()
_SETTINGS = {
    # The core asks for BLAS threads when it has a use for them. Julia would start one for every
    # other core of the node, in each rank of a job.
    b"OPENBLAS_NUM_THREADS": b"1",
    # The default parser compiles itself on first use, which takes as long as the whole start.
    b"JULIA_USE_FLISP_PARSER": b"1",
}


def start(julia: Julia) -> Session:
    memory_limit.require_for_start(memory_limit.DIRECT_START)
    shared_libraries.check(julia)
    with process_state.preserved(_SETTINGS):
        try:
            # Calls keep the GIL, so that no thread can fork a half-started Julia.
            library = ctypes.PyDLL(os.fspath(julia.library), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise SetupError(f"Julia cannot be loaded: {error}. {HOW_TO_GET_JULIA}") from error
        count = ctypes.c_int(len(_OPTIONS))
        options = ctypes.pointer((ctypes.c_char_p * (len(_OPTIONS) + 1))(*_OPTIONS))
        library.jl_parse_opts(ctypes.byref(count), ctypes.byref(options))
        library.jl_init_with_image(os.fsencode(julia.executable.parent), None)
        # A collection needs Julia's signal handlers, and the core makes no garbage.
        library.jl_gc_enable(0)
        through_juliacall.refuse_later_import()
    return Session("libjulia")
