"""Start Julia, or join the one that runs, and load the core. docs/runtime.md has the rules.

What only an installed Julia needs is imported on demand, since it would slow the wheel's start.
"""

import os
import sys
import threading
from contextlib import AbstractContextManager
from functools import partial

from ..errors import SetupError
from . import bundled, embedding, sharing
from .session import Session
from .threads import Threads

_lock = threading.RLock()
_session: Session | None = None
_threads: Threads | None = None
_entry_points: int | None = None


def starting() -> AbstractContextManager[object]:
    """The lock under which all that belongs to a process's first call is done."""
    return _lock


def start() -> int:
    """Return the address of the core's table of C functions. After a failure, call again."""
    global _entry_points
    with _lock:
        if _entry_points is None:
            session = current_session()
            if isinstance(session, bundled.BundledSession):
                _entry_points = calling_threads().run(session.entry_points)
            else:
                _entry_points = calling_threads().run(partial(_load_core, session))
        return _entry_points


def _load_core(session: Session) -> int:
    from . import core

    entry_points = core.load(session)
    if session.route == "juliacall":
        sharing.collector().connect(core.BINDING)
    return entry_points


def calling_threads() -> Threads:
    """Return what each thread has to ask before its first call of the core."""
    global _threads
    with _lock:
        if _threads is None:
            session = current_session()
            collector = sharing.collector() if session.route == "juliacall" else None
            _threads = Threads(session, collector)
        return _threads


def current_session(may_install: bool = True) -> Session:
    """Return this process's Julia, which is started if need be."""
    global _session
    with _lock:
        if _session is None:
            _check_system()
            try:
                _session = _open_session(may_install)
            except SetupError as error:
                error.args = (f"{error}{bundled.remark()}",)
                raise
        return _session


def _check_system() -> None:
    if os.name != "posix" or sys.maxsize < 2**32 or sys.implementation.name != "cpython":
        raise SetupError(
            "batched_linalg needs a 64-bit CPython with POSIX threads, and has been tested on "
            f"x86-64 Linux. This is {sys.implementation.name} on {sys.platform}, with "
            f"{sys.maxsize.bit_length() + 1} bits. On Windows, run it in WSL 2."
        )


def _open_session(may_install: bool) -> Session:
    route = os.environ.get("BATCHED_LINALG_RUNTIME", "")
    if route not in ("", "bundled", "juliacall", "libjulia"):
        raise SetupError(
            f"BATCHED_LINALG_RUNTIME is {route!r}. Set it to juliacall or libjulia or bundled, or "
            "unset it."
        )
    # A process holds one Julia, so one that runs already decides the route.
    if embedding.julia_is_running():
        from . import through_juliacall

        return through_juliacall.join()
    if route == "bundled" or not (route or os.environ.get("BATCHED_LINALG_JULIA")):
        if compiled := bundled.find_core():
            return bundled.start(compiled)
        if route:
            raise SetupError(
                "BATCHED_LINALG_RUNTIME is bundled, but this installation has no bundled core for "
                "this CPU. Unset it, or install the wheel of `make wheel`."
            )
    from . import installed

    return installed.open_session(route, may_install)


def _renew_lock() -> None:
    # The thread that held it does not exist in a forked child.
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
    sharing.watch_for_juliacall()
