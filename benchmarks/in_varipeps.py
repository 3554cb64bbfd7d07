"""Optimize the Heisenberg antiferromagnet in variPEPS, with its own SVD and with ours.

variPEPS pins its JAX, so install it in an environment of its own. Each side runs twice from one
tensor, and the second run, which compiles nothing, is timed.
"""

from __future__ import annotations

import argparse
import contextlib
import tempfile
import time

import jax.numpy as jnp
import numpy as np
import varipeps
from batched_linalg.interop.varipeps import enabled

from benchmarks import markdown

# S·S, with every other spin turned so that one tensor serves both sublattices.
_SZ, _UP = np.diag([0.5, -0.5]), np.eye(2, k=1)
_BOND = jnp.asarray(-np.kron(_SZ, _SZ) - (np.kron(_UP, _UP) + np.kron(_UP.T, _UP.T)) / 2)


def optimize(D: int, chi: int, steps: int) -> tuple[float, float]:
    """The energy per site, and the seconds."""
    varipeps.config.optimizer_max_steps = steps
    varipeps.config.ctmrg_heuristic_increase_chi = False
    varipeps.config.ctmrg_heuristic_decrease_chi = False
    tensor = 0.1 * np.random.default_rng(0).random((D, D, 2, D, D))
    tensor[0, 0, 0, 0, 0] = 1
    site = varipeps.peps.PEPS_Tensor.from_tensor(jnp.asarray(tensor), 2, (D,) * 4, chi, chi)
    cell = varipeps.peps.PEPS_Unit_Cell.from_tensor_list([site], [[0]])
    energy = varipeps.expectation.Two_Sites_Expectation_Value([_BOND], [_BOND])
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = varipeps.optimization.optimize_peps_network(
            cell, energy, autosave_filename=f"{folder}/run.hdf5"
        )
        return float(result.fun), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.in_varipeps", description=__doc__)
    for name, default in (("-D", 2), ("--chi", 16), ("--steps", 15)):
        parser.add_argument(name, type=int, default=default)
    chosen, rows = parser.parse_args(), []
    for name, context in (("variPEPS's", contextlib.nullcontext), ("ours", enabled)):
        with context():
            _, (energy, seconds) = (optimize(chosen.D, chosen.chi, chosen.steps) for _ in range(2))
        rows.append([name, f"{energy:.8f}", markdown.duration(seconds)])
    print(markdown.table(["SVD", "Energy per site", "Time"], rows))


if __name__ == "__main__":
    main()
