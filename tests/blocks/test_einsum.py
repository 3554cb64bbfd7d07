"""`batched_einsum`, against the contraction of the dense tensors."""

import itertools
import string

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._base.cache import CACHE
from support import networks
from support.kinds import DTYPES
from support.memory import MEGABYTE, resident
from support.networks import Example, example, on_device, on_host, random_network

LEG = {0: 2, "x": 3, (1, 2): 1}


def contracted(backend, network, **keywords):
    operands = [on_device(backend, blocks) for blocks in network.operands]
    return on_host(backend, bl.batched_einsum(network.subscripts, *operands, **keywords))


@pytest.mark.parametrize(
    "subscripts",
    [
        *("ab->ab", "abc->cab", "aa->", "abab->", "aba->b", ",->", ",ab->ba", "a,a->", "a,b->ba"),
        *("ab,bc->ca", "ab,ab->", "ab,cd->acbd", "aab,bcc->", "abc,cbd->da", "ab,bc,ca->"),
        *("xa,a,ay->xy", "xa,a->xa", "a,a->a", "a,a,a->", "aa,a->", "xa,a,a,ay->yx", " a b,b -> a"),
    ],
)
def test_each_kind_of_network(backend, rng, subscripts):
    network = example(rng, subscripts.replace(" ", ""), dict.fromkeys("abcdxy", LEG), dtypes=DTYPES)
    result = contracted(backend, network._replace(subscripts=subscripts))
    network.check(result)
    data = result.data if network.output else result
    assert data.dtype == np.result_type(*(x for t in network.operands for x in t.values()))


@pytest.mark.parametrize("tensors", [1, 2, 3, 5, 8, 12, 15])
@pytest.mark.usefixtures("any_slices")
def test_random_networks(backend, rng, tensors):
    for _ in range(max(round(25 * backend.scale), 3)):
        network = random_network(rng, tensors)
        network.check(contracted(backend, network))


def test_mappings_are_copied(backend, rng):
    network = example(rng, "ab,bc->ac", dict.fromkeys("abc", LEG))
    A, B = backend.send([{key: x.T.copy().T for key, x in t.items()} for t in network.operands])
    network.check(on_host(backend, bl.batched_einsum("ab,bc->ac", A, bl.BlockTensor(B))))


def test_blocks_may_overlap_or_leave_gaps_in_a_strided_array(rng):
    data = rng.normal(size=40)[::-2]
    T = bl.BlockTensor.from_flat(
        data, [(0, 0), (1, 1), (0, 1)], [(2, 2), (3, 3), (2, 3)], [9, 1, 7]
    )
    Example("ab,bc->ac", dict.fromkeys("abc", T.legs[0]), [dict(T)] * 2).check(
        bl.batched_einsum("ab,bc->ac", T, T)
    )


@pytest.mark.usefixtures("any_slices")
def test_sixteen_axes(backend, rng):
    letters = string.ascii_letters[:18]
    legs = {x: {0: 1, 1: 1} if i % 3 == 0 else {0: 2} for i, x in enumerate(letters)}
    output = "".join(rng.permutation(list(letters[2:])))
    network = example(rng, f"{letters[:16]},b{letters[16:]}a->{output}", legs)
    network.check(contracted(backend, network))


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("make", [networks.effective_hamiltonian, networks.corner])
def test_real_networks_in_slices_keep_their_bits_on_any_threads(rng, make, dtype):
    network = make(rng, 30 if make is networks.corner else 70, dtype)
    alone, shared = (
        bl.batched_einsum(network.subscripts, *network.operands, threads=n) for n in (1, 4)
    )
    network.check(alone)
    assert alone.data.tobytes() == shared.data.tobytes()


@pytest.mark.parametrize("make", [networks.effective_hamiltonian, networks.corner])
@pytest.mark.usefixtures("any_slices")
def test_real_networks_on_every_device(backend, rng, make):
    network = make(rng, 4)
    network.check(contracted(backend, network))


