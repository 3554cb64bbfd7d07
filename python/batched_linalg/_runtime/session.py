"""A Julia that runs in this process."""

import ctypes
import os
from dataclasses import dataclass
from typing import Literal

from batched_linalg.errors import SetupError


def literal(text: str | os.PathLike[str]) -> str:
    """Spell `text` as a Julia string, whatever bytes it holds."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + '"'


@dataclass(frozen=True)
class Session:
    route: Literal["juliacall", "libjulia"]
    library: ctypes.PyDLL

    def evaluate(self, code: str) -> str:
        """Return the value of `code`, a string. The code must not wait for a task or for I/O."""
        library = self.library
        for function in (library.jl_get_pgcstack, library.jl_eval_string):
            function.restype = ctypes.c_void_p
        library.jl_string_ptr.restype = ctypes.c_char_p
        guarded = f'try "+" * let\n{code}\nend catch error "-" * sprint(showerror, error) end'
        if not library.jl_get_pgcstack():
            library.jl_adopt_thread()
        collecting = library.jl_gc_enable(0)
        try:
            value = library.jl_eval_string(guarded.encode())
            reply = os.fsdecode(library.jl_string_ptr(ctypes.c_void_p(value))) if value else "-"
        finally:
            library.jl_gc_enable(collecting)
        if reply.startswith("-"):
            raise SetupError(
                f"Julia failed to load the core: {reply[1:]}\n"
                "Run `python -m batched_linalg doctor` to see which Julia is in use."
            )
        return reply[1:]
