"""No kernel serves unchecked. One that is broken is named, and the results stay right."""

import contextlib
import io
import re
import warnings

import batched_linalg as bl
import numpy as np
import pytest
import torch
from batched_linalg import _doctor
from batched_linalg._doctor import self_check
from support import networks
from support.family import blocks_for, check
from support.kinds import normal

from gpu_sim import backends, simulator
from gpu_sim.build import SOURCES
from gpu_sim.checks import capturing, counted, in_fresh_process, send_packed

# A kernel, and a mistake in it that is easy to miss: the text, and what takes its place.
MISTAKES = {
    "multiply": ("conjugates ? conjugate(x) : x;\n    });", "x;\n    });"),
    "move_pieces": ("adds || term > 0,", "adds,"),
    "clear_vector": ("by_shared_indices(target.rows,", "by_shared_indices(target.rows - 1,"),
    "transfer": ("i < source.rows && j < source.cols;", "i < source.rows && j + 1 < source.cols;"),
    "keep_leading": ("sqrt(value) : 1 / sqrt(value)", "sqrt(value) : 1 / value"),
    "decide_ranks": ("grows ? 1 : -1;", "grows ? 1 : -3;"),
    "fill_failed": ("{ *values.address(j) = not_a_number(); }", "{ *values.address(0) = 0; }"),
    "polar_factors": ("P.set(j, i, conjugate(sum));", "P.set(j, i, sum);"),
    "scale_panels": ("item.conjugates ? conjugate(x) : x", "x"),
    "draw_panels": ("(column << 33) + 2 * (i + 1)", "2 * (i + 1)"),
    "turn_panels": ("W(i, j) * phase", "W(i, j) * conjugate(phase)"),
    "measure_panels": ("part <= IS_COMPLEX", "part < 1"),
    "write_table": ("by_threads(0, piece.count,", "by_threads(1, piece.count,"),
}  # fmt: skip


def check_products(gpu, rng):
    A = [normal(rng, shape, complex) for shape in [(3, 20), (2048, 2), (0, 2), (5, 20)]]
    out = [normal(rng, (side, side), complex) for side in (20, 2, 2)]
    pairs, scale = [(0, 0, 0), (1, 1, 1), (2, 2, 2), (3, 3, 0)], np.array([1j, 2, 3, -1])
    given, results = gpu.send(A), gpu.send(out)
    bl.batched_matmul(
        given, given, transa="C", pairs=pairs, scale=scale, out=results, accumulate=True
    )
    bl.batched_matmul(A, A, transa="C", pairs=pairs, scale=scale, out=out, accumulate=True)
    for found, expected in zip(gpu.fetch(results), out, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)


def check_contractions(gpu, rng):
    network = networks.effective_hamiltonian(rng, 3, "complex128")
    operands = [networks.on_device(gpu, blocks) for blocks in network.operands]
    H = bl.Contraction(network.subscripts, *operands, constants=(0, 2, 3, 4))
    network.check(networks.on_host(gpu, H(operands[1])))
    # The blocks of a mapping are separate arrays, which one table of moves joins.
    joined = bl.BlockTensor(gpu.send(network.operands[0]))
    np.testing.assert_array_equal(gpu.fetch(joined.data), gpu.fetch(operands[0].data))


def check_truncations(gpu, rng):
    for function, more in (
        (bl.batched_svd_trunc, {"absorb": "inverse"}),
        (bl.batched_eigh_trunc, {}),
    ):
        blocks = blocks_for(function, rng, [(6, 4), (3, 7), (0, 2), (5, 5)], complex)
        blocks[-1][1, 1] = np.nan
        for padded in (False, True):
            keywords = {"maxrank": 5, "padded": padded, "on_error": "nan", "groups": "aaab"} | more
            *found, errors = gpu.call(function, blocks, driver="jacobi", **keywords)
            *expected, expected_errors = function(blocks, **keywords)
            for ours, theirs in zip(found, expected, strict=True):
                for x, y in zip(ours, theirs, strict=True):
                    np.testing.assert_allclose(x, y, atol=1e-12, strict=True)
            np.testing.assert_allclose([*errors.values()], [*expected_errors.values()])


def check_factorizations(gpu, rng):
    for function in (bl.batched_left_polar, bl.batched_right_polar, bl.batched_svd_compact):
        blocks = blocks_for(function, rng, [(6, 4), (3, 7), (0, 2), (5, 5)], complex)
        for driver in ("jacobi", "host"):
            check(function, blocks, gpu.call(function, blocks, driver=driver))
            failed = gpu.call(function, [np.nan * blocks[0]], driver=driver, on_error="nan")
            assert all(np.isnan(factor).all() for factor in failed)


