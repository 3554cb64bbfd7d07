"""`batched_matmul`, against plain sums in extended precision."""

import itertools

import batched_linalg as bl
import numpy as np
import pytest
from support.kinds import DTYPES, normal
from support.layouts import LAYOUTS
from support.packing import fetch, scattered

FORMS = {"N": lambda x: x, "T": lambda x: x.T, "C": lambda x: x.conj().T}


def assert_sums(results, A, B, pairs=None, scales=None, starts=None):
    """Each entry errs by no more than the bound of a plain sum."""
    pairs = [(i, i, i) for i in range(len(A))] if pairs is None else pairs
    for k, result in enumerate(results):
        exact = np.zeros(result.shape, np.clongdouble) + (0 if starts is None else starts[k])
        size, terms = abs(exact), 4
        for row, (i, j, target) in enumerate(pairs):
            if target == k:
                scale = 1 if scales is None else scales[row]
                exact += scale * (A[i].astype(np.clongdouble) @ B[j])
                size, terms = size + abs(scale) * abs(A[i]) @ abs(B[j]), terms + len(B[j]) + 1
        assert (abs(result - exact) <= terms * np.finfo(result.dtype).eps * size).all(), k


def factors(rng, sides, dtype="float64"):
    return [[normal(rng, triple[at : at + 2], dtype) for triple in sides] for at in (0, 1)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("transa", "transb"), list(itertools.product(FORMS, FORMS)))
def test_all_forms_and_edges_of_tiles(backend, rng, dtype, transa, transb):
    sides = rng.integers(0, 36, (max(4, int(40 * backend.scale)), 3)).tolist()
    sides += [(1, 1, 1), (3, 0, 2), (0, 2, 2), (1, 70, 1), (2, 3, 70), (70, 2, 1)]
    A, B = factors(rng, sides, dtype)
    given = [
        [FORMS[form](x).copy() for x in operand] for operand, form in ((A, transa), (B, transb))
    ]
    C = bl.batched_matmul(*backend.send(given), transa=transa, transb=transb)
    assert [tuple(x.shape) for x in C] == [(m, n) for m, _, n in sides]
    assert_sums(backend.fetch(C), A, B)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_large_products_and_their_bits(rng, dtype, layout):
    A, B = factors(rng, [(170, 180, 190), (600, 40, 20), (5, 900, 7), *[(20, 9, 30)] * 50], dtype)
    if layout != "C":
        A = [np.asfortranarray(x) if layout == "F" else x.repeat(2, 1)[:, ::2] for x in A]
    one, *others = (bl.batched_matmul(A, B, threads=threads) for threads in (1, 2, 3))
    assert_sums(one[:4], A[:4], B)
    assert all([x.tobytes() for x in one] == [x.tobytes() for x in other] for other in others)


