"""An imitation of the back end that YASTN has had since July 2026, on the older YASTN.

Its `meta`s hold slices, merging and unmerging are told their size, a sum has a row per product,
and `embed_transpose` stands for `transpose`. YASTN is not on PyPI: put a checkout on PYTHONPATH.
"""

import types

import pytest
from batched_linalg.interop.yastn import enabled
from interop.test_yastn import SPLITS, contract_and_reshape, yastn
from numpy.testing import assert_allclose


def with_slices(meta, bounds, windows=None):
    def entry(column, value):
        if column == windows:
            return tuple(slice(*ends) for ends in value)
        return slice(*value) if column in bounds else value

    return [tuple(map(entry, range(len(row)), row)) for row in meta]


@pytest.fixture
def newer(monkeypatch):
    """Its functions look up the older call that they stand for."""
    older, pending = yastn.backend.backend_np, []
    front, module = types.ModuleType("front"), types.ModuleType("yastn.backend.backend_newer")
    for holder in (front, module):
        vars(holder).update({name: x for name, x in vars(older).items() if name[:2] != "__"})
    del module.transpose

    def translate(name, new_name, convert):
        def call(*arguments, **keywords):
            pending[:] = [lambda: getattr(older, name)(*arguments, **keywords)]
            return getattr(module, new_name)(*convert(*arguments), **keywords)

        setattr(front, name, call)

    def merging(data, order, merged, meta, size):
        wholes = {charges: (bounds, shape) for charges, shape, bounds in merged}
        return data, order, with_slices([wholes[x[0]] + x[1:] for x in meta], (0, 2), 4), size

    def summing(A, B, meta, blocks_A, blocks_B, *rest):
        rows = [(bounds, shape, *pair) for bounds, shape, pairs in meta for pair in pairs]
        return A, B, *(with_slices(x, [0]) for x in (rows, blocks_A, blocks_B)), *rest

    def done():
        return pending[0]()

    module.transpose_and_merge = module.dot = lambda a, b, meta, size: done()
    module.embed_transpose = lambda data, axes, meta, size: done()
    module.unmerge = module.qr = module.eigh = lambda data, meta, sizes: done()
    module.svd = module.svdvals = lambda data, meta, sizes, **_: done()
    module.transpose_dot_sum = lambda A, B, meta, blocks_A, blocks_B, a, b, size: done()
    module.dot_diag = lambda A, B, meta, size, axis, rank: done()
    translate("transpose_and_merge", "transpose_and_merge", merging)
    front.negate_blocks = lambda *arguments: module.negate_blocks(*arguments)
    translate("transpose_dot_sum", "transpose_dot_sum", summing)
    translate(
        "transpose",
        "embed_transpose",
        lambda x, axes, meta: (x, axes, with_slices(meta, (0, 2)), len(x)),
    )
    translate("unmerge", "unmerge", lambda x, meta: (x, with_slices(meta, (0, 2), 4), len(x)))
    translate("dot", "dot", lambda A, B, meta, size: (A, B, with_slices(meta, (0, 2, 4)), size))
    translate(
        "dot_diag",
        "dot_diag",
        lambda A, B, meta, *rest: (A, B, with_slices(meta, (0, 1, 3)), *rest),
    )
    for name in ("svd", "svdvals", "eigh", "qr"):
        translate(
            name,
            name,
            lambda x, meta, sizes: (
                x,
                with_slices(meta, (0, 2, 4) + (5,) * (len(meta[0]) == 7)),
                sizes,
            ),
        )

    make_config = yastn.make_config
    monkeypatch.setattr(
        yastn, "make_config", lambda **given: make_config(**given | {"backend": front})
    )
    monkeypatch.setattr("batched_linalg.interop.yastn._backend.FEWEST_BLOCKS", 0)
    # Its tensors have other fields, so that our steps on whole tensors are lost.
    for policy in ("f2m", "fc", "nf"):
        name = f"_tensordot_{policy}"
        function = getattr(yastn.tensor._contractions, name)
        monkeypatch.setattr(yastn.tensor._contractions, name, lambda *x, _f=function: _f(*x))
    return module


@pytest.mark.parametrize("policy", ["fuse_to_matrix", "fuse_contracted", "no_fusion"])
def test_the_whole_back_end_is_served(newer, policy):
    config = yastn.make_config(sym="U1", fermionic=True, tensordot_policy=policy)
    config.backend.random_seed(0)
    leg = yastn.Leg(config, s=1, t=(-1, 0, 1), D=(2, 3, 4))
    a = yastn.rand(config, legs=[leg, leg, leg.conj(), leg.conj()], dtype="complex128")

    def run():
        return [contract_and_reshape(a), *(x for split in SPLITS.values() for x in split(a))]

    expected = run()
    with pytest.warns(RuntimeWarning, match="_tensordot_fc"), enabled(newer) as report:
        found = run()
        assert [name for name in report.lost if ".backend." in name] == []
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.to_numpy(), theirs.to_numpy(), atol=1e-10)
    assert report.served.keys() == {"product", "copy", "SVD", "eigh", "QR", "charges and legs"}
    assert not report.declined
