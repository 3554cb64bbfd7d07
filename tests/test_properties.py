"""Seeded searches for a batch that breaks the contract."""

import batched_linalg as bl
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.backends import SVD_DRIVERS
from support.family import EIGH, FUNCTIONS, TRUNCATING, check, per_block
from support.kinds import DTYPES, KINDS, matrix_of_kind, mirrored

functions, dtypes = st.sampled_from(FUNCTIONS), st.sampled_from(DTYPES)
drivers = st.sampled_from(SVD_DRIVERS["cpu"]) | st.just("auto")
generators = st.integers(0, 2**32).map(np.random.default_rng)
shapes = st.tuples(st.integers(1, 24), st.integers(1, 24))


def hold(function, blocks, driver, maxrank):
    keywords = {"driver": driver} if "svd" in function.__name__ else {}
    if function in TRUNCATING:
        keywords["maxrank"] = maxrank
    check(function, blocks, function(blocks, **keywords))


@settings(max_examples=150)
@given(
    functions,
    dtypes,
    drivers,
    st.lists(st.tuples(st.sampled_from(list(KINDS)), shapes), max_size=12),
    generators,
)
def test_any_mixture_of_kinds(function, dtype, driver, recipe, rng):
    blocks = [matrix_of_kind(kind, rng, *shape, dtype, function in EIGH) for kind, shape in recipe]
    # The error is the norm of all that is discarded, which must not overflow either.
    hold(function, [block / 4 for block in blocks], driver, rng.integers(60))


@settings(max_examples=150)
@given(functions, dtypes, drivers, st.lists(st.floats(-1, 1), min_size=1, max_size=3), generators)
def test_entries_of_a_few_wildly_different_sizes(function, dtype, driver, exponents, rng):
    """Exact ties, exact zeros, and products that underflow."""
    sizes = [0, *(float(np.finfo(dtype).max) / 1e3) ** np.array(exponents)]
    phases = [1, -1, 1j, 1 - 1j] if "complex" in dtype else [1, -1, 2]
    blocks = []
    for m, n in rng.integers(1, 9, (10, 2)):
        shape = (m, m if function in EIGH else n)
        block = (rng.choice(sizes, shape) * rng.choice(phases, shape)).astype(dtype)
        blocks.append(mirrored(block) if function in EIGH else block)
    hold(function, blocks, driver, rng.integers(30))


@settings(max_examples=40)
@given(dtypes, shapes, st.integers(-60, 60), generators)
def test_scale_and_transposition_leave_the_vectors(dtype, shape, power, rng):
    block = matrix_of_kind("arithmetic", rng, *shape, dtype)
    result = bl.batched_svd_compact([block, -block * 2.0**power, block.conj().T])
    (U, S, Vh), scaled, adjoint = per_block(bl.batched_svd_compact, result)
    for found, expected in [
        (scaled[0], U),
        (scaled[1] / 2.0**power, S),
        (scaled[2], -Vh),
        (adjoint[1], S),
        (abs(adjoint[0]), abs(Vh.T)),
    ]:
        np.testing.assert_allclose(found, expected, atol=5000 * np.finfo(dtype).eps)
