"""Sharing one Julia with the user's own Julia code."""

import pytest
from guest import PRELUDE, run, script

ROUTE = "print(bl._runtime.current_session().route)"


def test_an_imported_juliacall_is_joined_and_its_collector_keeps_working(juliacall):
    code = """
    from juliacall import Main
    work()
    Main.seval("using BatchedLinalg; @assert batched_svd_vals([fill(-2.0, 1, 1)]) == [[2.0]]")
    Main.seval("pauses = Base.gc_num().pause; GC.gc()")
    Main.seval("@assert Base.gc_num().pause > pauses")

    done = threading.Event()
    def keep_working():
        for _ in range(20):
            work()
        done.set()
    threading.Thread(target=keep_working).start()
    while not done.wait(0.001):
        Main.seval("GC.gc(false)")
    """
    result = run(script(PRELUDE, code, ROUTE), {**juliacall, "BATCHED_LINALG_RUNTIME": None})
    assert result.stdout == "juliacall\n"


def test_a_new_thread_calls_when_a_collection_is_due(juliacall):
    code = """
    from juliacall import Main
    work()
    library = bl._runtime.current_session().library
    library.jl_gc_enable(0)
    Main.seval("for _ in 1:400; Vector{UInt8}(undef, 1_000_000); end")
    library.jl_gc_enable(1)
    on_threads(work, 3)
    """
    run(script(PRELUDE, code), juliacall)


def test_juliacall_after_our_own_start_is_refused_with_the_cure(own):
    code = """
    import importlib.util
    work()
    assert importlib.util.find_spec("juliacall")
    try:
        import juliacall
    except ImportError as error:
        print(error)
    work()
    """
    assert "Import juliacall before the first call" in run(script(PRELUDE, code), own).stdout


def test_only_the_main_thread_imports_juliacall(stand_in_juliacall):
    code = """
    on_threads(lambda: np.testing.assert_raises_regex(bl.SetupError, "main thread", work))
    work()
    """
    assert run(script(PRELUDE, code, ROUTE), stand_in_juliacall).stdout == "juliacall\n"


@pytest.mark.parametrize(
    ("manifest", "first_call", "expected"),
    [
        ("[[deps.PythonCall]]", "work()", "juliacall"),
        ("[[deps.PythonCall]]", "on_threads(work)", "libjulia"),
        ("", "work()", "libjulia"),
    ],
)
def test_a_resolved_project_is_ready_only_with_pythoncall_in_it(
    stand_in_juliacall, tmp_path, manifest, first_call, expected
):
    (tmp_path / "Manifest.toml").write_text(manifest)
    variables = {
        **stand_in_juliacall,
        "BATCHED_LINALG_RUNTIME": None,
        "PYTHON_JULIACALL_PROJECT": None,
        "PYTHON_JULIAPKG_OFFLINE": "yes",
        "PYTHON_JULIAPKG_PROJECT": tmp_path,
        "PYTHON_JULIAPKG_EXE": stand_in_juliacall["BATCHED_LINALG_JULIA"],
    }
    result = run(
        script(PRELUDE, "import juliapkg; juliapkg.resolve()", first_call, ROUTE), variables
    )
    assert "batched_linalg/juliapkg.json" in result.stdout
    assert result.stdout.splitlines()[-1] == expected


def test_jax_calls_from_its_own_threads_while_julia_collects(juliacall):
    pytest.importorskip("jax")
    code = """
    from juliacall import Main
    import batched_linalg.jax as bj, jax
    jax.config.update("jax_enable_x64", True)
    values = jax.jit(lambda blocks: bj.batched_svd_compact(blocks, on_error="raise").S)
    pending = [values(BLOCKS) for _ in range(10)]
    Main.seval("GC.gc(false)")
    for spectra in pending:
        verify(spectra)
    with np.testing.assert_raises_regex(Exception, "block 0"):
        jax.block_until_ready(values([np.nan * block for block in BLOCKS]))
    verify(values(BLOCKS))
    """
    assert run(script(PRELUDE, code, ROUTE), juliacall).stdout == "juliacall\n"
