"""One sweep of DMRG on the 4×4 Hubbard cylinder: block2, TeNPy with us, and our own example.

Each has one thread, and applies H six times per bond. block2 has to be installed.
"""

from __future__ import annotations

import importlib
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import first_runs, in_tenpy, markdown

SIDE, U, BONDS = 4, 8.0, (128, 512, 1024)


def _growing_to(chi: int) -> list[int]:
    """The bonds of the sweeps that prepare a state, as for TeNPy."""
    return [128] * 4 + [size for size in (256, 512, 1024) if size <= chi]


def _example() -> Any:
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    return importlib.import_module("dmrg_hubbard").Dmrg(SIDE, SIDE, U)


def example_state(chi: int) -> Any:
    run = _example()
    for size in _growing_to(chi):
        list(run.sweep(size))
    return run.state


def example(state: Any, chi: int) -> Callable[[], Any]:
    run = _example()

    def sweep() -> Any:
        run.start_from(state)
        return list(run.sweep(chi))[-1]

    return sweep


def block2(_: Any, chi: int) -> Callable[[], Any]:
    """It prepares its own state, off the clock."""
    core, scratch = importlib.import_module("pyblock2.driver.core"), tempfile.TemporaryDirectory()
    driver = core.DMRGDriver(4 << 30, scratch.name, symm_type=core.SymmetryTypes.SZ, n_threads=1)
    driver.initialize_system(n_sites=(sites := SIDE**2), n_elec=sites, spin=0)
    bonds = [(i, i + SIDE) for i in range(sites - SIDE)]
    bonds += [(i, i - i % SIDE + (i + 1) % SIDE) for i in range(sites)]
    terms = driver.expr_builder()
    for hop in ("cd", "CD"):
        terms.add_term(hop, [site for i, j in bonds for site in (i, j, j, i)], -1.0)
    terms.add_term("cdCD", [site for site in range(sites) for _ in range(4)], U)
    mpo, state = driver.get_mpo(terms.finalize(), iprint=0), driver.get_random_mps("KET", 128)

    def sweeps(sizes: list[int], noise: float) -> Any:
        halves, _ = [size for size in sizes for _ in range(2)], scratch
        steps = {"dav_max_iter": 6, "thrds": [1e-30], "tol": 0, "cutoff": 0, "noises": [noise]}
        return driver.dmrg(mpo, state, n_sweeps=len(halves), bond_dims=halves, iprint=0, **steps)

    sweeps(_growing_to(chi), 1e-5)
    return partial(sweeps, [chi], 0.0)


def row(chi: int) -> list[str]:
    state = first_runs.stored("tenpy", example_state, chi)
    runs = [first_runs.measure(None, state, partial(setup, chi=chi)) for setup in (block2, example)]
    runs.insert(1, first_runs.fastest(in_tenpy.dmrg("hubbard", chi), is_adapted=True)[0])
    return [str(chi), *(f"{markdown.duration(x.seconds)}, E = {x.result:.3f}" for x in runs)]


def report() -> str:
    return markdown.table(["χ", "block2", "TeNPy with us", "Our example"], list(map(row, BONDS)))


if __name__ == "__main__":
    print(report())
