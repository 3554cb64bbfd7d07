"""The spin-1/2 Heisenberg antiferromagnet: a D = 2 iPEPS, optimized by gradients through CTMRG."""

import math
import sys
from pathlib import Path
from typing import Any

import batched_linalg as bl
import checkpoint
import numpy as np
import torch
from reporting import command_line, progress, report
from torch import Tensor, einsum

D = 2
TOLERANCE = 1e-5  # of the gradient's norm
DIFFERENTIATED_STEPS = 16  # of CTMRG: many correlation lengths

# S·S, with every other spin turned by π about y, so that one tensor serves both sublattices.
SZ = torch.tensor([[0.5, 0], [0, -0.5]], dtype=torch.float64)
UP = torch.tensor([[0, 1], [0, 0]], dtype=torch.float64)
BOND = -sum(einsum("pq,rs->pqrs", S, S) * w for S, w in ((SZ, 1), (UP, 0.5), (UP.T, 0.5)))


def double_layer(parameters: Tensor) -> Tensor:
    """Ket and bra, `[p, q, up, left, down, right]`, with all symmetries of the square."""
    A = parameters.reshape(2, D, D, D, D)
    A = A + A.permute(0, 1, 4, 3, 2)
    A = A + A.permute(0, 3, 2, 1, 4)
    A = A + A.permute(0, 2, 1, 4, 3)
    A = A / A.norm()
    return einsum("puldr,qULDR->pquUlLdDrR", A, A).reshape(2, 2, *[D * D] * 4)


def ctmrg_step(C: Tensor, T: Tensor, site: Tensor, chi: int) -> tuple[Tensor, Tensor]:
    """`C` is the diagonal of the corner, and `T[s, a, b]` the edge."""
    size = len(C) * len(site)
    corner = einsum("luab,uldr->adbr", (T * C)[:, None] @ T, site).reshape(size, size)
    edge = einsum("lab,uldr->raubd", T, site).reshape(-1, size, size)

    # The derivative stays finite where values meet, which torch.linalg.eigh's does not.
    C, P, _ = bl.batched_eigh_trunc(corner, maxrank=chi, rtol=1e-14, multiplet_tol=1e-8)

    T = P.T @ edge @ P
    return C / C.norm(), T / T.norm()


def environment(site: Tensor, chi: int) -> tuple[Tensor, Tensor]:
    """Converge without gradients, then record the last few steps."""
    C = torch.ones(1, dtype=site.dtype)
    T = torch.eye(D, dtype=site.dtype).reshape(-1, 1, 1)
    with torch.no_grad():
        for _ in range(100):
            previous, (C, T) = C, ctmrg_step(C, T, site, chi)
            if len(C) == len(previous) and (C.abs() - previous.abs()).norm() < 1e-8:
                break
    for _ in range(DIFFERENTIATED_STEPS):
        C, T = ctmrg_step(C, T, site, chi)
    return C, T


def energy_per_site(parameters: Tensor, chi: int) -> tuple[Tensor, Tensor]:
    """The energy, and the corner's spectrum."""
    layers = double_layer(parameters)
    C, T = environment(einsum("ppuldr->uldr", layers), chi)
    ring = einsum("uax,lxy,dyb->uldab", T, C[:, None] * T * C, T)
    half = einsum("uldab,pquldr->pqabr", ring, layers)
    density = einsum("pqabx,rsabx->pqrs", half, half)
    return 2 * (density * BOND).sum() / einsum("pprr->", density), C


def evaluate(point: Any, chi: int) -> tuple[float, Any]:
    parameters = torch.tensor(point, requires_grad=True)
    energy, _ = energy_per_site(parameters, chi)
    energy.backward()
    return energy.item(), parameters.grad.numpy()


def initial_state(chi: int, seed: int) -> dict[str, Any]:
    """All that the optimizer knows, in plain lists. It starts near the Néel state."""
    point = 0.1 * np.random.default_rng(seed).random(2 * D**4)
    point[0] = 1
    energy, gradient = evaluate(point, chi)
    return {
        "point": point.tolist(),
        "energy": energy,
        "gradient": gradient.tolist(),
        "inverse_hessian": np.eye(len(point)).tolist(),
        "gradient_norms": [],
        "stalled": False,
    }


def bfgs_step(state: dict[str, Any], chi: int) -> dict[str, Any]:
    point, gradient, H = (np.array(state[key]) for key in ("point", "gradient", "inverse_hessian"))
    move = -H @ gradient
    move *= min(1, 0.2 / np.linalg.norm(move))
    for _ in range(12):
        energy, new_gradient = evaluate(point + move, chi)
        if energy <= state["energy"] + 1e-4 * (gradient @ move):
            break
        move /= 2
    else:
        return state | {"stalled": True}
    change = new_gradient - gradient
    if (curvature := move @ change) > 0:
        mixer = np.eye(len(point)) - np.outer(move, change) / curvature
        H = mixer @ H @ mixer.T + np.outer(move, move) / curvature
    return state | {
        "point": (point + move).tolist(),
        "energy": energy,
        "gradient": new_gradient.tolist(),
        "inverse_hessian": H.tolist(),
        "gradient_norms": [*state["gradient_norms"], math.hypot(*new_gradient)],
    }


def is_converged(state: dict[str, Any]) -> bool:
    return math.hypot(*state["gradient"]) < TOLERANCE


def optimize(chi: int, seed: int, steps: int, file: Path | None) -> dict[str, Any]:
    settings = {"chi": chi, "seed": seed}
    state = (file and checkpoint.load(file, settings)) or initial_state(chi, seed)
    while len(state["gradient_norms"]) < steps and not (is_converged(state) or state["stalled"]):
        state = bfgs_step(state, chi)
        if file:
            checkpoint.save(file, settings, state)
        norm = math.hypot(*state["gradient"])
        progress(len(state["gradient_norms"]), energy=state["energy"], gradient=norm)
    return state


def main() -> None:
    parser = command_line(__doc__, chi=16, steps=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first tensor")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save here, and resume")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must not be negative")
    torch.set_num_threads(1)  # The tensors are small, and the bits then repeat.
    try:
        state = optimize(options.chi, options.seed, options.steps, options.checkpoint)
    except (checkpoint.CheckpointError, OSError) as error:
        sys.exit(f"error: {error}")
    _, spectrum = energy_per_site(torch.tensor(state["point"], dtype=torch.float64), options.chi)
    norms = state["gradient_norms"]
    result = {"energy": state["energy"], "steps": len(norms), "converged": is_converged(state)}
    report(options, result, ("norm of the gradient", norms), {0: spectrum.numpy()})


if __name__ == "__main__":
    main()
