"""Stream order and graphs on a real GPU. gpu_sim has the simulated counterparts."""

import batched_linalg as bl
import numpy as np
import pytest
from support import networks
from support.backends import cupy_backend, torch_gpu_backend
from support.family import blocks_for, check, over

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("start", [torch_gpu_backend, cupy_backend])
@over([bl.batched_svd_compact, bl.batched_svd_trunc, bl.batched_eigh_full, bl.batched_qr_compact])
def test_a_call_waits_for_the_work_on_the_current_stream(rng, start, function):
    gpu = start()
    xp = pytest.importorskip(gpu.library)
    blocks = blocks_for(function, rng, [(6, 5), (30, 30), (200, 190)])
    sources, load = gpu.send(blocks), gpu.send(np.ones((4096, 4096)))
    gpu.fetch(function(sources))
    given = [source * np.nan for source in sources]
    gpu.fetch([*given, load[0] @ load])
    is_torch = gpu.library == "torch"
    with xp.cuda.stream(xp.cuda.Stream()) if is_torch else xp.cuda.Stream(non_blocking=True):
        # The blocks hold NaN until these products have ended.
        for _ in range(20):
            load @ load
        for target, source in zip(given, sources, strict=True):
            target[...] = source
        result = gpu.fetch(function(given))
    check(function, blocks, result)


def test_a_graph_of_torch_works_on_new_data(rng):
    gpu, torch = torch_gpu_backend(), pytest.importorskip("torch")
    shapes = [(6, 5), (30, 30), (200, 190)]
    old, new = (blocks_for(bl.batched_svd_trunc, rng, shapes) for _ in range(2))
    given = bl.pack(gpu.send(old))

    def project():
        keywords = {"driver": "jacobi", "on_error": "nan", "padded": True, "absorb": "left"}
        US, _, Vh, error = bl.batched_svd_trunc(given, maxrank=100, **keywords)
        return bl.batched_matmul(US, Vh), error

    project()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        projected, error = project()
    given.data.copy_(gpu.send(bl.pack(new).data))
    graph.replay()
    expected = bl.batched_svd_trunc(new, maxrank=100).error
    assert error.item() == pytest.approx(expected)
    assert (projected.data - given.data).norm().item() == pytest.approx(expected)


def test_a_graph_of_torch_holds_a_hamiltonian(rng):
    gpu, torch = torch_gpu_backend(), pytest.importorskip("torch")
    network = networks.effective_hamiltonian(rng, 6)
    operands = [networks.on_device(gpu, blocks) for blocks in network.operands]
    H = bl.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
    theta = 0 * operands[1]
    H(theta)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = H(theta)
    theta.data.copy_(operands[1].data)
    graph.replay()
    network.check(networks.on_host(gpu, result))


def test_streams_that_are_dropped_with_their_work_pending():
    """CuPy destroys each, and the next may get its handle. The ring goes around once."""
    gpu, cupy = cupy_backend(), pytest.importorskip("cupy")
    load, A, results = cupy.ones((4096, 4096)), [cupy.ones((1, 1))], []
    gpu.fetch([(load @ load)[0], *bl.batched_matmul(A, A)])
    for number in range(9000):
        with cupy.cuda.Stream(non_blocking=True):
            held = load @ load if number % 1000 == 0 else None
            results.append((bl.batched_matmul(A, A, scale=number // 2)[0], held))
    cupy.cuda.runtime.deviceSynchronize()
    assert [result.item() for result, _ in results] == [number // 2 for number in range(9000)]
