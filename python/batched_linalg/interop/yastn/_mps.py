"""The effective Hamiltonians of YASTN's MPS and the updates of their environments, as networks."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from .._hooks import Hook
from .._report import DeclinedError
from ._networks import Operand, contract

MPS_MODULE = "tn.mps._env"

# With fewer blocks in the environment, and a shorter bond, YASTN's products are as fast.
FEWEST_BLOCKS, SHORTEST_BOND = 32, 96


def hooks(module: ModuleType) -> list[Hook]:
    owner = module.Env_mps_mpo_mps
    return [
        Hook("effective Hamiltonian", owner, "Heff1", _one_site),
        Hook("effective Hamiltonian", owner, "Heff2", _two_sites),
        Hook("MPS environment", owner, "update_env_to_last", _to_last),
        Hook("MPS environment", owner, "update_env_to_first", _to_first),
    ]


def _one_site(threads: int, self: Any, A: Any, n: int) -> Any:
    tensors = Operand(self.F[n - 1, n], "awb"), Operand(A, "asc"), Operand(self.F[n + 1, n], "cxd")
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "bud", threads) * self.op.factor


def _two_sites(threads: int, self: Any, AA: Any, bd: Any) -> Any:
    m, n = sorted(bd)
    tensors = (
        Operand(self.F[m - 1, m], "awb"),
        Operand(AA, "astc"),
        Operand(self.F[n + 1, n], "cyd"),
    )
    mpo = Operand(self.op.A[m], "wuxs"), Operand(self.op.A[n], "xzyt")
    return _contracted(tensors, mpo, "buzd", threads) * self.op.factor


def _to_last(threads: int, self: Any, vecL: Any, n: int) -> Any:
    tensors = Operand(vecL, "awb"), *_site_tensors(self, n)
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "cxd", threads)


def _to_first(threads: int, self: Any, vecR: Any, n: int) -> Any:
    tensors = Operand(vecR, "cxd"), *_site_tensors(self, n)
    return _contracted(tensors, [Operand(self.op.A[n], "wuxs")], "awb", threads)


def _site_tensors(env: Any, n: int) -> tuple[Operand, Operand]:
    return Operand(env.ket.A[n], "asc"), Operand(env.bra.A[n], "bud", conjugates=True)


def _contracted(
    tensors: Sequence[Operand], mpo: Sequence[Operand], indices: str, threads: int
) -> Any:
    """The first of the `tensors` is an environment."""
    operands, first = [*tensors, *mpo], tensors[0].tensor
    if first.config.backend.BACKEND_ID != "np":
        raise DeclinedError("another back end")
    if any(x.tensor.data.dtype.char not in "fdFD" for x in operands):
        raise DeclinedError("another dtype")
    if any(x.tensor.ndim != len(x.indices) for x in operands):
        raise DeclinedError("other legs")
    if len(first.slices) < FEWEST_BLOCKS and sum(x[0] for x in set(first.struct.D)) < SHORTEST_BOND:
        raise DeclinedError("few and small blocks")
    legs = {index: leg for x in operands for index, leg in zip(x.indices, x.legs, strict=True)}
    open_legs, constants = tuple(map(legs.__getitem__, indices)), range(len(tensors), len(operands))
    blocks, data = contract(operands, (), (), indices, open_legs, threads, constants)
    signs = [-1 if x.conjugates else 1 for x in operands]
    charge = first.config.sym.add_charges(*(x.tensor.n for x in operands), signatures=signs)
    return blocks.tensor(first, data, charge)
