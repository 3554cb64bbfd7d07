"""Gives the oldest versions that we declare what only the tests need of later ones."""

import importlib
import inspect

import numpy as np


def add_strict_comparison():
    """NumPy 2 has added `strict`, which compares shapes and dtypes too."""
    lenient = np.testing.assert_allclose
    if "strict" in inspect.signature(lenient).parameters:
        return

    def assert_allclose(actual, desired, *arguments, strict=False, **keywords):
        if strict:
            actual, desired = np.asarray(actual), np.asarray(desired)
            assert (actual.shape, actual.dtype) == (desired.shape, desired.dtype)
        lenient(actual, desired, *arguments, **keywords)

    np.testing.assert_allclose = assert_allclose


def jax_in_double_precision():
    """A context, which JAX 0.8 has moved."""
    jax = importlib.import_module("jax")
    home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    return home.enable_x64(True)
