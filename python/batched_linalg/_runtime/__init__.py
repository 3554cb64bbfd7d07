"""Start Julia, or join the one that runs, and load the core. docs/runtime.md has the rules."""

import os
import threading

from batched_linalg._runtime import core, direct, install, locate, through_juliacall
from batched_linalg._runtime.session import Session
from batched_linalg.errors import SetupError

_lock = threading.RLock()
_session: Session | None = None
_connect_address: int | None = None


def start() -> int:
    """Return the address of the core's C function `connect`. After a failure, call again."""
    global _connect_address
    with _lock:
        if _connect_address is None:
            _connect_address = core.load(session())
        return _connect_address


def session() -> Session:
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
    if not route and through_juliacall.is_ready():
        return through_juliacall.join()
    julia = locate.find_julia() or install.from_conda_forge()
    if julia is not None:
        return direct.start(julia)
    if route:
        raise SetupError(f"No Julia was found. {locate.HOW_TO_GET_JULIA}")
    install.with_juliapkg()
    return through_juliacall.join()


def _renew_lock() -> None:
    # The thread that held it does not exist in a forked child.
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
