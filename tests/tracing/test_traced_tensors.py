"""Block tensors under torch.compile, torch.export and make_fx, against the plain calls."""

import io

import batched_linalg as bl
import batched_linalg.torch
import pytest
import torch
from support.networks import effective_hamiltonian
from torch.fx.experimental.proxy_tensor import make_fx


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    torch.compiler.reset()


def in_torch(blocks):
    tensor = bl.BlockTensor(blocks)
    return tensor.with_data(torch.tensor(tensor.data))


def hamiltonian(rng):
    network = effective_hamiltonian(rng, 2)
    tensors = list(map(in_torch, network.operands))
    return bl.Contraction(network.subscripts, *tensors, constants=(0, 2, 3, 4)), tensors[1]


def step(H, theta):
    """It makes every kind of call."""
    eta = H(theta) / theta.norm() + theta.norm() * theta.conj() * theta.norm() * 0.01
    U, S, Vh, error = bl.batched_svd_trunc(eta, axes=([0, 1], [2, 3]), maxrank=3, padded=True)
    state = bl.batched_einsum("ask,k,ktc->astc", U, S, Vh)
    overlap = bl.Contraction("astc,astc->", state, theta)(state, theta)
    matrix = bl.BlockTensor({(0, "x"): state[0, 0, 0, 0].reshape(2, 2)})
    vector = bl.BlockTensor.from_flat(S.data, [[0]], [[2]])
    product = bl.batched_tensordot(vector, matrix, 1).to_dense()
    return state, overlap + error + product.sum() + sum(x.sum() for x in S.values())


def with_gradient(function, theta):
    theta = theta.with_data(theta.data.clone().requires_grad_())
    state, number = function(theta)
    return list(state), state.data, *torch.autograd.grad(number + state.data.sum(), theta.data)


@pytest.mark.parametrize("fullgraph", [True, False])
def test_compiled(rng, fullgraph):
    compiled = torch.compile(step, fullgraph=fullgraph, backend="aot_eager")
    for _ in range(2):  # Other constants, and blocks in another order, are noticed.
        H, theta = hamiltonian(rng)
        found, expected = (
            with_gradient(lambda x, f=f, H=H: f(H, x), theta) for f in (compiled, step)
        )
        torch.testing.assert_close(found, expected)


def test_exported_and_stored(rng):
    H, theta = hamiltonian(rng)
    A = H.operator()

    class Module(torch.nn.Module):
        def forward(self, theta):
            state, number = step(H, theta)
            return state, number + A.matvec(A.flatten(theta)).sum()

    program, file = torch.export.export(Module(), (theta,)), io.BytesIO()
    program.example_inputs = None
    torch.export.save(program, file)
    loaded = torch.export.load(file).module()
    torch.testing.assert_close(*(with_gradient(f, 3 * theta) for f in (loaded, Module())))


def test_what_reads_entries_needs_concrete_arrays():
    def constant(x):
        return bl.Contraction("a,a->", {(0,): x}, {(0,): x}, constants=[0])({(0,): x})

    def from_dense(x):
        return bl.BlockTensor.from_dense(x, [{0: 2}]).data

    for function in (constant, from_dense):
        for traced in (make_fx(function), torch.vmap(lambda x, f=function: f(x.expand(2)))):
            with pytest.raises(TypeError, match="needs concrete arrays"):
                traced(torch.ones(2))
        compiled = torch.compile(function, backend="eager")  # which may break its graph
        torch.testing.assert_close(compiled(torch.ones(2)), function(torch.ones(2)))


@pytest.mark.parametrize("is_tensor", [False, True])
def test_the_svd_of_a_product_is_compiled_with_its_gradient(is_tensor):
    def loss(data):
        factors = [
            bl.BlockTensor.from_flat(x, [[0, 0]], [[3, 3]]) if is_tensor else [x.reshape(3, 3)]
            for x in data
        ]
        result = bl.batched_product_svd_trunc(factors, trans="NT", maxrank=2, padded=True)
        return result.error + (result.S.data if is_tensor else result.S[0]).sum()

    data = torch.linspace(1, 4, 18, dtype=torch.float64).square().sin().reshape(2, 9)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(data), loss(data))
    data.requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(f(data), data) for f in (compiled, loss)))
