"""The wheel's own core, under `make test-wheel`, and how a route is chosen where there is one."""

import importlib.metadata
import re
import subprocess

import pytest
from batched_linalg._runtime import bundled
from guest import PRELUDE, run, script

ROUTE = "work(); print(bl._runtime.current_session().route)"
UNFORCED = {"BATCHED_LINALG_RUNTIME": None, "BATCHED_LINALG_JULIA": None}


@pytest.fixture
def wheel(environment):
    if environment["BATCHED_LINALG_RUNTIME"] != "bundled":
        pytest.skip("needs the wheel: make test-wheel")
    return {**environment, **UNFORCED}


def test_a_first_result_needs_no_program_no_file_and_little_memory(wheel, tmp_path):
    code = """
    import sys
    sys.addaudithook(lambda event, _: event.startswith(("subprocess.", "socket.")) and 1 / 0)
    sys.modules["juliacall"] = sys.modules["juliapkg"] = None
    import numpy as np, batched_linalg as bl
    del sys.modules["juliacall"]
    assert bl.batched_svd_vals([-2 * np.eye(1)]) == [2]
    print(open("/proc/self/status").read())
    """
    bare = dict.fromkeys(["XDG_DATA_HOME", "JULIA_DEPOT_PATH"]) | {"HOME": tmp_path, "PATH": ""}
    result = run(script(code), wheel | bare, cwd=tmp_path)
    assert int(re.search(r"VmHWM:\s*(\d+) kB", result.stdout)[1]) < 120_000
    assert result.stderr == "" and list(tmp_path.iterdir()) == []


def test_julias_variables_do_not_reach_it(wheel, tmp_path):
    for name in ("libjulia.so.1.12", "libjulia-internal.so.1.12", "libblastrampoline.so.5"):
        (tmp_path / name).write_text("another Julia's")
    variables = dict.fromkeys(["JULIA_BINDIR", "JULIA_PROJECT", "LD_LIBRARY_PATH"], tmp_path)
    variables |= {"JULIA_NUM_THREADS": "auto", "JULIA_CPU_TARGET": "generic"}
    result = run(script(PRELUDE, ROUTE), wheel | variables)
    assert (result.stdout, result.stderr) == ("bundled\n", "")


def test_the_start_imports_neither_adapters_nor_installers(wheel):
    code = """
    import sys
    work()
    spared = ["interop.yastn", "_runtime.install", "_runtime.precompile"]
    assert not any(f"batched_linalg.{name}" in sys.modules for name in spared)
    assert "yastn" in dir(bl.interop) and callable(bl.interop.yastn.backend)
    assert not hasattr(bl.interop, "itensor")
    """
    run(script(PRELUDE, code), wheel)


def test_the_core_for_avx2(wheel):
    code = """
    from batched_linalg._doctor import self_check
    bl._runtime.bundled.cpu_level = lambda: 3
    work()
    assert bl._call.protocol.core().register_bytes == 32
    assert list(self_check.faults(np.asarray, np.asarray)) == []
    """
    run(script(PRELUDE, code), wheel)


@pytest.mark.parametrize("first", ["", "work()"])
def test_jax_is_imported_before_or_after(wheel, first):
    pytest.importorskip("jax")
    code = """
    import jax, batched_linalg.jax as bj
    jax.config.update("jax_enable_x64", True)
    verify([jax.numpy.linalg.svd(block, compute_uv=False) for block in BLOCKS])
    verify(jax.jit(bj.batched_svd_vals)(BLOCKS))
    """
    assert run(script(PRELUDE, first, code, ROUTE), wheel).stdout == "bundled\n"


def test_its_libraries_have_names_of_their_own_and_licences(wheel):
    files = importlib.metadata.files("batched-linalg")
    (notice,) = (file.locate() for file in files if file.name == "NOTICE")
    patterns = re.findall(r"(?m)(?:^|, )(\S+\*(?:\.so)?)", notice.read_text())
    for folder in re.findall(r"(?<=\s)[\w-]+/", notice.read_text().split("\nFile")[1]):
        assert list((notice.parent / folder).iterdir())
    for library in bundled.FOLDER.rglob("lib*"):
        assert any(map(library.match, patterns)), library
        listing = subprocess.check_output(["readelf", "--dynamic", library], text=True)
        assert re.search(r"soname: \[(libjulia|libblastrampoline|.*-batched-linalg)", listing)


@pytest.fixture
def with_a_broken_core(stand_in_juliacall, tmp_path):
    """Runs code in a source install that seems to have a bundled core for AVX2."""
    (tmp_path / bundled.core_name(3)).touch()
    (tmp_path / "julia").symlink_to(stand_in_juliacall["BATCHED_LINALG_JULIA"])
    variables = {**stand_in_juliacall, **UNFORCED, "PATH": tmp_path}
    variables["PYTHON_JULIAPKG_PROJECT"] = tmp_path
    seem = f"""
    import pathlib
    bl._runtime.bundled.FOLDER = pathlib.Path({str(tmp_path)!r})
    bl._runtime.bundled.cpu_level = lambda: level
    """
    return lambda code: run(script(PRELUDE, seem, code, ROUTE), variables).stdout


def test_an_older_cpu_takes_the_next_route(with_a_broken_core):
    code = """
    level = 4
    np.testing.assert_raises_regex(bl.SetupError, "bundled core cannot be loaded", work)
    level, os.environ["BATCHED_LINALG_RUNTIME"] = 0, "bundled"
    np.testing.assert_raises_regex(bl.SetupError, "needs a CPU with AVX2", work)
    del os.environ["BATCHED_LINALG_RUNTIME"]
    """
    assert with_a_broken_core(code) == "libjulia\n"


@pytest.mark.parametrize(
    ("choice", "route"),
    [
        ("import juliacall", "juliacall"),
        ("os.environ['BATCHED_LINALG_JULIA'] = 'julia'", "libjulia"),
    ],
)
def test_the_users_own_julia_comes_first(with_a_broken_core, choice, route):
    assert with_a_broken_core(f"level = 4; {choice}") == f"{route}\n"
