"""What contractions and factorizations by axes launch, wait for and move."""

import batched_linalg as bl
import numpy as np
import pytest
from support import networks
from support.networks import on_device, on_host

from gpu_sim.checks import all_waits, capturing, counted, memory_of, on_new_stream


def bytes_over_bus(counters):
    return counters["bytes_to_device"] + counters["bytes_to_host"] + counters["stand_in_bytes"]


def test_a_repeated_hamiltonian_uploads_nothing_and_never_waits(gpu, rng):
    network = networks.effective_hamiltonian(rng, 6)
    operands = [on_device(gpu, blocks) for blocks in network.operands]
    H = bl.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
    H(operands[1])
    elsewhere = on_device(gpu, network.operands[1])
    result, counters = counted(lambda: H(elsewhere))
    network.check(on_host(gpu, result))
    assert counters["launches"] <= 7 and counters["vendor_calls"] == 0
    assert all_waits(counters) == bytes_over_bus(counters) == 0
    assert counters["allocations"] == 2


def test_a_hamiltonian_runs_in_a_graph_and_as_an_operator(gpu, rng):
    network = networks.effective_hamiltonian(rng, 6)
    operands = [on_device(gpu, blocks) for blocks in network.operands]
    H = bl.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
    A = H.operator()
    vector = A.flatten(operands[1])
    gpu.fetch([H(operands[1]).data, A.matvec(vector)])
    image, counters = counted(lambda: A.matvec(vector))
    assert counters["launches"] <= 7
    assert all_waits(counters) == bytes_over_bus(counters) == 0
    entries, image = gpu.fetch([operands[1].data, image])
    with on_new_stream(gpu):
        theta = operands[1].with_data(gpu.send(0 * entries))
        with capturing(theta.data) as replay:
            result = H(theta)
        replay()
        assert not gpu.fetch(result.data).any()
        memory_of(theta.data).upload(entries)
        replay()
        network.check(on_host(gpu, result))
    expected = np.linalg.norm(network.expected())
    assert np.linalg.norm(image) == pytest.approx(expected)


def test_large_products_take_gemm(gpu, rng):
    legs = {"a": {0: 3, 1: 2}, "b": {0: 2500, 1: 4}, "c": {0: 2, 1: 5}}
    network = networks.example(rng, "ab,cb->ca", legs, share=1)
    operands = [on_device(gpu, blocks) for blocks in network.operands]
    bl.batched_einsum(network.subscripts, *operands)  # for the self-checks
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


# The launches to fuse, factor and split, and the waits with a status for each sector.
@pytest.mark.parametrize(
    ("function", "keywords", "launches", "waits"),
    [
        (bl.batched_svd_compact, {}, 4, 1),
        (bl.batched_qr_compact, {}, 4, 1),
        (bl.batched_eigh_full, {"UPLO": "L"}, 3, 1),
        (bl.batched_svd_trunc, {"maxrank": 9}, 5, 3),
        (bl.batched_svd_trunc, {"maxrank": 9, "padded": True, "on_error": "nan"}, 7, 0),
    ],
)
def test_a_factorization_by_axes_leaves_the_tensor_on_the_device(
    gpu, rng, function, keywords, launches, waits
):
    bond, site = networks.bell(6), {0: 1, 1: 2}
    blocks = networks.conserving(rng, [bond, site, bond, site], (1, 1, -1, -1))
    keywords = keywords | {"axes": ([0, 1], [2, 3])}
    function(on_device(gpu, blocks), driver="device", **keywords)
    tensor = on_device(gpu, blocks)
    result, counters = counted(lambda: function(tensor, driver="device", **keywords))
    expected = function(bl.BlockTensor(blocks), **keywords)
    for found, other in zip(result[:3], expected[:3], strict=True):
        np.testing.assert_allclose(on_host(gpu, found).data, other.data, atol=1e-10)
    assert counters["launches"] <= launches and all_waits(counters) == waits
    sectors, values = 6, 3 * sum(bond.values())
    assert counters["bytes_to_host"] == 4 * sectors * (waits > 0) + 8 * values * (waits > 1)
    assert counters["bytes_to_device"] == 0 and counters["stand_in_bytes"] <= 8  # the error
