"""The formulas need no torch: here they run on NumPy, as they would on another framework."""

from types import SimpleNamespace

import batched_linalg as bl
import numpy as np
import pytest
from batched_linalg._call.bind import OPERATIONS
from batched_linalg._formulas.formula import Setting
from batched_linalg._formulas.guard import Guard


def pad_to(stack, shape):
    missing = np.subtract(shape, stack.shape[stack.ndim - len(shape) :])
    return np.pad(stack, [(0, 0)] * (stack.ndim - len(shape)) + [(0, side) for side in missing])


def divide_by_triangle(stack, triangle, *, upper):
    return stack @ np.linalg.inv(triangle + np.eye(triangle.shape[-1]))


XP = SimpleNamespace(
    **vars(np),
    stop_gradient=np.asarray,
    is_complex=np.iscomplexobj,
    pad_to=pad_to,
    divide_by_triangle=divide_by_triangle,
)


@pytest.mark.skipif(not hasattr(np.ndarray, "mT"), reason="needs NumPy 2")
@pytest.mark.parametrize("name", ["svd_compact", "eigh_full", "qr_compact", "lq_compact"])
def test_pushforward_and_pullback(rng, name):
    function, formula = getattr(bl, f"batched_{name}"), OPERATIONS[name].derivative.formula
    shape = (2, 4, 4 if name == "eigh_full" else 3)
    stack, tangent = rng.normal(size=(2, *shape)) + 1j * rng.normal(size=(2, *shape))
    if name == "eigh_full":
        stack, tangent = stack + stack.mT.conj(), tangent + tangent.mT.conj()
    guard = Guard(XP, np.finfo(float).eps, None, np.full((2, 1), 4.0))
    setting = Setting(XP, guard, True, None if name == "eigh_full" else np.ones((2, 1, 1)), None)

    moved = formula.pushforward(function(stack), [tangent], setting)
    ahead, behind = function(stack + 1e-6 * tangent), function(stack - 1e-6 * tangent)
    assert all(
        map(np.allclose, moved, ((x - y) / 2e-6 for x, y in zip(ahead, behind, strict=True)))
    )
    (gradient,) = formula.pullback(function(stack), moved, setting)
    assert np.isclose(np.vdot(gradient, tangent).real, sum(np.vdot(x, x).real for x in moved))
