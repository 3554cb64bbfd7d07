"""The two-site step of TEBD: the gate, the truncation, and the left tensor without a division."""

from typing import Any

import numpy as np
from tenpy.linalg import np_conserved as npc
from tenpy.networks.mps import MPS

from ...einsum import batched_einsum
from ...svd import batched_svd_trunc
from ...tensors import BlockTensor
from ..hooks import DeclinedError
from ._arrays import Subscripted, as_array, contracted, open_legs
from ._truncation import cut, most_values

_SITE = ("vL", "p", "vR")


def update_bond(threads: int | None, self: Any, i: int, U_bond: Any) -> Any:
    psi = self.psi
    is_plain = type(psi) is MPS and all(psi.form[j % psi.L] == (0, 1) for j in (i - 1, i))
    if not (is_plain and isinstance(schmidt := psi.get_SL(i - 1), np.ndarray)):
        raise DeclinedError("another state or form")
    left, right = psi.get_B(i - 1), psi.get_B(i)
    operands = [
        Subscripted(left, _SITE, "ask"),
        Subscripted(right, _SITE, "ktc"),
        Subscripted(U_bond, ("p0", "p1", "p0*", "p1*"), "uvst"),
    ]
    legs = open_legs(operands)
    evolved = contracted(operands, "auvc", [2], threads)
    sides = np.diff(legs["a"].slices)[:, None]
    weights = BlockTensor.from_flat(schmidt, np.arange(len(sides))[:, None], sides)
    theta = batched_einsum("a,auvc->auvc", weights, evolved, threads=threads)
    _, S, Vh, error = batched_svd_trunc(
        theta, axes=([0, 1], [2, 3]), maxrank=most_values(self.trunc_params), threads=threads
    )
    kept = cut(list(S.values()), error, self.trunc_params)

    # The new leg has the sectors that keep something, in the order that TeNPy's pipe gives them.
    labels, chinfo = Vh.labels, left.chinfo
    owners = S.labels[:, 0].searchsorted(labels[:, 0])
    charges = np.empty((len(S), chinfo.qnumber), left.qtotal.dtype)
    charges[owners] = -legs["v"].get_charge(labels[:, 1]) - legs["c"].get_charge(labels[:, 2])
    order = np.lexsort([np.arange(len(S)), *chinfo.make_valid(charges).T])
    order = order[kept.ranks[order] > 0]
    qtotal = chinfo.make_valid(right.qtotal + U_bond.qtotal)
    bounds = np.cumsum([0, *kept.ranks[order]])
    bond = npc.LegCharge.from_qind(chinfo, bounds, chinfo.make_valid(qtotal + charges[order]), 1)

    numbers, stays = np.zeros(len(S), np.int64), kept.ranks[owners] > 0
    numbers[order] = np.arange(len(order))
    labels = np.column_stack([numbers[owners], labels[:, 1:]])
    shapes = np.column_stack([kept.ranks[owners], Vh.shapes[:, 1:]])
    Vh = BlockTensor.from_flat(Vh.data, labels[stays], shapes[stays], Vh.offsets[stays])
    B = batched_einsum("auvc,kvc->auk", evolved, Vh.conj(), threads=threads) / kept.norm

    psi.norm *= kept.norm
    psi.set_SR(i - 1, np.concatenate([kept.spectra[sector] for sector in order]))
    psi.set_B(i - 1, as_array(B, [legs["a"], legs["u"], bond.conj()], left.qtotal, _SITE))
    psi.set_B(i, as_array(Vh, [bond, legs["v"], legs["c"]], qtotal, _SITE))
    self._trunc_err_bonds[i] = self._trunc_err_bonds[i] + kept.error
    return kept.error
