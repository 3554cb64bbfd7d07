"""Start a libjulia of our own, with one thread, no signals and no collector."""

import ctypes
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from . import process_state

OPTIONS = b"julia --threads=1 --gcthreads=1 --handle-signals=no --startup-file=no".split()
_SETTINGS = {
    # The core asks for BLAS threads when it has a use for them. Julia would start one for every
    # other core of the node, in each rank of a job.
    b"OPENBLAS_NUM_THREADS": b"1",
    # The default parser compiles itself on first use, which takes as long as the whole start.
    b"JULIA_USE_FLISP_PARSER": b"1",
}


def julia_is_running() -> bool:
    """Whether juliacall, or any other host, has started a Julia in this process."""
    if sys.modules.get("juliacall"):
        importlib.import_module("juliacall")  # waits, if another thread is importing it
    process = ctypes.PyDLL(None)
    return hasattr(process, "jl_is_initialized") and bool(process.jl_is_initialized())


def start(libjulia: Path, binaries: Path, image: Path | None, *more_options: bytes) -> None:
    """Without an `image`, Julia takes its own. Raises OSError if a library cannot be loaded."""
    words = [*OPTIONS, *more_options]
    with process_state.preserved(_SETTINGS):
        # Calls keep the GIL, so that no thread can fork a half-started Julia.
        library = ctypes.PyDLL(os.fspath(libjulia), ctypes.RTLD_GLOBAL)
        if image is not None:
            ctypes.PyDLL(os.fspath(image))  # Julia would end the process if this failed
        count = ctypes.c_int(len(words))
        options = ctypes.pointer((ctypes.c_char_p * (len(words) + 1))(*words))
        library.jl_parse_opts(ctypes.byref(count), ctypes.byref(options))
        library.jl_init_with_image(os.fsencode(binaries), image and os.fsencode(image))
        # A collection needs Julia's signal handlers, and the core makes no garbage.
        library.jl_gc_enable(0)
        sys.meta_path.insert(0, _JuliacallRefusal())


class _JuliacallRefusal:
    """Fails `import juliacall`, but not a mere `find_spec`.

    In a Julia without a collector, juliacall would leak, lose its project and hang at exit.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "juliacall" else None
        if spec is not None:
            spec.loader = self  # type: ignore[assignment]  # importlib.abc is slow to import
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        raise ImportError(
            "juliacall cannot start, because batched_linalg has started Julia without it. "
            "Import juliacall before the first call of batched_linalg, or set "
            "BATCHED_LINALG_RUNTIME=juliacall.",
            name="juliacall",
        )

    def exec_module(self, module: ModuleType) -> None:
        """Never reached, but Python asks for it."""
