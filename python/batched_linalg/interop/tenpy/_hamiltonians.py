"""The effective Hamiltonians, each as one plan for a whole run of Lanczos's method."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from tenpy.algorithms.mps_common import OneSiteH, TwoSiteH, ZeroSiteH
from tenpy.linalg import krylov_based, sparse
from tenpy.linalg import np_conserved as npc
from tenpy.networks.mpo import MPOEnvironment

from ...einsum import Contraction
from ..hooks import DeclinedError
from ._arrays import (
    Subscripted,
    as_array,
    as_tensor,
    new_array,
    open_legs,
    require_lapack_blocks,
    subscripts_of,
    zeros_like,
)
from ._environments import LEFT, RIGHT, grown

# For each class: θ's labels and indices, those of the result, and those of the MPO's tensors.
_NETWORKS = {
    ZeroSiteH: (("vL", "vR"), "ac", "bd", ()),
    OneSiteH: (("vL", "p0", "vR"), "asc", "bud", ("wxus",)),
    TwoSiteH: (("vL", "p0", "p1", "vR"), "astc", "buvd", ("wxus", "xyvt")),
}
_WRAPPERS = (
    sparse.SumNpcLinearOperator,
    sparse.ShiftNpcLinearOperator,
    sparse.BoostNpcLinearOperator,
    sparse.OrthogonalNpcLinearOperator,
)
_PLAIN_SOLVERS = (krylov_based.LanczosGroundState, krylov_based.LanczosEvolution)


class PlannedH:
    """Acts on arrays with the legs of this `theta`, by way of flat vectors."""

    def __init__(self, H: Any, theta: Any, threads: int | None) -> None:
        labels, inner, outer, mpo = _network_of(H)
        self._theta, self._split = theta, _without_pipes(theta, labels)
        operands = [
            Subscripted(self._split, labels, inner),
            Subscripted(H.LP, LEFT.environment, "bwa"),
            Subscripted(H.RP, RIGHT.environment, "d" + "wxy"[len(mpo)] + "c"),
        ]
        for site, letters in enumerate(mpo):
            W = getattr(H, f"W{site}")
            operands.append(Subscripted(W, ("wL", "wR", f"p{site}", f"p{site}*"), letters))
        if theta.chinfo.make_valid(sum(x.array.qtotal for x in operands[1:])).any():
            raise DeclinedError("an operator with a charge")
        open_legs(operands)
        output = Subscripted(self._split, labels, outer).subscripts
        require_lapack_blocks(theta)
        space, constants = zeros_like(self._split), [as_tensor(x.array) for x in operands[1:]]
        space = space.with_data(np.broadcast_to(np.zeros((), theta.dtype), space.data.shape))
        subscripts, fixed = subscripts_of(operands, output), range(1, len(operands))
        self.operator = Contraction(subscripts, space, *constants, constants=fixed).operator(
            threads
        )

    def start(self) -> Any:
        """The vector of the `theta` that it was made with."""
        return self.operator.flatten(as_tensor(self._split))

    def matvec(self, theta: Any) -> Any:
        if not theta.stored_blocks:
            return theta.copy()
        split = _without_pipes(theta, self._split._labels)
        vector = self.operator.flatten(as_tensor(split.transpose(self._split._labels)))
        return self.unflatten(self.operator.matvec(vector)).itranspose(theta._labels)

    def unflatten(self, vector: Any) -> Any:
        split, theta = self._split, self._theta
        array = as_array(self.operator.unflatten(vector), split.legs, split.qtotal, split._labels)
        if split is theta:
            return array
        pipes = {x: theta.get_leg(x) for x in theta.get_leg_labels() if not split.has_label(x)}
        return array.combine_legs([x[1:-1].split(".") for x in pipes], pipes=list(pipes.values()))


class FlatH:
    """For arrays with one leg, which hold the flat vectors."""

    # From 10,000 entries on, BLAS's dot products start threads, which then spin beside ours.
    PIECE = 8192

    def __init__(self, operator: Any) -> None:
        self._operator, length = operator, operator.shape[0]
        bounds = [*range(0, length, self.PIECE), length]
        charges = np.zeros((len(bounds) - 1, 0), int)
        self._leg = npc.LegCharge.from_qind(npc.ChargeInfo(), bounds, charges)
        self._pieces = list(map(slice, bounds[:-1], bounds[1:]))

    def wrap(self, vector: Any) -> Any:
        blocks = [vector[piece] for piece in self._pieces]
        array = new_array([self._leg], None, blocks, np.arange(len(blocks))[:, None])
        array._qdata_sorted = True
        return array

    def matvec(self, array: Any) -> Any:
        is_whole = array._qdata_sorted and array.stored_blocks == len(self._pieces)
        vector = np.concatenate(array._data) if is_whole else array.to_ndarray()
        return self.wrap(self._operator.matvec(vector))


def _network_of(H: Any) -> Any:
    for kind, network in _NETWORKS.items():
        is_its_own = getattr(H.matvec, "__func__", None) is kind.matvec
        is_unchanged = is_its_own and kind.matvec.__module__ == kind.__module__
        if is_unchanged and type(H) in (kind, LazyTwoSiteH):
            return network
    raise DeclinedError("another operator")


def _without_pipes(theta: Any, labels: Any) -> Any:
    pipes = [x for x in theta.get_leg_labels() if x not in labels and x and x.startswith("(")]
    return theta.split_legs(pipes) if pipes else theta


def _with_plans(H: Any, theta: Any, threads: int | None) -> Any:
    """A copy of TeNPy's wrappers, around our operators."""
    if type(H) not in _WRAPPERS:
        return PlannedH(H, theta, threads)
    wrapper = object.__new__(type(H))
    vars(wrapper).update(vars(H))
    for name in vars(H).keys() & {"orig_operator", "other_operator"}:
        setattr(wrapper, name, _with_plans(getattr(H, name), theta, threads))
    return wrapper


