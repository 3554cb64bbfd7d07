"""symmray's reshapes, contractions and splits, and so quimb's, in one batch per array."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._hooks import Release, replaced, standing_in

__all__ = ["enabled"]

_RELEASE = Release("symmray", "0.5", "run `pip install 'symmray==0.5.*'`")


@contextmanager
def enabled(*, threads: int | None = None) -> Iterator[None]:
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
    from ._splits import batched_split

    with standing_in(_RELEASE, HOOKS, threads), ExitStack() as stack:
        for layout in (SparseArrayCommon, PackedArrayCommon, FlatArrayCommon):
            original = _RELEASE.hook(layout, "_split_abelian", "self fn charge_side max_bond_mode")
            split = batched_split(original, layout is FlatArrayCommon, threads)
            stack.enter_context(replaced(layout, "_split_abelian", split))
        yield
