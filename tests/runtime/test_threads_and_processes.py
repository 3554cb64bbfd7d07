"""Threads, forks, interrupts and exits, on each route."""

import pytest
from guest import LONG_CALL, PRELUDE, run, script

pytestmark = pytest.mark.slow

# Only the main thread may import juliacall.
IMPORT_JULIACALL = """
if os.environ["BATCHED_LINALG_RUNTIME"] == "juliacall":
    import juliacall
"""


def test_eight_threads_race_to_the_first_call_and_then_call_at_once(route):
    code = """
    protocol, connections = bl._call.protocol, []
    check = protocol._check_layouts
    def check_without_the_gil(*parts):
        connections.append(time.sleep(0.05))
        check(*parts)
    protocol._check_layouts = check_without_the_gil

    barrier = threading.Barrier(8)
    def race():
        for _ in range(4):
            barrier.wait()
            work()
    on_threads(race, 8)
    work()
    assert len(connections) == 1
    """
    run(script(PRELUDE, IMPORT_JULIACALL, code), route)


def test_julia_starts_on_one_thread_and_the_core_loads_on_another_that_ends(environment):
    code = """
    bl._runtime.current_session()
    on_threads(work)
    work()
    """
    run(script(PRELUDE, code), environment)


def test_the_first_call_is_on_a_thread_that_ends(environment):
    run(script(PRELUDE, "on_threads(work); work(); on_threads(work); sys.exit(3)"), environment, 3)


def test_late_threads_delegate_and_leave_nothing_in_julia(route):
    code = """
    import ctypes, gc, weakref
    from batched_linalg._call.hooks import OutputHooks

    work()
    bl._runtime.threads.ADOPTION_LIMIT = 0
    def julia_threads():
        return ctypes.c_int.in_dll(bl._runtime.current_session().library, "jl_n_threads").value

    on_threads(work)
    before = julia_threads()
    assert before > 1
    for _ in range(100):
        on_threads(lambda: bl.batched_svd_vals(BLOCKS[:2]))
    assert julia_threads() == before
    on_threads(work, 4)

    def use_hooks():
        caller, outputs = threading.get_ident(), OutputHooks.outputs
        def on_caller(*arguments):
            assert threading.get_ident() == caller
            return outputs(*arguments)
        OutputHooks.outputs = on_caller
        verify(list(bl.batched_svd_vals(bl.pack(BLOCKS))))
        OutputHooks.outputs = lambda *_: 1 / 0
        np.testing.assert_raises(ZeroDivisionError, bl.batched_svd_vals, np.ones((3, 2, 2)))
        np.testing.assert_raises(bl.NonFiniteError, bl.batched_svd_vals, [np.full((2, 2), np.nan)])
        result = weakref.ref(bl.batched_svd_vals(BLOCKS)[0])
        while result() is not None:
            gc.collect()
    on_threads(use_hooks)
    """
    run(script(PRELUDE, code), route)


def test_ctrl_c_ends_a_long_call_during_which_python_runs(route):
    code = """
    def interrupt():
        global sent
        wait_for_cpu(0.3)  # gets here only if the core has released the GIL
        sent = time.process_time()
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    work()
    began = time.process_time()
    threading.Thread(target=interrupt).start()
    np.testing.assert_raises(KeyboardInterrupt, long_call)
    # Seconds of CPU on two threads, which a busy machine does not stretch.
    assert sent - began < 2 and time.process_time() - sent < 1
    work()
    """
    run(script(PRELUDE, LONG_CALL, code), route)


def test_exit_while_a_daemon_thread_is_in_a_call(route):
    code = """
    work()
    threading.Thread(target=long_call, daemon=True).start()
    wait_for_cpu(0.2)
    sys.exit(7)
    """
    assert run(script(PRELUDE, LONG_CALL, code), route, status=7).stderr == ""


def test_no_cpu_is_used_when_idle(environment):
    code = """
    work()
    bl.batched_svd_vals([np.eye(600)], threads=2)  # on BLAS threads
    time.sleep(1)
    before = time.process_time()
    time.sleep(1)
    assert time.process_time() - before < 0.01
    """
    run(script(PRELUDE, code), environment)


def test_subprocess_and_pools_after_a_first_call(environment):
    code = """
    import multiprocessing, subprocess
    work()
    assert subprocess.run(["sh", "-c", "exit 5"]).returncode == 5
    for method, workers in (("fork", 2), ("spawn", 1)):
        with multiprocessing.get_context(method).Pool(workers) as pool:
            for spectra in pool.map(bl.batched_svd_vals, [BLOCKS] * 4):
                verify(spectra)
    work()
    """
    run(script(PRELUDE, code), environment)


def test_fork_while_another_thread_is_in_a_call(route):
    code = """
    work()
    threading.Thread(target=long_call, daemon=True).start()
    wait_for_cpu(0.1)
    for _ in range(3):
        if (child := os.fork()) == 0:
            work()
            on_threads(work)
            os._exit(9)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    """
    run(script(PRELUDE, LONG_CALL, code), route)
