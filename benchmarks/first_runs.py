"""One run in a fresh process on one thread, from a stored state, with or without an adapter.

States take minutes to make, and are kept in the user's cache directory. Peak memory is read from
Linux's /proc.
"""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import pickle
import re
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import batched_linalg as bl
import threadpoolctl

from benchmarks import markdown

STATES = Path.home() / ".cache" / "batched-linalg-benchmarks"
HEADS = ["First run", "Without us", "With us", "Gain", "Peak memory"]

# From a stored state to the work, which returns numbers that an adapter must not change.
Setup = Callable[[Any], Callable[[], Any]]


class Run(NamedTuple):
    seconds: float
    megabytes: float  # by which the peak memory grew, after the core had started
    result: Any


def stored(library: str, prepare: Callable[..., Any], *arguments: Any) -> Path:
    """The file with `prepare(*arguments)`."""
    path = STATES / ("_".join([prepare.__name__, *map(str, arguments)]) + ".pickle")
    if not path.exists():
        STATES.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_in_a_fresh_process(_prepared, library, prepare, arguments))
    return path


def measure(library: str, state: Path, setup: Setup, is_adapted: bool) -> Run:
    run: Run = _in_a_fresh_process(_run, library, state, setup, is_adapted)
    return run


def cells(plain: Run, adapted: Run, repeats: int = 1) -> list[str]:
    """Those under the `HEADS`, but for the first."""
    times = [markdown.duration(run.seconds / repeats) for run in (plain, adapted)]
    memory = f"{plain.megabytes:.0f} and {adapted.megabytes:.0f} MB"
    return [*times, markdown.ratio(plain.seconds / adapted.seconds), memory]


def _in_a_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _be_quiet) as process:
        return process.submit(function, *arguments).result()


def _be_quiet() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def _prepared(library: str, prepare: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    with getattr(bl.interop, library).enabled():
        return pickle.dumps(prepare(*arguments))


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1e3


def _run(library: str, state: Path, setup: Setup, is_adapted: bool) -> Run:
    work = setup(pickle.loads(state.read_bytes()))
    bl.batched_svd_vals([[[1.0]]])  # starts Julia
    adapter = getattr(bl.interop, library).enabled(threads=1)
    with threadpoolctl.threadpool_limits(1), adapter if is_adapted else contextlib.nullcontext():
        Path("/proc/self/clear_refs").write_text("5")
        resident, start = _megabytes("VmRSS"), time.perf_counter()
        result = work()
        return Run(time.perf_counter() - start, _megabytes("VmHWM") - resident, result)
