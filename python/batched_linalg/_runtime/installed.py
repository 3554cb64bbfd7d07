"""Start an installed Julia: directly, or through juliacall if the user has asked for that."""

from ..errors import SetupError
from . import direct, install, locate, through_juliacall
from .session import Session


def open_session(route: str, may_install: bool) -> Session:
    """`route` is the one that the user has forced, or empty."""
    if route == "juliacall":
        through_juliacall.require_installed()
        if not (may_install or through_juliacall.ready_executable()):
            raise SetupError(
                "juliacall is not set up. Run `python -m batched_linalg setup --juliacall`."
            )
        return through_juliacall.join()
    julia = locate.find_julia()
    if julia is None and not may_install:
        raise SetupError("none of version 1.10 or later. Run `python -m batched_linalg setup`.")
    return direct.start(julia or install.julia())
