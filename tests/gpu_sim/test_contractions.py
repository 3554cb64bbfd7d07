"""A contraction is a few launches, with no wait and within its workspace."""

import batched_linalg as bl
import numpy as np
from support import networks
from support.networks import on_device, on_host

from gpu_sim.checks import all_waits, counted


def test_a_repeated_hamiltonian_uploads_nothing_and_never_waits(gpu, rng):
    network = networks.effective_hamiltonian(rng, 6)
    operands = [on_device(gpu, blocks) for blocks in network.operands]
    H = bl.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
    H(operands[1])
    elsewhere = on_device(gpu, network.operands[1])
    result, counters = counted(lambda: H(elsewhere))
    network.check(on_host(gpu, result))
    assert counters["launches"] <= 7 and counters["vendor_calls"] == 0
    assert all_waits(counters) == counters["bytes_to_device"] == counters["bytes_to_host"] == 0
    assert counters["allocations"] == 2


def test_large_products_take_gemm(gpu, rng):
    legs = {"a": {0: 3, 1: 2}, "b": {0: 2500, 1: 4}, "c": {0: 2, 1: 5}}
    network = networks.example(rng, "ab,cb->ca", legs, share=1)
    operands = [on_device(gpu, blocks) for blocks in network.operands]
    result, counters = counted(lambda: bl.batched_einsum(network.subscripts, *operands))
    network.check(on_host(gpu, result))
    assert counters["vendor_calls"] == 1


def test_the_workspace_is_bounded_however_large_the_tensors_in_between(gpu):
    """Those would take 2 GB."""
    edge, site = {(0, 0, 0): (512, 32, 512)}, {(0,) * 4: (32,) * 4}
    path = [(0, 1), (0, 1)]
    keywords = {"subscripts": "xlm,mty,tlbr->xbyr", "optimize": path, "device": gpu.device}
    plan = bl.plan(bl.batched_einsum, (edge, edge, site), np.float64, **keywords)
    assert plan.workspace_bytes < 800e6
