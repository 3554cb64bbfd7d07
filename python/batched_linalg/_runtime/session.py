"""A Julia that runs in this process."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from ..errors import SetupError
from . import memory_limit


def literal(text: str | os.PathLike[str]) -> str:
    """Spell `text` as a Julia string, whatever bytes it holds."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + '"'


class Session:
    def __init__(self, route: Literal["bundled", "juliacall", "libjulia"]) -> None:
        self.route = route
        # All routes load Julia's symbols globally.
        self.library = library = ctypes.PyDLL(None)
        library.jl_get_pgcstack.restype = library.jl_eval_string.restype = ctypes.c_void_p
        library.jl_get_ptls_states.restype = ctypes.c_void_p
        library.jl_gc_safe_enter.restype = library.jl_gc_unsafe_enter.restype = ctypes.c_int8
        library.jl_string_ptr.restype = library.jl_ver_string.restype = ctypes.c_char_p

    def knows_this_thread(self) -> bool:
        return self.library.jl_get_pgcstack() is not None

    def adopt_this_thread(self) -> None:
        if not self.knows_this_thread():
            if not memory_limit.has_room(memory_limit.ADOPTION):
                raise MemoryError("no room for a new thread's first call; free memory")
            self.library.jl_adopt_thread()
            self.library.jl_gc_safe_enter()  # else every collection would wait for this thread

    @contextmanager
    def without_collector(self) -> Iterator[None]:
        self.adopt_this_thread()
        collecting = self.library.jl_gc_enable(0)
        try:
            yield
        finally:
            self.library.jl_gc_enable(collecting)

    def executable(self) -> str:
        return self.evaluate('joinpath(Sys.BINDIR, "julia")')

    def version(self) -> str:
        return os.fsdecode(self.library.jl_ver_string())

    def cpu(self) -> str:
        """The kind of CPU that the core is compiled for."""
        target = self.evaluate("unsafe_string(Base.JLOptions().cpu_target)")
        return self.evaluate("Sys.CPU_NAME") if target == "native" else target

    def evaluate(self, code: str) -> str:
        """Return the value of `code`, a string. The code must not wait for a task or for I/O."""
        library = self.library
        guarded = f'try "+" * let\n{code}\nend catch error "-" * sprint(showerror, error) end'
        with self.without_collector():
            state = library.jl_gc_unsafe_enter()
            try:
                value = library.jl_eval_string(guarded.encode())
                reply = os.fsdecode(library.jl_string_ptr(ctypes.c_void_p(value))) if value else "-"
            finally:
                library.jl_gc_unsafe_leave(state)
        if reply.startswith("-"):
            raise SetupError(
                f"Julia failed to load the core: {reply[1:]}\n"
                "Run `python -m batched_linalg doctor` to see which Julia is in use."
            )
        return reply[1:]
