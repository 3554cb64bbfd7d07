"""Sweeps of YASTN's CTMRG on one thread, with and without the adapter, each in a fresh process.

YASTN is not on PyPI: put a checkout on PYTHONPATH. The states take some minutes to make, and are
kept in the user's cache directory. Peak memory is read from Linux's /proc.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import multiprocessing
import pickle
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import batched_linalg as bl
import numpy as np
import threadpoolctl

from benchmarks import ipeps, markdown

STATES = Path.home() / ".cache" / "batched-linalg-benchmarks"
PREPARING_SWEEPS = 4


class Case(NamedTuple):
    model: str
    bond: int
    chi: int
    sweeps: int = 1
    policy: str = "fullrank"


CASES = {
    "Heisenberg with U(1), D = 8, χ = 96": Case("heisenberg", 8, 96),
    'The same, `policy="lowrank"`': Case("heisenberg", 8, 96, policy="lowrank"),
    "Hubbard with U(1)×U(1), D = 6, χ = 36": Case("hubbard", 6, 36, sweeps=2),
    "The same, D = 10, χ = 60": Case("hubbard", 10, 60),
}


def _path(case: Case) -> Path:
    return STATES / f"ctmrg_{case.model}_{case.bond}_{case.chi}.pickle"


def _prepare(case: Case) -> None:
    fpeps = importlib.import_module("yastn.tn.fpeps")
    with bl.interop.yastn.enabled():
        environment = fpeps.EnvCTM(getattr(ipeps, case.model)(case.bond), init="eye")
        environment.ctmrg_({"D_total": case.chi}, max_sweeps=PREPARING_SWEEPS)
    STATES.mkdir(parents=True, exist_ok=True)
    _path(case).write_bytes(pickle.dumps(environment.to_dict(level=2)))


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1e3


def _run(case: Case, is_adapted: bool) -> tuple[float, float, Any]:
    """The time, the growth of the peak memory, and the corners' spectra."""
    fpeps = importlib.import_module("yastn.tn.fpeps")
    environment = fpeps.EnvCTM.from_dict(pickle.loads(_path(case).read_bytes()))
    bl.batched_svd_vals([[[1.0]]])  # starts Julia
    Path("/proc/self/clear_refs").write_text("5")
    adapter = bl.interop.yastn.enabled(threads=1) if is_adapted else contextlib.nullcontext()
    with threadpoolctl.threadpool_limits(1), adapter:
        resident, start = _megabytes("VmRSS"), time.perf_counter()
        environment.ctmrg_({"D_total": case.chi, "policy": case.policy}, max_sweeps=case.sweeps)
        seconds, growth = time.perf_counter() - start, _megabytes("VmHWM") - resident
    spectra = environment.calculate_corner_svd().values()
    return seconds, growth, [np.sort(values.data)[::-1][: case.chi // 2] for values in spectra]


def _in_a_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def row(name: str) -> list[str]:
    case = CASES[name]
    if not _path(case).exists():
        _in_a_fresh_process(_prepare, case)
    plain, adapted = (_in_a_fresh_process(_run, case, x) for x in (False, True))
    np.testing.assert_allclose(plain[2], adapted[2], rtol=0, atol=1e-10, err_msg=name)
    times = [markdown.duration(run[0] / case.sweeps) for run in (plain, adapted)]
    memory = f"{plain[1]:.0f} and {adapted[1]:.0f} MB"
    return [name, *times, markdown.ratio(plain[0] / adapted[0]), memory]


def report(names: Iterable[str] = CASES) -> str:
    heads = ["First run", "A sweep without us", "With us", "Gain", "Peak memory"]
    return markdown.table(heads, list(map(row, names)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.ctmrg", description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=range(len(CASES)))
    print(report(map(list(CASES).__getitem__, parser.parse_args().rows)))
