"""The Dask functions against the local ones, on worker processes that listen on loopback."""

import os
import signal
from concurrent.futures import CancelledError

import batched_linalg as bl
import numpy as np
import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
remote = pytest.importorskip("batched_linalg.distributed")

SHAPES = [(6, 4), (3, 9), (0, 3), (12, 12), (1, 1), (40, 33), (5, 5)]


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves HTTP even without a dashboard, by default on a fixed port.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )


@pytest.fixture(scope="module")
def running_client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(running_client):
    running_client.wait_for_workers(2, timeout=300)
    return running_client


@pytest.fixture
def blocks(rng):
    return [rng.normal(size=shape) for shape in SHAPES]


def holders(client, futures):
    with client.as_current():
        distributed.wait(futures, timeout=300)
    who_has = client.who_has(futures)
    return [tuple(who_has[future.key]) for future in futures]


def spread(client, blocks):
    """Futures that lie on the two workers in turn, and that Dask can recompute."""
    workers = sorted(client.nthreads())
    futures = [
        client.submit(np.copy, block, workers=workers[i % 2], allow_other_workers=True, pure=False)
        for i, block in enumerate(blocks)
    ]
    holders(client, futures)
    return futures


def assert_same_result(result, expected):
    assert type(result) is type(expected)
    for name, futures, arrays in zip(result._fields, result, expected, strict=True):
        if name == "error":
            assert futures == pytest.approx(arrays, rel=1e-12)
            continue
        assert type(futures) is type(arrays)
        if isinstance(arrays, dict):
            assert list(futures) == list(arrays)
            futures, arrays = list(futures.values()), arrays.values()
        for future, array in zip(futures, arrays, strict=True):
            gathered = future.result(timeout=300)
            assert type(gathered) is type(array)
            assert (gathered.shape, gathered.dtype) == (array.shape, array.dtype)
            assert_allclose(np.asarray(gathered), np.asarray(array), atol=1e-11)


@pytest.mark.parametrize("form", ["arrays", "futures", "mixed"])
def test_compact_svd(client, blocks, form):
    futures = spread(client, blocks)
    given = {"arrays": blocks, "futures": futures, "mixed": futures[:3] + blocks[3:]}[form]
    result = remote.batched_svd_compact(given, client=client)
    assert_same_result(result, bl.batched_svd_compact(blocks))


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"maxrank": 0, "normalize": True},
        {"maxrank": 30, "absorb": "left"},
        {"rtol": 0.3, "absorb": "right", "block_maxrank": 4},
        {"maxrelerror": 0.4, "weights": range(1, 8), "normalize": True, "absorb": "both"},
        {"groups": "aabbaba", "maxrank": {"a": 3, "b": 5}, "normalize": True},
    ],
    ids=str,
)
def test_truncated_svd(client, blocks, rule):
    result = remote.batched_svd_trunc(spread(client, blocks), client=client, **rule)
    assert_same_result(result, bl.batched_svd_trunc(blocks, **rule))


def test_truncated_eigh_of_a_mapping_with_mixed_dtypes(client, rng):
    blocks = {("q", n): rng.normal(size=(n, n)) for n in (9, 2, 5)}
    blocks["q", 2] = (blocks["q", 2] + 1j).astype(np.complex64)
    blocks = {key: A + A.conj().T for key, A in blocks.items()}
    futures = dict(zip(blocks, spread(client, blocks.values()), strict=True))
    rule = {"maxrank": 12, "weights": {("q", 5): 2, ("q", 2): 1, ("q", 9): 1.5}}
    result = remote.batched_eigh_trunc(futures, client=client, **rule)
    assert_same_result(result, bl.batched_eigh_trunc(blocks, **rule))


@pytest.mark.parametrize("blocks", [[], {}, np.arange(24.0).reshape(4, 3, 2) ** 2])
def test_empty_batches_and_a_stack(client, blocks):
    result = remote.batched_svd_trunc(blocks, client=client, maxrank=3, normalize=True)
    assert_same_result(result, bl.batched_svd_trunc(blocks, maxrank=3, normalize=True))


def test_futures_stay_where_they_are(client, blocks):
    def received(dask_worker):
        return dask_worker.state.transfer_incoming_count_total

    futures = spread(client, blocks * 20)
    before = client.run(received)
    U, S, Vh, _ = remote.batched_svd_trunc(futures, client=client, maxrank=200)
    assert holders(client, U + S + Vh) == holders(client, futures) * 3
    assert client.run(received) == before


def test_arrays_are_shared_out_by_cost(client, rng):
    blocks = [rng.normal(size=(n, n)) for n in (10, 10, 100, 10, 10)]
    places = holders(client, remote.batched_svd_compact(blocks, client=client).S)
    assert len(set(places)) == 2
    assert places.count(places[2]) == 1


@pytest.mark.parametrize("bad", [(1, 4), (4, 5)])
def test_an_error_names_the_callers_first_bad_block(client, blocks, bad):
    for position in bad:
        blocks[position][0, 0] = np.nan
    futures = spread(client, blocks)
    for given, index in (
        (futures, bad[0]),
        (dict(zip("abcdefg", futures, strict=True)), "abcdefg"[bad[0]]),
    ):
        with pytest.raises(bl.NonFiniteError, match=f"block {index!r} holds NaN") as caught:
            remote.batched_svd_trunc(given, client=client, maxrank=3)
        assert caught.value.index == index


