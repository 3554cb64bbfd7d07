"""The benchmarks measure the right inputs, against fair peers, and refuse wrong results."""

import dataclasses
import json

import batched_linalg as bl
import numpy as np
import pytest
import torch

from benchmarks import (
    cases,
    checks,
    compare,
    contractions,
    eig_and_solve,
    extract_spectra,
    matmul_shapes,
    measure,
    networks,
    overhead,
    peers,
    publish,
    tables,
    timing,
    workloads,
)

ONE_CALL = timing.Effort(margins=(1.0,), turn_seconds=0.0)
TINY_LIST = "ntu_hubbard_thermal_u1u1"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)


def few_blocks(function):
    batch = workloads.Batch(8, 3, 5, "complex128")
    return workloads.draw_batch("test", batch, hermitian=function.startswith("eigh"))


@pytest.mark.parametrize("name", workloads.LISTS)
def test_rebuilt_lists_have_the_stored_spectra(name):
    spectrum = np.linalg.eigvalsh if name == workloads.EIGH_LIST else workloads.singular_values
    with peers.blas_threads(1):
        blocks = workloads.load(name).blocks
        for block, stored in zip(blocks, workloads.stored_spectra(name), strict=True):
            np.testing.assert_allclose(spectrum(block), stored, rtol=0, atol=1e-14 * stored.max())


def test_lists_survive_extraction_and_rebuilding(tmp_path, monkeypatch):
    name = "ctmrg_unitcell_u1u1"
    first = workloads.load(name)
    assert (len(first.blocks), first.rule["maxrank"], len(set(first.rule["groups"]))) == (
        754,
        12,
        32,
    )
    blocks = {f"b{i:04}": block for i, block in enumerate(first.blocks)}
    np.savez(tmp_path / f"{name}.npz", **blocks, **first.rule)
    stored = np.concatenate(workloads.stored_spectra(name))

    monkeypatch.setattr(workloads, "LISTS", (name,))
    monkeypatch.setattr(workloads, "SPECTRA_FILE", tmp_path / "spectra.npz")
    np.savez(workloads.SPECTRA_FILE, **extract_spectra.extract(tmp_path))
    second = workloads.load(name)
    assert second.rule == first.rule
    # The same seed gives the same unitaries.
    for before, after in zip(first.blocks, second.blocks, strict=True):
        np.testing.assert_allclose(after, before, rtol=0, atol=1e-14 * stored.max())


def test_another_format_is_refused(monkeypatch):
    monkeypatch.setattr(workloads, "SPECTRA_FORMAT", 2)
    with pytest.raises(ValueError, match="has format 1, not 2"):
        workloads.load(TINY_LIST)


@pytest.mark.parametrize("function", cases.FUNCTIONS)
@pytest.mark.parametrize("fault", [1 + 1e-10, np.nan])
def test_a_fault_in_any_factor_is_caught(function, fault):
    workload = few_blocks(function)
    result = cases.bind(function, workload, 1)()
    checks.check(function, workload, result)
    factors = [result] if function.endswith("_vals") else result
    for factor in (factor for factor in factors if isinstance(factor, list)):
        victim = max(factor, key=np.size)
        right = victim.copy()
        victim *= fault
        with pytest.raises(checks.WrongResultError):
            checks.check(function, workload, result)
        victim[...] = right


def test_a_wrong_truncation_is_caught():
    workload = few_blocks("svd_trunc")
    blocks, maxrank = workload.blocks, workload.rule["maxrank"]
    right = bl.batched_svd_trunc(blocks, maxrank=maxrank)
    wrong = {
        "kept": bl.batched_svd_trunc(blocks, maxrank=maxrank - 1),
        "spectrum": bl.batched_svd_trunc(blocks, maxrank=maxrank, block_maxrank=[0] * 5 + [5] * 3),
        "discarded norm": right._replace(error=right.error * (1 + 1e-10)),
    }
    for complaint, result in wrong.items():
        with pytest.raises(checks.WrongResultError, match=complaint):
            checks.check("svd_trunc", workload, result)


def test_a_wrong_result_ends_the_comparison(monkeypatch):
    right = bl.batched_svd_compact
    monkeypatch.setattr(bl, "batched_svd_compact", lambda blocks, **_: right([-b for b in blocks]))
    with pytest.raises(SystemExit, match=f"{TINY_LIST}: reconstruction"):
        compare.main(["--function", "svd_compact", "--list", TINY_LIST])


@pytest.mark.parametrize("operation", sorted(set(peers.OPERATIONS.values())))
def test_every_peer_does_the_whole_work(operation):
    workload = few_blocks(operation)
    threads = torch.get_num_threads()
    rivals = peers.arrange(operation, workload, threads=2)
    assert len(rivals) == 18
    for name, peer in rivals.items():
        peer.check(name)
        entries = np.concatenate([np.ravel(piece) for share in peer.shares for piece in share])
        expected = np.concatenate([block.ravel() for block in workload.blocks])
        np.testing.assert_array_equal(np.sort(entries), np.sort(expected))
    assert torch.get_num_threads() == threads


