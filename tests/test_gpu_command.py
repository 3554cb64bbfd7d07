"""`python -m benchmarks.gpu` loses nothing in a crash, and `gpu_publish` finds the true model.

CONTRIBUTING.md says how to rehearse both in full, on a simulated device.
"""

import math
import os
import re
import sys

import pytest

from benchmarks import gpu, gpu_costs, gpu_publish, gpu_tables
from benchmarks.gpu_journal import Journal

WORKER = """
import os, pathlib, sys, time
from benchmarks.gpu_journal import Journal
from benchmarks.gpu_parts import work_through
items = {
    "first": lambda: {"number": 1},
    "dies": lambda: os._exit(9),
    "raises": lambda: 1 / 0,
    "second": lambda: {"number": 2},
    "hangs": lambda: (open(sys.argv[1] + "/hanging", "w").close(), time.sleep(600)),
    "last": lambda: {"number": 3},
}
work_through(sys.argv[-1], items, Journal(pathlib.Path(sys.argv[1])), float(sys.argv[-2]))
"""


@pytest.mark.slow
def test_a_crash_or_a_hang_costs_only_its_item(tmp_path, monkeypatch):
    journal, worker = Journal(tmp_path), [sys.executable, "-c", WORKER, str(tmp_path)]
    wait = gpu.subprocess.Popen.wait

    def wait_unless_hanging(process, timeout=None):
        """The time runs out as soon as the item hangs, however slow the machine is."""
        while timeout is not None and process.poll() is None:
            if (tmp_path / "hanging").exists():
                (tmp_path / "hanging").unlink()
                return wait(process, 0)
            gpu.time.sleep(0.01)
        return wait(process)

    monkeypatch.setattr(gpu.subprocess.Popen, "wait", wait_unless_hanging)
    assert gpu.run_part("part", worker, journal, dict(os.environ)) == 1
    assert list(journal.results("part")) == ["first", "second"]
    assert journal.failures() == {
        ("part", "dies"): "its process ended with status 9",
        ("part", "raises"): "ZeroDivisionError: division by zero",
        ("part", "hangs"): "it ran out of time",
    }
    assert "Items are left in part" in gpu_tables.report(journal)

    with (tmp_path / "results.jsonl").open("a") as file:
        file.write('\n["part", "last", "do')  # as the loss of the machine would leave it
    assert gpu.run_part("part", worker, journal, dict(os.environ)) == 0
    assert [result["number"] for result in journal.results("part").values()] == [1, 2, 3]
    assert "Items are left" not in gpu_tables.report(journal)


def made_up_seconds(probe):
    """By a model with other numbers than ours, on 100 processors, and 50 µs for any call."""
    role, count, m, n, function, dtype = probe
    k = min(m, n)
    busy = count * (5000 + k**2 * (40 + 0.5 * (m + n))) / 100
    vendor = k * (20_000 + 70 * math.sqrt(m * n)) + 3 * m * n
    shares = {"float32": 0.5, "complex128": 2.5, "svd_vals": 0.7, "eigh_full": 1.2}
    share = shares.get(dtype) or shares.get(function, 0.2)
    nanoseconds = {
        "overhead": 0,
        "busy": busy,
        "latency": k * (3000 + 80 * (m + n)),
        "vendor": vendor,
        "share": share * busy,
        "vendor_share": share / 2 * vendor,
        "trip": 30_000 + 0.1 * 8 * count * (m * n + k * (m + n)),
    }
    return 1e-9 * (50_000 + nanoseconds.get(role, 1e7))


def made_up_run(folder, is_simulated):
    journal = Journal(folder)
    machine = {"device": "X1", "processors": 100, "cores": 8, "software": "torch"}
    journal.note("machine", "description", "done", machine | {"is_simulated": is_simulated})
    journal.note("networks", "H·v", "done", {"seconds": 0.001, "peers": {"a": 0.5, "b": 0.004}})
    for probe in gpu_costs.probes():
        method = "block_jacobi" if probe.role == "blocked" else "jacobi"
        timing = probe._asdict() | {"method": method, "seconds": made_up_seconds(probe)}
        journal.note("costs", str(probe), "done", timing)


@pytest.mark.slow
@pytest.mark.skipif(os.environ.get("BATCHED_LINALG_RUNTIME") == "bundled", reason="needs Julia")
def test_the_refit_finds_the_model_behind_the_timings(tmp_path):
    made_up_run(tmp_path, is_simulated=False)
    assert gpu_publish.main([str(tmp_path), "--into", str(tmp_path)]) == 0
    assert re.search(r"H·v +\| +4.00× \| +10× MISSED", (tmp_path / "gpu.md").read_text("utf-8"))
    found, present = (
        dict(re.findall(r"^    (\w+)=(.*),$", path.read_text("utf-8"), re.MULTILINE))
        for path in (tmp_path / "fitted.jl", gpu_publish.MODEL)
    )
    assert list(found) == list(present)
    expected = {
        "busy": "(5000.0, 40.0, 0.5)",
        "latency": "(3000.0, 80.0)",
        "vendor": "(20000.0, 70.0, 3.0)",
        "trip": "(80000.0, 0.1)",
        "single": "0.5",
        "complex": "2.5",
        "values": "0.7",
        "eigh": "(kernel=1.2, vendor=0.6)",
        "qr": "(kernel=0.2, vendor=0.1)",
    }
    assert {name: found[name] for name in expected} == expected


def test_a_rehearsal_never_reaches_the_docs(tmp_path, capsys):
    made_up_run(tmp_path, is_simulated=True)
    with pytest.raises(SystemExit):
        gpu_publish.main([str(tmp_path)])
    assert "from a rehearsal" in capsys.readouterr().err
