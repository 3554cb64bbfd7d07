"""First sweeps of YASTN's CTMRG, with and without the adapter.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import first_runs, ipeps
from benchmarks.first_runs import Case

PREPARING_SWEEPS = 4


class Sweeps(NamedTuple):
    model: str
    bond: int
    chi: int
    sweeps: int = 1
    policy: str = "fullrank"


def ctmrg(model: str, bond: int, chi: int) -> Any:
    fpeps = importlib.import_module("yastn.tn.fpeps")
    environment = fpeps.EnvCTM(getattr(ipeps, model)(bond), init="eye")
    environment.ctmrg_({"D_total": chi}, max_sweeps=PREPARING_SWEEPS)
    return environment.to_dict(level=2)


def setup(case: Sweeps, stored: Any) -> Callable[[], Any]:
    environment = importlib.import_module("yastn.tn.fpeps").EnvCTM.from_dict(stored)

    def run() -> Any:
        environment.ctmrg_({"D_total": case.chi, "policy": case.policy}, max_sweeps=case.sweeps)
        spectra = environment.calculate_corner_svd().values()
        # Rounding may decide between the last values.
        return [np.sort(values.data)[::-1][: case.chi // 2] for values in spectra]

    return run


def _case(*arguments: Any, **options: Any) -> Case:
    sweeps = Sweeps(*arguments, **options)
    return Case("yastn", ctmrg, sweeps[:3], [partial(setup, sweeps)], tolerance=1e-10)


CASES = {
    "Heisenberg with U(1), D = 8, χ = 96": _case("heisenberg", 8, 96),
    'The same, `policy="lowrank"`': _case("heisenberg", 8, 96, policy="lowrank"),
    "Hubbard with U(1)×U(1), D = 6, χ = 36, two sweeps": _case("hubbard", 6, 36, sweeps=2),
    "The same, D = 10, χ = 60, one sweep": _case("hubbard", 10, 60),
}

if __name__ == "__main__":
    print(first_runs.table(first_runs.compare_all(CASES)))
