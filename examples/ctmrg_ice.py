"""The residual entropy of square ice, ln W = (3/2) ln(4/3), by block-sparse CTMRG with U(1).

One corner C[a, b] and one edge T[s, a, b] surround the tensor site[up, left, down, right]. Each is
a dict from its legs' charges, which sum to zero, to a block. The site then states the ice rule.
"""

from itertools import product
from typing import Any

import batched_linalg as bl
import numpy as np
from batched_linalg import batched_tensordot as contract
from c4v import Array, distance
from reporting import command_line, progress, report

Tensor = dict[tuple[int, ...], Array]

TOLERANCE = 1e-9
ARROWS = (1, -1)  # in and out on one sublattice, out and in on the other


def ones(*legs: tuple[int, ...]) -> Tensor:
    return {key: np.ones([1] * len(legs)) for key in product(*legs) if sum(key) == 0}


def normalized(blocks: dict[Any, Array]) -> dict[Any, Array]:
    norm = np.linalg.norm([np.linalg.norm(block) for block in blocks.values()])
    return {key: block / norm for key, block in blocks.items()}


SITE = ones(ARROWS, ARROWS, ARROWS, ARROWS)


def step(C: Tensor, T: Tensor, rule: dict[str, Any]) -> tuple[Tensor, Tensor, dict[int, Array]]:
    """Add a row and a column. Return the new corner and edge, and the corner's spectrum."""
    corner = contract(contract(T, C, 1), T, (2, 1))  # left, a, up, b
    corner = contract(corner, SITE, ([2, 0], [0, 1]))  # a, b, down, right
    # Even and odd corners alternate around a site, so their relative scale is arbitrary.
    for parity in (0, 1):
        corner |= normalized({key: x for key, x in corner.items() if key[0] % 2 == parity})

    # A leg a and an arrow d join to the charge d - a, since the new row is the other sublattice.
    sizes = {a: block.shape[1] for (_, a, _), block in T.items()}

    def piece(q: int, d: int, r: int) -> Array:
        block = corner.get((d - q, r + q, d, r))
        shape = sizes.get(d - q, 0), sizes.get(r + q, 0)
        return np.zeros(shape) if block is None else block.reshape(shape)

    charges = sorted({d - a for a in sizes for d in ARROWS})
    matrices = {q: np.block([[piece(q, d, r) for r in ARROWS] for d in ARROWS]) for q in charges}

    # One cut for all charges. q and -q have the same values: keep both or neither.
    U, S, _, _ = bl.batched_svd_trunc(matrices, **rule)
    P = {
        (d - q, d, q): part[:, None]
        for q in charges
        for d, part in zip(ARROWS, np.split(U[q], [sizes.get(ARROWS[0] - q, 0)]), strict=True)
        if part.size
    }
    C = contract(contract(P, corner, ([0, 1], [0, 2])), P, 2)
    edge = contract(SITE, contract(T, P, (1, 0)), ([0, 1], [2, 0]))  # down, right, b, new a
    T = normalized(contract(edge, P, ([2, 0], [0, 1])))
    return C, T, {q: values for q, values in S.items() if len(values)}


def log_z_per_site(C: Tensor, T: Tensor) -> float:
    """From rings around one site, around one bond and around nothing."""
    CT = contract(C, T, (1, 1))  # a, s, b
    quarter, half = contract(CT, CT, 1), contract(C, CT, 1)
    around_site = contract(contract(quarter, quarter, ([0, 3], [3, 0])), SITE, 4)[()]
    around_bond = contract(half, half, ([0, 1, 2], [2, 1, 0]))[()]
    rings = np.zeros(2)
    for (q, _), block in contract(C, C, 1).items():
        rings[q % 2] += np.trace(block @ block)
    return float(np.log(around_site * 2 * np.sqrt(rings.prod()) / around_bond**2))


def ctmrg(steps: int, **rule: Any) -> tuple[float, list[float], dict[int, Array]]:
    """ln W, the change of the corner's spectrum over two steps, and its last values."""
    C, T = ones((-1, 0, 1), (-1, 0, 1)), ones(ARROWS, (-1, 0, 1), (-1, 0, 1))
    history, changes = [np.zeros(0), np.zeros(0)], []
    for count in range(1, steps + 1):
        C, T, spectra = step(C, T, rule)
        spectrum = np.sort(np.concatenate(list(spectra.values())))[::-1]
        changes.append(distance(history[0], spectrum))
        history = [history[1], spectrum]
        if count % 50 == 1:
            progress(count, change=changes[-1])
        if changes[-1] < TOLERANCE:
            break
    return log_z_per_site(C, T), changes, spectra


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
