"""A program that `jax.export` has stored runs in a new process, and in later releases."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.old_versions import jax_in_double_precision

jax = pytest.importorskip("jax")
bj = pytest.importorskip("batched_linalg.jax")
descriptors = pytest.importorskip("batched_linalg._jax.descriptors")
samples = pytest.importorskip("stored.jax_samples")

HERE = Path(__file__).parent
PROGRAM = HERE / "program_version_1.jax"

NEW_PROCESS = """
import sys, batched_linalg.jax, jax
from stored.jax_samples import inputs

jax.config.update("jax_enable_x64", True)
results = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read())).call(*inputs())
print(results[1].S.data.tolist())
"""


@pytest.fixture(autouse=True)
def in_double_precision():
    with jax_in_double_precision():
        yield


def read_program():
    if jax.__version_info__ < (0, 10, 2):
        pytest.skip("a later JAX has stored it")
    return bytearray(PROGRAM.read_bytes())


def test_it_gives_what_its_source_gives_today():
    stored = jax.export.deserialize(read_program())
    found, structure = jax.tree.flatten(stored.call(*samples.inputs()))
    expected, expected_structure = jax.tree.flatten(jax.jit(samples.program)(*samples.inputs()))
    assert structure == expected_structure
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, rtol=0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [False, True])
def test_a_new_process_only_has_to_import_us(is_new, tmp_path):
    path = tmp_path / "program"
    path.write_bytes(samples.export().serialize() if is_new else read_program())
    command = [sys.executable, "-c", NEW_PROCESS, path]
    printed = subprocess.run(command, cwd=HERE.parent, stdout=subprocess.PIPE, check=True).stdout
    values = np.concatenate([np.linalg.svd(x, compute_uv=False) for x in samples.inputs()[0]])
    assert sorted(json.loads(printed))[-4:] == pytest.approx(sorted(values)[-4:])


def test_its_numbers_still_mean_the_same():
    """New operations, and new drivers of an operation, go at the end."""
    stored, today = json.loads((HERE / "numbering_version_1.json").read_text()), samples.numbering()
    for (*then, drivers), (*now, all_drivers) in zip(stored, today[: len(stored)], strict=True):
        assert then == now and drivers == all_drivers[: len(drivers)]


def test_a_program_of_a_later_version_says_so(monkeypatch):
    def values(block):
        return bj.batched_svd_vals([block])[0]

    with monkeypatch.context() as later:
        later.setattr(descriptors, "VERSION", descriptors.VERSION + 1)
        later.setattr(descriptors.Descriptor, "summarize", lambda *_: (4096, 0.0))
        program = jax.jit(values).lower(np.eye(7, 3)).compile()
    with pytest.raises(Exception, match="install a newer batched-linalg"):
        program(np.eye(7, 3)).block_until_ready()
    jax.clear_caches()
    assert values(np.eye(7, 3)).tolist() == [1, 1, 1]
