"""The factorizations as one table, so that a test can run over all of them."""

from functools import partial

import batched_linalg as bl
import numpy as np
import pytest

from . import residuals
from .kinds import matrix_of_kind

FIELDS = {
    bl.batched_svd_compact: ("U", "S", "Vh"),
    bl.batched_svd_full: ("U", "S", "Vh"),
    bl.batched_svd_vals: ("S",),
    bl.batched_svd_trunc: ("U", "S", "Vh", "error"),
    bl.batched_eigh_full: ("D", "V"),
    bl.batched_eigh_vals: ("D",),
    bl.batched_eigh_trunc: ("D", "V", "error"),
    bl.batched_qr_compact: ("Q", "R"),
    bl.batched_lq_compact: ("L", "Q"),
    bl.batched_qr_full: ("Q", "R"),
    bl.batched_lq_full: ("L", "Q"),
    bl.batched_left_polar: ("W", "P"),
    bl.batched_right_polar: ("P", "Wh"),
}
FUNCTIONS = tuple(FIELDS)
TRUNCATING = (bl.batched_svd_trunc, bl.batched_eigh_trunc)
WITH_OUT = tuple(function for function in FUNCTIONS if function not in TRUNCATING)
EIGH = (bl.batched_eigh_full, bl.batched_eigh_vals, bl.batched_eigh_trunc)
POLAR = (bl.batched_left_polar, bl.batched_right_polar)
WITH_SQUARE_FACTOR = (bl.batched_svd_full, bl.batched_qr_full, bl.batched_lq_full, *POLAR)
GAUGED = {
    bl.batched_svd_compact: "U",
    bl.batched_svd_full: "U",
    bl.batched_svd_trunc: "U",
    bl.batched_eigh_full: "V",
    bl.batched_eigh_trunc: "V",
}

_CHECKS = {
    bl.batched_svd_compact: residuals.check_svd,
    bl.batched_svd_full: partial(residuals.check_svd, full=True),
    bl.batched_svd_vals: residuals.check_singular_values,
    bl.batched_svd_trunc: residuals.check_truncated_svd,
    bl.batched_eigh_full: residuals.check_eigh,
    bl.batched_eigh_vals: residuals.check_eigenvalues,
    bl.batched_eigh_trunc: residuals.check_truncated_eigh,
    bl.batched_qr_compact: residuals.check_qr,
    bl.batched_lq_compact: residuals.check_lq,
    bl.batched_qr_full: partial(residuals.check_qr, full=True),
    bl.batched_lq_full: partial(residuals.check_lq, full=True),
    bl.batched_left_polar: residuals.check_left_polar,
    bl.batched_right_polar: residuals.check_right_polar,
}


def short_name(function):
    return function.__name__.removeprefix("batched_")


def over(functions):
    """Run a test once for each of these, as its argument `function`."""
    return pytest.mark.parametrize("function", functions, ids=short_name)


def blocks_for(function, rng, shapes, dtype="float64", kind="gaussian"):
    """Blocks that `function` takes: for eigh, Hermitian ones of the shorter sides."""
    return [matrix_of_kind(kind, rng, m, n, dtype, function in EIGH) for m, n in shapes]


def factors(function, result):
    """The containers of a result, without its `error`."""
    names = FIELDS[function]
    return [result] if len(names) == 1 else list(result[: len(names) - (function in TRUNCATING)])


def as_result(function, containers):
    """The inverse of `factors`, in the form that `out=` takes."""
    return containers[0] if len(FIELDS[function]) == 1 else tuple(containers)


def as_list(container, ndim):
    """The blocks of any container, where a block has `ndim` axes."""
    if isinstance(container, np.ndarray):
        return [container[index] for index in np.ndindex(container.shape[:-ndim])]
    return list(container.values() if isinstance(container, dict) else container)


def per_block(function, result):
    """A tuple of factors for each block of a result on the host."""
    pairs = zip(FIELDS[function], factors(function, result), strict=False)
    lists = [as_list(container, 1 if name in "SD" else 2) for name, container in pairs]
    return list(zip(*lists, strict=True))


def check(function, blocks, result, *, lossy=False, gauged=True, errors=None, labels=None):
    """Hold each block of a result on the host to the contract, and return the residuals."""
    measured = []
    pairs = zip(as_list(blocks, 2), per_block(function, result), strict=True)
    for i, (block, arrays) in enumerate(pairs):
        keywords = {"lossy": True} if lossy else {}
        if errors is not None:
            keywords["error"] = errors[i]
        try:
            measured.append(_CHECKS[function](block, *arrays, **keywords))
            if gauged and function in GAUGED:
                residuals.check_gauge(arrays[FIELDS[function].index(GAUGED[function])])
        except AssertionError as failure:
            failure.add_note(
                f"block {i}: {block.dtype} {block.shape} {labels[i] if labels else ''}"
            )
            raise
    return measured


def kernels(function, shapes, dtype, **keywords):
    """The names of the kernels that a call would use."""
    table = str(bl.plan(function, shapes, dtype, **keywords)).splitlines()[1:-1]
    return {line[:22].strip() for line in table}


def assert_same_bits(function, first, second):
    for ours, theirs in zip(per_block(function, first), per_block(function, second), strict=True):
        assert [(x.shape, x.tobytes()) for x in ours] == [(x.shape, x.tobytes()) for x in theirs]
    if function in TRUNCATING:
        assert first.error == second.error
