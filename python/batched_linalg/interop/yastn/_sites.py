"""The networks of YASTN's CTMRG around one site.

Sides go clockwise, and so do the legs of the environment's tensors: an edge has (behind, inwards,
ahead), a corner (behind, ahead). A side's letter is the index of the ket's leg there, and its
capital that of the bra's. A lattice without physical legs has only the first.
"""

from typing import Any, NamedTuple

from ..hooks import DeclinedError
from ._legs import Leg, fused_leg
from ._networks import Gate, Operand, contract
from ._tensors import FusedBlocks

_SITE_LEGS = "tlbr"
AHEAD = dict(zip("ltrb", "trbl", strict=True))
BEHIND = {ahead: side for side, ahead in AHEAD.items()}
OPPOSITE = {side: AHEAD[ahead] for side, ahead in AHEAD.items()}

# Where the layers' lines cross. The second list gives the same signs, since parity is conserved.
# Its gates do not link the top and right sides with the other two, as the first's do.
_GATES: tuple[Gate, ...] = (("T", "lL"), ("R", "bB"))
_TURNED_GATES: tuple[Gate, ...] = (
    *(("b", "s"), ("B", "TR")),
    *(("T", "tT"), ("T", "rR"), ("b", "B"), ("b", "L")),
)


def corner_name(side: str, other: str) -> str:
    return side + other if side in "tb" else other + side


def projector_name(side: str, end: str) -> str:
    """That of the projector at this `end` of a site's edge on this `side`."""
    return ("h" if side in "lr" else "v") + side + end


class Site:
    """The ket and the bra of a site, or its one tensor."""

    def __init__(self, tensor: Any) -> None:
        if not hasattr(tensor, "ket"):
            self.layers = [Operand(tensor, _SITE_LEGS)]
            if any(tensor.n):
                raise DeclinedError("a tensor with a charge")
            return
        ket, bra = tensor.ket, tensor.bra
        is_plain = tensor.op is None and not tensor.swaps and tensor.trans == (0, 1, 2, 3)
        is_balanced = ket.n == bra.n and not (ket.config.fermionic and any(ket.n))
        if not (is_plain and is_balanced and ket.hfs[ket.trans[-1]] == bra.hfs[bra.trans[-1]]):
            raise DeclinedError("a site with a charge or an operator")
        self.layers = [
            Operand(ket, _SITE_LEGS + "s", opaque=4),
            Operand(bra, _SITE_LEGS.upper() + "s", opaque=4, conjugates=True),
        ]

    def indices(self, side: str) -> str:
        return (side + side.upper())[: len(self.layers)]

    def leg(self, side: str) -> Leg:
        legs = [layer.legs[_SITE_LEGS.index(side)] for layer in self.layers]
        return fused_leg(*legs) if legs[1:] else legs[0]

    def contract(
        self,
        environment: list[Operand],
        indices: str,
        legs: tuple[Leg, ...],
        threads: int | None,
        gates: tuple[Gate, ...] = _GATES,
    ) -> tuple[FusedBlocks, Any]:
        crossings = gates if self.layers[1:] else ()
        return contract(environment, self.layers, crossings, indices, legs, threads)


class EnlargedCorner(NamedTuple):
    """The edge on a `side`, the corner and the edge ahead of it, and the site, as one matrix."""

    site: Site
    local: Any  # YASTN's environment of the site
    side: str

    @property
    def environment(self) -> list[Operand]:
        site, local, side, ahead = *self, AHEAD[self.side]
        return [
            Operand(getattr(local, side), f"x{site.indices(side)}m"),
            Operand(getattr(local, corner_name(side, ahead)), "mn"),
            Operand(getattr(local, ahead), f"n{site.indices(ahead)}y"),
        ]

    @property
    def rows(self) -> Leg:
        return fused_leg(self.environment[0].legs[0], self.site.leg(BEHIND[self.side]))

    @property
    def columns(self) -> Leg:
        return fused_leg(self.environment[-1].legs[-1], self.site.leg(OPPOSITE[self.side]))

    def matrix(self, rows: Leg, columns: Leg, threads: int | None) -> tuple[FusedBlocks, Any]:
        """On legs that include its own."""
        site, side = self.site, self.side
        indices = f"x{site.indices(BEHIND[side])}y{site.indices(OPPOSITE[side])}"
        gates = _GATES if side in "lr" else _TURNED_GATES
        return site.contract(self.environment, indices, (rows, columns), threads, gates)


def moved_edge(site: Site, local: Any, projectors: Any, side: str, threads: int | None) -> Any:
    """The edge on this `side`, grown by the site and cut back by the site's projectors."""
    behind, ahead = BEHIND[side], AHEAD[side]
    environment = [
        Operand(getattr(projectors, projector_name(side, behind)), f"x{site.indices(behind)}z"),
        Operand(getattr(local, side), f"x{site.indices(side)}m"),
        Operand(getattr(projectors, projector_name(side, ahead)), f"m{site.indices(ahead)}y"),
    ]
    legs = environment[0].legs[-1], site.leg(OPPOSITE[side]), environment[-1].legs[-1]
    blocks, data = site.contract(environment, f"z{site.indices(OPPOSITE[side])}y", legs, threads)
    return blocks.tensor(environment[0].tensor, data)


def moved_corner(
    site: Site, local: Any, projectors: Any, side: str, end: str, threads: int | None
) -> Any:
    """The corner at this `end` of a `side`, grown by the edge there.

    The `projectors` are those of the next site towards that end.
    """
    inwards, is_ahead = site.indices(end), end == AHEAD[side]
    way = 1 if is_ahead else -1
    environment = [
        Operand(getattr(projectors, projector_name(side, OPPOSITE[end])), f"x{inwards}z"),
        Operand(getattr(local, corner_name(side, end)), "xm"[::way]),
        Operand(getattr(local, end), inwards.join("my"[::way])),
    ]
    legs = environment[0].legs[-1], environment[-1].legs[-1 if is_ahead else 0]
    blocks, data = contract(environment, (), (), "zy"[::way], legs[::way], threads)
    return blocks.tensor(environment[0].tensor, data)
