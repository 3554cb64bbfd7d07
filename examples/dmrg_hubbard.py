"""The ground state of the Hubbard model at half filling, by two-site DMRG with U(1)×U(1).

No charge is ever computed. The first state has one block per tensor, and the Hamiltonian leads only
to blocks with the same numbers of up and down spins. A site is A[left, physical, right], an MPO's
tensor W[left, right, out, in], and an environment E[bra, MPO, ket].
"""

import argparse
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import batched_linalg as bl
import numpy as np
from reporting import positive
from tqdm import tqdm

Tensor = bl.BlockTensor[Any]

SITE = dict.fromkeys(["empty", "down", "up", "both"], 1)
LOWER, SIGN = np.array([[0.0, 1], [0, 0]]), np.diag([1.0, -1])
UP, DOWN, PARITY = np.kron(LOWER, np.eye(2)), np.kron(SIGN, LOWER), np.kron(SIGN, SIGN)
# A hop's operators on its first and its last site. Those in between get the parity.
HOPS = [pair for c in (UP, DOWN) for pair in ((c.T @ PARITY, c), (PARITY @ c, c.T))]
LANCZOS_STEPS = 6


def hamiltonian(length: int, width: int, U: float) -> list[Tensor]:
    """A cylinder, ring by ring. Its channels: no term yet, a finished one, and each hop by age."""
    bond = {"even": 2} | {f"hop {kind}": width for kind in range(len(HOPS))}
    size, tensors = sum(bond.values()), []
    for site in range(length * width):
        ring, place = divmod(site, width)
        is_neighbour = {1: place > 0} | ({width - 1: place == width - 1} if width > 2 else {})
        is_neighbour[width] = ring > 0
        W = np.zeros((size, size, 4, 4))
        W[0, 0] = W[1, 1] = np.eye(4)
        W[0, 1] = U * UP.T @ UP @ DOWN.T @ DOWN
        for kind, (first, last) in enumerate(HOPS):
            channels = 2 + kind * width + np.arange(width)
            W[0, channels[0]], W[channels[:-1], channels[1:]] = first, PARITY
            W[channels[[age - 1 for age, is_one in is_neighbour.items() if is_one]], 1] = -last
        tensors.append(bl.BlockTensor.from_dense(W, [bond, bond, SITE, SITE]))
    return tensors


def lowest(H: Any, start: Any) -> tuple[float, Any]:
    """The lowest eigenpair within a few steps of Lanczos's method."""
    basis, images = np.empty((2, LANCZOS_STEPS, len(start)))
    vector = start
    for count in range(1, LANCZOS_STEPS + 1):
        basis[count - 1] = vector / np.linalg.norm(vector)
        vector = images[count - 1] = H.matvec(basis[count - 1])
        for _ in range(2):
            vector = vector - basis[:count] @ vector @ basis[:count]
        if np.linalg.norm(vector) <= 1e-12 * np.linalg.norm(images[count - 1]):
            break
    energies, mixtures = np.linalg.eigh(basis[:count] @ images[:count].T)
    return energies[0], mixtures[:, 0] @ basis[:count]


class Dmrg:
    """Starts from the Néel state. `left[i]` and `right[i]` are the environments of site i."""

    def __init__(self, length: int, width: int, U: float) -> None:
        self.mpo = hamiltonian(length, width, U)
        spins = [("up", "down")[(x + y) % 2] for x in range(length) for y in range(width)]
        self.start_from([bl.BlockTensor({(0, spin, 0): np.ones((1, 1, 1))}) for spin in spins])

    def start_from(self, state: list[Tensor]) -> None:
        """All its tensors but the first are right-orthonormal."""
        first, last = (bl.BlockTensor({(0, "even", 0): x.reshape(1, 2, 1)}) for x in np.eye(2))
        self.state, self.left, self.right = state, {0: first}, {len(state) - 1: last}
        for i in range(len(state) - 1, 0, -1):
            self.right[i - 1] = self.grown("dyc,asc,wyus,bud->bwa", self.right[i], i)

    def grown(self, network: str, environment: Tensor, i: int) -> Tensor:
        A = self.state[i]
        return bl.Contraction(network, environment, A, self.mpo[i], A, constants=[2])(
            environment, A, A
        )

    def sweep(self, chi: int) -> Iterator[float]:
        """To the right and back. Yields the energy at each bond."""
        bonds = range(len(self.state) - 1)
        for i in bonds[:-1]:
            yield self.optimize(i, chi, absorb="right")
            self.left[i + 1] = self.grown("bwa,asc,wyus,bud->dyc", self.left[i], i)
        for i in reversed(bonds):
            yield self.optimize(i, chi, absorb="left")
            self.right[i] = self.grown("dyc,asc,wyus,bud->bwa", self.right[i + 1], i + 1)

    def optimize(self, i: int, chi: int, absorb: Any) -> float:
        theta = bl.batched_einsum("ask,ktc->astc", *self.state[i : i + 2])
        network = theta, self.left[i], *self.mpo[i : i + 2], self.right[i + 1]
        plan = bl.Contraction("astc,bwa,wxus,xyvt,dyc->buvd", *network, constants=range(1, 5))
        H = plan.operator()
        energy, vector = lowest(H, H.flatten(theta))
        self.state[i], _, self.state[i + 1], _ = bl.batched_svd_trunc(
            H.unflatten(vector), axes=([0, 1], [2, 3]), maxrank=chi, rtol=1e-14, absorb=absorb
        )
        return float(energy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=positive, default=16, help="rings along the cylinder")
    parser.add_argument("--width", type=positive, default=1, help="sites per ring; 1 is a chain")
    parser.add_argument("--U", type=float, default=4.0, help="the repulsion, over the hopping")
    parser.add_argument("--chi", type=positive, default=128, help="states kept on a bond")
    parser.add_argument("--sweeps", type=positive, default=8)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    options = parser.parse_args()
    if (sites := options.length * options.width) < 2:
        parser.error("--length and --width must give two sites or more")
    run = Dmrg(options.length, options.width, options.U)
    energies = chain.from_iterable(run.sweep(options.chi) for _ in range(options.sweeps))
    with tqdm(energies, total=options.sweeps * (2 * sites - 3), unit="bond") as bar:
        for energy in bar:
            bar.set_postfix_str(f"energy {energy:.12f}", refresh=False)
    print(json.dumps({"energy": energy}) if options.json else f"energy {energy}")


if __name__ == "__main__":
    main()
