"""TeNPy's steps of DMRG, TDVP and TEBD as planned contractions, and its factorizations."""

from contextlib import AbstractContextManager

from ..hooks import Report, standing_in

__all__ = ["enabled"]


def enabled(*, threads: int | None = None) -> AbstractContextManager[Report]:
    """Within this context, we run TeNPy's effective Hamiltonians, environments and factorizations.

    That holds in all threads of the process. TeNPy still decides what it keeps.
    """
    from ._hooks import hooks

    return standing_in(hooks(), Report(), threads)
