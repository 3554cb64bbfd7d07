"""One run in a fresh process, from a stored state, with or without an adapter.

States take minutes to make, and are kept in the user's cache directory. Peak memory is read from
Linux's /proc.
"""

from __future__ import annotations

import compileall
import contextlib
import logging
import os
import pickle
import re
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import batched_linalg as bl
import numpy as np
import threadpoolctl

from benchmarks import markdown
from benchmarks.processes import in_fresh_process

STATES = Path.home() / ".cache" / "batched-linalg-benchmarks"
# A run that takes less is measured several times, on both sides in turn.
SHORT_SECONDS = 4

# From a stored state to the work, which returns numbers that an adapter must not change.
Setup = Callable[[Any], Callable[[], Any]]


class Run(NamedTuple):
    seconds: float
    megabytes: float  # by which the peak memory grew, after the core had started
    result: Any


class Case(NamedTuple):
    library: str
    prepare: Callable[..., Any]
    arguments: tuple[Any, ...]
    setups: Sequence[Setup]  # of which each side takes its fastest
    tolerance: float = 1e-8  # absolute and relative


class Comparison(NamedTuple):
    plain: Run
    ours: Run

    @property
    def gain(self) -> float:
        return self.plain.seconds / self.ours.seconds


def stored(library: str, prepare: Callable[..., Any], *arguments: Any) -> Path:
    """The file with `prepare(*arguments)`."""
    path = STATES / ("_".join([prepare.__name__, *map(str, arguments)]) + ".pickle")
    if not path.exists():
        STATES.mkdir(parents=True, exist_ok=True)
        path.write_bytes(in_fresh_process(_prepared, library, prepare, arguments, first=_be_quiet))
    return path


def measure(adapter: str | None, state: Path, setup: Setup, threads: int | None = 1) -> Run:
    # As pip does. Where Python may write no bytecode, each run would compile the adapter's source.
    compileall.compile_dir(Path(bl.interop.__file__).parent, quiet=2)
    return in_fresh_process(_run, adapter, state, setup, threads, first=_be_quiet)


def fastest(case: Case, is_adapted: bool, threads: int | None = 1) -> tuple[Run, Case]:
    """The run, and the case with only its setup."""
    state = stored(case.library, case.prepare, *case.arguments)
    adapter = case.library if is_adapted else None
    runs = [(measure(adapter, state, setup, threads), setup) for setup in case.setups]
    run, setup = min(runs, key=lambda pair: pair[0].seconds)
    return run, case._replace(setups=[setup])


def compare(case: Case, threads: int | None = 1, rounds: int = 3) -> Comparison:
    """With `threads=None`, both sides have their default threads."""
    cases, runs = [case, case], [list[Run](), list[Run]()]
    while not runs[0] or (len(runs[0]) < rounds and runs[0][0].seconds < SHORT_SECONDS):
        for side in (0, 1):
            run, cases[side] = fastest(cases[side], bool(side), threads)
            runs[side].append(run)
    plain, ours = (min(side, key=lambda run: run.seconds) for side in runs)
    name = f"{case.prepare.__name__}{case.arguments}"
    print(name, threads, plain[:2], ours[:2], file=sys.stderr, flush=True)
    np.testing.assert_allclose(ours.result, plain.result, *[case.tolerance] * 2, err_msg=name)
    return Comparison(plain, ours)


def compare_all(cases: Mapping[str, Case]) -> dict[str, Comparison]:
    return {name: compare(case) for name, case in cases.items()}


def table(comparisons: Mapping[str, Comparison]) -> str:
    rows = []
    for name, comparison in comparisons.items():
        times = [markdown.duration(run.seconds) for run in comparison]
        memory = " and ".join(f"{run.megabytes:.0f}" for run in comparison)
        rows.append([name, *times, markdown.ratio(comparison.gain), f"{memory} MB"])
    return markdown.table(["First run", "Without us", "With us", "Gain", "Peak memory"], rows)


def _be_quiet() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def _prepared(library: str, prepare: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    with getattr(bl.interop, library).enabled():
        return pickle.dumps(prepare(*arguments))


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1e3


def _run(adapter: str | None, state: Path, setup: Setup, threads: int | None) -> Run:
    """The adapter's trials count, but not the start of the core."""
    work = setup(pickle.loads(state.read_bytes()))
    bl.batched_svd_vals([[[1.0]]])
    if threads:
        os.environ["BATCHED_LINALG_NUM_THREADS"] = str(threads)
    with threadpoolctl.threadpool_limits(threads):
        Path("/proc/self/clear_refs").write_text("5")
        resident, start = _megabytes("VmRSS"), time.perf_counter()
        with getattr(bl.interop, adapter).enabled() if adapter else contextlib.nullcontext():
            result = work()
        return Run(time.perf_counter() - start, _megabytes("VmHWM") - resident, result)
