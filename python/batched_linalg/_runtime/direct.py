"""The direct route: start an installed Julia ourselves."""

from ..errors import SetupError
from . import embedding, memory_limit, shared_libraries, sources
from .locate import HOW_TO_GET_JULIA, Julia
from .session import Session


def start(julia: Julia) -> Session:
    memory_limit.require_for_start(memory_limit.DIRECT_START)
    shared_libraries.check(julia)
    # Debugging information slows a compilation down. A clone keeps it, or `julia --project`
    # would compile again. An older Julia would compile its standard libraries again.
    options = [] if sources.is_clone() or julia.version < (1, 12) else [b"-g0"]
    try:
        embedding.start(julia.library, julia.executable.parent, None, *options)
    except OSError as error:
        raise SetupError(f"Julia cannot be loaded: {error}. {HOW_TO_GET_JULIA}") from error
    return Session("libjulia")
