"""A loop that feeds its results back in holds no more with each step, and plans no more."""

import gc
import itertools
import weakref

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._arrays.layout import Layout
from batched_linalg._call.kept_plans import KeptPlan
from support.family import FUNCTIONS, TRUNCATING, factors
from support.memory import MEGABYTE

SIDES = (2, 3, 1)
STEPS = 20


@pytest.fixture(autouse=True)
def quick_collections():
    """The collector need not look at all that torch and JAX have imported."""
    gc.freeze()
    yield
    gc.unfreeze()


class Census:
    """Counts the layouts and the core's plans that are made, and those that still live."""

    def __init__(self, monkeypatch):
        self.made = {Layout: [], KeptPlan: []}
        for kind in self.made:
            monkeypatch.setattr(kind, "__init__", self._recording(kind, kind.__init__))

    def _recording(self, kind, initialize):
        def record(instance, *arguments, **keywords):
            initialize(instance, *arguments, **keywords)
            self.made[kind].append(weakref.ref(instance))

        return record

    def living(self):
        gc.collect()
        return sum(found() is not None for found in itertools.chain(*self.made.values()))

    def count(self):
        return sum(map(len, self.made.values()))


def run(step, Y, steps):
    for _ in range(steps):
        Y = step(Y)
    return Y


def identities(xp=np):
    return bl.pack([xp.eye(side) for side in SIDES])


def square_factor(function):
    """A step that gives square blocks again, from any factorization."""

    def step(Y):
        Y = bl.batched_matmul(Y, Y, transb="C")
        factor = factors(function, function(Y))[-1]
        return factor if factor.shapes.shape[1] == 2 else Y

    return pytest.param(step, id=function.__name__)


def through_other_shapes(Y):
    """Its temporaries die in each step."""
    doubled = bl.batched_matmul(Y, Y, pairs=[(i % 3, i % 3, i) for i in range(6)])
    return bl.batched_matmul(
        bl.batched_qr_compact(doubled).Q, Y, pairs=[(i, i, i) for i in (0, 1, 2)]
    )


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize(
    "step",
    [
        lambda Y: bl.batched_matmul(Y, Y),
        lambda Y: bl.batched_qr_compact(Y).Q,
        through_other_shapes,
        *(square_factor(f) for f in FUNCTIONS if f not in TRUNCATING),
    ],
)
def test_a_packed_loop_stops_planning(monkeypatch, library, step):
    first = identities(pytest.importorskip(library))
    Y = run(step, first, 3)
    census = Census(monkeypatch)
    run(step, Y, STEPS)
    assert census.count() == 0


@pytest.mark.parametrize(
    "step", [lambda Y: bl.batched_matmul(Y, Y), lambda Y: bl.batched_qr_compact(Y).Q]
)
def test_it_needs_not_the_first_input_for_that(monkeypatch, step):
    Y, census = bl.pack([np.eye(7)] * 3), Census(monkeypatch)
    for _ in range(4):
        before, Y = census.count(), step(Y)
        gc.collect()
    assert census.count() == before


def test_a_loop_with_gradients_stops_planning_products(monkeypatch):
    torch = pytest.importorskip("torch")

    def step(Y):
        Y = Y.with_data(Y.data.detach().requires_grad_())
        Z = bl.batched_matmul(Y, Y)
        torch.autograd.grad(Z.data.sum(), Y.data)
        return Z

    Y = run(step, first := identities(torch), 3)
    census = Census(monkeypatch)
    assert run(step, Y, STEPS).data.equal(first.data)
    assert census.count() == 0


@pytest.mark.parametrize("factors_too", [False, True])
def test_a_loop_in_jax_stops_planning(monkeypatch, factors_too):
    jax, jnp = pytest.importorskip("batched_linalg.jax"), pytest.importorskip("jax.numpy")

    def step(Y):
        Y = jax.batched_matmul(Y, Y)
        return jax.batched_qr_compact(Y).Q if factors_too else Y

    first = jax.pack([jnp.eye(side) for side in SIDES])
    Y = run(step, first, 2)
    census = Census(monkeypatch)
    run(step, Y, 3)
    assert census.count() == 0


@pytest.mark.parametrize(
    ("start", "step"),
    [
        (identities, lambda Y: bl.batched_matmul(bl.batched_svd_trunc(Y).U, Y)),
        (identities, lambda Y: bl.batched_matmul(bl.pack(list(Y)), Y)),
        (identities, lambda Y: bl.batched_matmul(Y[:], Y)),
        (lambda: list(identities()), lambda Y: bl.batched_matmul(bl.batched_qr_full(Y).Q, Y)),
        (lambda: {(0, 0): np.eye(2)}, lambda Y: bl.batched_tensordot(Y, Y, 1)),
    ],
)
def test_other_loops_hold_no_more_with_each_step(monkeypatch, start, step):
    Y = run(step, first := start(), 3)
    census = Census(monkeypatch)
    Y = run(step, Y, STEPS)
    assert len(Y) == len(first)
    assert census.living() <= 2
    assert not census.made[KeptPlan]


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr("batched_linalg._base.cache.CACHE.budget", MEGABYTE // 4)


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize("changing", ["shapes", "scale"])
def test_plans_that_never_repeat_stay_within_their_bound(monkeypatch, changing):
    Y = first = bl.pack([np.ones((1, 1))])
    census = Census(monkeypatch)
    for step in range(1, 400):
        if changing == "shapes":
            Y = bl.batched_matmul(Y, bl.pack([np.eye(step, step + 1)]))
        else:
            Y = bl.batched_matmul(Y, first, scale=step / (step + 1))
    assert Y.data[0] == pytest.approx(1 if changing == "shapes" else 1 / 400)
    assert census.living() < 100  # of 800 or more


@pytest.mark.usefixtures("small_budget")
def test_a_plan_beyond_the_bound_is_still_kept(monkeypatch):
    def step(Y):
        return bl.batched_qr_compact(bl.batched_matmul(Y, Y)).Q

    Y = run(step, bl.Packed(np.ones(5000), [(1, 1)] * 5000), 2)
    census = Census(monkeypatch)
    run(step, Y, 2)
    assert census.count() == 0


def test_one_layout_on_ever_longer_arrays_keeps_few_adjoints(monkeypatch):
    torch = pytest.importorskip("torch")
    A, census = identities(torch), Census(monkeypatch)
    for length in range(100, 200):
        data = torch.ones(length, requires_grad=True)
        bl.batched_matmul(A.with_data(data), A).data.sum().backward()
    gc.collect()
    assert sum(plan() is not None for plan in census.made[KeptPlan]) < 30
