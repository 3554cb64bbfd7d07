"""Start Julia, or join the one that runs, and load the core. docs/runtime.md has the rules."""

import os
import threading
from functools import partial

from ..errors import SetupError
from . import core, direct, install, locate, memory_limit, through_juliacall
from .session import Session
from .threads import Threads, on_main_thread

_lock = threading.RLock()
_session: Session | None = None
_threads: Threads | None = None
_entry_points: int | None = None


def start() -> int:
    """Return the address of the core's table of C functions. After a failure, call again."""
    global _entry_points
    with _lock:
        if _entry_points is None:
            _entry_points = calling_threads().run(partial(core.load, current_session()))
        return _entry_points


def calling_threads() -> Threads:
    """Return what each thread has to ask before its first call of the core."""
    global _threads
    with _lock:
        if _threads is None:
            _threads = Threads(current_session())
        return _threads


def current_session() -> Session:
    """Return this process's Julia, which is started if need be."""
    global _session
    with _lock:
        if _session is None:
            _session = _open_session()
        return _session


def _open_session() -> Session:
    route = os.environ.get("BATCHED_LINALG_RUNTIME", "")
    if route not in ("", "juliacall", "libjulia"):
        raise SetupError(
            f"BATCHED_LINALG_RUNTIME is {route!r}. Set it to juliacall or libjulia, or unset it."
        )
    # A process holds one Julia, so one that runs already decides the route.
    if route == "juliacall" or through_juliacall.is_running():
        return through_juliacall.join()
    executable = None if route else through_juliacall.ready_executable()
    if executable is None:
        if julia := locate.find_julia() or install.from_conda_forge():
            return direct.start(julia)
        if route:
            raise SetupError(f"No Julia was found. {locate.HOW_TO_GET_JULIA}")
        executable = install.with_juliapkg()
    # Only the main thread can import juliacall safely, but any can start its Julia, in less memory.
    can_import = on_main_thread() and memory_limit.has_room(memory_limit.juliacall_start())
    if not can_import and (julia := locate.inspect(executable)):
        return direct.start(julia)
    return through_juliacall.join()


def _renew_lock() -> None:
    # The thread that held it does not exist in a forked child.
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
