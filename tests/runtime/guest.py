"""Run Python code in a new process, under a time limit."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

STAND_INS = Path(__file__).parent / "stand_ins"
REPOSITORY = Path(__file__).parents[2]
TIME_LIMIT = 180

# `work()` uses the pool, and checks the results against NumPy's.
PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import batched_linalg as bl

BLOCKS = [np.random.default_rng(n).normal(size=(n, n)) for n in (2, 5, 5, 9, 70, 80, 90, 100)]
EXPECTED = [np.linalg.svd(block, compute_uv=False) for block in BLOCKS]

def verify(spectra):
    np.testing.assert_allclose(np.concatenate(spectra), np.concatenate(EXPECTED), 0, 1e-11)

def work():
    verify(bl.batched_svd_compact(BLOCKS, threads=2).S)

def on_threads(function, count=1):
    threads = [threading.Thread(target=function) for _ in range(count)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

def die(failure):
    if failure.exc_type is SystemExit:
        return
    threading.__excepthook__(failure)
    os._exit(1)

threading.excepthook = die
"""

# Takes many seconds of CPU, in blocks of a few milliseconds.
LONG_CALL = """
def long_call():
    bl.batched_svd_vals([np.random.default_rng(0).normal(size=(200, 200))] * 20_000, threads=2)

def wait_for_cpu(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        time.sleep(0.01)
"""


def script(*parts):
    """Arguments for Python that run these pieces of code in turn."""
    return ["-c", "\n".join(map(textwrap.dedent, parts))]


@contextmanager
def launched(arguments, variables, **options):
    """`variables` are added to the environment, and those that are None removed."""
    merged = {**os.environ, **variables}
    with subprocess.Popen(
        [sys.executable, *arguments],
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=TIME_LIMIT)
    assert process.returncode == status, f"exit status {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def run(arguments, variables, status=0, **options):
    with launched(arguments, variables, **options) as process:
        return finish(process, status)


def wait_until(condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
