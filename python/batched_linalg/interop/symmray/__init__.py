"""symmray's reshapes, contractions and splits, and so quimb's, in one batch per array."""

from contextlib import AbstractContextManager

from ..hooks import Report, standing_in

__all__ = ["enabled"]


def enabled(*, threads: int | None = None) -> AbstractContextManager[Report]:
    """Within this context, symmray fuses, scales, contracts and splits an array in one call each.

    That holds for blocks of NumPy, torch and JAX, bosonic or fermionic, from symmray or from quimb,
    and in all threads of the process. In its flat and packed layouts, only the splits are ours.
    """
    from ._hooks import hooks

    return standing_in(hooks(), Report(), threads)
