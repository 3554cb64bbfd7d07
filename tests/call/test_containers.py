"""What comes out for each container, and what the results are."""

import collections
import inspect
import pickle
import types
import weakref

import batched_linalg as bl
import numpy as np
import pytest
from support.family import (
    EIGH,
    FIELDS,
    FUNCTIONS,
    TRUNCATING,
    WITH_OUT,
    blocks_for,
    check,
    factors,
    over,
)

SHAPES = [(4, 3), (2, 5), (1, 1), (4, 3)]
KEYS = [(1, -1), "b", 0, frozenset({2})]


@over(FUNCTIONS)
def test_a_list_gives_named_lists_of_the_callers_arrays(backend, rng, function):
    blocks = blocks_for(function, rng, SHAPES)
    given = backend.send(blocks)
    result = function(given)
    assert getattr(result, "_fields", FIELDS[function][:1]) == FIELDS[function]
    for container in factors(function, result):
        assert type(container) is list
        assert {type(array) for array in container} == {backend.array_type}
        assert backend.library == "numpy" or all(x.device == given[0].device for x in container)
    check(function, blocks, backend.fetch(result))


@pytest.mark.parametrize(
    "pack", [tuple, iter, collections.deque, lambda blocks: dict(enumerate(blocks)).values()]
)
def test_any_iterable_gives_lists(backend, rng, pack):
    blocks = blocks_for(bl.batched_svd_compact, rng, SHAPES)
    result = bl.batched_svd_compact(pack(backend.send(blocks)))
    assert set(map(type, result)) == {list}
    check(bl.batched_svd_compact, blocks, backend.fetch(result))


@over(FUNCTIONS)
def test_a_mapping_gives_dicts_in_its_order(backend, rng, function):
    blocks = dict(zip(KEYS, blocks_for(function, rng, SHAPES), strict=True))
    result = function(types.MappingProxyType(backend.send(blocks)))
    for container in factors(function, result):
        assert type(container) is dict
        assert list(container) == KEYS
    check(function, blocks, backend.fetch(result))


def stack_for(function, rng, axes, shape=(3, 4)):
    shape = (min(shape),) * 2 if function in EIGH else shape
    blocks = blocks_for(function, rng, [shape] * int(np.prod(axes)))
    return np.array(blocks).reshape(*axes, *shape)


@over(WITH_OUT)
@pytest.mark.parametrize("axes", [(), (1,), (5,), (2, 3), (0,), (2, 0)], ids=str)
def test_a_stack_gives_stacks(backend, rng, function, axes):
    stack = stack_for(function, rng, axes)
    result = backend.call(function, stack)
    planned = bl.plan(function, stack.shape, stack.dtype).shapes
    for array, shape in zip(factors(function, result), factors(function, planned), strict=True):
        assert array.shape == shape
        assert shape[: len(axes)] == axes
    check(function, stack, result)


@over(TRUNCATING)
def test_a_stack_is_truncated_jointly_into_lists(backend, rng, function):
    stack = stack_for(function, rng, (4,))
    result = backend.call(function, stack, maxrank=5)
    assert {type(container) for container in factors(function, result)} == {list}
    assert sum(vectors.shape[1] for vectors in result[function in EIGH]) == 5
    check(function, stack, result)
    assert backend.call(function, stack[:0], maxrank=5) == (*[[]] * (len(result) - 1), 0)


@over(TRUNCATING)
def test_a_lone_matrix_is_truncated_into_arrays(backend, rng, function):
    matrix = stack_for(function, rng, ())
    result = backend.call(function, matrix, maxrank=2)
    assert result[function in EIGH].shape == (3, 2)
    check(function, matrix, result, errors=[result.error])


@over(TRUNCATING)
def test_a_truncation_refuses_two_batch_axes(backend, function):
    with pytest.raises(ValueError, match="one batch axis"):
        backend.call(function, np.ones((2, 2, 3, 3)))


@over(FUNCTIONS)
@pytest.mark.parametrize("empty", [[], {}], ids=["list", "dict"])
def test_an_empty_batch(function, empty):
    result = function(empty)
    assert all(container == empty for container in factors(function, result))
    assert function not in TRUNCATING or result.error == 0


