"""What users have stored with a release opens, whole, in this one."""

import json
import pickle
from pathlib import Path

import batched_linalg as bl
import batched_linalg.torch
import numpy as np
import pytest
import torch
from stored import samples, tensor_samples
from torch.utils import _pytree as pytree

HERE = Path(__file__).parent
OBJECTS = pickle.loads((HERE / "objects_84325ca.pickle").read_bytes())


@pytest.mark.parametrize("name", sorted(OBJECTS.keys() - {"moves", "plan", "error"}))
def test_pickles_of_results_and_of_packed(name):
    stored, spec = pytree.tree_flatten(OBJECTS[name])
    expected, expected_spec = pytree.tree_flatten(samples.objects()[name])
    assert type(OBJECTS[name]) is type(samples.objects()[name])
    assert spec == expected_spec
    for found, wanted in zip(stored, expected, strict=True):
        assert type(found) is type(wanted)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-13)


def test_pickles_of_other_objects():
    copy = bl.batched_copy(np.arange(6.0), OBJECTS["moves"])
    assert copy.tolist() == [0, 0, 6, 2, 8, 4, 10]
    assert OBJECTS["packed"][1].tolist() == [[1, 4], [2, 5], [3, 6]]
    assert OBJECTS["plan"].shapes.U == [(3, 2)] and "3x2" in str(OBJECTS["plan"])
    assert type(OBJECTS["error"]) is bl.NonFiniteError and OBJECTS["error"].indices == ["bad"]


@pytest.mark.parametrize("name", ["84325ca", "version_2"])
def test_exported_programs(name):
    def results_and_gradients(module):
        given = [(x + 0.25).requires_grad_() for x in samples.inputs()]
        results = module(*given)
        return *results, *torch.autograd.grad(sum((x**3).sum() for x in results), given)

    loaded = torch.export.load(HERE / f"program_{name}.pt2").module()
    torch.testing.assert_close(*map(results_and_gradients, (loaded, samples.Program())))


def test_pickles_of_block_tensors():
    stored = pickle.loads((HERE / "tensors.pickle").read_bytes())
    (found, spec), (wanted, expected_spec) = map(
        pytree.tree_flatten, (stored, tensor_samples.objects())
    )
    assert spec == expected_spec and stored["gapped"][3,].tolist() == [6, 7]
    for pair in zip(found, wanted, strict=True):
        np.testing.assert_allclose(*pair, rtol=0, atol=1e-13)


def test_an_exported_program_with_block_tensors():
    def results_and_gradient(module):
        given = 2 * tensor_samples.in_torch(tensor_samples.tensor())
        given.data.requires_grad_()
        results = module(given)
        return *results, *torch.autograd.grad(sum((x**3).sum() for x in results), given.data)

    loaded = torch.export.load(HERE / "program_with_tensors.pt2").module()
    torch.testing.assert_close(*map(results_and_gradient, (loaded, tensor_samples.Program())))


def test_a_program_of_a_later_version_says_so():
    call = json.dumps(["tuple", 3, "svd_vals"])
    with pytest.raises(ValueError, match="newer batched-linalg"):
        batched_linalg.torch.run([torch.eye(2)], call, "[]")
