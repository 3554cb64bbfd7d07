"""CTMRG's projectors from a ring of four enlarged corners, whose product is never formed.

With F₁F₂F₃F₄ ≈ U S Vh, the projectors on the bond between F₂ and F₃ are F₃F₄ Vhᴴ / √S and the
transpose of Uᴴ F₁F₂ / √S. YASTN's are the same, up to their gauge.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...copies import Moves, batched_copy, pack
from ...packed import Packed
from ...product_svd import batched_product_svd_trunc
from ...products import batched_matmul
from .._tables import Table
from ..hooks import DeclinedError
from ._legs import Charge, FusedLeg, Leg, plain_leg
from ._sites import EnlargedCorner
from ._tensors import FusedBlocks

# From the sign of U's new leg to ranks by charge, if there are projectors from an earlier step.
Guess = Callable[[int], Mapping[Charge, int]] | None

# A column with more of another is mostly noise, and a correction of first order would not hold.
_MOST_IMPURITY = 1e-3
_PARTIAL_POLICIES = ("lowrank", "block_arnoldi", "block_propack")
# YASTN has these too. They change neither what is kept nor its gauge.
_WITHOUT_EFFECT = {
    "k_block",
    "svd_on_cpu",
    "svds_thresh",
    "verbosity",
    "diagnostics",
    "iterator_step",
}


class Options(NamedTuple):
    """Of YASTN's `opts_svd` and the other keywords of a step, with its names and defaults."""

    D_total: float = math.inf
    D_block: float | Mapping[Charge, int] = math.inf
    tol: float = 0
    policy: str = "fullrank"
    fix_signs: bool = True
    cutoff: float = 0
    use_qr: bool = True

    @staticmethod
    def read(opts_svd: Mapping[str, Any], keywords: Mapping[str, Any]) -> "Options":
        given = {**opts_svd, **keywords}
        others = given.keys() - Options._fields - _WITHOUT_EFFECT
        is_misplaced = opts_svd.keys() & {*keywords, "cutoff", "use_qr"}
        options = Options(**{name: given[name] for name in given.keys() & Options._fields})
        is_known = options.policy in ("fullrank", *_PARTIAL_POLICIES)
        if is_misplaced or not is_known or any(given[name] for name in others):
            raise DeclinedError("other options")
        return options

    @property
    def is_partial(self) -> bool:
        """Whether each sector's rank is bounded by a guess from the last step."""
        return self.policy in _PARTIAL_POLICIES


