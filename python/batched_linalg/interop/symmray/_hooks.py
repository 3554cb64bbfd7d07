"""Which of symmray's functions we stand in for."""

from functools import partial
from typing import Any

import symmray

from ..cache import reserve
from ..hooks import Hook
from . import _contractions as contractions
from . import _fusions as fusions
from . import _trials as trials
from ._alignment import align
from ._signs import permutation_phases
from ._splits import split

_SPARSE = "sparse.sparse_array_common."
_ARRAY, _FERMIONS = _SPARSE + "SparseArrayCommon.", "sparse.sparse_fermionic_array.FermionicArray."

_STEPS: list[tuple[str, str, Any]] = [
    ("alignment", _SPARSE + "drop_misaligned_sectors", align),
    ("fusion", _ARRAY + "_fuse_core_abelian", fusions.fuse),
    ("fusion", _FERMIONS + "_fuse_core", fusions.fuse_fermions),
    ("fusion", _ARRAY + "_unfuse_abelian", fusions.unfuse),
    ("signs", _FERMIONS + "_calc_permutation_phases", permutation_phases),
    ("scaling", _ARRAY + "multiply_diagonal", contractions.multiply_diagonal),
    ("contraction", _SPARSE + "_tensordot_blockwise", partial(contractions.contract, False)),
    ("contraction", _SPARSE + "_tensordot_via_fused", partial(contractions.contract, True)),
    ("contraction", "fermionic_common.FermionicCommon.tensordot", contractions.contract_fermions),
]
_LAYOUTS = {
    "sparse": _ARRAY,
    "packed": "packed.packed_array_common.PackedArrayCommon.",
    "flat": "flat.flat_array_common.FlatArrayCommon.",
}


def hooks() -> list[Hook]:
    reserve(512 << 20)  # Our plans take the place of symmray's own, which have the same bound.
    found = [Hook(step, symmray, name, ours, trials.STEPS[step]) for step, name, ours in _STEPS]
    for layout, owner in _LAYOUTS.items():
        ours, trial = partial(split, layout), partial(trials.splits, layout)
        found.append(Hook("split", symmray, owner + "_split_abelian", ours, trial, wraps=True))
    return found
