"""The residual entropy of square ice, ln W = (3/2) ln(4/3), by CTMRG with U(1) blocks."""

from typing import Any

import batched_linalg as bl
import numpy as np
from c4v import Array, distance, enlarge, log_z_per_site, projector
from reporting import command_line, progress, report

TOLERANCE = 1e-9
ARROWS = np.array([1, -1])  # in and out on one sublattice, out and in on the other


def ctmrg(steps: int, **rule: Any) -> tuple[float, list[float], dict[int, Array]]:
    """ln W, the change of the corner's spectrum over two steps, and its last values.

    In every tensor the charges sum to zero. The site tensor then states the ice rule.
    """
    site = 1.0 * (sum(np.ix_(ARROWS, ARROWS, ARROWS, ARROWS)) == 0)
    charges = np.array([-1, 0, 1])
    C = 1.0 * (sum(np.ix_(charges, charges)) == 0)
    T = 1.0 * (sum(np.ix_(ARROWS, charges, charges)) == 0)
    history, changes = [np.zeros(0), np.zeros(0)], []
    for step in range(1, steps + 1):
        corner, edge = enlarge(C, T, site)
        charges = np.add.outer(-charges, ARROWS).ravel()  # the new row is the other sublattice
        # Even and odd corners alternate around a site, so their relative scale is arbitrary.
        for parity in (charges % 2 == 0, charges % 2 == 1):
            corner[parity] /= np.linalg.norm(corner[parity])
        blocks = {q: corner[np.ix_(charges == q, charges == -q)] for q in np.unique(charges)}

        # One cut for all charges. q and -q have the same values: keep both or neither.
        U, S, _, _ = bl.batched_svd_trunc(blocks, **rule)

        P, charges = projector(U, charges)
        C, T = P.T @ corner @ P, P.T @ edge @ P
        T /= np.linalg.norm(T)
        spectrum = np.sort(np.concatenate(list(S.values())))[::-1]
        changes.append(distance(history[0], spectrum))
        history = [history[1], spectrum]
        if step % 50 == 1:
            progress(step, change=changes[-1])
        if changes[-1] < TOLERANCE:
            break
    rings = np.diag(np.linalg.matrix_power(C, 4))
    even, odd = np.bincount(charges % 2, rings)
    spectra = {q: values for q, values in S.items() if len(values)}
    return log_z_per_site(C, T, site, 2 * np.sqrt(even * odd)), changes, spectra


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
