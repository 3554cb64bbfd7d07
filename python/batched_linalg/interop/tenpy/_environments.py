"""What grows an environment by a site: its update, and the mixer's density matrices."""

from typing import Any, NamedTuple

from tenpy.algorithms import mps_common
from tenpy.linalg import np_conserved as npc

from ._arrays import Subscripted, contract, new_array


class Side(NamedTuple):
    """The labels as seen from one environment. Its own legs face the sites."""

    environment: tuple[str, str, str]  # towards the bra, the MPO and the ket
    mpo: tuple[str, str, str, str]  # the near leg, the far one, to the bra and to the ket
    site: tuple[str, str, str]  # near, physical and far


LEFT = Side(("vR*", "wR", "vR"), ("wL", "wR", "p", "p*"), ("vL", "p", "vR"))
RIGHT = Side(("vL*", "wL", "vL"), ("wR", "wL", "p", "p*"), ("vR", "p", "vL"))


def grown(side: Side, environment: Any, ket: Any, W: Any, bra: Any, threads: int | None) -> Any:
    operands = [
        Subscripted(environment, side.environment, "bwa"),
        Subscripted(ket, side.site, "asc"),
        Subscripted(W, side.mpo, "wxus"),
        Subscripted(bra, side.site, "bud", conjugates=True),
    ]
    order = slice(None, None, 1 if side is LEFT else -1)
    return contract(
        operands, Subscripted(None, side.environment[order], "dxc"[order]), [2], threads
    )


def _site_tensors(env: Any, i: int, form: str) -> tuple[Any, Any]:
    ket = env.ket.get_B(i, form=form)
    return ket, ket if env.bra is env.ket else env.bra.get_B(i, form=form)


def contract_LP(threads: int | None, self: Any, i: int, LP: Any) -> Any:
    ket, bra = _site_tensors(self, i, "A")
    return grown(LEFT, LP, ket, self.H.get_W(i), bra, threads)


def contract_RP(threads: int | None, self: Any, i: int, RP: Any) -> Any:
    ket, bra = _site_tensors(self, i, "B")
    return grown(RIGHT, RP, ket, self.H.get_W(i), bra, threads)


def mix_rho(
    threads: int | None,
    self: Any,
    engine: Any,
    theta: Any,
    i0: int,
    mix_left: bool,
    mix_right: bool,
) -> Any:
    """Both reduced density matrices. The MPO acts on those, which costs less than on θ."""
    env, LP = engine.env, engine.env.get_LP(i0)
    left_weights, right_weights, IdL, IdR, plus_hc = mps_common._mix_LR(env.H, i0, self.amplitude)

    def mixed(rho: Any, term: Any, has_identity: bool) -> Any:
        term = term + term.conj().itranspose() if plus_hc else term
        return term if has_identity else term + rho

    rho_L = npc.tensordot(theta, theta.conj(), axes=["(p1.vR)", "(p1*.vR*)"])
    rho_R = npc.tensordot(theta, theta.conj(), axes=["(vL.p0)", "(vL*.p0*)"])
    if mix_left:
        term = _acted_on(LEFT, rho_L, LP, env.H.get_W(i0), left_weights, threads)
        rho_L = mixed(rho_L, term, IdL is not None)
    if mix_right:
        RP, W = env.get_RP(i0 + 1), env.H.get_W(i0 + 1)
        rho_R = mixed(
            rho_R, _acted_on(RIGHT, rho_R, RP, W, right_weights, threads), IdR is not None
        )
    return rho_L, rho_R.itranspose()


def _acted_on(
    side: Side, rho: Any, environment: Any, W: Any, weights: Any, threads: int | None
) -> Any:
    """The sum of h ρ hᴴ over the MPO's channels h, with these `weights`."""
    split, far = rho.split_legs(), W.get_leg(side.mpo[1])
    labels, (inner, outer) = (
        split.get_leg_labels(),
        ("asAS", "buBU") if side is LEFT else ("saSA", "ubUB"),
    )
    sectors = range(far.block_number)
    blocks = [weights[far.get_slice(sector)] for sector in sectors]
    operands = [
        Subscripted(environment, side.environment, "bwa"),
        Subscripted(W, side.mpo, "wxus"),
        Subscripted(environment, side.environment, "BWA", conjugates=True),
        Subscripted(W, side.mpo, "WxUS", conjugates=True),
        Subscripted(split, labels, inner),
        Subscripted(new_array([far], None, blocks, [[x] for x in sectors], ["w"]), ["w"], "x"),
    ]
    term = contract(operands, Subscripted(None, labels, outer), [1, 3, 5], threads)
    return term.combine_legs([labels[:2], labels[2:]], pipes=rho.legs)
