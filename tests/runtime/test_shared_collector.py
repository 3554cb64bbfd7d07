"""Under juliacall, the user's Julia code collects and loads packages while our threads work."""

import os

import pytest
from guest import LONG_CALL, PRELUDE, REPOSITORY, run, script

pytestmark = pytest.mark.slow

JULIA = """
import ctypes
from contextlib import contextmanager
from juliacall import Main

def integer(code):
    result = ctypes.c_int64()
    Main.seval(f"unsafe_store!(Ptr{{Int}}({ctypes.addressof(result)}), Int({code})); nothing")
    return result.value

# Unlike `collections`, this does not enter Julia.
time_collected = ctypes.PyDLL(None).jl_gc_total_hrtime
time_collected.restype = ctypes.c_uint64

@contextmanager
def due_collection():
    # A new world, in which Julia's next allocation collects.
    Main.seval("GC.gc(); GC.enable(false); @eval $(gensym())() = 1")
    Main.seval("Base.donotdelete(Vector{UInt8}(undef, 2_000_000_000)); nothing")
    before = time_collected()
    ctypes.PyDLL(None).jl_gc_enable(1)
    yield
    Main.seval("Base.donotdelete(ones(1000)); nothing")
    assert time_collected() > before

def from_julia(function):
    # Have Julia code call `function`.
    def call():
        try:
            function()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    callback = ctypes.PYFUNCTYPE(None)(call)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    Main.seval(f"ccall(Ptr{{Cvoid}}({address}), Cvoid, ())")

def from_python(function):
    function()

@contextmanager
def meanwhile(function, count):
    # Threads call `function` in a loop. Each has returned from it once before the body runs.
    stop, started = threading.Event(), threading.Barrier(count + 1)
    def loop():
        function()
        started.wait()
        while not stop.is_set():
            function()
    threads = [threading.Thread(target=loop, daemon=True) for _ in range(count)]
    [thread.start() for thread in threads]
    started.wait()
    yield
    stop.set()
    [thread.join() for thread in threads]

def long_work():
    spectra = bl.batched_svd_compact(BLOCKS * 10, threads=2).S
    verify(spectra[-len(BLOCKS):])

# 20 MB, of which no page is touched.
GARBAGE = "Base.donotdelete(Vector{UInt8}(undef, 20_000_000))"

def collections():
    return integer("Base.gc_num().pause")
"""

JAX = """
import batched_linalg.jax as bj, jax
jax.config.update("jax_enable_x64", True)

@jax.jit
def values(blocks):
    # XLA would run a cheap program on the calling thread.
    first = (np.eye(200) @ jax.numpy.pad(blocks[0], (0, 198)))[:2, :2]
    return bj.batched_svd_compact([first, *blocks[1:]], on_error="raise").S
"""


def run_with_julia(variables, *parts):
    return run(script(PRELUDE, JULIA, LONG_CALL, *parts), variables)


@pytest.mark.parametrize("caller", ["from_python", "from_julia"])
def test_threads_call_in_a_new_world_when_a_collection_is_due(juliacall, caller):
    code = f"""
    def calls():
        for count in (1, 1, 3):  # the process's first call, a later one, and new helpers
            with due_collection():
                on_threads(work, count)
        with due_collection():
            work()
    {caller}(calls)
    """
    run_with_julia(juliacall, code)


def test_jax_calls_from_its_own_threads_while_julia_collects(juliacall):
    pytest.importorskip("jax")
    code = """
    def call_when_due():
        with due_collection():
            verify(values(BLOCKS))

    verify(values(BLOCKS))
    assert "batched_linalg" in [thread.name for thread in threading.enumerate()]
    call_when_due()
    from_julia(call_when_due)
    before, pending = collections(), [values(BLOCKS) for _ in range(10)]
    Main.seval("GC.gc(false)")
    assert collections() > before
    for spectra in pending:
        verify(spectra)
    with np.testing.assert_raises_regex(Exception, "block 0"):
        jax.block_until_ready(values([np.nan * block for block in BLOCKS]))
    verify(values(BLOCKS))
    assert bl._runtime.current_session().route == "juliacall"
    """
    run_with_julia(juliacall, JAX, code)


def test_the_first_call_is_on_a_thread_that_ends(juliacall):
    code = """
    def first_call():
        work()
        # Julia would fault as such a thread ends, if a collection were running.
        assert not bl._runtime.current_session().knows_this_thread()

    before = collections()
    on_threads(first_call)
    Main.seval("GC.gc(false)")
    assert collections() > before
    work()
    """
    run_with_julia(juliacall, code)


