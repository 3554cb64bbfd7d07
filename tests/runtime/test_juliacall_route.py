"""Sharing one Julia with the user's own Julia code."""

import re
import sys
from types import SimpleNamespace

import batched_linalg as bl
import numpy as np
import pytest
from guest import PRELUDE, REPOSITORY, run, script

pytestmark = pytest.mark.slow

ROUTE = "print(bl._runtime.current_session().route)"


@pytest.mark.parametrize("imports", ["juliacall, batched_linalg", "batched_linalg, juliacall"])
def test_an_imported_juliacall_is_joined_and_finds_the_package_before_any_call(juliacall, imports):
    code = """
    from juliacall import Main
    Main.seval("using BatchedLinalg; @assert batched_svd_vals([fill(-2.0, 1, 1)]) == [[2.0]]")
    work()
    """
    variables = {**juliacall, "BATCHED_LINALG_RUNTIME": None}
    assert run(script(f"import {imports}", PRELUDE, code, ROUTE), variables).stdout == "juliacall\n"


def test_juliacall_after_our_own_start_is_refused_with_the_cure(environment):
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
    assert (
        "Import juliacall before the first call" in run(script(PRELUDE, code), environment).stdout
    )


def test_only_the_main_thread_imports_juliacall(stand_in_juliacall):
    code = """
    on_threads(lambda: np.testing.assert_raises_regex(bl.SetupError, "main thread", work))
    work()
    """
    assert run(script(PRELUDE, code, ROUTE), stand_in_juliacall).stdout == "juliacall\n"


@pytest.mark.parametrize("manifest", ["[[deps.PythonCall]]", ""])
def test_a_ready_juliacall_is_not_started_unasked(stand_in_juliacall, tmp_path, manifest):
    (tmp_path / "Manifest.toml").write_text(manifest)
    variables = {
        **stand_in_juliacall,
        "BATCHED_LINALG_RUNTIME": None,
        "PYTHON_JULIAPKG_OFFLINE": "yes",
        "PYTHON_JULIAPKG_PROJECT": tmp_path,
        "PYTHON_JULIAPKG_EXE": stand_in_juliacall["BATCHED_LINALG_JULIA"],
    }
    code = """
    import juliapkg; juliapkg.resolve()
    from batched_linalg._runtime import through_juliacall
    print(through_juliacall.ready_executable() is not None)
    work()
    """
    result = run(script(PRELUDE, code, ROUTE), variables)
    assert "batched_linalg/juliapkg.json" in result.stdout
    assert result.stdout.splitlines()[-2:] == [str(bool(manifest)), "libjulia"]


def test_without_juliacall_the_advice_is_to_install_it(environment):
    code = """
    import os, runpy, sys, numpy as np
    sys.modules["juliacall"] = sys.modules["juliapkg"] = None
    import batched_linalg as bl
    os.environ["BATCHED_LINALG_RUNTIME"] = "juliacall"
    advice = "Run `pip install juliacall`"
    np.testing.assert_raises_regex(bl.SetupError, advice, bl.batched_svd_vals, [np.eye(1)])
    sys.argv[1:] = ["setup", "--juliacall"]
    runpy.run_module("batched_linalg", run_name="__main__")
    """
    (message,) = run(script(code), environment, status=1).stderr.splitlines()
    assert "Run `pip install juliacall`" in message and "Install Julia" not in message


