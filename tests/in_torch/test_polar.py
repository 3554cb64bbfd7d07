"""The polar factors are smooth where values coincide, and their derivatives exact."""

import numpy as np
import pytest
import torch
from support.family import POLAR, over
from support.gradient_tools import (
    as_loss,
    as_vector_function,
    assert_close,
    central_difference,
    directions,
    gradient_of,
    joined,
    over_dtypes,
    tensors,
)
from support.kinds import with_spectrum


@over(POLAR)
@over_dtypes
@pytest.mark.parametrize("values", [[1, 1, 1], [2, 2 + 1e-13, 0.5]])
def test_derivatives_at_equal_values(rng, function, dtype, values):
    shapes = [(3, 3), (5, 3), (3, 4)]
    blocks = tensors([with_spectrum(rng, *shape, np.array(values), dtype) for shape in shapes])
    loss, direction = as_loss(as_vector_function(function)), directions(rng, blocks)
    expected = central_difference(loss, blocks, direction)
    assert_close(joined(gradient_of(loss)(*blocks)) @ joined(direction), expected, 1e-7)
    assert_close(torch.func.jvp(loss, tuple(blocks), direction)[1], expected, 1e-7)
