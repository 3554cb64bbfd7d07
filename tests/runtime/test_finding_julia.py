"""Finding and installing Julia, with mock installations and installers. No host is contacted."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from batched_linalg import SetupError
from batched_linalg._runtime import install, locate, shared_libraries, through_juliacall
from guest import run, script


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH={os.defpath}\n{body}\n")
    path.chmod(0o755)
    return path


def mock_julia(prefix, version):
    (prefix / "lib/julia").mkdir(parents=True)
    (prefix / f"lib/libjulia.so.{version}").touch()
    (prefix / "lib/libjulia.so").symlink_to(f"libjulia.so.{version}")
    return write_program(prefix / "bin/julia", "exit 1")


@pytest.fixture
def bare_machine(direct, tmp_path, monkeypatch):
    """The only directory on PATH, which is empty."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("PYTHONPATH", direct["PYTHONPATH"])
    monkeypatch.setenv("PYTHON_JULIAPKG_OFFLINE", "yes")
    monkeypatch.setenv("PYTHON_JULIAPKG_PROJECT", str(tmp_path / "project"))
    # juliapkg reads its settings only once.
    monkeypatch.setitem(importlib.import_module("juliapkg.state").STATE, "offline", True)
    for name in ("JULIA", "RUNTIME"):
        monkeypatch.delenv(f"BATCHED_LINALG_{name}", raising=False)
    for name in ("JULIACALL_PROJECT", "JULIACALL_EXE", "JULIAPKG_EXE"):
        monkeypatch.delenv(f"PYTHON_{name}", raising=False)
    return tmp_path / "bin"


def mock_client(path, julia, then=""):
    """A conda client that logs its arguments and "installs" a link to `julia`."""
    body = f"""echo "$@" >> '{path}.log'
    while [ "$1" != --prefix ]; do shift; done
    mkdir "$2" "$2/bin" && ln -s '{julia}' "$2/bin/julia" || exit 9
    {then}"""
    return write_program(path, body).with_suffix(".log")


def test_the_variable_comes_before_path(bare_machine, tmp_path, monkeypatch):
    on_path, named = mock_julia(tmp_path, "1.11.2"), mock_julia(tmp_path / "other", "1.10.0")
    assert locate.find_julia().executable == on_path
    monkeypatch.setenv("BATCHED_LINALG_JULIA", str(named))
    assert locate.find_julia() == locate.Julia(
        named, tmp_path / "other/lib/libjulia.so", (1, 10, 0)
    )


def test_an_old_julia_is_passed_over_on_path_and_refused_by_name(
    bare_machine, tmp_path, monkeypatch
):
    old = mock_julia(tmp_path, "1.9.4")
    assert locate.find_julia() is None
    for named, cause in [
        (old, "Julia 1.9.4"),
        ("absent", "no Julia"),
        (sys.executable, "no Julia"),
    ]:
        monkeypatch.setenv("BATCHED_LINALG_JULIA", str(named))
        with pytest.raises(SetupError, match=f"names {cause}. Install Julia 1.10"):
            locate.find_julia()


def test_a_launcher_is_asked_for_its_julia(bare_machine, direct):
    real = locate.inspect(direct["BATCHED_LINALG_JULIA"])
    write_program(bare_machine / "julia", f"echo greetings; exec '{real.executable}' \"$@\"")
    found = locate.find_julia()
    assert (found.executable, found.version) == (real.executable, real.version)
    assert found.library.samefile(real.library)


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_racing_installers_install_once(bare_machine, tmp_path, client, capsys):
    julia = mock_julia(tmp_path / "package", "1.12.0")
    log = mock_client(bare_machine / client, julia, then="sleep 0.2")
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: install.julia().executable, range(4)))
    assert found == [julia] * 4
    (call,) = log.read_text().splitlines()
    assert "--override-channels --channel conda-forge julia>=1.10" in call
    assert f"installing Julia from conda-forge in {tmp_path}/data" in capsys.readouterr().err


def test_an_installation_killed_half_way_is_not_used_but_redone(bare_machine, tmp_path):
    julia = mock_julia(tmp_path / "package", "1.12.0")
    mock_client(bare_machine / "conda", julia, then="echo disk full; kill -9 $$")
    with pytest.raises(SetupError, match=r"(?s)disk full.*BATCHED_LINALG_JULIA"):
        install.julia()
    assert locate.find_julia() is None
    mock_client(bare_machine / "conda", julia)
    assert install.julia() == locate.find_julia() == locate.inspect(str(julia))


@pytest.fixture
def mock_download(bare_machine, monkeypatch):
    """Takes the place of juliapkg's download, and lists the folders that it has filled."""

    def download(compat, prefix, install):
        version = importlib.import_module("juliapkg.compat").Version
        assert install and version(1, 10, 0) in compat and version(1, 9, 4) not in compat
        folders.append(prefix)
        return str(mock_julia(Path(prefix), "1.12.0")), None

    folders = []
    monkeypatch.setattr(importlib.import_module("juliapkg.find_julia"), "find_julia", download)
    return folders


@pytest.mark.parametrize("client", [None, "conda"])
def test_without_a_julia_from_conda_forge_the_official_one_is_started_directly(
    bare_machine, tmp_path, mock_download, client
):
    if client:
        mock_client(bare_machine / client, "unused", then="echo nothing provides julia; exit 1")
    assert install.julia() == install.julia() == locate.find_julia() is not None
    assert len(mock_download) == 1
    assert through_juliacall.ready_executable() is None


