"""TeNPy's contractions, reshapes and factorizations, in one batch per tensor."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._hooks import Release, standing_in

__all__ = ["enabled"]

_RELEASE = Release("TeNPy", "1.1", "run `pip install 'physics-tenpy==1.1.*'`")


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[None]:
    """Within this context, TeNPy contracts, reshapes and factors all blocks in one call.

    That holds in all threads of the process. TeNPy still truncates.

    Raises:
        SetupError: This version of TeNPy is unknown to the adapter.
    """
    import tenpy

    _RELEASE.check_version(tenpy.__version__)

    from ._hooks import HOOKS

    with standing_in(_RELEASE, HOOKS, threads):
        yield
