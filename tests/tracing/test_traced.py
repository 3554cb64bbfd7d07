"""torch.compile without breaks, torch.export, make_fx and fake tensors, against the plain calls."""

import gc
import importlib
import io
import json
from pathlib import Path

import batched_linalg as bl
import batched_linalg.torch
import numpy as np
import pytest
import torch
from batched_linalg._tracing import old_torch, programs, record
from support import family
from support.gradient_tools import (
    SHAPES,
    as_loss,
    as_vector_function,
    assert_close,
    blocks_for,
    directions,
    gradient_of,
    over_functions,
    tensors,
)
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.func import grad, hessian, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

STORED = Path(__file__).parents[1] / "stored/traced_version_1.json"
MOVES = bl.Moves([(2, 3)], [0], [(3, 1)], [1], [(1, 2)], scale=2j)
PAIRS = np.array([(0, 1, 0), (1, 0, 1), (0, 1, 0)])


@pytest.fixture(autouse=True)
def fresh_compiler():
    yield
    torch.compiler.reset()


def whole(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def kinds(result):
    leaves, structure = pytree.tree_flatten(result)
    return structure, [(x.shape, x.dtype) for x in leaves]


def summed(result):
    leaves = pytree.tree_leaves(result)
    return sum(((x + 0.3) ** 2 * (1 + 0.5j)).real.sum() for x in leaves)


def all_kinds_of_calls(a, b):
    """For a 3×3 and a 3×3 or larger square block."""
    packed = bl.Packed(torch.cat([b.flatten(), a.flatten()]), [(2, 3), (3, 2)], [7, 0], "F")
    U, S, _, error = bl.batched_svd_trunc(packed, maxrank=3, padded=True, absorb="left")
    return (
        bl.batched_qr_compact({(0, "x"): a, 1: b}),
        bl.batched_eigh_trunc(torch.stack([a + a.mH, a @ a.mH]), maxrank=2, padded=True),
        (U[1], list(S), S[1:], error),
        bl.batched_matmul(U, U.with_data(U.data * 2), transa="C"),
        bl.batched_matmul([a, a.sin()], (a, a * a), pairs=PAIRS, transb="T", scale=1j),
        bl.batched_copy(b.flatten(), MOVES, size=8),
        bl.batched_tensordot({(0, 1): a, (1, 2): b}, {(1, 0): a, (2, 2): b}, 1),
        bl.batched_svd_vals(bl.pack([a, b])),
        bl.unpack(bl.pack([a, b])),
        bl.truncation_ranks([a[0].real, b[1].real], groups="gh", maxrank=2).error,
        bl.batched_svd_compact([]),
    )


def squares(rng, side=4):
    return tuple(tensors([rng.standard_normal((n, n)) for n in (3, side)]))


@over_functions
def test_make_fx_and_fake_tensors(function, rng):
    rule = {"padded": True} if function in family.TRUNCATING else {}
    loss = as_loss(as_vector_function(function, **rule))
    example, blocks = (blocks_for(function, rng, "complex128", SHAPES[1:3]) for _ in range(2))
    traced = make_fx(gradient_of(loss), tracing_mode="fake")(*example)
    assert_close(traced(*(x.detach() for x in blocks)), gradient_of(loss)(*blocks))
    blocks = blocks_for(function, rng, "complex64")
    for given in (blocks, blocks[0], blocks[0].expand(2, 5, 3, 3), bl.pack(blocks)):
        mode = FakeTensorMode()
        result = function(pytree.tree_map(mode.from_tensor, given), **rule)
        assert kinds(result) == kinds(function(given, **rule))


def test_one_graph_serves_all_sizes(rng):
    compiled = whole(all_kinds_of_calls)
    blocks = squares(rng)
    result, expected = compiled(*blocks), all_kinds_of_calls(*blocks)
    assert kinds(result) == kinds(expected)
    assert_close(pytree.tree_leaves(result), pytree.tree_leaves(expected))
    assert_close(*(torch.autograd.grad(summed(outcome), blocks) for outcome in (result, expected)))

    def chain(a, b):
        Q, R = bl.batched_qr_compact([a, b])
        return bl.batched_svd_vals(bl.batched_matmul(R, Q))

    compiled = whole(chain, dynamic=True)
    compiled(*squares(rng))
    with torch.compiler.set_stance("fail_on_recompile"):
        blocks = squares(rng, 7)
        assert_close(compiled(*blocks), chain(*blocks))


def test_other_moves_are_not_mistaken_for_the_first():
    compiled, source = whole(bl.batched_copy), torch.arange(4.0)
    for scale in (1.0, 2.0, 3.0):
        moves = bl.Moves([(4,)], [0], [(1,)], [0], [(1,)], scale=scale)
        assert_close(compiled(source, moves), scale * source)


def test_an_old_torch_is_told_what_to_do(monkeypatch):
    package = importlib.import_module("batched_linalg._tracing")
    monkeypatch.setattr(torch, "__version__", "2.7.1")
    with pytest.raises(bl.SetupError, match=r"upgrade to torch 2\.10"):
        importlib.reload(package)


@pytest.mark.parametrize(
    ("call", "setting"),
    [
        (lambda x: bl.batched_svd_trunc([x], maxrank=2).error, "capture_dynamic_output_shape_ops"),
        (lambda x: bl.truncation_ranks([x[0]], maxrank=2).error, "capture_scalar_outputs"),
    ],
)
def test_torch_2_9_is_told_what_ranks_need(monkeypatch, call, setting):
    monkeypatch.setattr(old_torch, "release", lambda _: (2, 9))
    with pytest.raises(bl.SetupError, match=rf"upgrade to torch 2\.10.*{setting} = True"):
        whole(call)(torch.eye(3))


def test_ranks_that_depend_on_the_data(rng):
    def renormalize(a, b):
        U, S, Vh, error = bl.batched_svd_trunc([a, b], maxrank=3, absorb="both")
        R = bl.batched_qr_compact(bl.batched_matmul(Vh, U)).R
        ranks = bl.truncation_ranks(S, maxrank=2).ranks
        return summed([R, S, error]), ranks

    compiled = whole(renormalize)
    for scale in (1, 1e-3, 1e3):
        a, b = squares(rng)
        blocks = (a.detach().mul(scale).requires_grad_(), b)
        (value, ranks), (expected, expected_ranks) = compiled(*blocks), renormalize(*blocks)
        assert ranks == expected_ranks
        assert_close(*([x, torch.autograd.grad(x, blocks)] for x in (value, expected)))


def test_a_packed_in_and_out_with_a_new_layout_each_time(rng):
    compiled = whole(lambda blocks: bl.batched_qr_compact(blocks).R)
    for shapes in [[(3, 2), (2, 2)]] * 10 + [[(2, 2), (2, 3)], [(3, 2), (2, 2)]]:
        blocks = bl.Packed(torch.tensor(rng.standard_normal(10)), shapes)
        R, expected = compiled(blocks), bl.batched_qr_compact(blocks).R
        assert R.shapes.tolist() == expected.shapes.tolist()
        assert_close(list(R), list(expected))


def padded_loss(a, b):
    U, _, Vh, error = bl.batched_svd_trunc([a, b], maxrank=4, padded=True, absorb="both")
    return bl.batched_matmul(U, Vh)[1].sin().sum() + error


def test_transformations_of_a_traced_graph(rng):
    a, b = (x.detach() for x in squares(rng))
    graph, stack = make_fx(padded_loss)(a, b), torch.stack([a, a * a])
    for transform in (vmap, lambda f, axes: vmap(grad(f), axes)):
        assert_close(*(transform(f, (0, None))(stack, b) for f in (graph, padded_loss)))
    assert_close(*(jvp(f, (a, b), (a.cos(), b.cos())) for f in (graph, padded_loss)))


def with_duals(a, b):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(padded_loss(forward_ad.make_dual(a, a.cos()), b)).tangent


TRANSFORMED = {
    "jvp": lambda a, b: jvp(padded_loss, (a, b), (a.cos(), b.cos())),
    "duals": with_duals,
    "grad": grad(padded_loss, (0, 1)),
    "vmap of grad": lambda a, b: vmap(grad(padded_loss), (0, None))(torch.stack([a, a * a]), b),
    "hessian": hessian(padded_loss),
}


@pytest.mark.parametrize("function", TRANSFORMED.values(), ids=TRANSFORMED)
def test_transformations_inside_a_trace(function, rng):
    example, blocks = ([x.detach() for x in squares(rng)] for _ in range(2))
    expected = function(*blocks)
    for backend in ("eager", "aot_eager"):
        assert_close(whole(function, backend)(*blocks), expected)
    assert_close(make_fx(lambda a, b: function(a, b))(*example)(*blocks), expected)


def test_the_backward_pass_does_not_factor_again_and_frees_the_graph(rng, monkeypatch):
    blocks = squares(rng)
    gc.collect()
    expected, loss = gradient_of(padded_loss)(*blocks), whole(padded_loss)(*blocks)
    assert len(programs._GRAPHS) == 2
    monkeypatch.setattr(programs.Program, "evaluate", None)
    assert_close(torch.autograd.grad(loss, blocks), expected)
    del loss
    gc.collect()
    assert not programs._GRAPHS


class Module(torch.nn.Module):
    def forward(self, blocks):
        return bl.batched_svd_trunc(blocks, maxrank=3, padded=True).S, padded_loss(*blocks)


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict, rng):
    example, blocks = (bl.pack([x.detach() for x in squares(rng)]) for _ in range(2))
    file, program = io.BytesIO(), torch.export.export(Module(), (example,), strict=strict)
    program.example_inputs = None  # torch would pickle the Packed, and then refuse to load it
    torch.export.save(program, file)
    loaded = torch.export.load(file).module()

    def derivatives(module):
        def loss(data):
            return summed(module(blocks.with_data(data)))

        data = (blocks.data,)
        return gradient_of(loss)(*data), jvp(loss, data, directions(np.random.default_rng(0), data))

    assert_close(derivatives(loaded), derivatives(Module()))