@over(FUNCTIONS)
@pytest.mark.parametrize("others", [[], [(3, 3)]], ids=["alone", "mixed"])
def test_blocks_with_a_zero_side(backend, rng, function, others):
    blocks = [np.zeros(shape) for shape in ([(0, 0)] if function in EIGH else [(3, 0), (0, 2)])]
    blocks += [*blocks_for(function, rng, others), np.zeros((0, 0))]
    check(function, blocks, backend.call(function, blocks))
    stack = np.zeros((2, *blocks[0].shape))
    check(function, stack, backend.call(function, stack))


@over(FUNCTIONS)
@pytest.mark.parametrize("pack", [list, np.array], ids=["list", "stack"])
def test_results_are_contiguous_and_share_no_memory(backend, rng, function, pack):
    given = backend.send(pack(blocks_for(function, rng, [(4, 3)] * 3)))
    containers = factors(function, function(given))
    arrays = [x for item in containers for x in (item if type(item) is list else [item])]
    spans = []
    for array in arrays:
        host = backend.to_host(array)
        if backend.library == "torch":
            assert array.is_contiguous()
            start = array.data_ptr()
        else:
            assert array.strides == np.empty(host.shape, host.dtype).strides
            start = array.data.ptr if backend.library == "cupy" else array.ctypes.data
        spans += [(start, start + host.nbytes)]
    bounds = [bound for span in sorted(spans) for bound in span]
    assert bounds == sorted(bounds)


@pytest.fixture(params=["numpy", "torch"])
def on_cpu(request):
    return np.array if request.param == "numpy" else pytest.importorskip("torch").tensor


@over(FUNCTIONS)
def test_results_are_writable_and_pickle_alone(on_cpu, rng, function):
    blocks = blocks_for(function, rng, [(2, 2), (80, 80)])
    result = function(list(map(on_cpu, blocks)))
    restored = pickle.loads(pickle.dumps(result))
    assert type(restored) is type(result)
    pairs = zip(factors(function, result), factors(function, restored), strict=True)
    for (small, large), (_, copy) in pairs:
        small[...] = 7
        assert (large == copy).all()
        assert len(pickle.dumps(small)) < 600


def test_small_results_keep_their_shared_memory_and_no_longer(rng):
    blocks = [rng.standard_normal((n, n)) for n in (2, 3, 0, 60, 2, 2, 60, 1)]
    U = bl.batched_svd_compact(blocks).U
    kept, expected, owner = U[1], U[1].copy(), weakref.ref(U[1].base)
    del U
    bl.batched_svd_compact([-block for block in blocks])
    assert (kept == expected).all() and owner().nbytes <= 4096
    del kept
    assert owner() is None


def test_a_truncation_holds_no_memory_for_what_it_discards(on_cpu, rng):
    for container in bl.batched_svd_trunc(on_cpu(rng.standard_normal((3, 40, 40))), maxrank=4)[:3]:
        # Neighbours may share memory, each padded to 16 bytes.
        kept = sum(array.nbytes + 8 for array in container)
        for array in container:
            if isinstance(array, np.ndarray):
                assert array.base is None or array.base.nbytes <= kept
            else:
                assert array.untyped_storage().nbytes() == array.nbytes


def test_changing_one_tensor_does_not_disturb_a_graph_that_holds_another(rng):
    torch = pytest.importorskip("torch")
    first, second = bl.batched_svd_vals([torch.eye(2), 3 * torch.eye(2)])
    weights = torch.ones(2, requires_grad=True)
    loss = weights @ second
    first.zero_()
    loss.backward()
    assert weights.grad.tolist() == [3, 3]


def test_the_error_is_a_float_or_a_scalar_on_the_device(backend):
    block = backend.to_device(np.diag(np.complex64([2, 1])))
    error = bl.batched_svd_trunc([block], maxrank=1).error
    if backend.library == "numpy":
        assert type(error) is float
    else:
        assert (type(error), error.shape, error.device) == (backend.array_type, (), block.device)
        assert backend.to_host(error).dtype == np.float32
    assert backend.fetch(error) == pytest.approx(1)


@over(FUNCTIONS)
def test_blocks_is_the_one_positional_argument(function):
    blocks, *others = inspect.signature(function).parameters.values()
    defaults = {other.name: other.default for other in others if other.kind == other.KEYWORD_ONLY}
    assert blocks.name == "blocks"
    assert len(others) - len(defaults) == (function in TRUNCATING)
    assert defaults.items() >= {"driver": "auto", "threads": None, "broadening": None}.items()
    assert ("out" in defaults) == (function in WITH_OUT)
