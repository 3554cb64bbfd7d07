"""`batched_tensordot`, against the contraction of the dense tensors."""

import collections
import enum
import itertools

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._base.cache import CACHE
from support.kinds import normal
from support.memory import MEGABYTE, resident

SECTORS = {-1: slice(0, 2), "a": slice(2, 3), (0, 1): slice(3, 6)}


def sparse(rng, rank, dtype="float64"):
    keys = list(itertools.product(SECTORS, repeat=rank))
    kept = [keys[i] for i in rng.permutation(len(keys))[: 1 + len(keys) // 3]]
    sides = {label: part.stop - part.start for label, part in SECTORS.items()}
    return {key: np.asarray(normal(rng, [sides[x] for x in key], dtype)) for key in kept}


def dense(tensor, rank):
    whole = np.zeros((6,) * rank, complex)
    for key, block in tensor.items():
        whole[tuple(map(SECTORS.get, key))] = block
    return whole


@pytest.mark.parametrize(
    ("ranks", "axes"),
    [
        ((2, 2), 1),
        ((2, 1), 0),
        ((3, 3), 3),
        ((3, 2), (0, 0)),
        ((3, 2), (1, -1)),
        ((4, 3), ([2, 0], [0, 2])),
        ((3, 4), ([2, 1], [1, 0])),
        ((3, 3), ([0, 1], [1, 2])),
    ],
)
def test_it_equals_the_dense_contraction(backend, rng, ranks, axes):
    A, B = sparse(rng, ranks[0]), sparse(rng, ranks[1], "complex128")
    expected = np.tensordot(dense(A, ranks[0]), dense(B, ranks[1]), axes)
    for _ in range(2):  # the second time from the cache
        C = backend.fetch(bl.batched_tensordot(*backend.send([A, B]), axes))
        np.testing.assert_allclose(dense(C, expected.ndim), expected, atol=1e-13)
        assert all(block.any() for block in C.values())


def test_blocks_that_never_meet():
    A, B = {(0, 1): np.ones((2, 2))}, {(2, 0): np.ones((3, 2))}
    assert bl.batched_tensordot(A, B, 1) == {} == bl.batched_tensordot({}, B, 1)


Spin, Charge = enum.IntEnum("Spin", "UP"), enum.IntEnum("Charge", "ONE")
Sector = collections.namedtuple("Sector", "charge spin")


@pytest.mark.parametrize("library", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize(
    "labels",
    [[1, 1.0, True, Spin.UP, Charge.ONE, np.int8(1)], [(0, 1), Sector(0, 1), (0.0, True)]],
    ids=["numbers", "tuples"],
)
def test_results_have_the_callers_own_labels(library, labels):
    xp = pytest.importorskip(library)
    functions = pytest.importorskip("batched_linalg.jax") if "jax" in library else bl
    for left, inner, right in itertools.product(labels, repeat=3):
        A, B = {(left, inner): xp.ones((1, 2))}, {(inner, right): xp.ones((2, 1))}
        ((first, last),) = functions.batched_tensordot(A, B, 1)
        assert first is left
        assert last is right
    for label in labels:
        _, S, _, errors = functions.batched_svd_trunc({label: xp.eye(2)}, groups=[label], maxrank=1)
        product = functions.batched_matmul({label: xp.eye(2)}, {labels[0]: xp.eye(2)})
        assert all(key is label for (key,) in (S, errors, product))


def test_each_block_keeps_the_labels_of_those_that_made_it():
    block = np.ones((1, 1, 1))
    A, B = {(1, "a", 0): block, (True, "b", 0): block}, {(0, 1.0): block[0]}
    assert repr(sorted(bl.batched_tensordot(A, B, 1))) == "[(1, 'a', 1.0), (True, 'b', 1.0)]"


def test_torch_counts_the_changes_to_each_block_apart(backend):
    if backend.library != "torch":
        pytest.skip("only torch counts changes")
    A = backend.send({(q, q): np.ones((2, 2)) for q in range(2)})
    changed, other = bl.batched_tensordot(A, A, 1).values()
    before = changed._version, other._version
    bl.batched_matmul([A[0, 0]], [A[0, 0]], out=[changed])
    assert (changed._version > before[0], other._version) == (True, before[1])


def test_errors_name_the_blocks():
    A = {(0, 1): np.ones((2, 2))}
    with pytest.raises(ValueError, match=r"block \(0, 1\) of A.*block \(1, 5\) of B"):
        bl.batched_tensordot(A, {(1, 5): np.ones((3, 2))}, 1)
    with pytest.raises(ValueError, match=r"block \(1, 5\)"):
        bl.batched_tensordot(A, {(1, 5): np.ones((2, 2, 2))}, 1)
    for axes in (3, -1, ([0, 0], [0, 1]), ([0], []), (2, 0), "ab"):
        with pytest.raises(ValueError, match="axes"):
            bl.batched_tensordot(A, A, axes)


def test_memory_stays_level_while_shapes_keep_changing(monkeypatch):
    monkeypatch.setattr(CACHE, "budget", 4 * MEGABYTE)
    block = np.ones((1, 1, 1))

    def contract(labels):
        for label in labels:
            A = {(i, j, label): block for i in range(12) for j in range(12)}
            assert len(bl.batched_tensordot(A, A, (1, 0))) == 144
        return resident()

    before = contract(range(200))
    assert contract(range(200, 1000)) - before < 20 * MEGABYTE  # all plans would take 200
