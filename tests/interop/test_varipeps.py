"""variPEPS pins a JAX of its own, so this runs only where it is installed."""

import batched_linalg as bl
import pytest

varipeps = pytest.importorskip("varipeps")
jax = pytest.importorskip("jax")


@pytest.mark.parametrize("only", [None, "U", "Vh"])
def test_the_same_factors_and_gradients(only, rng):
    def squares(matrix):
        factors = varipeps.utils.svd.gauge_fixed_svd(matrix, only)
        return sum(((factor + 1) ** 2).real.sum() for factor in factors)

    matrix = rng.standard_normal((5, 5)) + 1j * rng.standard_normal((5, 5))
    with bl.interop.varipeps.enabled() as report:
        assert report.lost == {}
        assert "batched_linalg" in str(jax.make_jaxpr(squares)(matrix))
        value, gradient = jax.value_and_grad(squares)(matrix)
    assert "batched_linalg" not in str(jax.make_jaxpr(squares)(matrix))
    assert float(value) == pytest.approx(float(squares(matrix)))
    step = 1e-6 * matrix.T
    difference = (squares(matrix + step) - squares(matrix - step)) / 2
    assert float((gradient * step).real.sum()) == pytest.approx(float(difference), rel=1e-6)
