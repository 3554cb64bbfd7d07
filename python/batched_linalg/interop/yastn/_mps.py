"""The effective Hamiltonians of YASTN's MPS and the updates of their environments, as networks."""

from collections.abc import Collection, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ..hooks import DeclinedError, Hook
from . import _trials as trials
from ._networks import Operand, contract
from ._tensors import require_lapack_dtypes
from ._two_sites import post_2site, pre_2site

# On a tensor that is below both, YASTN's steps are as fast.
FEWEST_BLOCKS, FEWEST_ENTRIES = 14, 12_000


def hooks(yastn: ModuleType, mps: ModuleType, backends: Collection[str]) -> list[Hook]:
    if "np" not in backends:
        return []
    owner, trial = "_env.Env_mps_mpo_mps.", partial(trials.environments, yastn, mps)
    splitting = partial(trials.two_site_split, yastn, mps)
    applying = partial(Hook, "effective Hamiltonian", mps, trial=trial, pays=_tensor_pays)
    growing = partial(Hook, "MPS environment", mps, trial=trial, pays=_environment_pays)
    return [
        applying(owner + "Heff1", _one_site),
        applying(owner + "Heff2", _two_sites),
        growing(owner + "update_env_to_last", _to_last),
        growing(owner + "update_env_to_first", _to_first),
        Hook("joining of two sites", mps, "MpsMpoOBC.pre_2site", pre_2site, splitting, wraps=True,
             pays=_sites_pay),
        Hook("split of two sites", mps, "MpsMpoOBC.post_2site_", post_2site, splitting,
             pays=_tensor_pays),
    ]  # fmt: skip


def _sites_pay(self: Any, bd: Any, *_: Any, **__: Any) -> bool:
    return len(self.A[bd[0]].slices) >= 2 * FEWEST_BLOCKS


def _tensor_pays(self: Any, tensor: Any, *_: Any, **__: Any) -> bool:
    return len(tensor.slices) >= FEWEST_BLOCKS or tensor.size >= FEWEST_ENTRIES


def _environment_pays(self: Any, tensor: Any, *_: Any, **__: Any) -> bool:
    """Its plan runs only once."""
    return len(tensor.slices) >= FEWEST_BLOCKS or tensor.size >= 2 * FEWEST_ENTRIES


def _one_site(threads: int | None, self: Any, A: Any, n: int) -> Any:
    tensors = Operand(self.F[n - 1, n], "awb"), Operand(A, "asc"), Operand(self.F[n + 1, n], "cxd")
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "bud", threads) * self.op.factor


def _two_sites(threads: int | None, self: Any, AA: Any, bd: Any) -> Any:
    m, n = sorted(bd)
    tensors = (
        Operand(self.F[m - 1, m], "awb"),
        Operand(AA, "astc"),
        Operand(self.F[n + 1, n], "cyd"),
    )
    mpo = Operand(self.op.A[m], "wuxs"), Operand(self.op.A[n], "xzyt")
    return _contracted(tensors, mpo, "buzd", threads) * self.op.factor


def _to_last(threads: int | None, self: Any, vecL: Any, n: int) -> Any:
    tensors = Operand(vecL, "awb"), *_site_tensors(self, n)
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "cxd", threads)


def _to_first(threads: int | None, self: Any, vecR: Any, n: int) -> Any:
    tensors = Operand(vecR, "cxd"), *_site_tensors(self, n)
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "awb", threads)


def _site_tensors(env: Any, n: int) -> tuple[Operand, Operand]:
    return Operand(env.ket.A[n], "asc"), Operand(env.bra.A[n], "bud", conjugates=True)


def _contracted(
    tensors: Sequence[Operand], mpo: Sequence[Operand], indices: str, threads: int | None
) -> Any:
    """The first of the `tensors` is an environment."""
    operands, first = [*tensors, *mpo], tensors[0].tensor
    if first.config.backend.BACKEND_ID != "np":
        raise DeclinedError("another back end")
    if any(type(x.tensor) is not type(first) for x in operands):  # as in a PEPS's transfer matrix
        raise DeclinedError("other tensors")
    require_lapack_dtypes(*(x.tensor.data for x in operands))
    if any(x.tensor.ndim != len(x.indices) for x in operands):
        raise DeclinedError("other legs")
    legs = {index: leg for x in operands for index, leg in zip(x.indices, x.legs, strict=True)}
    open_legs, constants = tuple(map(legs.__getitem__, indices)), range(len(tensors), len(operands))
    blocks, data = contract(operands, (), (), indices, open_legs, threads, constants)
    signs = [-1 if x.conjugates else 1 for x in operands]
    charge = first.config.sym.add_charges(*(x.tensor.n for x in operands), signatures=signs)
    return blocks.tensor(first, data, charge)
