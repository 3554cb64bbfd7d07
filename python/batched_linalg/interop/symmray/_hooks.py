"""Which of symmray's functions we stand in for."""

from functools import partial
from typing import Any

import symmray

from ..cache import reserve
from ..hooks import Hook
from . import _fusions as fusions
from . import _sizes as sizes
from . import _trials as trials
from ._alignment import align
from ._contractions import contract, contract_fermions, multiply_diagonal
from ._signs import permutation_phases
from ._splits import split

_SPARSE = "sparse.sparse_array_common."
_ARRAY, _FERMIONS = _SPARSE + "SparseArrayCommon.", "sparse.sparse_fermionic_array.FermionicArray."
_ANY_FERMIONS = "fermionic_common.FermionicCommon."

# The kind of step, symmray's function, ours, and whether that pays.
_STEPS: list[tuple[str, str, Any, Any]] = [
    ("alignment", _SPARSE + "drop_misaligned_sectors", align, sizes.alignment),
    ("fusion", _ARRAY + "_fuse_core_abelian", fusions.fuse, sizes.fusing),
    ("fusion with signs", _FERMIONS + "_fuse_core", fusions.fuse_fermions, sizes.fusing),
    ("fusion", _ARRAY + "_unfuse_abelian", fusions.unfuse, sizes.unfusing),
    ("signs", _FERMIONS + "_calc_permutation_phases", permutation_phases, sizes.signs),
    ("scaling", _ARRAY + "multiply_diagonal", multiply_diagonal, sizes.scaling),
    ("contraction", _SPARSE + "_tensordot_blockwise", partial(contract, False), sizes.contraction),
    ("contraction", _SPARSE + "_tensordot_via_fused", partial(contract, True), sizes.contraction),
    ("contraction with signs", _ANY_FERMIONS + "tensordot", contract_fermions, sizes.contraction),
]
_LAYOUTS = {
    "sparse": _ARRAY,
    "packed": "packed.packed_array_common.PackedArrayCommon.",
    "flat": "flat.flat_array_common.FlatArrayCommon.",
}


def hooks() -> list[Hook]:
    reserve(512 << 20)  # Our plans take the place of symmray's own, which have the same bound.
    found = [
        Hook(step, symmray, name, ours, trials.STEPS[step.split()[0]], pays=pays)
        for step, name, ours, pays in _STEPS
    ]
    for layout, owner in _LAYOUTS.items():
        ours, trial = partial(split, layout), partial(trials.splits, layout)
        found.append(Hook("split", symmray, owner + "_split_abelian", ours, trial, wraps=True))
    return found