def test_julia_collects_its_garbage_under_overlapping_calls(juliacall):
    code = """
    def assert_collected(make_garbage):
        before = collections()
        make_garbage()
        assert collections() >= before + 3, make_garbage.__name__

    def in_steps():
        for _ in range(100):
            Main.seval(GARBAGE)
            time.sleep(0.001)

    def between_own_calls():
        for _ in range(40):
            Main.seval(f"{GARBAGE}; {GARBAGE}")
            bl.batched_svd_vals(BLOCKS)

    def in_one_stretch():
        Main.seval(f"for _ in 1:100; {GARBAGE}; Libc.systemsleep(0.002); end")

    def without_the_gil():
        Main.seval(f'''let state = ccall(:PyEval_SaveThread, Ptr{{Cvoid}}, ())
            for _ in 1:100; {GARBAGE}; Libc.systemsleep(0.005); end
            ccall(:PyEval_RestoreThread, Cvoid, (Ptr{{Cvoid}},), state)
        end''')

    with meanwhile(long_work, 4):
        for make_garbage in (in_steps, between_own_calls, in_one_stretch, without_the_gil):
            assert_collected(make_garbage)
        from_julia(lambda: assert_collected(without_the_gil))
    """
    run_with_julia(juliacall, code)


def test_julia_collects_and_loads_packages_during_one_long_call(juliacall):
    code = """
    import faulthandler
    work()
    faulthandler.enable()  # which replaces Julia's handler
    thread = threading.Thread(target=long_call, daemon=True)
    thread.start()
    wait_for_cpu(0.1)
    for package in ("CRC32c", "Mmap", "Unicode", "UUIDs"):
        Main.seval(f"using {package}")
        before = collections()
        Main.seval("GC.gc(false)")
        assert collections() > before
        time.sleep(0.01)
    work()
    assert thread.is_alive()
    """
    run_with_julia(juliacall, code)


def test_a_child_that_was_forked_during_a_call_collects(juliacall):
    code = """
    def collect():
        before = collections()
        Main.seval("GC.gc(false)")
        assert collections() > before

    collect()  # Julia cannot compile in a child
    work()
    threading.Thread(target=long_call, daemon=True).start()
    wait_for_cpu(0.1)
    if (child := os.fork()) == 0:
        for call in (lambda: None, work, lambda: on_threads(work, 3)):
            call()
            collect()
        os._exit(9)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    """
    run_with_julia(juliacall, code)


def test_a_child_gets_the_locks_that_our_threads_held_in_julia(juliacall):
    code = """
    def on_a_helper(function):
        on_threads(lambda: threads.run(lambda: session.run_inside(function)))

    work()
    threads, session = bl._runtime.calling_threads(), bl._runtime.current_session()
    on_a_helper(session.library.jl_iolock_begin)
    if (child := os.fork()) == 0:
        session.run_inside(session.library.jl_iolock_begin)
        os._exit(9)
    on_a_helper(session.library.jl_iolock_end)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    """
    run_with_julia(juliacall, code)


def test_everything_at_once(juliacall):
    pytest.importorskip("jax")
    pytest.importorskip("torch")
    run([str(REPOSITORY / "tests/runtime/stress_juliacall.py"), "10", "1"], juliacall)


def test_a_task_collects_on_another_of_julias_threads_while_python_waits_for_a_call(juliacall):
    code = """
    Main.seval('''const stop = Threads.Atomic{Bool}(false)
        task = Threads.@spawn while !stop[]
            GC.gc(false); GC.safepoint(); Libc.systemsleep(0.02)
        end''')
    for _ in range(3):
        before = time_collected()
        while time_collected() == before:
            on_threads(work, 2)
    Main.seval("stop[] = true; wait(task)")
    """
    threads = {"PYTHON_JULIACALL_THREADS": "2", "PYTHON_JULIACALL_HANDLE_SIGNALS": "yes"}
    run_with_julia({**juliacall, **threads}, code)


def test_without_julias_handler_calls_pause_the_collector(juliacall):
    code = """
    from batched_linalg._runtime import fault_handler
    fault_handler._QUESTION = "exit(1)"
    with due_collection():
        on_threads(work)
    with meanwhile(work, 2):
        before = collections()
        for _ in range(100):
            Main.seval(GARBAGE)
            time.sleep(0.001)
        assert collections() > before
    """
    run_with_julia(juliacall, code)


def test_a_first_call_on_a_thread_compiles_an_extension(juliacall, tmp_path):
    code = f"""
    Main.seval('push!(LOAD_PATH, "{REPOSITORY}/julia/test/stand_ins"); using ChainRulesCore')
    on_threads(work)
    Main.seval('''import BatchedLinalg
        @assert Base.get_extension(BatchedLinalg, :BatchedLinalgChainRulesCoreExt) isa Module''')
    """
    depots = f"{tmp_path}:{os.environ.get('JULIA_DEPOT_PATH', '~/.julia:')}"
    run_with_julia({**juliacall, "JULIA_DEPOT_PATH": depots}, code)