def test_nan_reaches_only_the_entries_that_depend_on_it(rng):
    network = networks.corner(rng, 3)
    next(iter(network.operands[0].values())).flat[0] = np.nan
    result = bl.batched_einsum(network.subscripts, *network.operands)
    marks = [{key: 1.0 * np.isnan(x) for key, x in network.operands[0].items()}]
    marks += [{key: np.ones_like(x) for key, x in t.items()} for t in network.operands[1:]]
    found = np.isnan(networks.dense(result, network.legs_of(network.output)))
    np.testing.assert_array_equal(found, network._replace(operands=marks).expected() > 0)


def test_blocks_that_never_meet():
    A, B = {(0, 1): np.ones((2, 2))}, {(2, 0): np.ones((3, 2))}
    assert (
        len(bl.batched_einsum("ab,bc->ac", A, B)) == len(bl.batched_einsum("ab,bc->ac", {}, B)) == 0
    )
    number = bl.batched_einsum("ab,ba->", A, B)
    assert (type(number), number.shape, number) == (np.ndarray, (), 0)


def test_results_have_the_callers_own_labels():
    for label in (1, 1.0, True):
        tensor = bl.BlockTensor({(label, 0): np.ones((1, 1))})
        assert next(iter(bl.batched_einsum("ab->ba", tensor)))[1] is label


def flops(network, optimize=None):
    shapes = [{key: x.shape for key, x in tensor.items()} for tensor in network.operands]
    return bl.plan(
        bl.batched_einsum, shapes, float, subscripts=network.subscripts, optimize=optimize
    ).flops


def test_the_order_has_the_fewest_operations_on_these_blocks(rng):
    """By the dense sides, A would meet B first. But few blocks of B and C meet."""
    legs = {"a": {0: 4}, "b": {0: 30}, "c": {0: 2, 1: 60}, "d": {0: 2, 1: 60}}
    A, B = np.ones((4, 30)), {(0, 0): np.ones((30, 2)), (0, 1): np.ones((30, 60))}
    network = Example("ab,bc,cd->ad", legs, [{(0, 0): A}, B, {(0, 0): np.ones((2, 2))}])
    assert flops(network) <= 2 * (30 * 2 * 2 + 4 * 30 * 2)
    steps = [itertools.combinations(range(count), 2) for count in (4, 3, 2)]
    paths = list(itertools.product(*steps))
    for _ in range(10):
        sizes = rng.choice([1, 3, 20], (5, 2)).tolist()
        legs = {x: dict(enumerate(pair)) for x, pair in zip("abcde", sizes, strict=True)}
        network = example(rng, "ab,bc,cd,de->ae", legs, share=1)
        assert flops(network) <= 1.001 * min(flops(network, path) for path in paths)


def test_a_path_is_followed(rng):
    network = example(rng, "ab,bc,cd->ad", {"a": {0: 2}, "b": {0: 9}, "c": {0: 9}, "d": {0: 9}})
    path = np.einsum_path(network.subscripts, *network.dense_operands())[0]
    for optimize, volume in ((path, 324), ([(2, 1), (0, 1)], 891), ([(0,), (2, 0, 1)], 324)):
        assert flops(network, optimize) == 2 * volume
        network.check(bl.batched_einsum(network.subscripts, *network.operands, optimize=optimize))


def test_a_long_chain_is_planned_at_once(rng):
    letters = [chr(0x3B1 + i % 17) if i < 17 else string.ascii_letters[i - 17] for i in range(61)]
    subscripts = (
        ",".join(map("".join, itertools.pairwise(letters))) + f"->{letters[0]}{letters[-1]}"
    )
    matrices = rng.normal(size=(60, 3, 3)) / 2
    result = bl.batched_einsum(subscripts, *({(0, 0): x} for x in matrices))
    np.testing.assert_allclose(result[0, 0], np.linalg.multi_dot(list(matrices)), rtol=1e-8)


