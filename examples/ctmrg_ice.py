"""The residual entropy of square ice, ln W = (3/2) ln(4/3), by block-sparse CTMRG with U(1).

One corner C[a, b] and one edge T[s, a, b] surround the tensor site[up, left, down, right]. Each has
the blocks whose charges sum to zero. The site then states the ice rule.
"""

from itertools import product
from typing import Any, NamedTuple

import batched_linalg as bl
import numpy as np
from batched_linalg import batched_einsum as einsum
from c4v import Array, distance
from reporting import command_line, progress, report

Tensor = bl.BlockTensor[Any]

TOLERANCE = 1e-9
ARROWS = (1, -1)  # in and out on one sublattice, out and in on the other


def ones(*legs: tuple[int, ...]) -> Tensor:
    return bl.BlockTensor({key: np.ones([1] * len(legs)) for key in product(*legs) if not sum(key)})


SITE = ones(ARROWS, ARROWS, ARROWS, ARROWS)


class Environment(NamedTuple):
    C: Tensor
    T: Tensor
    charges: dict[int, int]  # of the labels on the axes a and b

    def parities(self) -> list[Tensor]:
        """Diagonals that pick the even charges, and the odd ones."""
        sizes, charges = self.C.legs[0].items(), self.charges
        return [
            bl.BlockTensor({(a,): np.full(n, 1.0 * (charges[a] % 2 == odd)) for a, n in sizes})
            for odd in (0, 1)
        ]


def step(old: Environment, rule: dict[str, Any]) -> tuple[Environment, dict[int, Array]]:
    """Add a row and a column. Also returns the corner's spectrum."""
    corner = einsum("lam,mn,unb,uldr->adbr", old.T, old.C, old.T, SITE)
    # Even and odd corners alternate around a site, so their relative scale is arbitrary.
    even, odd = (einsum("a,adbr->adbr", parity, corner) for parity in old.parities())
    corner = even / even.norm() + odd / odd.norm()

    # One cut for all charges. q and -q have the same values: keep both or neither.
    P, S, _, _ = bl.batched_svd_trunc(corner, axes=([0, 1], [2, 3]), **rule)
    C = einsum("adk,adbr,brq->kq", P, corner, P)
    T = einsum("lab,uldr,auk,bdq->rkq", old.T, SITE, P, P)
    # A leg a and an arrow d join to the charge d - a, since the new row is the other sublattice.
    charges = {k: d - old.charges[a] for a, d, k in P}
    return Environment(C, T / T.norm(), charges), {charges[k]: values for (k,), values in S.items()}


def log_z_per_site(environment: Environment) -> float:
    """From rings around one site, around one bond and around nothing."""
    C, T, _ = environment
    side = einsum("am,smb->sab", C, T)
    around_site = einsum("uab,lbc,dce,rea,uldr->", side, side, side, side, SITE)
    around_bond = einsum("ab,sbc,cd,sda->", C, side, C, side)
    even, odd = (einsum("a,ab,bc,cd,da->", x, C, C, C, C) for x in environment.parities())
    return float(np.log(around_site * 2 * np.sqrt(even * odd) / around_bond**2))


def ctmrg(steps: int, **rule: Any) -> tuple[float, list[float], dict[int, Array]]:
    """ln W, the change of the corner's spectrum over two steps, and its last values."""
    bond = (-1, 0, 1)
    environment = Environment(ones(bond, bond), ones(ARROWS, bond, bond), {q: q for q in bond})
    history, changes = [np.zeros(0), np.zeros(0)], []
    for count in range(1, steps + 1):
        environment, spectra = step(environment, rule)
        spectrum = np.sort(np.concatenate(list(spectra.values())))[::-1]
        changes.append(distance(history[0], spectrum))
        history = [history[1], spectrum]
        if count % 50 == 1:
            progress(count, change=changes[-1])
        if changes[-1] < TOLERANCE:
            break
    return log_z_per_site(environment), changes, spectra


def main() -> None:
    parser = command_line(__doc__, chi=32, steps=5000)
    parser.add_argument(
        "--multiplet",
        choices=["shrink", "grow", "split"],
        default="shrink",
        help="what to do where the cut falls between equal values",
    )
    options = parser.parse_args()
    if options.chi < 3:
        parser.error("--chi must be at least 3, for the charges -1, 0 and 1")
    protection = {"multiplet_tol": 1e-8, "multiplet": options.multiplet}
    rule = {} if options.multiplet == "split" else protection
    log_z, changes, spectra = ctmrg(options.steps, maxrank=options.chi, **rule)
    result = {
        "log_z": log_z,
        "error": log_z - 1.5 * float(np.log(4 / 3)),
        "kept": sum(map(len, spectra.values())),
        "steps": len(changes),
        "converged": changes[-1] < TOLERANCE,
    }
    report(options, result, ("change of the spectrum", changes), spectra)


if __name__ == "__main__":
    main()