@pytest.mark.parametrize("vendor", simulator.VENDORS)
@in_fresh_process
def test_with_every_kernel_broken_each_is_named_once_and_the_results_are_right(vendor):
    gpu, rng = backends.start("cupy", vendor), np.random.default_rng(0)
    for mistake in MISTAKES.values():
        simulator.substitute(*mistake)
    simulator.inject("wrong_vectors", "gemm")

    def work():
        for step in (check_products, check_contractions, check_truncations, check_factorizations):
            step(gpu, rng)
        operations = self_check._other_operations(np.dtype(complex), gpu.to_device, gpu.to_host)
        for _, _, found, expected in operations:
            np.testing.assert_allclose(found, expected, atol=1e-12)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    messages = "\n".join(str(warning.message) for warning in caught)
    named = re.findall(r"^(\w+) .* self-check for complex128", messages, re.MULTILINE)
    assert sorted(named) == sorted([*MISTAKES, "gemm"]), named
    _, counters = counted(work)
    assert [name for name in MISTAKES if counters[f"launches:{name}"]] == []
    assert counters["vendor_calls:gemm"] == 0

    A = send_packed(gpu, [np.eye(2, dtype=complex)])
    with capturing(A.data), pytest.raises(ValueError, match="cannot capture"):
        bl.batched_matmul(A, A)


@in_fresh_process
def test_our_kernel_takes_the_place_of_a_broken_gemm_and_no_graph_gets_a_broken_table():
    gpu = backends.start("cupy", "cuda")
    simulator.substitute(*MISTAKES["write_table"])
    simulator.inject("wrong_vectors", "gemm")
    with pytest.warns(RuntimeWarning, match=r"gemm|write_table"):
        check_products(gpu, np.random.default_rng(0))
    A = gpu.send([np.ones((2, 2048), complex)])
    (C,), counters = counted(lambda: bl.batched_matmul(A, A, transb="T"))
    assert (counters["launches:multiply"], counters["vendor_calls"], counters["waits"]) == (1, 0, 0)
    assert (gpu.fetch(C) == 2048).all()
    with (
        capturing(A[0]),
        pytest.raises(ValueError, match=r"cannot capture .* failed its self-check"),
    ):
        bl.batched_matmul(A, A, transb="T")


def run_doctor(vendor):
    """On one GPU and one dtype, which keeps it short. Return its status and its report."""
    backends.start("torch", vendor)
    torch.cuda.device_count = lambda: 1
    self_check.DTYPES, self_check._SIDES = [np.dtype("complex128")], (4, 13)
    with contextlib.redirect_stdout(io.StringIO()) as report:
        return _doctor.run(), report.getvalue()


DRIVERS = {
    "cuda": "gesvdjBatched gesvdj gesvd gesvdaStridedBatched Xgesvdp syevjBatched XsyevBatched",
    "rocm": "gesvd gesvdx gesvdj gesdd syevj",
}


@pytest.mark.parametrize("vendor", simulator.VENDORS)
@in_fresh_process
def test_the_doctor_runs_every_kernel_and_driver(vendor):
    status, report = run_doctor(vendor)
    assert status == 0, report
    assert "torch on GPU 0 (simulated device 0): passed" in report
    assert all(sonames[vendor] in report for sonames in simulator.SONAMES.values())
    sources = "".join(path.read_text() for path in SOURCES.parents[1].glob("julia/src/**/*.cu"))
    counters, kernels = simulator.counters(), re.findall(r"\bKERNEL (\w+)\(", sources)
    assert len(kernels) > 20
    assert [name for name in kernels if not counters[f"launches:{name}"]] == []
    drivers = [*DRIVERS[vendor].split(), "syevd", "geqrf", "orgqr", "gemm"]
    assert [name for name in drivers if not counters[f"vendor_calls:{name}"]] == []


@in_fresh_process
def test_the_doctor_lists_all_that_fails():
    simulator.inject("wrong_vectors", "gemm")
    simulator.inject("wrong_vectors", "Xgesvdp")
    status, report = run_doctor("cuda")
    assert status == 1
    assert re.findall(r"(\w+) gives wrong answers", report) == ["gemm", "gesvdp"]
    assert "CUDA 13.0, sm_80" in report and "bug report" in report
