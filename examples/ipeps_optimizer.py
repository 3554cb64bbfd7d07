"""BFGS with checkpoints, and the command line, for the iPEPS programs."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import checkpoint
import numpy as np
from heisenberg import D
from reporting import command_line, progress, report

TOLERANCE = 1e-5  # of the gradient's norm

# From the parameters and χ to the energy, its gradient and the corner's spectrum, in NumPy.
Evaluate = Callable[[Any, int], tuple[float, Any, Any]]


def initial_state(evaluate: Evaluate, chi: int, seed: int) -> dict[str, Any]:
    """All that the optimizer knows, in plain lists. It starts near the Néel state."""
    point = 0.1 * np.random.default_rng(seed).random(2 * D**4)
    point[0] = 1
    energy, gradient, _ = evaluate(point, chi)
    return {
        "point": point.tolist(),
        "energy": energy,
        "gradient": gradient.tolist(),
        "inverse_hessian": np.eye(len(point)).tolist(),
        "gradient_norms": [],
        "stalled": False,
    }


def bfgs_step(evaluate: Evaluate, state: dict[str, Any], chi: int) -> dict[str, Any]:
    point, gradient, H = (np.array(state[key]) for key in ("point", "gradient", "inverse_hessian"))
    move = -H @ gradient
    move *= min(1, 0.2 / np.linalg.norm(move))
    for _ in range(12):
        energy, new_gradient, _ = evaluate(point + move, chi)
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


def optimize(
    evaluate: Evaluate, chi: int, seed: int, steps: int, file: Path | None
) -> dict[str, Any]:
    settings = {"chi": chi, "seed": seed}
    state = (file and checkpoint.load(file, settings)) or initial_state(evaluate, chi, seed)
    while len(state["gradient_norms"]) < steps and not (is_converged(state) or state["stalled"]):
        state = bfgs_step(evaluate, state, chi)
        if file:
            checkpoint.save(file, settings, state)
        norm = math.hypot(*state["gradient"])
        progress(len(state["gradient_norms"]), energy=state["energy"], gradient=norm)
    return state


def main(description: str | None, evaluate: Evaluate) -> None:
    parser = command_line(description, chi=16, steps=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first tensor")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save here, and resume")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must not be negative")
    try:
        state = optimize(evaluate, options.chi, options.seed, options.steps, options.checkpoint)
    except (checkpoint.CheckpointError, OSError) as error:
        sys.exit(f"error: {error}")
    *_, spectrum = evaluate(np.array(state["point"]), options.chi)
    norms = state["gradient_norms"]
    result = {"energy": state["energy"], "steps": len(norms), "converged": is_converged(state)}
    report(options, result, ("norm of the gradient", norms), {0: spectrum})
