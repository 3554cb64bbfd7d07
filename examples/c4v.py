"""CTMRG for a square lattice whose site tensor has all symmetries of the square.

One corner `C[a, b]` and one edge `T[s, a, b]`, both symmetric in a and b, surround the tensor
`site[up, left, down, right]`. For brevity they are dense, and each index carries a charge.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Charges = NDArray[np.int64]


def enlarge(C: Array, T: Array, site: Array) -> tuple[Array, Array]:
    """The corner and the edge with one more site. Their new indices are pairs (old, bond)."""
    size = len(C) * len(site)
    corner = np.einsum("luab,uldr->adbr", (T @ C)[:, None] @ T, site)
    edge = np.einsum("lab,uldr->raubd", T, site)
    return corner.reshape(size, size), edge.reshape(-1, size, size)


def projector(vectors: dict[int, Array], charges: Charges) -> tuple[Array, Charges]:
    """The isometry made of each charge's kept vectors, and the charges of its columns."""
    kept = np.concatenate([np.full(V.shape[1], charge) for charge, V in vectors.items()])
    P = np.zeros((len(charges), len(kept)))
    for charge, V in vectors.items():
        P[np.ix_(charges == charge, kept == charge)] = V
    return P, kept


def log_z_per_site(C: Array, T: Array, site: Array, corners_alone: float) -> float:
    """ln Z / N, from rings around one site, around one bond and, given, around nothing."""
    quarter, half = (C @ T)[:, None] @ (C @ T), C @ C @ T
    around_site = np.einsum("ulab,drba,uldr->", quarter, quarter, site)
    around_bond = np.einsum("sab,sba->", half, half)
    return float(np.log(around_site * corners_alone / around_bond**2))


def distance(first: Array, second: Array) -> float:
    """How far two descending spectra differ; missing values count as zero."""
    size = max(len(first), len(second))
    first, second = (np.pad(values, (0, size - len(values))) for values in (first, second))
    return float(np.linalg.norm(first - second))