def test_eig_and_solve_are_timed_and_checked(monkeypatch):
    tiny, effort = [workloads.Batch(4, 2, 3)], timing.Effort((1.5,), 0.0)
    assert eig_and_solve.report(1, effort, tiny).count("×") == 10
    monkeypatch.setattr(bl, "batched_solve", lambda A, B, **_: B)
    with pytest.raises(checks.WrongResultError, match="solve has a residual"):
        eig_and_solve.report(1, effort, tiny)


def test_matmul_shapes_are_timed_and_checked(monkeypatch):
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)
    monkeypatch.setattr(matmul_shapes, "_BATCH_BLOCKS", 3)
    kinds = {"Tiny": [(2, 3, 4), (1, 3, 2)]}
    assert matmul_shapes.report(ONE_CALL, kinds).count("×") == 4
    monkeypatch.setattr(bl, "batched_matmul", lambda *_, **__: None)
    with pytest.raises(AssertionError, match="Not equal"):
        matmul_shapes.report(ONE_CALL, kinds)


def test_a_pool_gets_even_shares():
    pieces = [np.zeros((10, 2, 2)), np.zeros((4, 4)), np.zeros((3, 3)), np.zeros((3, 3))]
    shares = peers.share_out(pieces, {(2, 2): 1.0, (3, 3): 2.0, (4, 4): 4.0}, threads=2)
    shapes = [[piece.shape for piece in share] for share in shares]
    assert shapes == [[(5, 2, 2), (4, 4)], [(5, 2, 2), (3, 3), (3, 3)]]


def test_a_race_interleaves_and_drops_only_slow_rivals(monkeypatch):
    times = {"ours": [9, 8, 7], "cold": [2, 0.5, 3], "steady": [1, 1, 1], "slow": [4]}
    turns = []

    def scripted(call, seconds):
        turns.append(call())
        return times[turns[-1]].pop(0)

    monkeypatch.setattr(timing, "best_time", scripted)
    contenders = {name: timing.Contender(lambda name=name: name) for name in times}
    best = timing.race(contenders, timing.Effort((3, 1.5, 1), 0), ["cold", "steady", "slow"])
    assert best == {"ours": 7, "cold": 0.5, "steady": 1, "slow": 4}
    assert turns == ["ours", "cold", "steady", "slow", "ours", "cold", "steady", "ours", "cold"]


def test_the_comparison_prints_and_stores_its_rows(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(timing, "QUICK", ONE_CALL)
    compare.main(["--quick", "--threads", "1", "--list", "ntu*", "--json", f"{tmp_path}/rows.json"])
    rows = json.loads((tmp_path / "rows.json").read_text())["rows"]
    assert [row["case"]["function"] for row in rows] == ["svd_compact", "svd_trunc"]
    for row in rows:
        assert row["speedup"] == min(row["peer_seconds"].values()) / row["seconds"]
    assert capsys.readouterr().out.count(TINY_LIST) == 2


def test_means_and_grids_follow_from_the_rows():
    chosen = cases.select(["lists"], ["svd_compact"])
    rows = [measure.Row(case, 1.0, {"slow": 9.0, "fast": 2.0}, 0.0) for case in chosen]
    rows[0] = dataclasses.replace(rows[0], seconds=2.0)
    assert tables.geometric_means(rows) == {"svd_compact": pytest.approx(2 ** (8 / 9))}
    assert tables.geometric_means(rows[1:]) == {}
    assert tables.side_by_side(rows).count("MISSED") == 10
    cells = [line.split("|")[2].strip() for line in tables.grid(rows).splitlines()[2:]]
    assert cells == ["1.00×", *["2.00×"] * 8, "1.85×"]
    rows[3] = dataclasses.replace(rows[3], seconds=4.0)
    cells = [cell.strip() for cell in tables.by_function(rows).splitlines()[2].split("|")[1:-1]]
    assert cells == ["svd_compact", "1.59× (0.50× to 2.00×)", "1 of 9", rows[3].case.workload]


def test_the_stored_networks_conserve_their_charges():
    for name in (*contractions.HAMILTONIANS, *contractions.CORNERS):
        network = networks.load(name)
        operands = network.inputs, network.tensors, network.signs, network.totals
        for letters, tensor, signs, total in zip(*operands, strict=True):
            columns = zip(letters, np.array(list(tensor)).T, signs, strict=True)
            assert (sum(sign * network.sectors[x][i, 1:] for x, i, sign in columns) == total).all()


def test_a_row_of_contractions_agrees_with_tenpy():
    pytest.importorskip("tenpy")
    row = contractions.hamiltonian_row("hubbard_128", ONE_CALL)
    assert row[0] == contractions.HAMILTONIANS["hubbard_128"] and row[2].endswith("×")


def test_publishing_replaces_only_marked_regions():
    page = (
        "a\n<!-- measured:x -->\n{}<!-- /measured -->\nb\n<!-- measured:y -->\n<!-- /measured -->"
    )
    assert publish.fill(page.format("old\n"), {"x": "new"}) == page.format("\nnew\n\n")


def test_pythons_share_is_taken_without_the_core():
    block, seen = np.array([[2.0]]), []

    def call():
        seen.append(bl.batched_svd_vals([block])[0].item())
        block[0, 0] += 1

    overhead.python_share(call, seconds=0.0)
    call()
    assert seen == [2.0, 2.0, 4.0]
