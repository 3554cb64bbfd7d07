"""The process survives forks during LAPACK, too many threads, and limits on its memory."""

import os

import pytest
from guest import PRELUDE, run, script

MEMORY = """
import resource

def mapped(field="VmSize"):
    return int(dict(line.split(":") for line in open("/proc/self/status"))[field].split()[0]) << 10

def leave(mebibytes, limit=resource.RLIMIT_AS):
    used = mapped("VmSize" if limit == resource.RLIMIT_AS else "VmData")
    resource.setrlimit(limit, (used + (mebibytes << 20), resource.RLIM_INFINITY))

def lift(limit=resource.RLIMIT_AS):
    resource.setrlimit(limit, (resource.RLIM_INFINITY,) * 2)

def attempt(side, count=1):
    try:
        S = bl.batched_svd_compact([np.eye(side) + 1] * count, threads=2).S
    except (MemoryError, bl.SetupError) as error:
        return type(error).__name__
    assert abs(S[-1][0] - side - 1) < 1e-9 and abs(S[-1][1:] - 1).max() < 1e-9
    return "result"
"""


def test_a_fork_while_another_thread_is_in_threaded_lapack(environment):
    code = """
        block, stop = np.random.default_rng(0).normal(size=(800, 800)), threading.Event()

        def factor():
            S = bl.batched_svd_vals([block], threads=2)[0]
            assert abs((S**2).sum() / (block**2).sum() - 1) < 1e-12

        def keep_factoring():
            while not stop.is_set():
                factor()

        factor()
        thread = threading.Thread(target=keep_factoring)
        thread.start()
        for _ in range(4):
            time.sleep(0.03)
            if (child := os.fork()) == 0:
                factor()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        thread.join()
        factor()
    """
    run(script(PRELUDE, code), environment)


def test_never_more_threads_than_usable_cores(environment):
    code = """
        bl.batched_svd_vals(BLOCKS, threads=1)
        before = len(os.listdir("/proc/self/task"))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        for keywords in ({}, {"threads": 64}):
            bl.batched_svd_vals([np.eye(800) + 1], **keywords)
            verify(bl.batched_svd_vals(BLOCKS * 4, **keywords)[: len(BLOCKS)])
        assert len(os.listdir("/proc/self/task")) == before
    """
    run(script(PRELUDE, code), environment | {"OMP_NUM_THREADS": os.cpu_count() + 6})


@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_start_is_refused_until_there_is_room(environment, limit):
    code = f"""
        outcomes = []
        for mebibytes in range(100, 1000, 20):
            leave(mebibytes, resource.{limit})
            outcomes.append(attempt(2))
            if outcomes[-1] == "result":
                break
        assert outcomes[0] == "SetupError" and outcomes[-1] == "result", outcomes
    """
    run(script(PRELUDE, MEMORY, code), environment)


def test_lapack_and_threads_under_a_limit(environment):
    code = """
        attempt(2)
        outcomes = set()
        for mebibytes in (4, 30, 70, 120, 200, 20, 100, 300):
            leave(mebibytes)
            outcomes |= {attempt(100), attempt(100, 8), attempt(730)}
        assert outcomes == {"MemoryError", "result"}, outcomes
        lift()
        assert attempt(730) == "result"
    """
    run(script(PRELUDE, MEMORY, code), environment)


def test_a_new_threads_first_call_under_a_limit(environment):
    code = """
        def first_call():
            leave(4)
            assert attempt(2) == "MemoryError"
            lift()
            assert attempt(2) == "result"

        attempt(2)
        on_threads(first_call)
    """
    run(script(PRELUDE, MEMORY, code), environment)
