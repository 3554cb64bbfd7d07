"""Random programs of symmray's operations give the same with the adapter as without."""

import copy
import pickle

import numpy as np
import pytest
from batched_linalg.interop import symmray as adapter
from interop.programs import Program, assert_same_run, in_threads, seeds
from interop.test_symmray import sr

MOST_ENTRIES = 30_000
CHARGES = {
    "Z2": [0, 1],
    "U1": [-2, -1, 0, 1, 2],
    "Z2Z2": [(0, 0), (0, 1), (1, 0), (1, 1)],
    "U1U1": [(0, 0), (0, 1), (1, 0), (1, 1), (-1, 0)],
}


def dense(x):
    return x.to_dense() if x.num_blocks else np.zeros(0)


def spectrum(s):
    return np.sort(dense(s))


class SymmrayProgram(Program):
    def __init__(self, seed, fermionic):
        super().__init__(seed)
        self.symmetry, self.fermionic, self.labels = self.choose(list(CHARGES)), fermionic, 0
        self.indices = [self.new_index() for _ in range(3)]

    def new_index(self):
        charges = CHARGES[self.symmetry]
        chosen = self.shuffled(len(charges))[: self.rng.integers(2, 6)]
        return sr.BlockIndex({charges[i]: int(self.rng.integers(1, 4)) for i in sorted(chosen)})

    def some_indices(self, count):
        chosen = map(self.choose, [self.indices] * count)
        return [index.conj() if self.flip() else index for index in chosen]

    def new(self, indices=None, share=None):
        """About this `share` of the blocks is missing."""
        indices = indices or self.some_indices(self.rng.integers(2, 5))
        dtype, kind = self.choose(self.dtypes), self.choose(["full", "full", "low rank"])
        symmetry, self.labels = sr.get_symmetry(self.symmetry), self.labels + 1
        charge = symmetry.combine(
            *[symmetry.sign(self.choose(list(index.charges)), index.dual) for index in indices]
        )
        kind_of_array = sr.FermionicArray if self.fermionic else sr.AbelianArray
        x = kind_of_array.from_fill_fn(
            lambda shape: self.entries(shape, dtype, kind),
            indices,
            charge,
            symmetry=self.symmetry,
            label=self.labels,
        )
        share = self.choose([0, 0, 0.3, 0.7]) if share is None else share
        for sector in sorted(x.sectors)[1:]:
            if self.flip(share):
                x.del_block(sector)
            elif self.flip(0.05):
                x.set_block(sector, 0 * x.get_block(sector))
        return x

    def describe(self, x):
        indices = [(index.dual, sorted(index.chargemap.items())) for index in x.indices]
        return indices, x.charge, x.label, sorted(x.sectors), dense(x)

    def keep(self, x):
        if x.num_blocks and 0 < x.ndim <= 5 and np.prod(x.shape) <= MOST_ENTRIES:
            super().keep(x * 0.01 if x.norm() > 100 else x)

    def matrix(self):
        x = self.pick()
        x = x if x.ndim > 1 else self.new()
        order, cut = self.shuffled(x.ndim), self.rng.integers(1, x.ndim)
        matrix = x.fuse(order[:cut], order[cut:])
        return matrix.to_packed() if self.flip(0.25) else matrix

    def step_new(self):
        self.keep(self.new())

    def step_contract(self):
        x = self.pick()
        axes = self.shuffled(x.ndim)[: self.rng.integers(max(0, x.ndim - 3), x.ndim + 1)]
        if self.flip(0.3) and len(axes) >= x.ndim - 2:
            y, others = x.conj(), axes
        else:
            indices = [x.indices[axis].conj() for axis in axes]
            indices += self.some_indices(self.rng.integers(not axes, 3))
            order = self.shuffled(len(indices))
            y = self.new([indices[axis] for axis in order])
            others = np.argsort(order)[: len(axes)].tolist()
        mode = self.choose(["auto", "auto", "blockwise"])
        z = sr.tensordot(x, y, (axes, others), mode=mode, preserve_array=True)
        self.keep(z)
        return self.describe(z)

    def step_subtract_products(self):
        """Of sparse arrays, where symmray's product has blocks of zeros."""
        inner = self.some_indices(2)
        x = self.new(self.some_indices(2) + inner, share=0.5)
        y = self.new([index.conj() for index in inner] + self.some_indices(2), share=0.5)
        z = sr.tensordot(x, y, 2)
        self.keep(z - 0.5 * z)
        return self.describe(z)

    def step_split_nothing(self):
        x = self.new(self.some_indices(2))
        for sector in x.sectors:
            x.del_block(sector)
        U, _, Vh = x.svd()
        return list(map(self.describe, [U, Vh, *x.qr(), x.fuse((1, 0)), x @ x.H]))

    def step_fuse(self):
        x = self.pick()
        axes = self.shuffled(x.ndim)[: self.rng.integers(1, 5)]
        groups = [group for group in (axes[:2], axes[2:]) if group]
        x.fuse(*groups, inplace=True) if self.flip(0.3) else self.keep(x.fuse(*groups))

    def step_unfuse(self):
        x = self.pick()
        if fused := [axis for axis in range(x.ndim) if x.is_fused(axis)]:
            y = x.copy().unfuse(self.choose(fused), inplace=self.flip())
            self.keep(y)

    def step_transpose(self):
        x = self.pick()
        order = self.shuffled(x.ndim)
        x.transpose(order, inplace=True) if self.flip() else self.keep(x.transpose(order))

    def step_conjugate(self):
        self.keep(self.pick().conj())

    def step_shallow_copy(self):
        self.keep(self.pick().copy())

    def step_change_in_place(self):
        x = self.pick()
        if self.flip():
            x *= self.choose([2.0, -0.5, 1j])
        else:
            x -= 0.5 * x

    def step_change_a_block(self):
        x = self.pick()
        sector = self.choose(sorted(x.sectors))
        block = self.entries(x.get_block(sector).shape, x.get_block(sector).dtype, "full")
        x.set_block(sector, block)

    def step_write_into_a_result(self):
        """Its shallow copy changes too, and nothing else."""
        x = self.pick()
        if x.ndim > 1:
            y = x.fuse(self.shuffled(x.ndim)[:2])
            self.keep(y)
            self.keep(y.copy())
            y.get_block(min(y.sectors))[...] *= 3

    def step_align(self):
        x = self.pick()
        y = self.new([x.indices[0].conj(), *self.some_indices(2)])
        return list(map(self.describe, sr.align_axes(x, y, ((0,), (0,)))))

    def step_store(self):
        stores = [
            copy.deepcopy,
            lambda x: pickle.loads(pickle.dumps(x)),
            lambda x: type(x).from_pytree(x.to_pytree()),
        ]
        self.keep(self.choose(stores)(self.pick()))

    def step_read_in_two_threads(self):
        x = self.pick()
        axes = list(range(x.ndim))
        readers = [
            lambda: dense(sr.tensordot(x, x.conj(), (axes[1:], axes[1:]))),
            lambda: dense(x.fuse(axes[::-1])),
            lambda: spectrum(x.fuse(axes[:1], axes[1:]).svd()[1]) if axes[1:] else None,
        ]
        return in_threads([self.choose(readers) for _ in range(2)])

    def resolved(self, values):
        """How many of the largest values a cut may keep and fall into a clear gap."""
        values = np.sort(abs(values))[::-1]
        gaps = -np.diff(values, append=0)
        return np.flatnonzero(gaps > 1e-2 * values[0]) + 1

    def step_svd(self):
        x = self.matrix()
        values = dense(x.svd()[1])
        if values.max() < 1e-2:
            return None
        options = self.choose([{}, {"cutoff": 1e-4}, {"cutoff": 1e-6, "cutoff_mode": "rsum2"}])
        bond = int(self.choose(self.resolved(values)))
        _, s, _ = x.svd_truncated(max_bond=bond, absorb=None, **options)
        absorb = self.choose(["left", "right", "both"])
        U, _, Vh = x.svd_truncated(max_bond=bond, absorb=absorb, **options)
        return np.sort(values), spectrum(s), U.shape, dense(U @ Vh)

    def step_eigh(self):
        x = self.matrix()
        if x.shape[0] > 150 or x.norm() < 1e-2:
            return None
        square = x @ x.H
        values = dense(square.eigh()[0])
        bond = int(self.choose(self.resolved(values)))
        V, s, Vh = square.eigh_truncated(max_bond=bond, absorb=None)
        return np.sort(values), spectrum(s), dense(V.multiply_diagonal(s, 1) @ Vh)

    def step_qr(self):
        x = self.matrix()
        left, right = self.choose([x.qr, x.lq])(stabilized=self.flip())
        return left.shape, dense(left @ right)


@pytest.mark.filterwarnings("ignore:This fermionic array has odd parity")
@pytest.mark.parametrize("lowered", [True, False], ids=["every array", "as shipped"])
@pytest.mark.parametrize("fermionic", [False, True], ids=["bosonic", "fermionic"])
@pytest.mark.parametrize("seed", seeds(5))
def test_a_program_runs_as_without(seed, fermionic, lowered, monkeypatch):
    if lowered:
        monkeypatch.setattr("batched_linalg.interop.symmray._sizes.FEWEST_BLOCKS", 0)
    assert_same_run(lambda: SymmrayProgram(seed, fermionic), adapter.enabled)
