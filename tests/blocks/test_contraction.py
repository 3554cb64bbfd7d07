"""`Contraction`, its constants, and its operator."""

import copy
import pickle
import threading

import batched_linalg as bl
import numpy as np
import pytest
from support import networks
from support.networks import dense, effective_hamiltonian, on_device, on_host, random_network

CONSTANTS = (0, 2, 3, 4)


def planned(network, constants=CONSTANTS):
    return bl.Contraction(network.subscripts, *network.operands, constants=constants)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_an_effective_hamiltonian(backend, rng, dtype):
    network = effective_hamiltonian(rng, 4 if backend.scale < 1 else 60, dtype)
    operands = [on_device(backend, blocks) for blocks in network.operands]
    H = planned(network._replace(operands=operands))
    alone, shared = (on_host(backend, H(operands[1], threads=n)) for n in (1, 3))
    network.check(alone)
    assert alone.data.tobytes() == shared.data.tobytes()


@pytest.mark.parametrize("tensors", [1, 2, 3, 4, 6, 9])
@pytest.mark.usefixtures("any_slices")
def test_random_networks_with_sparse_constants(backend, rng, tensors):
    for _ in range(max(round(30 * backend.scale), 3)):
        network = random_network(rng, tensors)
        constants = np.flatnonzero(rng.random(len(network.operands)) < 0.6).tolist()
        for position in constants:
            share = rng.choice([0, 0.1, 0.3, 1], p=[0.05, 0.35, 0.4, 0.2])
            for block in network.operands[position].values():
                block *= rng.random(block.shape) < share
        operands = [on_device(backend, blocks) for blocks in network.operands]
        free = [x for position, x in enumerate(operands) if position not in constants]
        H = planned(network._replace(operands=operands), constants)
        network.check(on_host(backend, H(*free)))


def test_the_zeros_of_constants_cost_nothing(rng):
    network = effective_hamiltonian(rng, 20)
    H, plain = planned(network), planned(network, ())
    assert 0 < H.flops < plain.flops
    assert H.workspace_bytes > 0
    zero = {key: 0 * block for key, block in network.operands[2].items()}
    network.operands[2] = zero
    assert planned(network).flops == 0
    network.check(planned(network)(network.operands[1]))


def test_factors_beyond_the_range_of_their_product():
    """Pair by pair, nothing overflows or vanishes."""
    for scale in (1e-200, 1e200):
        W, x = {(0, 0): scale * np.eye(2)}, {(0, 0): np.full((2, 9), scale**-1.5)}
        path = [(2, 1), (0, 1)]
        H = bl.Contraction("ab,bc,cd->ad", W, W, x, constants=(0, 1), optimize=path)
        np.testing.assert_allclose(H(x)[0, 0], scale**0.5)


def test_constants_are_read_once(rng):
    network = effective_hamiltonian(rng, 5)
    operands = list(map(bl.BlockTensor, network.operands))
    H = planned(network._replace(operands=operands))
    for position in CONSTANTS:
        operands[position].data[:] = np.nan
    network.check(H(operands[1]))
    network.check(copy.deepcopy(H)(operands[1]))
    with pytest.raises(TypeError, match="store its operands"):
        pickle.dumps(H)


def test_operands_may_change_their_dtype_and_the_order_of_their_blocks(rng):
    network = effective_hamiltonian(rng, 5)
    real, H = network.operands[1], planned(network)
    network.operands[1] = {key: (1 + 2j) * real[key] for key in reversed(real)}
    network.check(H(network.operands[1]))
    H, network.operands[1] = planned(network), real
    assert H(bl.BlockTensor(real)).data.dtype == np.float64
    network.check(H(bl.BlockTensor(real)))


def test_a_call_names_what_differs_from_the_plan(rng):
    A, x = {(0, 0): np.eye(2), (1, 1): np.eye(3)}, {(0,): np.ones(2), (1,): np.ones(3)}
    H = bl.Contraction("ab,b->a", A, x, constants=[0])
    for given, message in (
        ({(0,): np.ones(2)}, r"operand 1 lacks the block \(1,\)"),
        (x | {(5,): np.ones(1)}, r"operand 1 has the block \(5,\)"),
        (x | {(1,): np.ones(4)}, "label 1 has size 3 .* but size 4 on axis 0 of operand 1"),
        (A, "operand 1 has 2 axes"),
    ):
        with pytest.raises(ValueError, match=message):
            H(given)
    with pytest.raises(TypeError, match="takes 1 operands"):
        H(A, x)
    with pytest.raises(ValueError, match="constants must be positions"):
        bl.Contraction("ab,b->a", A, x, constants=[2])
    assert H(x).data.tolist() == [1] * 5


def test_the_planned_operand_may_have_blocks_that_overlap():
    shared = bl.BlockTensor.from_flat(np.array([1.0, 2]), [[0], [1]], [[1], [2]], [0, 0])
    H = bl.Contraction("a->a", shared)
    assert H(shared).data.tolist() == [1, 1, 2]
    assert H({(0,): [5.0], (1,): [6.0, 7]}).data.tolist() == [5, 6, 7]


