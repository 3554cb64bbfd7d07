"""The core drives NVRTC as pip installs it, in a process in which torch has not loaded it.

The rest of the device is simulated, and refuses real machine code. So a call that gets as far as
loading its module has compiled it.
"""

import ctypes
import locale
import sys

import batched_linalg as bl
import numpy as np
import pytest
from gpu_sim import backends, simulator
from gpu_sim.checks import in_fresh_process

from gpu_abi.toolkits import OLDER_NVRTC


@pytest.mark.parametrize("version", OLDER_NVRTC)
@in_fresh_process
def test_the_core_compiles_its_kernels(tmp_path, version):
    folder = simulator.installation(tmp_path, without=["libnvrtc.so.13"])
    gpu = backends.start("cupy", "cuda", folder)
    ctypes.CDLL(str(OLDER_NVRTC[version]))
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    blocks = gpu.send([np.eye(3, dtype=complex)])
    reversal = bl.Moves([[2]], [1], [[-1]], [0], [[1]])
    for call in (
        *(
            lambda function=function, driver=driver: function(blocks, driver=driver)
            for function in (bl.batched_svd_vals, bl.batched_eigh_vals)
            for driver in ("jacobi", "block_jacobi")
        ),
        lambda: bl.batched_svd_vals(blocks, driver="gesvd"),
        lambda: bl.batched_svd_trunc(blocks, padded=True, on_error="nan"),
        lambda: bl.batched_qr_compact(blocks, driver="device"),
        lambda: bl.batched_eig_vals(blocks),
        lambda: bl.batched_matmul(blocks, blocks),
        lambda: bl.batched_copy(gpu.send(np.ones(2)), reversal),
    ):
        with pytest.raises(bl.DeviceError, match="cuModuleLoadData failed"):
            call()
    assert simulator.violations() == ["cuModuleLoadData: not an image from the simulated compiler"]
    simulator.reset()
    assert locale.getencoding() == "UTF-8"
    assert "torch" not in sys.modules
