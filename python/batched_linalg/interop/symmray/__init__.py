"""symmray's reshapes, contractions and splits, and so quimb's, in one batch per array."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .._hooks import Hook, Release, standing_in
from .._report import Report

__all__ = ["enabled"]

_RELEASE = Release("symmray", "0.5", "run `pip install 'symmray==0.5.*'`")


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[Report]:
    """Within this context, symmray fuses, unfuses, contracts and splits an array in one call each.

    That holds for NumPy blocks, bosonic or fermionic, from symmray or from quimb, and in all
    threads of the process. In its flat and packed layouts, only the splits are ours.

    Raises:
        SetupError: This version of symmray is unknown to the adapter.
    """
    import symmray

    _RELEASE.check_version(symmray.__version__)

    from symmray.flat.flat_array_common import FlatArrayCommon
    from symmray.packed.packed_array_common import PackedArrayCommon
    from symmray.sparse.sparse_array_common import SparseArrayCommon

    from ._hooks import HOOKS
    from ._splits import split

    hooks = HOOKS.copy()
    for layout in (SparseArrayCommon, PackedArrayCommon, FlatArrayCommon):
        original = _RELEASE.hook(layout, "_split_abelian", "self fn charge_side max_bond_mode")
        ours = partial(split, original, layout is FlatArrayCommon)
        hooks.append(Hook("split", layout, "_split_abelian", ours))
    with standing_in(_RELEASE, hooks, threads, report := Report()):
        yield report
