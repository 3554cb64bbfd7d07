"""Everything at once in one Julia: `python stress_juliacall.py SECONDS SEED`.

Threads that last and threads that end call through NumPy, torch and JAX. The main thread meanwhile
makes garbage, collects, defines methods, loads packages and forks, also from within Julia code.
"""

import ctypes
import os
import random
import sys
import threading
import time

from juliacall import Main  # isort: skip

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import numpy as np
import torch

jax.config.update("jax_enable_x64", True)
BLOCKS = [np.random.default_rng(n).normal(size=(n, n)) for n in (2, 5, 5, 9, 70, 100, 300)]
EXPECTED = np.concatenate([np.linalg.svd(block, compute_uv=False) for block in BLOCKS])
PACKAGES = "CRC32c Mmap Unicode UUIDs SHA Printf Logging Sockets Profile SparseArrays".split()  # noqa: SIM905
GARBAGE = "Base.donotdelete(ones(2_000_000))"
compiled_values = jax.jit(lambda blocks: bj.batched_svd_compact(blocks).S)
choices = random.Random(int(sys.argv[2]))


def verify(spectra):
    np.testing.assert_allclose(np.concatenate(spectra), EXPECTED, 0, 1e-11)


def through_numpy():
    verify(bl.batched_svd_compact(BLOCKS, threads=2).S)
    verify(bl.batched_svd_compact(BLOCKS[-1:] + BLOCKS, threads=2).S[1:])
    np.testing.assert_raises(bl.NonFiniteError, bl.batched_svd_vals, [np.full((2, 2), np.nan)])


def through_jax():
    verify(compiled_values(BLOCKS))


def through_torch():
    blocks = [torch.tensor(block, requires_grad=True) for block in BLOCKS[:5]]
    sum((S**2).sum() for S in bl.batched_svd_compact(blocks).S).backward()
    for block in blocks:
        np.testing.assert_allclose(block.grad, 2 * block.detach(), 0, 1e-10)


def on_a_new_thread():
    thread = threading.Thread(target=through_numpy)
    thread.start()
    thread.join()


def collect():
    Main.seval("GC.gc(false)")


def make_garbage():
    Main.seval(f"for _ in 1:10; {GARBAGE}; end")


def make_garbage_without_the_gil():
    Main.seval(f"""let state = ccall(:PyEval_SaveThread, Ptr{{Cvoid}}, ())
        for _ in 1:10; {GARBAGE}; end
        ccall(:PyEval_RestoreThread, Cvoid, (Ptr{{Cvoid}},), state)
    end""")


def make_garbage_on_julias_threads():
    Main.seval(f"Threads.@threads for _ in 1:4; {GARBAGE}; end")


def make_a_collection_due_in_a_new_world():
    Main.seval("@eval $(gensym())() = 1; Base.donotdelete(Vector{UInt8}(undef, 10^9)); nothing")
    choices.choice([on_a_new_thread, through_jax])()


def load_a_package():
    if PACKAGES:
        Main.seval(f"import {PACKAGES.pop()}")


def fork():
    if (child := os.fork()) == 0:
        through_numpy()
        os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


def from_julia():
    callback = ctypes.PYFUNCTYPE(None)(choices.choice(STEPS))
    address = ctypes.cast(callback, ctypes.c_void_p).value
    Main.seval(f"ccall(Ptr{{Cvoid}}({address}), Cvoid, ())")


CALLS = [through_numpy, through_jax, through_torch, on_a_new_thread]
STEPS = [
    *CALLS,
    collect,
    make_garbage,
    make_garbage_without_the_gil,
    make_garbage_on_julias_threads,
    make_a_collection_due_in_a_new_world,
    load_a_package,
    fork,
    from_julia,
]


def die(failure):
    sys.excepthook(failure.exc_type, failure.exc_value, failure.exc_traceback)
    os._exit(1)


def repeat(call):
    while not stop.is_set():
        call()


threading.excepthook = sys.unraisablehook = die
stop, threads = threading.Event(), [threading.Thread(target=repeat, args=[call]) for call in CALLS]
for thread in threads:
    thread.start()
through_numpy()
steps, end = 0, time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    choices.choice(STEPS)()
    steps += 1
stop.set()
for thread in threads:
    thread.join()
Main.seval('println(Base.gc_num().pause, " collections, ", Sys.maxrss() >> 20, " MiB at most")')
print(steps, "steps")