def test_a_julia_that_juliapkg_installed_is_found_without_juliapkgs_consent(bare_machine, tmp_path):
    julia = mock_julia(tmp_path / "project/pyjuliapkg/install", "1.11.0")
    assert through_juliacall.ready_executable() is None
    assert locate.find_julia().executable == julia


def test_no_room_for_an_installation(bare_machine, tmp_path):
    mock_client(bare_machine / "conda", "unused")
    (tmp_path / "data").touch()
    with pytest.raises(SetupError, match="Set XDG_DATA_HOME"):
        install.julia()


def test_setup_installs_and_prints_only_the_path(bare_machine, direct):
    julia = direct["BATCHED_LINALG_JULIA"]
    mock_client(bare_machine / "micromamba", julia, then="echo noise")
    result = run(["-m", "batched_linalg", "setup"], {})
    assert result.stdout == f"{julia}\n"
    assert "installing Julia" in result.stderr


def test_no_julia_and_no_way_to_get_one(bare_machine, tmp_path):
    result = run(["-m", "batched_linalg", "setup"], {}, status=1)
    assert result.stdout == "" and "Traceback" not in result.stderr
    assert "conda install -c conda-forge julia" in result.stderr
    report = run(["-m", "batched_linalg", "doctor"], {"PYTHONPATH": hide_torch(tmp_path)}, status=1)
    assert "PROBLEM: none of version 1.10 or later. Run `python -m batched_linalg" in report.stdout
    assert "PROBLEM: it cannot be imported (broken)" in report.stdout
    assert not (tmp_path / "project").exists()


def hide_torch(directory):
    (directory / "torch.py").write_text("raise OSError('broken')")
    return os.pathsep.join([str(directory), os.environ["PYTHONPATH"]])


def test_setup_of_juliacall_offline_says_what_is_missing(bare_machine, direct):
    variables = {"PYTHON_JULIAPKG_EXE": direct["BATCHED_LINALG_JULIA"]}
    result = run(["-m", "batched_linalg", "setup", "--juliacall"], variables, status=1)
    assert result.stdout == "" and "unset PYTHON_JULIAPKG_OFFLINE" in result.stderr


def test_bad_settings_are_errors_and_the_next_call_works(bare_machine, direct, tmp_path):
    code = f"""
    import os, numpy as np, batched_linalg as bl
    for variable, value, message in [
        ("RUNTIME", "julia", "Set it to juliacall or libjulia"),
        ("RUNTIME", "bundled", "has no bundled core"),
        ("RUNTIME", "libjulia", "No Julia was found"),
        ("JULIA", {str(mock_julia(tmp_path / "empty", "1.12.0"))!r}, "Julia cannot be loaded"),
    ]:
        os.environ["BATCHED_LINALG_" + variable] = value
        np.testing.assert_raises_regex(bl.SetupError, message, bl.batched_svd_vals, [np.eye(1)])
    os.environ["BATCHED_LINALG_JULIA"] = {direct["BATCHED_LINALG_JULIA"]!r}
    assert bl.batched_svd_vals([-2 * np.eye(1)]) == [2]
    """
    run(script(code), {})


def library_that_names(version, path):
    script = path.with_name("versions")
    script.write_text(f"{version} {{}};")
    command = ["cc", "-shared", "-xc", "/dev/null", f"-Wl,--version-script={script}", "-o", path]
    subprocess.run(command, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="concerns libstdc++")
@pytest.mark.parametrize("name", ["libjulia-internal.so", "libjulia-codegen.so", "libLLVM.so.18jl"])
@pytest.mark.parametrize("version", ["GLIBCXX_3.4.100", "CXXABI_1.3.100"])
def test_a_julia_that_needs_a_newer_libstdcxx_than_the_loaded_one(tmp_path, name, version):
    julia = locate.inspect(str(mock_julia(tmp_path, "1.12.0")))
    library_that_names("GLIBCXX_3.4.9", tmp_path / "lib/julia" / name)
    shared_libraries.check(julia)
    library_that_names(version, tmp_path / "lib/julia" / name)
    with pytest.raises(SetupError, match=f"needs {version}, .*export LD_PRELOAD="):
        shared_libraries.check(julia)


@pytest.mark.skipif(sys.platform != "linux", reason="concerns libstdc++")
def test_juliacall_is_not_imported_with_too_old_a_libstdcxx(stand_in_juliacall, tmp_path):
    julia = mock_julia(tmp_path, "1.12.0")
    library_that_names("GLIBCXX_3.4.100", tmp_path / "lib/julia/libjulia-codegen.so")
    variables = {**stand_in_juliacall, "PYTHON_JULIACALL_EXE": julia}
    result = run(["-m", "batched_linalg", "setup"], variables, status=1)
    assert "needs GLIBCXX_3.4.100" in result.stderr and "Traceback" not in result.stderr


def test_on_windows_the_import_works_and_the_first_call_says_what_to_do(environment):
    code = """
    import ctypes, os, pathlib, random, shutil, subprocess, sys, threading
    import numpy as np, numpy.testing

    def only_on_posix(name):
        raise TypeError("LoadLibrary() argument 1 must be str, not None")

    ctypes.CDLL = ctypes.PyDLL = only_on_posix
    del os.uname, os.register_at_fork, os.killpg, os.RTLD_NOLOAD
    sys.modules["resource"] = sys.modules["fcntl"] = None
    windows = type(os)("os")
    vars(windows).update(vars(os), name="nt")
    sys.modules["os"], sys.platform = windows, "win32"

    import batched_linalg as bl
    np.testing.assert_raises_regex(bl.SetupError, "win32.*WSL", bl.batched_svd_vals, [np.eye(1)])
    """
    run(script(code), environment)
