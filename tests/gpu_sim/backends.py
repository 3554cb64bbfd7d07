"""The simulated devices as back ends of the accuracy suite: `pytest --backends gpu_sim.backends`.

A process has one build of each array library, so the other two pairs need processes of their own.
"""

import dataclasses
import functools
import importlib

import numpy as np
from support import backends

from gpu_sim import simulator

SCALE = 0.1


def assert_no_violations():
    violations = simulator.violations()
    simulator.reset()
    assert not violations, violations


@functools.cache
def start(library, vendor, folder=None):
    """Install a stand-in, and reach it through the very back end that real GPUs use."""
    stand_in, real_backend = {
        "cupy": ("cupy", backends.cupy_backend),
        "torch": ("torch_cuda", backends.torch_gpu_backend),
    }[library]
    importlib.import_module(f"gpu_sim.stand_ins.{stand_in}").install(vendor, folder)
    backend = real_backend()
    array_type = type(backend.upload(np.ones(1)))
    return dataclasses.replace(
        backend, array_type=array_type, scale=SCALE, after_test=assert_no_violations
    )


BACKENDS = {
    f"{library}-{vendor}": functools.partial(start, library, vendor)
    for library, vendor in (("cupy", "cuda"), ("torch", "rocm"))
}