def test_out(backend, rng):
    network = effective_hamiltonian(rng, 3)
    operands = [on_device(backend, blocks) for blocks in network.operands]
    H = planned(network._replace(operands=operands))
    first = on_host(backend, H(operands[1]))
    for keys in (list(first), list(first)[::-1]):
        out = on_device(backend, {key: np.full_like(first[key], np.nan) for key in keys})
        assert H(operands[1], out=out) is out
        network.check(on_host(backend, out))


def test_a_wrong_out_is_refused():
    A, x = (
        {(0, 0): np.eye(2), (1, 1): np.eye(3)},
        bl.BlockTensor({(0,): [1.0, 2], (1,): np.ones(3)}),
    )
    H = bl.Contraction("ab,b->a", A, x, constants=[0])
    for out, message in (
        (x, "overlaps an input"),
        (bl.BlockTensor({(0,): np.ones(2)}), r"out lacks the block \(1,\)"),
        (x.with_data(np.ones(5, np.float32)), "float64"),
        (bl.BlockTensor.from_flat(np.ones(9), [[0], [1]], [[2], [3]], [0, 4]), "back to back"),
    ):
        with pytest.raises(ValueError, match=message):
            H(x, out=out)
    with pytest.raises(TypeError, match="BlockTensor"):
        H(x, out=dict(x))
    number = np.empty(())
    assert bl.Contraction("a,a->", x, x)(x, x, out=number) is number and number == 8


def test_threads_share_one_plan(rng):
    network = effective_hamiltonian(rng, 30)
    H, theta, results = planned(network), bl.BlockTensor(network.operands[1]), []
    callers = [
        threading.Thread(target=lambda: results.extend(H(theta).data.tobytes() for _ in range(5)))
        for _ in range(3)
    ]
    for step in ("start", "join"):
        for caller in callers:
            getattr(caller, step)()
    assert results == [H(theta).data.tobytes()] * 15


def test_the_workspace_is_that_of_a_slice(rng):
    network = networks.corner(rng, 60)
    result_bytes = 8 * sum(
        map(
            np.prod,
            bl.plan(
                "einsum", (network.subscripts, *map(bl.BlockTensor, network.operands)), float
            ).shapes.values(),
        )
    )
    assert planned(network, ()).workspace_bytes < result_bytes / 2


def heisenberg_sites(sites):
    """H on a chain of spins as one MPO tensor per site, with the magnetization as its labels."""
    site, channel = {0: 1, 1: 1}, {0: 3, 1: 1, -1: 1}
    z, up, one = np.diag([-0.5, 0.5]), np.array([[0, 0], [1.0, 0]]), np.eye(2)
    W = np.zeros((5, 5, 2, 2))
    W[0, [0, 1, 3, 4]], W[[1, 2, 3, 4], 2] = (one, z, up / 2, up.T / 2), (z, one, up.T, up)
    ends = [bl.BlockTensor.from_dense(np.eye(5)[i], [channel]) for i in (0, 2)]
    return [
        ends[0],
        *[bl.BlockTensor.from_dense(W, [channel, channel, site, site])] * sites,
        ends[1],
    ]


def test_the_operator_finds_a_ground_state_from_one_block():
    eigsh = pytest.importorskip("scipy.sparse.linalg").eigsh
    neel = {(0, 1, 0, 1): np.ones((1, 1, 1, 1))}
    H = bl.Contraction(
        "v,vwAa,wxBb,xyCc,yzDd,z,abcd->ABCD", *heisenberg_sites(4), neel, constants=range(6)
    )
    A = H.operator()
    assert (A.shape, A.dtype) == ((6, 6), np.float64)  # all states without magnetization
    energy, vector = eigsh(A, k=1, which="SA", v0=A.flatten(neel))
    np.testing.assert_allclose(energy, -(3 + 2 * np.sqrt(3)) / 4)
    state = A.unflatten(vector[:, 0])
    assert len(state) == 6 and np.array_equal(A.flatten(state), vector[:, 0])
    assert A.matvec(vector).shape == (6, 1)
    with pytest.raises(ValueError, match=r"block \(1, 1, 1, 1\), which the operator cannot reach"):
        A.flatten({(1, 1, 1, 1): np.ones((1, 1, 1, 1))})
    with pytest.raises(ValueError, match="pass 6 entries"):
        A.matvec(np.ones(5))


def test_the_operator_equals_the_contraction(rng):
    network = effective_hamiltonian(rng, 6, "complex128")
    network.operands[1] = dict(list(network.operands[1].items())[:2])
    A, legs = planned(network).operator(threads=1), network.legs_of("astc")
    x = A.flatten(network.operands[1])
    for _ in range(3):
        network.operands[1], x = dict(A.unflatten(x)), A.matvec(x)
        np.testing.assert_allclose(dense(A.unflatten(x), legs), network.expected(), rtol=1e-9)


def test_an_operator_has_to_be_square():
    A, x = {(0, 0): np.ones((2, 3))}, {(0,): np.ones(3)}
    with pytest.raises(ValueError, match="one free operand, not 2"):
        bl.Contraction("ab,b->a", A, x).operator()
    with pytest.raises(ValueError, match="label 0 has size 3 on axis 0 of operand 1, but size 2"):
        bl.Contraction("ab,b->a", A, x, constants=[0]).operator()
    with pytest.raises(ValueError, match="the result has 1 axes and operand 0 2"):
        bl.Contraction("ab,b->a", A, x, constants=[1]).operator()
