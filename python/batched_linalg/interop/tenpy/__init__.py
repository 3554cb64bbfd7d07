"""TeNPy's steps of DMRG, TDVP and TEBD as planned contractions, and its factorizations."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._hooks import Release, standing_in
from .._report import Report

__all__ = ["enabled"]

_RELEASE = Release("TeNPy", "1.1", "run `pip install 'physics-tenpy==1.1.*'`")


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[Report]:
    """Within this context, we run TeNPy's effective Hamiltonians, environments and factorizations.

    That holds in all threads of the process. TeNPy still decides what it keeps.

    Raises:
        SetupError: This version of TeNPy is unknown to the adapter.
    """
    import tenpy

    _RELEASE.check_version(tenpy.__version__)

    from ._hooks import hooks

    with standing_in(_RELEASE, hooks(_RELEASE), threads, report := Report()):
        yield report