def test_stored_calls_of_version_1_still_run():
    """The file has calls as exported programs hold them. It must never be regenerated."""
    for stored in json.loads(STORED.read_text()):
        given = [torch.tensor(x, dtype=getattr(torch, dtype)) for x, dtype in stored["tensors"]]
        outputs = batched_linalg.torch.run(given, stored["call"], "[]")
        assert summed(outputs).item() == pytest.approx(stored["summed"], rel=1e-12)


@pytest.mark.parametrize("padded", [False, True])
def test_opcheck(padded, rng):
    options = {"maxrank": 4, "padded": padded}
    blocks = list(squares(rng))
    calls = [("svd_trunc", [blocks], options)]
    calls += [("tensordot", [{(0, 1): blocks[0]}, {(1, 0): blocks[0] * 2}], {"axes": 1})] * padded
    for call in calls:
        given, text = record.operands(*call)
        given = [x.detach().requires_grad_() for x in given]
        torch.library.opcheck(batched_linalg.torch.run, (given, text, "[]"))


def test_what_cannot_be_traced_says_so(rng):
    block = torch.eye(3)
    for call, kind, message in [
        (lambda x: bl.batched_svd_vals([x], out=[x[0]]), ValueError, "out cannot be traced"),
        (lambda x: bl.batched_svd_vals(y for y in [x]), TypeError, "pass a list"),
        (lambda x: bl.batched_svd_vals({object(): x}), TypeError, "as keys"),
        (lambda x: bl.batched_svd_trunc(bl.pack([x])).S.data, ValueError, "padded=True"),
        (lambda x: bl.batched_svd_trunc([x], atol=x[0, 0]).S, ValueError, "atol must be"),
    ]:
        with pytest.raises(kind, match=message):
            make_fx(call, tracing_mode="fake")(block)
    with pytest.raises(RuntimeError, match="use torch"), pytest.warns():
        torch.jit.trace(lambda x: bl.batched_svd_vals(x), block)


def test_errors_of_a_compiled_call_and_the_next_call():
    compiled = whole(lambda x, weights: bl.batched_svd_trunc({"x": x}, weights=weights).error)
    with pytest.raises(bl.NonFiniteError, match="block 'x'"):
        compiled(torch.eye(2) / 0, np.ones(1))
    with pytest.raises(ValueError, match="has changed"):
        compiled(torch.eye(2), np.full(1, 2.0))
    assert compiled(torch.eye(2), np.ones(1)) == 0