# Sides m, k and n that lead to each way of multiplying, in one layout or another.
ROUTES = {
    "every tile": [(m, 3, n) for m in range(1, 19) for n in (1, 2, 3, 5, 7, 8, 13, 21, 33, 50)],
    "bands": [(7, 100, 49), (6, 150, 97), (3, 107, 25), (9, 20, 300), (5, 1100, 3), (2, 400, 30)],
    "copied bands": [(70, 20, 128), (400, 50, 100), (9, 5, 70), (11, 3, 200)],
    "tall pieces": [(1300, 70, 5)],
    "few streams": [(3, 40, 1300), (5, 30, 512), (1300, 40, 3), (512, 30, 5)],
    "dot": [(1, 130, 1), (1, 5000, 1)],
    "gemv": [(40, 30, 1), (1, 30, 40), (90, 70, 1), (1, 70, 90), (2, 130, 1), (1, 130, 2)],
    "gemm": [(96, 161, 97), (13, 100, 512), (9, 70, 70)],
    "transposes": [(2, 100, 90), (3, 24, 13000), (11, 300, 25)],
    "copied pieces": [(512, 20, 13), (1100, 110, 33)],
    "outer": [(700, 1, 1), (1, 1, 700), (30, 1, 600)],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_in_all_orders_and_forms(rng, dtype, route):
    A, B = factors(rng, ROUTES[route], dtype)
    starts = [normal(rng, (m, n), dtype) for m, _, n in ROUTES[route]]
    wide = np.result_type(dtype, "float64")
    exact = [a.astype(wide) @ b for a, b in zip(A, B, strict=True)]
    layouts = [*itertools.product(["C", "Fortran"], repeat=3)]
    layouts += [("sliced", "C", "C"), ("C", "reversed", "C"), ("C", "C", "sliced")]
    for names, forms in itertools.product(layouts, ["NN", "CT", "TC", "CC"]):
        a, b = (
            [LAYOUTS[name](FORMS[form](x)) for x in blocks]
            for blocks, name, form in zip((A, B), names, forms, strict=False)
        )
        adds, scale = rng.random() < 0.5, rng.choice([1, 1, -0.5 + 0.7j]).item()
        scale = scale if np.dtype(dtype).kind == "c" else scale.real
        out = [LAYOUTS[names[2]](x.copy() if adds else x * np.nan) for x in starts]
        bl.batched_matmul(
            a, b, transa=forms[0], transb=forms[1], scale=scale, out=out, accumulate=adds
        )
        for C, product, start, x in zip(out, exact, starts, A, strict=True):
            error = abs(C - scale * product - adds * start).max()
            assert error <= 30 * x.shape[1] * np.finfo(dtype).eps, (names, forms, x.shape, C.shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_no_route_depends_on_the_threads(rng, dtype):
    sides = [(1030, 170, 100), (100, 170, 1030), (1, 30000, 1), (2000, 300, 1)]
    sides += [(1, 300, 1)] * 900
    A, B = factors(rng, [*sides, *itertools.chain(*ROUTES.values())], dtype)
    one, *others = (bl.batched_matmul(A, B, threads=threads) for threads in (1, 2, 3))
    for a, b, C in zip(A[:6], B, one, strict=False):
        np.testing.assert_allclose(C, a @ b, rtol=0, atol=30 * len(b) * np.finfo(dtype).eps)
    assert all([x.tobytes() for x in one] == [x.tobytes() for x in other] for other in others)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_passes_nan_and_inf_on(rng, route, order):
    A, B = factors(rng, ROUTES[route])
    for a, b in zip(A, B, strict=True):
        b[-1, -1], a[-1, -1] = np.inf, 0
    C = bl.batched_matmul(*([np.asarray(x, order=order) for x in blocks] for blocks in (A, B)))
    for a, b, result in zip(A, B, C, strict=True):
        np.testing.assert_allclose(result, np.einsum("ik,kj", a, b), atol=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(backend, rng, layout):
    A, B = factors(rng, [(5, 3, 9), (1, 4, 2), (17, 6, 1)], "complex128")
    out = [np.full((len(a), b.shape[1]), np.nan + 0j) for a, b in zip(A, B, strict=True)]
    a, b, out = backend.send([list(map(LAYOUTS[layout], blocks)) for blocks in (A, B, out)])
    assert bl.batched_matmul(a, b, out=out) is out
    assert_sums(backend.fetch(out), A, B)


@pytest.mark.parametrize("kind", ["list", "C", "F"])
@pytest.mark.parametrize("into", ["new", "out", "accumulate"])
def test_sums_by_pairs(backend, rng, kind, into):
    A = [normal(rng, shape) for shape in [(4, 3), (4, 9), (2, 3), (6, 6)]]
    B = [normal(rng, shape) for shape in [(3, 5), (9, 5), (3, 1)]]
    pairs = [(2, 2, 1), (0, 0, 0), (1, 1, 0), (2, 0, 2), (0, 0, 0)]
    scales, starts = (
        rng.normal(size=5),
        [normal(rng, s) for s in [(4, 5), (2, 1), (2, 5), (3, 3)]],
    )

    def send(blocks):
        return backend.send(blocks) if kind == "list" else scattered(backend, rng, blocks, kind)

    out, adds = None if into == "new" else send(starts), into == "accumulate"
    C = bl.batched_matmul(send(A), send(B), pairs=pairs, scale=scales, out=out, accumulate=adds)
    assert len(C) == 3 + (out is not None)
    C = backend.fetch(C) if kind == "list" else fetch(backend, C)
    assert_sums(C, A, B, pairs, scales, starts if adds else None)


def test_stacks_mappings_and_promotion(backend, rng):
    A, B = normal(rng, (2, 3, 4, 5), "float32"), normal(rng, (2, 3, 5, 2))
    C = backend.fetch(bl.batched_matmul(*backend.send([A, B]), scale=2j))
    np.testing.assert_allclose(C, 2j * (A @ B), atol=1e-13, strict=True)
    left, right = dict(zip("xyz", A[0], strict=True)), dict(zip("zwx", B[0], strict=True))
    C = backend.fetch(bl.batched_matmul(*backend.send([left, right])))
    assert list(C) == ["x", "z"]
    np.testing.assert_allclose(C["z"], left["z"] @ right["z"], atol=1e-13, strict=True)
    assert bl.batched_matmul([], []) == []


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(("left", "right"), [("ab", "ac"), ("cab", "bac"), ("b", "c"), ("", "")])
def test_a_mappings_block_without_a_product_becomes_zero(backend, left, right, dtype, accumulate):
    A, B = ({key: np.full((2, 2), x, dtype) for key in keys} for keys, x in ((left, 2), (right, 5)))
    start = 7 if accumulate else np.nan
    out = backend.send(
        {key: np.full((3, 1) if key == "d" else (2, 2), start, dtype) for key in "dcba"}
    )
    assert bl.batched_matmul(*backend.send([A, B]), out=out, accumulate=accumulate) is out
    for key, block in backend.fetch(out).items():
        assert (block == 20 * (key in A and key in B) + 7 * accumulate).all(), key


@pytest.mark.parametrize("given", [list, bl.pack])
@pytest.mark.parametrize("kind", ["list", "C"])
def test_without_any_factors_out_becomes_zero(backend, rng, given, kind):
    blocks = [normal(rng, shape, "complex64") for shape in [(2, 3), (0, 2), (1, 1)]]
    out = backend.send(blocks) if kind == "list" else scattered(backend, rng, blocks, kind)
    bl.batched_matmul(given([]), given([]), pairs=[], out=out)
    assert not any(map(np.any, backend.fetch(out) if kind == "list" else fetch(backend, out)))


def test_a_stack_of_empty_sums_becomes_zero(backend):
    A, B, out = backend.send([np.ones((4, 2, 0)), np.ones((4, 0, 3)), np.ones((4, 2, 3))])
    assert not backend.fetch(bl.batched_matmul(A, B, out=out)).any()


def test_errors_name_a_block_of_out_that_gets_no_product():
    A, good = {"a": np.ones((2, 2))}, np.full((2, 2), 7.0)
    for wrong in (np.ones((2, 2), "float32"), np.ones(2), A["a"]):
        with pytest.raises(ValueError, match="block 'b'"):
            bl.batched_matmul(A, A, out={"b": wrong, "a": good})
    with pytest.raises(ValueError, match="no entry for block 'a'"):
        bl.batched_matmul(A, A, out={"b": good})
    assert (good == 7).all()
    assert (A["a"] == 1).all()


def test_nan_and_inf_stay_in_their_rows_and_columns(backend, rng):
    (A,), (B,) = factors(rng, [(7, 5, 11)])
    A[2, 1], B[4, 9] = np.nan, np.inf
    (C,) = backend.fetch(bl.batched_matmul(*backend.send([[A], [B]])))
    np.testing.assert_allclose(C, np.einsum("ik,kj", A, B), atol=1e-13)


@pytest.mark.parametrize("pack", [list, bl.pack])
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transb": "T"}, "product 1"),
        ({"pairs": [(0, 0, 0), (0, 1, 1)]}, "product 1"),
        ({"pairs": [(0, 0, 0), (1, 1, 0)]}, "product 1"),
        ({"pairs": [(0, 0, 0), (2, 0, 0)]}, "product 1"),
        ({"pairs": [(0, -1, 0)]}, "product 0"),
        ({"pairs": [(0, 0, -1)]}, "product 0"),
        ({"pairs": [(0, 0, 1)]}, "product 0|block 0"),
        ({"pairs": [(0, 0, 2**63 - 1)]}, "product 0"),
        ({"pairs": [(0, 0)]}, "pairs"),
        ({"scale": [1, 2, 3]}, "scale"),
        ({"transa": "X"}, "transa"),
        ({"accumulate": True}, "out"),
    ],
)
def test_errors_name_the_product(pack, keywords, message):
    A, B = pack([np.ones((2, 2)), np.ones((3, 4))]), pack([np.ones((2, 2)), np.ones((4, 1))])
    with pytest.raises(ValueError, match=message):
        bl.batched_matmul(A, B, **keywords)
    assert bl.batched_matmul(A, B)[1].tolist() == [[4]] * 3


@pytest.mark.parametrize("pack", [list, bl.pack])
def test_a_wrong_out_is_refused_untouched(pack):
    A, out = pack([np.ones((2, 2))] * 2), pack([np.zeros((2, 2)), np.zeros((2, 3))])
    with pytest.raises(ValueError, match="product 1"):
        bl.batched_matmul(A, A, out=out)
    assert not out[0].any()
    with pytest.raises(ValueError, match=r"overlap|share"):
        bl.batched_matmul(A, A, out=A)


def test_plan(backend):
    shapes = ([(2, 3), (4, 5)], [(7, 3)])
    keywords = {"pairs": [(0, 0, 0)] * 2, "transb": "T", "device": backend.device}
    planned = bl.plan(bl.batched_matmul, shapes, float, **keywords)
    assert (planned.shapes, planned.flops) == ([(2, 7)], 2 * 2 * 2 * 3 * 7)
    assert bl.plan("batched_matmul", ((9, 2, 3), (9, 3, 4)), float).shapes == (9, 2, 4)


def test_empty_stacks_have_to_fit_too(backend):
    A, B = backend.send([np.ones((0, 2, 3)), np.ones((0, 4, 2))])
    with pytest.raises(ValueError, match="inner sides differ, 3 and 4"):
        bl.batched_matmul(A, B)
    assert tuple(bl.batched_matmul(A, B, transa="T", transb="T").shape) == (0, 3, 4)
