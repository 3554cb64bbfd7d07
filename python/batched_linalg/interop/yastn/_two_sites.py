"""Two sites of an MPS: joined with every block, and split by one truncated SVD by axes."""

import math
from typing import Any

import numpy as np

from ...svd import batched_svd_trunc
from .._tables import Table, distinct, members
from ..cache import cached
from ..hooks import DeclinedError
from ._legs import charges_for, labels_for
from ._tensors import SortedBlocks, block_fields, identity_of, native


def _require_plain(tensor: Any, rank: int) -> None:
    is_plain = tensor.ndim == tensor.ndim_n == rank and type(tensor.data) is np.ndarray
    if not (is_plain and tensor.data.dtype.char in "dD") or any(x.is_fused() for x in tensor.hfs):
        raise DeclinedError("other legs, back end or dtype")


def pre_2site(
    original: Any, threads: int | None, self: Any, bd: Any, precompute: bool = False
) -> Any:
    """Otherwise each of the first few Krylov vectors has more blocks, and so a plan of its own."""
    if precompute:
        raise DeclinedError("other options")
    for site in bd:
        _require_plain(self.A[site], 3)
    AA = original(self, bd, precompute)
    blocks = cached((_completed, AA.n, *identity_of(AA)), lambda: _completed(AA))
    struct = AA.struct._replace(**blocks.fields)
    return AA._replace(struct=struct, slices=blocks.slices, data=blocks.data(AA.data, threads))


def _completed(tensor: Any) -> SortedBlocks:
    """With blocks of zeros wherever its legs allow one."""
    (charges, like, *_), symmetry, signs = native(tensor), tensor.config.sym, tensor.struct.s
    # A sector of a leg goes by the first block that has it.
    sectors = [np.unique(column, return_index=True)[1] for column in like.labels.T]
    rows = np.stack(np.meshgrid(*sectors[:3]), -1).reshape(-1, 3)
    total = np.broadcast_to(np.array(tensor.n, np.int64), (len(rows), 1, symmetry.NSYM))
    terms = np.concatenate([charges[rows, range(3)], total], axis=1)
    lasts = labels_for(symmetry.fuse(terms, (*signs[:3], -1), -signs[3]))
    i, j = members(like.labels[sectors[3], 3], lasts)
    rows = np.column_stack([rows[i], sectors[3][j]])
    rows = np.concatenate([np.arange(len(charges))[:, None].repeat(4, 1), rows])
    rows = rows[np.sort(distinct(like.labels[rows, range(4)])[0])]
    return SortedBlocks(tensor, charges[rows, range(4)], like.shapes[rows, range(4)], like.offsets)


def post_2site(threads: int | None, self: Any, AA: Any, bd: Any, opts_svd: Any) -> Any:
    if self.nr_phys != 1:
        raise DeclinedError("other legs, back end or dtype")
    _require_plain(AA, 4)
    most, tolerance = opts_svd.get("D_total", math.inf), opts_svd.get("tol", 0)
    if opts_svd.keys() - {"D_total", "tol"} or not (most >= 1 and 0 <= tolerance < 1):
        raise DeclinedError("other options")
    theta, axes = native(AA).like.with_data(AA.data), (AA.trans[:2], AA.trans[2:])
    U, S, Vh, error = batched_svd_trunc(
        theta, axes=axes, maxrank=most, rtol=tolerance, threads=threads
    )
    # The new leg's charges are those of the columns. One may have several sectors by axes.
    symmetry, columns, signs = AA.config.sym, Vh.labels, AA.s
    bond = np.zeros((columns[:, 0].max(initial=0) + 1, symmetry.NSYM), np.int64)
    bond[columns[:, 0]] = symmetry.fuse(charges_for(columns[:, 1:], symmetry.NSYM), signs[2:], 1)
    labels = labels_for(bond[S.labels[:, 0]])
    if not (len(S) and S.data.all()) or len(set(labels.tolist())) < len(labels):
        raise DeclinedError("values of zero, or a block that falls apart")

    def tensor(factor: Any, axis: int, signs: Any, charge: Any) -> Any:
        charges: Table = charges_for(factor.labels, symmetry.NSYM)
        charges[:, axis] = bond[factor.labels[:, axis]]
        blocks = SortedBlocks(AA, charges, factor.shapes, factor.offsets)
        return _plain(
            AA, blocks.fields, blocks.slices, blocks.data(factor.data, threads), signs, charge
        )

    order, spectra, zero = labels.argsort(), list(S.values()), symmetry.zero()
    ranks, charges = S.shapes[order], bond[S.labels[order]]
    fields, slices = block_fields(AA, charges.repeat(2, 1), ranks)
    sides = tuple((rank, rank) for (rank,) in fields["D"])
    slices = tuple(place._replace(D=shape) for place, shape in zip(slices, sides, strict=True))
    values = np.concatenate([spectra[sector] for sector in order])
    self.A[bd[0]] = tensor(U, 2, (*signs[:2], 1), AA.n)
    self.A[bd] = _plain(AA, fields | {"D": sides, "diag": True}, slices, values, (-1, 1), zero)
    self.A[bd[1]], self.pC = tensor(Vh, 0, (-1, *signs[2:]), zero), bd
    return error / np.hypot(error, S.norm())


def _plain(like: Any, fields: Any, slices: Any, data: Any, signs: Any, charge: Any) -> Any:
    struct = like.struct._replace(s=signs, n=charge, **fields)
    fusions = [type(like.hfs[0])(s=(sign,)) for sign in signs]
    return like._replace(struct=struct, slices=slices, data=data, hfs=fusions, mfs=None, trans=None)
