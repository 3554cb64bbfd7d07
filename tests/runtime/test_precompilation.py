"""The one-time compilation, with the real runtime code and a tiny stand-in for the core."""

import ctypes
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from batched_linalg._runtime import one_time, precompile
from guest import finish, launched, run, script, wait_until

pytestmark = pytest.mark.slow

START = script("from batched_linalg._runtime import start; assert start() == 42")
NOTICE = "compiling the Julia core for this CPU"


def caches(tmp_path):
    return list(tmp_path.glob("depot/compiled/*/BatchedLinalg/*.ji"))


def test_many_first_calls_at_once_compile_once(install_tiny, tmp_path):
    variables = install_tiny()
    with ExitStack() as stack:
        ranks = [stack.enter_context(launched(START, variables)) for _ in range(4)]
        results = list(map(finish, ranks))
    assert sum(NOTICE in result.stderr for result in results) == 1
    assert all(result.stdout == "" for result in results)
    assert len(caches(tmp_path)) == 1


def test_each_version_is_compiled_once_wherever_and_however_often_it_is_installed(install_tiny):
    first, second = install_tiny("first"), install_tiny('odd "$name" é')
    with open(second["PYTHONPATH"] / "batched_linalg/julia/src/BatchedLinalg.jl", "a") as source:
        source.write("# another version\n")
    assert all(NOTICE in run(START, variables).stderr for variables in (first, second))
    shutil.rmtree(first["PYTHONPATH"])
    elsewhere = install_tiny("third")
    for path in elsewhere["PYTHONPATH"].rglob("*"):
        path.touch()
    assert run(START, elsewhere).stderr == ""


def test_a_long_step_shows_its_progress(monkeypatch, capsys, tmp_path):
    def progress(output):
        if output.count(b"\n") > len(seen):
            seen.append(output)
            (tmp_path / str(len(seen))).touch()
        return precompile._progress(output)

    seen, wait = [], "until [ -e $0/{} ]; do sleep 0.01; done".format
    steps = f"echo; {wait(1)}; echo sources read; {wait(2)}; echo LLVM module; {wait(3)}"
    monkeypatch.setattr(one_time, "PROGRESS_SECONDS", 0.01)
    assert one_time.run(["sh", "-c", steps, tmp_path], None, progress) is None
    shown = capsys.readouterr().err
    assert re.search(r"(?s)\d s: step 1 of 3, reading.*2 of 3, inferring.*3 of 3, generat", shown)


def test_a_set_up_that_is_interrupted_and_then_killed(install_tiny, tmp_path):
    variables = install_tiny()
    for stop in (signal.SIGINT, signal.SIGKILL):
        stalled = tmp_path / stop.name
        catch = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        stalling = {**variables, "STALL_AND_WRITE_PID_TO": stalled}
        with launched(script(catch, START[1]), stalling) as process:
            wait_until(stalled.is_symlink)
            compilers = os.getpgid(int(os.readlink(stalled)))
            try:
                process.send_signal(stop)
                finish(process, status=-stop)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(compilers, signal.SIGKILL)
        # Julia's own lock goes stale after some seconds. Spare the wait.
        for pid_file in tmp_path.glob("depot/**/*.pidfile"):
            os.utime(pid_file, (1, 1))
    assert caches(tmp_path) == []
    assert NOTICE in run(START, variables).stderr


def test_a_failure_to_compile_is_reported_and_the_next_call_works(install_tiny):
    code = """
    from batched_linalg import SetupError, _runtime
    from batched_linalg._runtime import sources
    from concurrent.futures import ThreadPoolExecutor

    source = sources.directory() / "src/BatchedLinalg.jl"
    good = source.read_text()
    source.write_text('error("out of order")')
    try:
        _runtime.start()
    except SetupError as error:
        print(error)
    source.write_text(good)
    assert ThreadPoolExecutor().submit(_runtime.start).result() == 42
    """
    message = run(script(code), install_tiny()).stdout
    assert "out of order" in message and "python -m batched_linalg setup" in message


def obey_permissions():
    """Root does so only without CAP_DAC_OVERRIDE."""
    if os.getuid() == 0 and sys.platform == "linux":
        drop_from_bounding_set, dac_override = 24, 1
        ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0)


def test_a_read_only_installation_and_depot(install_tiny, tmp_path):
    variables, depot = {**install_tiny(), "HOME": tmp_path / "site"}, tmp_path / "depot"
    depot.mkdir()
    subprocess.run(["chmod", "-R", "a-w", tmp_path / "site", depot], check=True)
    try:
        if subprocess.run(["touch", depot / "file"], preexec_fn=obey_permissions).returncode == 0:
            pytest.skip("this user can write anywhere")
        refused = run(START, variables, status=1, preexec_fn=obey_permissions)
        assert "SetupError" in refused.stderr and "export JULIA_DEPOT_PATH" in refused.stderr
        depot.chmod(0o755)
        assert NOTICE in run(START, variables, preexec_fn=obey_permissions).stderr
        subprocess.run(["chmod", "-R", "a-w", depot], check=True)
        assert run(START, variables, preexec_fn=obey_permissions).stderr == ""
    finally:
        subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
def test_a_cache_written_on_another_cpu_is_neither_run_nor_replaced(install_tiny, tmp_path):
    variables = install_tiny()
    on_an_older_cpu = script(
        """
        from batched_linalg._runtime import embedding, start
        embedding.OPTIONS += (b"--cpu-target=generic",)
        assert start() == 42
        """
    )
    assert NOTICE in run(START, variables).stderr
    assert NOTICE in run(on_an_older_cpu, variables).stderr
    assert len(caches(tmp_path)) == 2
    assert run(START, variables).stderr == ""