class Ring:
    """Bond i has the rows of corner i, and the columns of the corner before it."""

    def __init__(self, corners: Sequence[EnlargedCorner], threads: int | None) -> None:
        self._threads, self._like = threads, corners[0].environment[0].tensor
        pairs = zip(corners, [corners[-1], *corners[:-1]], strict=True)
        self._bonds = [corner.rows.union(before.columns.conj()) for corner, before in pairs]
        ends = zip(corners, self._bonds, [*self._bonds[1:], self._bonds[0]], strict=True)
        matrices = [corner.matrix(rows, after.conj(), threads) for corner, rows, after in ends]
        # A sector of the ring has a block of each corner, and a sector of each bond.
        chosen = _closed_paths([blocks.sectors for blocks, _ in matrices])
        self._sectors, self._corners = [], []
        for (blocks, data), kept in zip(matrices, chosen, strict=True):
            self._sectors.append(blocks.sectors[kept, 0])
            self._corners.append(Packed(data, blocks.shapes[kept], blocks.offsets[kept]))

    def projectors(
        self, first: int, is_transposed: bool, options: Options, guess: Guess
    ) -> tuple[Any, Any]:
        """For F₂'s site and for F₃'s. F₁ is corner `first`, and transposed corners go backwards."""
        way, form = (-1, "T") if is_transposed else (1, "N")
        factors = [self._corners[(first + way * i) % 4] for i in range(4)]
        # The legs of F₃'s rows and of F₄'s columns.
        inner, outer = (first + is_transposed + 2) % 4, (first + is_transposed) % 4
        bond: Any = self._bonds[inner].conj() if is_transposed else self._bonds[inner]
        column_sign = -1 if options.use_qr else -way * self._bonds[outer].sign
        sectors = self._sectors[inner]
        limits = _rank_limits(bond, bond.charges[sectors], column_sign, options, guess)
        if not len(live := np.flatnonzero(limits)):
            raise DeclinedError("nothing is left")
        factors = [Packed(x.data, x.shapes[live], x.offsets[live]) for x in factors]
        U, Vh = self._scaled_vectors(factors, form, limits[live], options)
        right = self._product(factors[3], Vh, form, "C")
        right = self._product(factors[2], right, form, "N")
        left = U.with_data(U.data.conj())
        for factor in factors[:2]:
            left = self._product(factor, left, "N" if is_transposed else "T", "N")
        (left, right), sectors = self._purified(left, right), sectors[live]
        return self._projector(right, bond, sectors), self._projector(left, bond.conj(), sectors)

    def _purified(self, left: Packed[Any], right: Packed[Any]) -> list[Packed[Any]]:
        """Rounding leaves ε √(Sᵢ / Sⱼ) of each column i in every later one j, which we take out.

        The other projector, as its dual, tells how much. Left in, it would make the corners'
        spectra jitter far above ε, so that a tight `corner_tol` would never be met.
        """
        overlaps = self._product(left, right, "T", "N")
        overlaps = overlaps.with_data(overlaps.data * (abs(overlaps.data) < _MOST_IMPURITY))
        triu = (np if type(left.data) is np.ndarray else sys.modules["torch"]).triu
        shares = [triu(x.T, 1) for x in overlaps], [triu(x, 1) for x in overlaps]
        return [
            x.with_data(x.data - self._product(x, pack(share), "N", "N").data)
            for x, share in zip((left, right), shares, strict=True)
        ]

    def _product(self, A: Packed[Any], B: Packed[Any], transa: Any, transb: Any) -> Packed[Any]:
        product: Packed[Any] = batched_matmul(
            A, B, transa=transa, transb=transb, threads=self._threads
        )
        return product

    def _scaled_vectors(
        self, factors: list[Packed[Any]], form: str, limits: Any, options: Options
    ) -> tuple[Packed[Any], Packed[Any]]:
        """U / √S and Vh / √S."""
        U, S, Vh, _ = batched_product_svd_trunc(
            factors,
            trans=form * 4,
            maxrank=options.D_total,
            block_maxrank=limits.tolist(),
            rtol=options.tol,
            threads=self._threads,
        )
        if not len(S.data):
            raise DeclinedError("nothing is left")
        backend = self._like.config.backend
        if options.fix_signs:  # by YASTN's rule, which is steady where entries tie
            meta = [(None, None, *x, None, *y) for x, y in zip(_rows(U), _rows(Vh), strict=True)]
            left, right = backend.fix_svd_signs(U.data, Vh.data, meta)
            U, Vh = U.with_data(left), Vh.with_data(right)
        roots = list(S.with_data(backend.rsqrt(S.data, cutoff=options.cutoff)))
        return (
            pack([block * root for block, root in zip(U, roots, strict=True)]),
            pack([block * root[:, None] for block, root in zip(Vh, roots, strict=True)]),
        )

    def _projector(self, matrices: Packed[Any], bond: FusedLeg, sectors: Table) -> Any:
        """From a matrix for each of these `sectors`. Its new leg takes their charges."""
        ranks, starts = np.zeros((2, len(bond.sizes)), np.int64)
        ranks[sectors], starts[sectors] = matrices.shapes[:, 1], matrices.offsets
        charges = tuple(map(tuple, bond.charges[ranks > 0].tolist()))
        new = plain_leg(bond.symmetry, -bond.sign, charges, tuple(ranks[ranks > 0].tolist()))
        pairs = np.flatnonzero(ranks[bond.pair_sectors])
        owners = bond.pair_sectors[pairs]
        rows = np.column_stack([*bond.pairs[:, pairs], (ranks > 0).cumsum()[owners] - 1])
        blocks, ones = FusedBlocks([*bond.parts, new], rows), np.ones((len(rows), 1), np.int64)
        sources = starts[owners] + bond.pair_starts[pairs] * ranks[owners]
        moves = Moves(blocks.sizes[:, None], sources, ones, blocks.offsets, ones)
        return blocks.tensor(self._like, batched_copy(matrices.data, moves, threads=self._threads))


def _closed_paths(corners: Sequence[Table]) -> Table:
    """For each corner, its blocks on the ways around the ring. They have these rows and columns."""
    by_row = [{row: block for block, row in enumerate(x[:, 0].tolist())} for x in corners]
    paths = [[block] for block in range(len(corners[0]))]
    for before, blocks in zip(corners, by_row[1:], strict=False):
        ends = before[[path[-1] for path in paths], 1].tolist()
        paths = [
            [*path, blocks[end]] for path, end in zip(paths, ends, strict=True) if end in blocks
        ]
    return np.array(paths, np.int64).reshape(-1, len(corners)).T


def _rows(matrices: Packed[Any]) -> list[tuple[tuple[int, int], tuple[int, ...]]]:
    """The bounds and the shape of each, as in a `meta`."""
    places = zip(matrices.offsets.tolist(), map(tuple, matrices.shapes.tolist()), strict=True)
    return [((start, start + math.prod(shape)), shape) for start, shape in places]


def _rank_limits(
    bond: Leg, charges: Table, column_sign: int, options: Options, guess: Guess
) -> Any:
    """For the sectors with these `charges` on the `bond`."""
    limits = _by_charge(options.D_block, charges, 0)
    if not options.is_partial:
        return limits
    guessed = guess(-bond.sign) if guess else options.D_block
    # YASTN looks a guess up by the charge of the product's columns.
    if column_sign == bond.sign:
        charges = bond.symmetry.fuse(charges[:, None], (1,), -1)
    least = min(guessed.values()) if isinstance(guessed, Mapping) else 0
    return np.minimum(limits, _by_charge(guessed, charges, least))


def _by_charge(limit: float | Mapping[Charge, int], charges: Table, default: int) -> Any:
    if not isinstance(limit, Mapping):
        return np.full(len(charges), limit, float)
    return np.array([limit.get(tuple(charge), default) for charge in charges.tolist()], float)
