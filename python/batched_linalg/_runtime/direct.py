"""The direct route: start an installed Julia ourselves."""

from ..errors import SetupError
from . import embedding, memory_limit, shared_libraries
from .locate import HOW_TO_GET_JULIA, Julia
from .session import Session


def start(julia: Julia) -> Session:
    memory_limit.require_for_start(memory_limit.DIRECT_START)
    shared_libraries.check(julia)
    try:
        embedding.start(julia.library, julia.executable.parent, None, {})
    except OSError as error:
        raise SetupError(f"Julia cannot be loaded: {error}. {HOW_TO_GET_JULIA}") from error
    return Session("libjulia")
