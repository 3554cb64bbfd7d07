"""ln Z per site of the 2D Ising model, by CTMRG with Z2 blocks."""

import batched_linalg as bl
import numpy as np
from c4v import Array, distance, enlarge, log_z_per_site, projector
from reporting import command_line, progress, report

TOLERANCE = 1e-10


def site_tensor(beta: float) -> Array:
    """A bond weighs cosh(β) (1 + tanh(β) s s'), and its index picks the term. Omits cosh(β)."""
    odd_bonds = np.indices((2, 2, 2, 2)).sum(axis=0)
    return np.where(odd_bonds % 2 == 0, 2 * np.tanh(beta) ** (odd_bonds // 2), 0.0)


def ctmrg(site: Array, chi: int, steps: int) -> tuple[float, list[float], dict[int, Array]]:
    """ln Z per site, the change of the corner's spectrum in each step, and its last values."""
    C, T, charges = np.ones((1, 1)), np.array([[[1.0]], [[0.0]]]), np.array([0])  # free spins
    spectrum, changes = np.ones(1), []
    for step in range(1, steps + 1):
        corner, edge = enlarge(C, T, site)
        charges = np.add.outer(charges, [0, 1]).ravel() % 2
        blocks = {q: corner[np.ix_(charges == q, charges == q)] for q in (0, 1)}

        # Both parities compete for the chi states. In the ordered phase they come in pairs.
        D, V, _ = bl.batched_eigh_trunc(blocks, maxrank=chi, rtol=1e-14, multiplet_tol=1e-6)

        P, charges = projector(V, charges)
        values = np.concatenate(list(D.values()))
        C, T = np.diag(values / np.linalg.norm(values)), P.T @ edge @ P
        T /= np.linalg.norm(T)
        previous, spectrum = spectrum, np.sort(abs(np.diag(C)))[::-1]
        changes.append(distance(previous, spectrum))
        if step % 20 == 1:
            progress(step, change=changes[-1])
        if changes[-1] < TOLERANCE:
            break
    spectra = {q: np.diag(C)[charges == q] for q in D}
    return log_z_per_site(C, T, site, np.sum(spectrum**4)), changes, spectra


def main() -> None:
    parser = command_line(__doc__, chi=32, steps=5000)
    parser.add_argument("--beta", type=float, default=0.4, help="inverse temperature")
    options = parser.parse_args()
    beta = options.beta
    if not 0 <= beta < np.inf:
        parser.error("--beta must be finite and not negative")
    log_z, changes, spectra = ctmrg(site_tensor(beta), options.chi, options.steps)
    log_cosh = float(np.logaddexp(beta, -beta) - np.log(2))
    result = {
        "log_z": log_z + 2 * log_cosh,
        "kept": sum(map(len, spectra.values())),
        "steps": len(changes),
        "converged": changes[-1] < TOLERANCE,
    }
    report(options, result, ("change of the spectrum", changes), spectra)


if __name__ == "__main__":
    main()
