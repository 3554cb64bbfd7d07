"""A D = 2 iPEPS of the spin-1/2 Heisenberg antiferromagnet, in `xp`, which is torch or jax.numpy.

In its CTMRG environment, `C` is the diagonal of the corner, and `T[s, a, b]` the edge.
"""

from typing import Any

import numpy as np

D = 2
MOST_STEPS, CONVERGED = 100, 1e-8  # of CTMRG, and the change of the corner at which it stops
DIFFERENTIATED_STEPS = 16  # many correlation lengths

# S·S, with every other spin turned by π about y, so that one tensor serves both sublattices.
SZ, UP = np.diag([0.5, -0.5]), np.eye(2, k=1)
BOND = -sum(np.einsum("pq,rs->pqrs", S, S) * w for S, w in ((SZ, 1), (UP, 0.5), (UP.T, 0.5)))


def double_layer(xp: Any, parameters: Any) -> Any:
    """Ket and bra, `[p, q, up, left, down, right]`, with all symmetries of the square."""
    A = parameters.reshape(2, D, D, D, D)
    for mirrored in ("purdl", "pdlur", "plurd"):
        A = A + xp.einsum(f"puldr->{mirrored}", A)
    A = A / xp.linalg.norm(A)
    return xp.einsum("puldr,qULDR->pquUlLdDrR", A, A).reshape(2, 2, *[D * D] * 4)


def ctmrg_step(xp: Any, eigh_trunc: Any, C: Any, T: Any, site: Any, chi: int) -> tuple[Any, Any]:
    size = len(C) * len(site)
    corner = xp.einsum("luab,uldr->adbr", (T * C)[:, None] @ T, site).reshape(size, size)
    edge = xp.einsum("lab,uldr->raubd", T, site).reshape(-1, size, size)

    # The derivative stays finite where values meet, which that of xp.linalg.eigh does not.
    C, P, _ = eigh_trunc(corner, maxrank=chi, rtol=1e-14, multiplet_tol=1e-8)

    T = P.T @ edge @ P
    return C / xp.linalg.norm(C), T / xp.linalg.norm(T)


def energy_per_site(xp: Any, layers: Any, C: Any, T: Any) -> Any:
    ring = xp.einsum("uax,lxy,dyb->uldab", T, C[:, None] * T * C, T)
    half = xp.einsum("uldab,pquldr->pqabr", ring, layers)
    density = xp.einsum("pqabx,rsabx->pqrs", half, half)
    return 2 * (density * xp.asarray(BOND)).sum() / xp.einsum("pprr->", density)
