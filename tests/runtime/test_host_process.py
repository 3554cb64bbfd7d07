"""The start of Julia leaves its host as it was."""

import sys

import pytest
from guest import PRELUDE, run, script

SNAPSHOT = """
import ctypes, fcntl, itertools, locale, resource

def snapshot():
    environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    status = open("/proc/thread-self/status").read().splitlines()
    names = ("SigBlk", "SigIgn", "SigCgt")
    masks = [int(line.split()[1], 16) for line in status if line[:6] in names]
    variables = map(environ.__getitem__, itertools.count())
    return {
        "environment": sorted(itertools.takewhile(bool, variables)),
        "locale": locale.setlocale(locale.LC_ALL),
        "flags": [fcntl.fcntl(descriptor, fcntl.F_GETFL) for descriptor in range(3)],
        "signals": [mask & (2**31 - 1) for mask in masks],  # the C library owns the next two
        "files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "cores": os.sched_getaffinity(0),
    }
"""

THREAD_COUNTS = """
import scipy.linalg, threadpoolctl, torch
pools = [pool for pool in threadpoolctl.threadpool_info() if "-packages" in pool["filepath"]]
counts = {pool["filepath"]: pool["num_threads"] for pool in pools}
verify([scipy.linalg.svdvals(block) for block in BLOCKS])
verify([torch.linalg.svdvals(torch.tensor(block)) for block in BLOCKS])
print(torch.get_num_threads(), sorted(counts.items()))
"""

NO_THREAD_LIMITS = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("blas_threads", [None, 2])
def test_the_process_is_unchanged_and_long_output_is_whole(environment, blas_threads):
    code = """
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    before = snapshot()
    work()
    np.testing.assert_equal(snapshot(), before)
    print("x" * 1_000_000, end="")
    """
    variables = {"LC_ALL": "C.UTF-8", "PYTHONUNBUFFERED": 1, "OPENBLAS_NUM_THREADS": blas_threads}
    result = run(script(PRELUDE, SNAPSHOT, code), {**environment, **variables})
    assert (len(result.stdout), result.stderr) == (1_000_000, "")


def test_torch_and_scipy_keep_their_threads_in_either_order(environment):
    pytest.importorskip("torch")
    variables = {**environment, **NO_THREAD_LIMITS}
    first = run(script(PRELUDE, THREAD_COUNTS, "work()", THREAD_COUNTS), variables)
    last = run(script(PRELUDE, "work()", THREAD_COUNTS, "work()"), variables)
    without_julia, with_julia = first.stdout.splitlines()
    assert without_julia == with_julia == last.stdout.strip()


def test_faulthandler_is_switched_around_the_start_and_still_reports(environment):
    code = """
    import faulthandler, resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for switch in (faulthandler.enable, faulthandler.disable, faulthandler.enable):
        switch()
        work()
        on_threads(work, 2)
    print("survived", flush=True)
    signal.raise_signal(signal.SIGSEGV)
    """
    result = run(script(PRELUDE, code), environment, status=-11)
    assert result.stdout == "survived\n"
    assert "Fatal Python error: Segmentation fault" in result.stderr


@pytest.mark.parametrize("first", ["import hashlib", "import ssl", "work()"])
def test_openssl_is_loaded_before_or_after(environment, first):
    run(script(PRELUDE, first, "work(); import ssl; ssl.create_default_context()"), environment)


def test_closed_standard_streams(environment):
    code = """
    os.closerange(0, 3)
    work()
    os._exit(4)
    """
    run(script(PRELUDE, code), environment, status=4)


def test_importing_starts_nothing_and_calls_neither_compile_nor_allocate_in_julia(environment):
    code = """
    import ctypes
    assert not hasattr(ctypes.CDLL(None), "jl_is_initialized")
    assert not {"torch", "juliacall", "juliapkg"} & set(sys.modules)

    session = bl._runtime.current_session()
    bl._runtime.start()
    session.library.jl_cumulative_compile_timing_enable()
    compile_time = session.library.jl_cumulative_compile_time_ns
    compile_time.restype = ctypes.c_uint64

    def allocated():
        total = ctypes.c_int64()
        session.library.jl_gc_get_total_bytes(ctypes.byref(total))
        return total.value

    called_below = ("matmul", "copy", "tensordot", "einsum", "product_svd_trunc")

    def use_everything():
        for dtype in "fdFD":
            blocks = [(block + block.T).astype(dtype) for block in BLOCKS[:5]]
            for name in bl.__all__:
                if name.startswith("batched_") and name[8:] not in called_below:
                    rule = {"maxrank": 9} if "trunc" in name else {}
                    solves = name == "batched_solve"
                    getattr(bl, name)(*[blocks] * (1 + solves), threads=2, **rule)
                    bl.plan(name, ([(3, 3)],) * 2 if solves else [(3, 3)], dtype)
            for driver in ("gesvdj", "gesvd", "gesdd", "gesvdx"):
                bl.batched_svd_trunc(blocks, maxrank=9, driver=driver)
            bl.batched_svd_compact(np.ones((3, 2, 2), dtype))
            bl.batched_matmul(blocks, blocks, threads=2)
            bl.batched_product_svd_trunc([[np.ones((260, 260), dtype), blocks[0]]] * 4, maxrank=2)
            bl.batched_matmul(*bl.batched_qr_compact(bl.pack(blocks)))
            tensor = {(0, 0, 0): np.ones((2, 3, 4), dtype)}
            bl.batched_tensordot(tensor, tensor, (1, 1))
            bl.batched_einsum("abc,dbc,def->aef", tensor, tensor, tensor, threads=2)
            bl.Contraction("abc,dbc,def->aef", tensor, tensor, tensor, constants=(0, 1))(tensor)
            bl.batched_svd_trunc(bl.BlockTensor(tensor), axes=([1], [0, 2]), maxrank=2)
        bl.truncation_ranks(EXPECTED, maxrank=9)

    work()
    use_everything()
    assert compile_time() == 0
    before = allocated()
    use_everything()
    assert allocated() == before
    state = session.library.jl_gc_unsafe_enter()
    session.library.jl_alloc_string(ctypes.c_size_t(10_000))
    session.library.jl_gc_unsafe_leave(state)
    assert allocated() > before
    if session.route != "bundled":
        session.evaluate("string((x -> 2x)(1))")
        assert compile_time() > 0
    """
    run(script(PRELUDE, code), environment)