def test_the_page_on_juliacall_runs(real_juliacall):
    page = (REPOSITORY / "docs/juliacall.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(examples) == 3
    run(script(*examples), {**real_juliacall, "BATCHED_LINALG_RUNTIME": None})


def test_julias_containers_and_matrices_are_blocks(real_juliacall):
    code = """
    from juliacall import Main
    Main.seval("using LinearAlgebra, Random; Random.seed!(1)")
    entries = Main.seval("A -> (size(A)..., Tuple(ComplexF64.(vec(permutedims(A)))))")

    def copied(matrix):  # entry by entry, without juliacall's conversion of arrays
        *shape, numbers = entries(matrix)
        return np.reshape(numbers, shape)

    def check(blocks, matrices, dtype):
        U, S, Vh = bl.batched_svd_compact(blocks)
        assert len(U) == len(matrices)
        for key in matrices if isinstance(matrices, dict) else range(len(matrices)):
            assert U[key].dtype == dtype
            np.testing.assert_allclose(U[key] * S[key] @ Vh[key], copied(matrices[key]), 0, 1e-5)

    for dtype, source in [
        ("d", "[rand(3, 2), rand(2, 4), zeros(0, 3)]"),
        ("f", "[rand(Float32, 3, 2)]"),
        ("F", "[rand(ComplexF32, 3, 2)', transpose(rand(ComplexF32, 3, 2))]"),
        ("D", "Any[rand(3, 2)', rand(1:5, 2, 2), Hermitian(rand(ComplexF64, 3, 3))]"),
        ("d", "[view(rand(5, 5), 1:2:5, 4:-1:2), view(rand(5, 5), [1, 3], :), Diagonal(rand(3))]"),
        ("d", "view([rand(2, 2) for _ in 1:4], 2:3)"),
        ("d", "eachslice(rand(2, 3, 4); dims=3)"),
        ("d", "(a=rand(2, 3), b=rand(1, 1))"),
        ("d", "Matrix{Float64}[]"),
    ]:
        blocks = Main.seval(source)
        check(blocks, list(blocks), dtype)
    for source in ("Dict(:a => rand(2, 3), :b => rand(3, 3)')", "Dict((0, 1) => rand(2, 3))"):
        blocks = Main.seval(source)
        check(blocks, dict(blocks), "d")
    stack = Main.seval("rand(2, 3, 4)")
    check(stack, list(Main.eachslice(stack, dims=1)), "d")

    A, B = Main.seval("[rand(3, 2), rand(2, 4)], [rand(1, 2)', rand(4, 4)]")
    for product, a, b in zip(bl.batched_matmul(A, B), A, B, strict=True):
        np.testing.assert_allclose(product, copied(a) @ copied(b))
    np.testing.assert_array_equal(bl.pack(A)[1], copied(A[1]))
    T = Main.seval("Dict((0, 0) => rand(2, 2))")
    square = bl.batched_tensordot(T, T, 1)[0, 0]
    np.testing.assert_allclose(square, copied(T[0, 0]) @ copied(T[0, 0]))
    assert bl.truncation_ranks(Main.seval("[[3.0, 1.0], [2.0]]"), maxrank=2).ranks == [1, 1]
    packed = bl.Packed(Main.seval("[3.0, -4.0]"), [(1, 1), (1, 1)])
    assert bl.batched_svd_vals(packed).data.tolist() == [3, 4]
    with np.testing.assert_raises_regex(TypeError, "block 1 has dtype object; convert it"):
        bl.batched_svd_vals(Main.seval("Any[rand(2, 2), rand(BigFloat, 2, 2)]"))

    # The copies that a conversion makes are Julia's, and must outlast its collections.
    adjoints, done = Main.seval("[rand(ComplexF64, 150, 150)' for _ in 1:10]"), []
    expected = [np.linalg.svd(Main.parent(A), compute_uv=False) for A in adjoints]
    overwrite = Main.seval("() -> (GC.gc(false); [fill(NaN, 150, 300) for _ in 1:20])")
    def factor():
        np.testing.assert_allclose(bl.batched_svd_vals(adjoints), expected, 0, 1e-11)
        done.append(True)
    threading.Thread(target=factor).start()
    while not done:
        overwrite()
        time.sleep(0.002)
    """
    run(script(PRELUDE, code), real_juliacall)


def test_a_julia_vector_of_matrices_is_a_list(monkeypatch):
    """On as much of juliacall as that takes, for where there is no real one."""

    class ArrayValue:
        def __init__(self, entries):
            self.entries, self.shape = entries, entries.shape

        def __array__(self, dtype=None, copy=None):
            return self.entries

    class VectorValue(ArrayValue):
        def __iter__(self):
            return map(ArrayValue, self.entries)

    base = {"eltype": lambda vector: vector.entries.dtype, "<:": np.issubdtype, "Number": np.number}
    module = SimpleNamespace(
        ArrayValue=ArrayValue, VectorValue=VectorValue, Base=SimpleNamespace(**base)
    )
    bl.batched_svd_vals(np.eye(1))
    monkeypatch.setitem(sys.modules, "juliacall", module)
    matrices = VectorValue(np.array([-3 * np.eye(1), 2 * np.eye(2)], object))
    assert [values.tolist() for values in bl.batched_svd_vals(matrices)] == [[3], [2, 2]]
    assert bl.Packed(VectorValue(np.ones(4)), [(2, 2)]).data.shape == (4,)
