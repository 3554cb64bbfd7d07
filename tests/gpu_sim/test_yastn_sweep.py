"""What a sweep of YASTN's CTMRG on torch's GPU tensors moves across the bus.

YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

import importlib.util

import numpy as np
import pytest
from batched_linalg._doctor import self_check
from batched_linalg.interop.yastn import enabled

from gpu_sim import backends, simulator
from gpu_sim.checks import counted, in_fresh_process
from gpu_sim.stand_ins import torch_arithmetic

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("yastn"), reason="needs YASTN")

BOND, CHI = 8, 12
CORNER_BYTES = 8 * (CHI * BOND**2) ** 2 // 2  # of an enlarged corner, which has two sectors


def environment(yastn, fpeps):
    """Of a random state with Z2, whose bonds have falling weights as a physical state's do."""
    config = yastn.make_config(sym="Z2")
    config.backend.random_seed(0)
    leg = yastn.Leg(config, s=1, t=(0, 1), D=(BOND // 2, BOND // 2))
    spin = yastn.Leg(config, s=1, t=(0, 1), D=(1, 1))
    site = yastn.rand(config, legs=[leg.conj(), leg, leg, leg.conj(), spin])
    weights = yastn.eye(config, legs=leg)
    weights.data[:] = 0.5 ** np.r_[0:BOND:2, 1:BOND:2]
    for axis in range(4):
        site = weights.broadcast(site, axes=axis)
    state = fpeps.Peps(fpeps.SquareLattice(dims=(1, 1)), tensors={(0, 0): site})
    start = fpeps.EnvCTM(state, init="eye")
    start.ctmrg_({"D_total": CHI}, max_sweeps=2)
    return start


def spectra(environment):
    found = environment.calculate_corner_svd().values()
    return np.concatenate([np.sort(values.to_numpy().diagonal()) for values in found])


@pytest.mark.parametrize("vendor", simulator.VENDORS)
@in_fresh_process
def test_a_sweep_moves_no_large_tensor(vendor):
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    gpu = backends.start("torch", vendor)
    # The self-checks move more than the sweep does.
    list(self_check._other_operations(np.dtype(float), gpu.to_device, gpu.to_host))
    torch_arithmetic.install()
    config = yastn.make_config(sym="Z2", backend="torch", default_device="cuda:0")
    with enabled(threads=1):
        on_host = environment(yastn, fpeps)
        on_device = fpeps.EnvCTM.from_dict(on_host.to_dict(level=2), config=config)
        on_host.ctmrg_({"D_total": CHI}, max_sweeps=1)
        _, counters = counted(lambda: on_device.ctmrg_({"D_total": CHI}, max_sweeps=1))
    assert on_device[0, 0].t.data.is_cuda
    np.testing.assert_allclose(spectra(on_device), spectra(on_host), atol=1e-10)
    # The sweep forms eight corners. A basis of the iteration is 1/32 of one, or more.
    assert counters["largest_copy"] < CORNER_BYTES / 40, counters
    assert counters["bytes_to_host"] < CORNER_BYTES / 16, counters
    assert counters["bytes_to_device"] < CORNER_BYTES / 4, counters  # the kernels' tables
    assert counters["stand_in_bytes"] < 1000, counters  # what torch itself moves
