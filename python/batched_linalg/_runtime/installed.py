"""Choose between the routes through an installed Julia: juliacall, or a direct start."""

from ..errors import SetupError
from . import direct, install, locate, memory_limit, through_juliacall
from .session import Session
from .threads import on_main_thread


def open_session(route: str, may_install: bool) -> Session:
    """`route` is the one that the user has forced, or empty."""
    if route == "juliacall":
        through_juliacall.require_installed()
        if not (may_install or through_juliacall.ready_executable()):
            raise SetupError(
                "juliacall is not set up. Run `python -m batched_linalg setup --juliacall`."
            )
        return through_juliacall.join()
    if not route and (executable := through_juliacall.ready_executable()):
        # Only the main thread can import juliacall safely. Any can start its Julia, in less memory.
        can_import = on_main_thread() and memory_limit.has_room(memory_limit.juliacall_start())
        if can_import or (julia := locate.inspect(executable)) is None:
            return through_juliacall.join()
        return direct.start(julia)
    julia = locate.find_julia()
    if julia is None and not may_install:
        raise SetupError("none of version 1.10 or later. Run `python -m batched_linalg setup`.")
    return direct.start(julia or install.julia())
