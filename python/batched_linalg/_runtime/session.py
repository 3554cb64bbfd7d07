"""A Julia that runs in this process."""

import ctypes
import operator
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

from ..errors import SetupError
from . import memory_limit

# A C function that keeps the GIL, with its arguments.
CCall: TypeAlias = Callable[[], Any]


def in_one_go(*calls: CCall) -> list[Any]:
    """Make the calls with no bytecode between them, and so with no switch to another thread.

    That thread could run Julia code for hours, and find the collector off, or wait for this one.
    """
    return list(map(operator.call, calls))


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

    def adopt_this_thread(self, before: Sequence[CCall] = (), after: Sequence[CCall] = ()) -> None:
        if not self.knows_this_thread():
            if not memory_limit.has_room(memory_limit.ADOPTION):
                raise MemoryError("no room for a new thread's first call; free memory")
            # Every collection would wait for a thread that stayed in Julia.
            in_one_go(*before, self.library.jl_adopt_thread, self.library.jl_gc_safe_enter, *after)

    def run_inside(self, *calls: CCall) -> list[Any]:
        """Make the calls as Julia code would, with the collector off."""
        library = self.library
        self.adopt_this_thread()
        enter = (partial(library.jl_gc_enable, 0), library.jl_gc_unsafe_enter)
        leave = (
            library.jl_gc_safe_enter,
            partial(library.jl_gc_enable, library.jl_gc_is_enabled()),
        )
        state = library.jl_gc_safe_enter()
        try:
            return in_one_go(*enter, *calls, *leave)[len(enter) : -len(leave)]
        finally:
            library.jl_gc_safe_leave(state)

    def executable(self) -> str:
        return self.evaluate('joinpath(Sys.BINDIR, "julia")')

    def version(self) -> str:
        return os.fsdecode(self.library.jl_ver_string())

    def cpu(self) -> str:
        """The kind of CPU that the core is compiled for."""
        target = self.evaluate("unsafe_string(Base.JLOptions().cpu_target)")
        return self.evaluate("Sys.CPU_NAME") if target == "native" else target

    def evaluate(self, code: str, before: Sequence[CCall] = (), after: Sequence[CCall] = ()) -> str:
        """Return the value of `code`, a string. The code must not wait for a task or for I/O."""
        library = self.library
        guarded = f'try "+" * let\n{code}\nend catch error "-" * sprint(showerror, error) end'
        # The task holds on to the reply, which a collection would free before it is read.
        kept = f"task_local_storage()[:batched_linalg_reply] = {guarded}"
        evaluation = partial(library.jl_eval_string, kept.encode())
        value = self.run_inside(*before, evaluation, *after)[len(before)]
        reply = os.fsdecode(library.jl_string_ptr(ctypes.c_void_p(value))) if value else "-"
        if reply.startswith("-"):
            raise SetupError(
                f"Julia failed to load the core: {reply[1:]}\n"
                "Run `python -m batched_linalg doctor` to see which Julia is in use."
            )
        return reply[1:]