def test_plans():
    A, B = {(0, 1): (2, 3), (1, 1): (4, 3)}, {(1, "x"): (3, 5), (2, "x"): (7, 5)}
    for plan in (
        bl.plan(bl.batched_einsum, (A, B), float, subscripts="ab,bc->ac"),
        bl.plan("einsum", ("ab,bc->ac", A, B), float),
        bl.plan(bl.batched_tensordot, (A, B), float, axes=1),
    ):
        assert (plan.shapes, plan.flops) == ({(0, "x"): (2, 5), (1, "x"): (4, 5)}, 180)
        assert plan.workspace_bytes > 0 and "products" in str(plan)
    assert bl.plan(bl.batched_einsum, (A, A), complex, subscripts="ab,ab->").shapes == ()
    assert bl.plan(bl.batched_tensordot, ({}, B), float, axes=1).shapes == {}


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ab,bc", "no output"),
        ("a...,bc->c", "axis 1 of operand 0.*ellipsis"),
        ("ab,bc->a", "'c' stands on axis 1 of operand 1;"),
        ("ab,bc->acd", "'d' stands on axis 2 of the output;"),
        ("ab,bc->abc", "'b' stands on axis 1 of operand 0, axis 0 of operand 1, axis 1 of the out"),
        ("ab,bb->aa", "repeats the index 'a'"),
        ("abc,bc->a", "operand 0 has 2 axes, but the subscripts 'abc'"),
        ("ab,bc,c->a", "name 3 operands, but there are 2"),
        (
            "ab,cb->ac",
            "label 'q' has size 3 on axis 1 of operand 0, but size 4 on axis 1 of operand 1",
        ),
        (",".join("a" * 65) + "->", "64 at most"),
    ],
)
def test_errors_name_the_operand_and_the_axis(subscripts, message):
    A, B = {(0, "q"): np.ones((2, 3))}, {("q", "q"): np.ones((3, 4))}
    with pytest.raises(ValueError, match=message):
        bl.batched_einsum(subscripts, A, B)
    assert bl.batched_einsum("ab,bc->ac", A, B)[0, "q"].sum() == 24


def test_other_errors():
    A = {(0, 0): np.ones((2, 2))}
    for path in ([(0, 2)], [(0, 0)], [(0,)], [()], [(-1, 0)], "fastest", 3, [(0.5, 1)]):
        with pytest.raises(ValueError, match="optimize"):
            bl.batched_einsum("ab,bc->ac", A, A, optimize=path)
    with pytest.raises(TypeError, match="operand 1 must map"):
        bl.batched_einsum("ab,bc->ac", A, np.eye(2))
    with pytest.raises(TypeError, match="subscripts must be a string"):
        bl.batched_einsum(A, A)
    with pytest.raises(ValueError, match="label 0 has the sizes 2 and 3 on axis 0 of operand 1"):
        bl.batched_einsum("ab,bc->ac", A, A | {(0, 1): np.ones((3, 2))})


def test_what_cannot_fit_is_refused_with_its_size():
    long, many = {(0,): np.ones(10**5)}, {(label,): np.ones(1) for label in range(3000)}
    with pytest.raises(MemoryError, match=f"need {8 * 10**15} bytes"):
        bl.batched_einsum("a,b,c->abc", long, long, long)
    with pytest.raises(MemoryError, match=r"need \d{13,} bytes"):
        bl.batched_einsum("a,b,c->abc", many, many, many)
    assert bl.batched_einsum("a,a,b,b->", long, long, many, many) == 3e8


def test_memory_stays_level_while_shapes_keep_changing(monkeypatch):
    monkeypatch.setattr(CACHE, "budget", 4 * MEGABYTE)
    labels = np.array(list(itertools.product(range(20), repeat=2)))

    def contract(sides):
        for side in sides:
            T = bl.BlockTensor.from_flat(np.ones(400), labels + side, np.ones_like(labels))
            assert len(bl.batched_einsum("ab,bc,cd->da", T, T, T)) == 400
        return resident()

    before = contract(range(100))
    assert contract(range(100, 400)) - before < 20 * MEGABYTE  # all plans would take 80
