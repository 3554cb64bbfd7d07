"""The simulated devices as back ends of the accuracy suite: `pytest --backends gpu_sim.backends`.

A process has one build of each array library. GPU_SIM_TORCH names torch's vendor, and CuPy gets
the other.
"""

import dataclasses
import functools
import importlib
import os

from support import backends

from gpu_sim import simulator

TORCH_VENDOR = os.environ.get("GPU_SIM_TORCH", "rocm")
(CUPY_VENDOR,) = set(simulator.VENDORS) - {TORCH_VENDOR}
SCALE = 0.1


def _assert_no_violations():
    violations = simulator.violations()
    simulator.reset()
    assert not violations, violations


def start(library, vendor, **installation):
    """Install a stand-in, and reach it through the very back end that real GPUs use."""
    stand_in, real_backend = {
        "cupy": ("cupy", backends.cupy_backend),
        "torch": ("torch_cuda", backends.torch_gpu_backend),
    }[library]
    importlib.import_module(f"gpu_sim.stand_ins.{stand_in}").install(vendor, **installation)
    return dataclasses.replace(real_backend(), scale=SCALE, after_test=_assert_no_violations)


BACKENDS = {
    f"{library}-{vendor}": functools.partial(start, library, vendor)
    for library, vendor in (("cupy", CUPY_VENDOR), ("torch", TORCH_VENDOR))
}
