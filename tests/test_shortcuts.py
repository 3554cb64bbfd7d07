"""Inputs on which a kernel's own test of its result, or LAPACK's, passes a wrong answer."""

import batched_linalg as bl
import mpmath
import numpy as np
import pytest
from support.family import EIGH, check, over
from support.kinds import DTYPES, epsilon

# A shift that starts at the second value runs to the first, and finds a small residual there.
RUNAWAY = np.diag([1e-8, 1e-16, 1, 1]) + np.diag([1e-15, 1e-14, 1e-15], 1)
RUNAWAY_HERMITIAN = np.array(
    [[2, 2e-15, 0, 0], [2e-15, 2, 0, 0], [0, 0, 0, 1e-15], [0, 0, 1e-15, 0]]
)

alone_and_on_lanes = pytest.mark.parametrize("count", [1, 16])


@alone_and_on_lanes
@pytest.mark.parametrize("dtype", DTYPES)
@over([bl.batched_svd_compact, bl.batched_svd_full, bl.batched_eigh_full, bl.batched_eigh_trunc])
def test_vectors_belong_to_their_values(backend, function, dtype, count):
    blocks = [(RUNAWAY_HERMITIAN if function in EIGH else RUNAWAY).astype(dtype)] * count
    check(function, blocks, backend.call(function, blocks))


def test_the_same_in_the_corner_of_a_large_block():
    block = np.diag(np.linspace(2, 3, 804))
    block[:4, :4] = RUNAWAY
    check(bl.batched_svd_compact, block, bl.batched_svd_compact(block))


def test_a_truncation_loses_what_it_reports(backend):
    U, S, Vh, error = backend.call(bl.batched_svd_trunc, RUNAWAY, maxrank=2)
    assert np.linalg.norm(RUNAWAY - U * S @ Vh) == pytest.approx(1e-8, rel=1e-6)
    assert error == pytest.approx(1e-8, rel=1e-6)


def test_zeros_below_a_subnormal_value_stay_in_order(backend):
    block = np.zeros((7, 7))
    block[0, 0], block[1:, 1:] = 1, 5e-324
    S = backend.call(bl.batched_svd_compact, block).S
    assert S[0] == 1 and S.tolist() == sorted(S, reverse=True) and S[1] < 1e-15


def with_entries(side, entries, dtype):
    block = np.zeros((side, side), dtype)
    for (i, j), entry in entries.items():
        block[i, j] = block[j, i] = entry
    return block


TINY = float(np.finfo("float32").tiny)
UNDERFLOWING = [
    # sterf reports success with large values that are off by thousands of ε.
    with_entries(3, {(0, 0): 5.7e-141, (1, 1): 5.7e-141, (0, 1): 1, (0, 2): -1}, "float64"),
    with_entries(
        7,
        {(i, i): 2.0**-511 for i in range(7)}
        | dict.fromkeys([(0, 4), (0, 5), (1, 6), (2, 3), (2, 4), (3, 6)], 1.5701174220658073e-14),
        "float64",
    ),
    # steqr does not converge.
    with_entries(
        4, {(0, 0): TINY, (1, 1): TINY, (0, 1): -TINY, (1, 3): -0.1, (3, 3): -1.7e-21}, "float32"
    ),
]


@alone_and_on_lanes
@pytest.mark.parametrize("driver", ["auto", "syevd"])
@over(EIGH)
def test_eigh_where_lapacks_squares_underflow(function, driver, count):
    for block in UNDERFLOWING:
        blocks = [block] * count
        if function is not bl.batched_eigh_vals:
            check(function, blocks, function(blocks, driver=driver))
            continue
        with mpmath.workdps(40):
            exact = np.array(mpmath.eigh(mpmath.matrix(block.tolist()))[0].tolist(), float).T
        deviation = abs(function(blocks, driver=driver) - exact).max()
        assert deviation <= 50 * len(block) * epsilon(block.dtype) * np.linalg.norm(block, 1)


# The digits pick from the palette. NumPy's SVD of this is off orthogonal by 10,000 p ε.
CLUSTERED_PALETTE = [
    0.0,
    1.4185195021327376e-14,
    3.751980630729035e-14,
    4.2947466501658584e-14,
    1.4901161193849972e-08,
    2.0,
]
CLUSTERED = """
    0100301002020223311302311131 0211332113010031000101023313 3002103030200000411310100300
    0134333333012010002000032030 0300200001020021300003203102 1002330200000232302011000303
    1033120005002022000011100203 3102001002033300023013323004 0023010003011324100000002001
    0531032002210130210001000023 0031202030000300000142030200 2010000300230100320010313250
    0002005030312013020001032021 1302001000002312332035032022 2003000300020020031103031103
    0050112003302223003201022000 0330102213000340013210020030 3030223000221002103020020120
    5120320202300021233020022211 2120221010200333033310050001 0303101011201300233010003000
    3000032200211010301400003100 2103000032000012032301031000 2112303033342133231000102100
    1211320020035001002100103003 1220000020301010040012100212 0203401300131003201203013002
    1002000200312212022011200103 1320020030100020031300020330 3302001002302401001000300033
    1321201000002301125010300000
"""


@pytest.mark.parametrize("driver", ["auto", "gesdd", "gesvdx"])
def test_clusters_on_which_divide_and_conquer_loses_orthogonality(driver):
    block = np.take(CLUSTERED_PALETTE, [list(map(int, row)) for row in CLUSTERED.split()])
    check(bl.batched_svd_full, block, bl.batched_svd_full(block, driver=driver))


@pytest.mark.parametrize("driver", ["auto", "gesvd", "gesdd"])
def test_a_block_on_which_lapacks_qr_iteration_does_not_converge(driver):
    a, b = 1.0000000000000067, 1.1102230246251578e-13
    block = np.array([[b, 0, a, 0], [a, 0, 0, b], [0, a, b, 0], [0, 0, 0, 0.5]], complex)
    for function in (bl.batched_svd_compact, bl.batched_svd_trunc):
        check(function, block, function(block, driver=driver))
