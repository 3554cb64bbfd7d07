"""Seeded random programs of a library's operations, run without an adapter and with it.

A program keeps a pool of tensors. Each step draws from the generator, may change the pool, and
returns what it observed. Its choices may depend on legs, but not on entries or stored blocks, so
both runs take the same steps. `USERS_PROGRAMS=first:stop` in the environment chooses other seeds.
"""

import contextlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

DTYPES = ["float64", "float64", "complex128", "float32", "complex64"]
STEPS, POOL_SIZE = 30, 6


def seeds(count):
    return range(*map(int, os.environ.get("USERS_PROGRAMS", f"0:{count}").split(":")))


class Program:
    """A subclass has a method `step_…` for each kind of step, and `new` and `describe`."""

    def __init__(self, seed):
        self.rng, self.pool = np.random.default_rng(seed), []
        # One single-precision tensor sets the accuracy of the whole program.
        self.dtypes = DTYPES if seed % 4 == 3 else DTYPES[:3]
        self.tolerance = 3e-4 if seed % 4 == 3 else 1e-10

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def flip(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def shuffled(self, count):
        return self.rng.permutation(count).tolist()

    def pick(self):
        """Mostly a recent tensor, so that steps build on each other."""
        return self.pool[-1] if self.flip() else self.choose(self.pool)

    def keep(self, tensor):
        self.pool.append(tensor)
        if len(self.pool) > POOL_SIZE:
            del self.pool[self.rng.integers(POOL_SIZE)]

    def entries(self, shape, dtype, kind):
        """A block that is "full", of "low rank" between any two sets of axes, or "zero"."""

        def normal(shape):
            values = self.rng.normal(size=shape) + 1j * self.rng.normal(size=shape)
            return values if np.dtype(dtype).kind == "c" else values.real

        if kind == "low rank":
            block = np.ones(())
            for side in shape:
                block = np.multiply.outer(block, normal(side))
        else:
            block = normal(shape) * (kind == "full")
        return block.astype(dtype)

    def run(self):
        names = sorted(name for name in dir(self) if name.startswith("step_"))
        self.pool += [self.new(), self.new()]
        trace = []
        for _ in range(STEPS):
            name = self.choose(names)
            trace.append((name, getattr(self, name)()))
            trace.append((f"the pool after {name}", list(map(self.describe, self.pool))))
        return trace


def assert_alike(found, expected, tolerance):
    """Floating-point numbers agree to the tolerance, and all else exactly."""
    if isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for part, expected_part in zip(found, expected, strict=True):
            assert_alike(part, expected_part, tolerance)
    elif isinstance(expected, np.ndarray | np.inexact | float | complex):
        scale = max(1, np.max(np.abs(expected), initial=0))
        assert_allclose(found, expected, 0, tolerance * scale, equal_nan=False, strict=True)
    else:
        assert found == expected


def assert_same_run(make_program, adapter):
    expected, program = make_program().run(), make_program()
    with adapter():
        found = program.run()
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        try:
            assert_alike(ours, theirs, program.tolerance)
        except AssertionError as error:
            error.add_note(f"at {theirs[0]}, after {[name for name, _ in expected[:number:2]]}")
            raise


@contextlib.contextmanager
def switching_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def in_threads(readers):
    """What each function returns, when all run at once."""
    with switching_often(), ThreadPoolExecutor(len(readers)) as threads:
        return [future.result() for future in list(map(threads.submit, readers))]