def test_bad_input_is_refused_and_the_next_call_works(client):
    good = np.eye(2)
    for block, error, message in [
        (np.ones(3), ValueError, r"block 1 has shape \(3,\)"),
        (np.ones((2, 3)), ValueError, "block 1 is not square"),
        (np.ones((2, 2), np.float16), TypeError, "block 1 has dtype float16"),
        (np.tri(2), bl.NotHermitianError, "block 1 is not Hermitian"),
    ]:
        for given in ([good, block], spread(client, [good, block])):
            with pytest.raises(error, match=message):
                remote.batched_eigh_trunc(given, client=client)
    for keyword, value in {"maxrank": -1, "driver": "none", "threads": 0, "absorb": "up"}.items():
        with pytest.raises(ValueError, match=keyword):
            remote.batched_svd_trunc([good], client=client, **{keyword: value})
    with pytest.raises(TypeError, match="client must be"):
        remote.batched_svd_compact([good], client=None)
    with pytest.raises(ZeroDivisionError, match="future of block 1"):
        remote.batched_svd_compact([good, client.submit(divmod, 1, 0)], client=client)
    assert remote.batched_svd_trunc([good], client=client, maxrank=1).error == 1


def test_a_cluster_without_workers_is_an_error():
    with (
        local_cluster(0) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        pytest.raises(RuntimeError, match="no worker"),
    ):
        remote.batched_svd_compact([np.eye(2)], client=client)


def test_a_killed_worker_costs_only_what_cannot_be_recomputed(client, blocks):
    def kill_in_next_batch():
        """Make this worker's process die as it begins to factor."""

        def die(*_, **__):
            os.kill(os.getpid(), signal.SIGKILL)

        bl.distributed._worker.run = die

    victim = min(client.nthreads())
    given = spread(client, blocks[:4]) + blocks[4:] + blocks
    earlier = remote.batched_svd_compact(given, client=client)
    assert (victim,) in holders(client, earlier.U)
    scattered = client.scatter(np.eye(3), workers=[victim], hash=False)
    client.run(kill_in_next_batch, workers=[victim])

    result = remote.batched_svd_trunc(given, client=client, maxrank=20)

    assert victim not in client.nthreads()
    assert_same_result(result, bl.batched_svd_trunc(blocks * 2, maxrank=20))
    assert_same_result(earlier, bl.batched_svd_compact(blocks * 2))
    with pytest.raises(CancelledError, match="future of block 1"):
        remote.batched_svd_compact([np.eye(2), scattered], client=client)
    client.wait_for_workers(2, timeout=300)  # A cluster is slow to close while a worker starts.


def test_failed_blocks_on_both_workers(client, blocks):
    blocks[1][0, 0] = blocks[4][0, 0] = np.nan
    futures = spread(client, blocks)
    with pytest.raises(bl.NonFiniteError) as raised:
        remote.batched_svd_compact(futures, client=client)
    assert raised.value.indices == [1, 4]
    _, S, _, error = remote.batched_svd_trunc(futures, client=client, maxrank=40, on_error="nan")
    expected = bl.batched_svd_trunc(blocks, maxrank=40, on_error="nan").S
    assert_allclose(np.concatenate(client.gather(S)), np.concatenate(expected))
    assert np.isnan(error)


def test_eigh_judges_noise_by_blocks_on_other_workers(client):
    lower = np.array([[5.0, 0], [4, 5]])
    futures = spread(client, [np.eye(2), 1e-17 * lower])
    D, _, _ = remote.batched_eigh_trunc(futures, client=client, maxrank=2)
    assert list(map(len, client.gather(D))) == [2, 0]
    D, _, error = remote.batched_eigh_trunc(futures, client=client, groups="ab", on_error="nan")
    assert list(map(len, client.gather(D))) == [2, 0]
    assert error["a"] == 0 and np.isnan(error["b"])
    D, _, _ = remote.batched_eigh_trunc([lower], client=client, UPLO="L")
    assert_allclose(D[0].result(), [9, 1])


@pytest.mark.parametrize("name", [x for x in remote.__all__ if "svd" not in x and "eigh" not in x])
def test_the_other_factorizations(client, blocks, name):
    result = getattr(remote, name)(spread(client, blocks[:4]) + blocks[4:], client=client)
    assert_same_result(result, getattr(bl, name)(blocks))


@pytest.mark.parametrize("padded", [False, True])
def test_inverse_roots_and_limits_per_group(client, blocks, padded):
    blocks[4][:] = 0
    rule = {"maxrank": {"a": 5, "b": None}, "rtol": {"a": 0.1, "b": None}}
    rule |= {"groups": list("ababbab"), "absorb": "inverse", "padded": padded}
    result = remote.batched_svd_trunc(spread(client, blocks), client=client, **rule)
    assert_same_result(result, bl.batched_svd_trunc(blocks, **rule))