def run_lanczos(
    run: Callable[..., Any], threads: int | None, self: Any, *others: Any, **keywords: Any
) -> Any:
    """TeNPy's own `run`, on our operator. So all its options hold."""
    H, theta = self.H, self.psi0
    if not isinstance(theta, npc.Array):
        raise DeclinedError("another operator")
    try:
        if type(H) in _WRAPPERS or type(self) not in _PLAIN_SOLVERS:
            self.H = _with_plans(H, theta, threads)
            return run(self, *others, **keywords)
        plan = PlannedH(H, theta, threads)
        self.H = FlatH(plan.operator)
        self.psi0 = self.H.wrap(plan.start())
        results = run(self, *others, **keywords)
        return tuple(
            plan.unflatten(x.to_ndarray()) if isinstance(x, npc.Array) else x for x in results
        )
    finally:
        self.H, self.psi0, self._cache = H, theta, []


class LazyTwoSiteH(TwoSiteH):  # type: ignore[misc]
    """With `combine`, but the combined tensors are made only if somebody asks. We never do."""

    @functools.cached_property
    def LHeff(self) -> Any:
        joined, pipes = npc.tensordot(self.LP, self.W0, ["wR", "wL"]), self._both(self.pipeL)
        return joined.combine_legs([["vR*", "p0"], ["vR", "p0*"]], pipes=pipes, new_axes=[0, 2])

    @functools.cached_property
    def RHeff(self) -> Any:
        joined, pipes = npc.tensordot(self.W1, self.RP, ["wR", "wL"]), self._both(self.pipeR)
        return joined.combine_legs([["p1", "vL*"], ["p1*", "vL"]], pipes=pipes, new_axes=[2, 1])

    @staticmethod
    def _both(pipe: Any) -> list[Any]:
        return [pipe, pipe.conj()]

    def update_LP(self, env: Any, i: int, U: Any = None) -> None:
        A, W = U.split_legs("(vL.p)"), self.W0.replace_labels(["p0", "p0*"], ["p", "p*"])
        try:
            env.set_LP(i, grown(LEFT, self.LP, A, W, A, self.threads), env.get_LP_age(i - 1) + 1)
        except DeclinedError:
            super().update_LP(env, i, U)

    def update_RP(self, env: Any, i: int, VH: Any = None) -> None:
        B, W = VH.split_legs("(p.vR)"), self.W1.replace_labels(["p1", "p1*"], ["p", "p*"])
        try:
            env.set_RP(i, grown(RIGHT, self.RP, B, W, B, self.threads), env.get_RP_age(i + 1) + 1)
        except DeclinedError:
            super().update_RP(env, i, VH)


def combine_Heff(
    threads: int | None, self: Any, env: Any, left: bool = True, right: bool = True
) -> None:
    if not (type(self) is TwoSiteH and type(env) is MPOEnvironment and left and right):
        raise DeclinedError("another operator")
    self.pipeL = npc.LegPipe([self.LP.get_leg("vR*"), self.W0.get_leg("p0")], qconj=+1)
    self.pipeR = npc.LegPipe([self.W1.get_leg("p1"), self.RP.get_leg("vL*")], qconj=-1)
    self.__class__, self.threads, self.acts_on = LazyTwoSiteH, threads, ["(vL.p0)", "(p1.vR)"]
