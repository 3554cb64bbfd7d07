"""The example programs, from their command lines, against exact and published values."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
# Written by `ipeps_heisenberg.py --chi 6 --steps 2`. It must never be regenerated.
VERSION_1 = ROOT / "tests/stored/checkpoint_version_1.json"


def onsager(beta):
    k = 2 * np.sinh(2 * beta) / np.cosh(2 * beta) ** 2
    integral, _ = quad(lambda t: np.log((1 + np.sqrt(1 - (k * np.sin(t)) ** 2)) / 2), 0, np.pi)
    return np.log(2 * np.cosh(2 * beta)) + integral / (2 * np.pi)


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs a program in this process, where Julia has started, and parses all of its stdout."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [program, "--json", *map(str, arguments)])
        importlib.import_module(program).main()
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def ipeps(run):
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    yield lambda *arguments: run("ipeps_heisenberg", "--chi", 6, *arguments)
    torch.set_num_threads(threads)


@pytest.mark.parametrize("beta", [0, 0.1, 0.4, 0.5, 1, 20])
def test_ising_meets_onsager(run, beta):
    result = run("ctmrg_ising", "--beta", beta, "--chi", 15)
    assert result["converged"]
    assert result["log_z"] == pytest.approx(onsager(beta), abs=1e-10)


def test_ising_from_julia():
    julia = os.environ.get("JULIA") or shutil.which("julia")
    if julia is None:
        pytest.skip("no Julia on PATH or in JULIA")
    command = [julia, f"--project={ROOT}", "--startup-file=no", "-O0", EXAMPLES / "ctmrg_ising.jl"]
    output = subprocess.check_output([*command, "--beta", "0.5", "--chi", "16"], text=True)
    assert float(output.removeprefix("log_z")) == pytest.approx(onsager(0.5), abs=1e-10)


@pytest.mark.parametrize(
    ("chi", "multiplet", "kept", "error"),
    [(15, "shrink", 14, -2.87e-4), (15, "grow", 16, -2.39e-4), (32, "shrink", 32, -3.24e-5)],
)
def test_ice_approaches_liebs_entropy(run, chi, multiplet, kept, error):
    result = run("ctmrg_ice", "--chi", chi, "--multiplet", multiplet)
    assert (result["converged"], result["kept"]) == (True, kept)
    assert result["log_z"] - 1.5 * np.log(4 / 3) == pytest.approx(error, rel=2e-3)


def test_ice_does_not_converge_with_a_split_multiplet(run):
    result = run("ctmrg_ice", "--chi", 15, "--multiplet", "split", "--steps", 300)
    assert (result["converged"], result["kept"]) == (False, 15)


def hubbard_by_diagonalization(bonds, sites, U):
    """At half filling. The two spins' hops commute, so each has its own basis of occupied sites."""
    basis = {occupied: i for i, occupied in enumerate(combinations(range(sites), sites // 2))}
    hops = np.zeros((len(basis), len(basis)))
    for (occupied, column), (i, j) in product(basis.items(), bonds):
        if (i in occupied) != (j in occupied):
            sign = (-1) ** sum(i < k < j for k in occupied)
            hops[basis[tuple(sorted({*occupied} ^ {i, j}))], column] = -sign
    doubles, identity = [len({*a} & {*b}) for a, b in product(basis, basis)], np.eye(len(basis))
    return np.linalg.eigvalsh(
        np.kron(hops, identity) + np.kron(identity, hops) + U * np.diag(doubles)
    )[0]


@pytest.mark.parametrize(("length", "width"), [(2, 1), (6, 1), (3, 2), (2, 3)])
def test_dmrg_meets_exact_diagonalization(run, length, width):
    sites = length * width
    bonds = {(i, i + width) for i in range(sites - width)}
    around = ((i, i - i % width + (i + 1) % width) for i in range(sites))
    bonds |= {tuple(sorted(bond)) for bond in around if width > 1}
    result = run("dmrg_hubbard", "--length", length, "--width", width, "--chi", 64, "--sweeps", 30)
    assert result["energy"] == pytest.approx(hubbard_by_diagonalization(bonds, sites, 4), abs=1e-10)


def test_plot(run, tmp_path):
    pytest.importorskip("matplotlib")
    run("ctmrg_ice", "--chi", 8, "--steps", 5, "--plot", tmp_path / "ice.svg")
    assert "corner spectrum" in (tmp_path / "ice.svg").read_text()


@pytest.mark.parametrize(
    "arguments", [("--chi", 0), ("--beta", "nan"), ("--plot", "absent/ising.png")], ids=str
)
def test_bad_options_are_refused_before_the_run(run, capsys, arguments):
    with pytest.raises(SystemExit):
        run("ctmrg_ising", *arguments)
    assert arguments[0] in capsys.readouterr().err.splitlines()[-1]


def test_ipeps_finds_the_published_energy(ipeps):
    assert ipeps("--chi", 8, "--steps", 16)["energy"] == pytest.approx(-0.66023, abs=1e-4)


def test_ipeps_in_jax_goes_on_from_a_checkpoint_of_torch(run, tmp_path):
    pytest.importorskip("jax")
    file = shutil.copy(VERSION_1, tmp_path / "run.json")
    result = run("ipeps_heisenberg_jax", "--chi", 6, "--steps", 20, "--checkpoint", file)
    assert result["energy"] == pytest.approx(-0.66023, abs=1e-4)


def test_a_killed_optimization_resumes_to_the_same_bits(ipeps, tmp_path):
    file = tmp_path / "run.json"
    command = [sys.executable, EXAMPLES / "ipeps_heisenberg.py", "--chi=6", "--checkpoint", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step"))
        process.kill()
    steps = len(json.loads(file.read_text())["state"]["gradient_norms"]) + 2
    resumed = ipeps("--steps", steps, "--checkpoint", file)
    assert resumed["steps"] == steps
    assert resumed == ipeps("--steps", steps)


def test_a_save_that_breaks_off_leaves_the_last_checkpoint(ipeps, tmp_path, monkeypatch):
    def break_off(content, file):
        file.write('{"format": ')
        raise KeyboardInterrupt

    file = shutil.copy(VERSION_1, tmp_path / "run.json")
    monkeypatch.setattr(json, "dump", break_off)
    with pytest.raises(KeyboardInterrupt):
        ipeps("--checkpoint", file)
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == VERSION_1.read_bytes()


def test_a_checkpoint_of_version_1_resumes(ipeps, tmp_path):
    file = shutil.copy(VERSION_1, tmp_path / "run.json")
    saved = json.loads(file.read_text())["state"]
    assert ipeps("--steps", 2, "--checkpoint", file)["energy"] == saved["energy"]
    resumed = ipeps("--steps", 3, "--checkpoint", file)
    assert resumed["energy"] == pytest.approx(ipeps("--steps", 3)["energy"], abs=1e-7)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data.replace(b'"energy": -0.', b'"energy": -1.'), "checksum"),
        (lambda data: b"\x93NUMPY\x01\x00", "not a checkpoint"),
        (lambda data: b'{"version": 1}', "not a checkpoint"),
        (lambda data: b"[1]", "not a checkpoint"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (lambda data: data, "a run with {'chi': 6, 'seed': 0}"),
    ],
)
def test_a_damaged_or_foreign_checkpoint_is_refused_and_kept(ipeps, tmp_path, spoil, message):
    file, content = tmp_path / "run.json", spoil(VERSION_1.read_bytes())
    file.write_bytes(content)
    with pytest.raises(SystemExit) as caught:
        ipeps("--seed", 1, "--checkpoint", file)
    assert str(file) in caught.value.code
    assert message in caught.value.code.replace(str(file), "")
    assert file.read_bytes() == content
