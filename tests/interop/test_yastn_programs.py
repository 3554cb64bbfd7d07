"""Random programs of YASTN's operations give the same with the adapter as without."""

import importlib.util
import io
import pickle

import numpy as np
import pytest
from batched_linalg.interop import yastn as adapter
from interop.programs import Program, assert_same_run, in_threads, seeds
from interop.test_yastn import yastn

MOST_ENTRIES = 30_000
CHARGES = {
    "Z2": [(0,), (1,)],
    "U1": [(-2,), (-1,), (0,), (1,), (2,)],
    "U1xU1": [(-1, 0), (0, 0), (0, 1), (1, 0), (1, 1)],
}


def spectrum(S):
    return np.sort(S.config.backend.to_numpy(S.data))


def entries_of(a):
    a = a.consume_transpose()
    return a.config.backend.to_numpy(a.data)


def through_hdf5(a):
    import h5py

    with h5py.File(io.BytesIO(), "w") as file:
        a.save_to_hdf5(file, "a")
        return yastn.load_from_hdf5(a.config, file, "a")


def through_pickle(a):
    return yastn.from_dict(pickle.loads(pickle.dumps(a.to_dict(level=2))))


STORES = [through_pickle, lambda a: yastn.from_dict(a.to_dict(level=1))]
STORES.append(through_hdf5 if importlib.util.find_spec("h5py") else through_pickle)


class YastnProgram(Program):
    def __init__(self, seed, base):
        super().__init__(seed)
        symmetry = self.choose(list(CHARGES))
        self.config = yastn.make_config(
            backend=base,
            sym=symmetry,
            fermionic=self.flip(),
            default_fusion=self.choose(["hard", "hard", "meta"]),
            tensordot_policy=self.choose(["fuse_to_matrix", "fuse_contracted", "no_fusion"]),
        )
        self.legs = [self.new_leg(CHARGES[symmetry]) for _ in range(3)]

    def new_leg(self, charges):
        chosen = sorted(self.shuffled(len(charges))[: self.rng.integers(2, 6)])
        sides = self.rng.integers(1, 4, len(chosen)).tolist()
        return yastn.Leg(self.config, s=1, t=[charges[i] for i in chosen], D=sides)

    def some_legs(self, count):
        return [leg.conj() if self.flip() else leg for leg in map(self.choose, [self.legs] * count)]

    def new(self, legs=None):
        legs = legs or self.some_legs(self.rng.integers(2, 5))
        charges = [self.choose(leg.t) for leg in legs]
        total = self.config.sym.add_charges(*charges, signatures=[leg.s for leg in legs])
        dtype, kind = self.choose(self.dtypes), self.choose(["full", "full", "low rank"])
        a = yastn.zeros(self.config, legs=legs, n=total, dtype=dtype)
        share = self.choose([0, 0, 0.3, 0.7])
        for number, sector in enumerate(a.get_blocks_charge()):
            is_zero = number and self.flip(share)
            block = self.entries(a[sector].shape, dtype, "zero" if is_zero else kind)
            a[sector] = self.config.backend.to_tensor(block, dtype=dtype)
        return a.remove_zero_blocks() if self.flip(0.8) else a

    def describe(self, a):
        return a.struct, a.trans, a.mfs, a.hfs, self.config.backend.to_numpy(a.data)

    def keep(self, a):
        if a.size and 0 < a.ndim_n <= 5 and a.size <= MOST_ENTRIES:
            super().keep(a * 0.01 if a.norm() > 100 else a)

    def split(self):
        a = self.pick()
        a = a if a.ndim > 1 else self.new()
        order, cut = self.shuffled(a.ndim), self.rng.integers(1, a.ndim)
        return a, (order[:cut], order[cut:])

    def step_new(self):
        self.keep(self.new())

    def step_contract(self):
        a = self.pick()
        axes = self.shuffled(a.ndim)[: self.rng.integers(max(0, a.ndim - 2), a.ndim + 1)]
        if self.flip(0.3) or any(leg.is_fused() for leg in a.get_legs()):
            b, others = a.conj(), axes
        else:
            legs = [a.get_legs(axis).conj() for axis in axes]
            legs += self.some_legs(self.rng.integers(not axes, 3))
            order = self.shuffled(len(legs))
            b = self.new([legs[axis] for axis in order])
            others = np.argsort(order)[: len(axes)].tolist()
        if len(axes) < a.ndim and a.size * b.size > 1000 * MOST_ENTRIES:
            return None
        c = yastn.tensordot(a, b, (axes, others))
        self.keep(c)
        return self.describe(c)

    step_contract_too = step_contract

    def step_network(self):
        """A ring of three. It observes no `struct`, which may lack some of YASTN's zero blocks."""
        a, (left, right) = self.split()
        if a.size > 2000:
            return None
        bond = self.choose(self.legs)
        b = self.new([bond, bond.conj(), *self.some_legs(1)])
        d = self.new([bond, *self.some_legs(1), bond.conj()])
        inner = {axis: 3 + i for i, axis in enumerate(left + right[1:])}
        ends = [[inner.get(axis, end) for axis in range(a.ndim)] for end in (-1, -3)]
        swap = self.choose([None, [(-0, -2)], [(-1, -2)], [(1, -0)]])
        c = yastn.ncon([b, d, a, a], [(1, 2, -0), (2, -2, 1), *ends], conjs=(0, 0, 0, 1), swap=swap)
        return c.is_consistent(), c.n, c.get_legs(), c.to_numpy()

    def step_contract_to_nothing(self):
        leg = self.choose(self.legs)
        parts = [yastn.Leg(self.config, s=1, t=leg.t[i::2], D=leg.D[i::2]) for i in (0, 1)]
        a = self.new([*self.some_legs(2), parts[0]])
        c = a @ self.new([parts[1].conj(), *self.some_legs(1)])
        factors = *c.svd(axes=((0, 1), 2)), *c.qr(axes=(0, (1, 2)))
        return list(map(self.describe, [c + c, c.fuse_legs(((0, 2), 1)), *factors]))

    def step_fuse(self):
        a, (left, right) = self.split()
        self.keep(a.fuse_legs((tuple(left), *right)))

    def step_unfuse(self):
        a = self.pick()
        self.keep(a.unfuse_legs(int(self.rng.integers(a.ndim))))

    def step_transpose(self):
        a = self.pick()
        a = a.transpose(self.shuffled(a.ndim))
        self.keep(a.consume_transpose() if self.flip() else a)

    def step_conjugate(self):
        self.keep(self.pick().conj())

    def step_swap(self):
        a, (left, right) = self.split()
        self.keep(a.swap_gate((left[0], right[0])))

    def step_scale_a_leg(self):
        a = self.new()
        axis = int(self.rng.integers(a.ndim))
        weights = yastn.eye(self.config, legs=a.get_legs(axis), dtype=self.choose(self.dtypes))
        weights.data[:] += weights.data.cumsum(0)
        self.keep(weights.broadcast(a, axes=axis))

    def step_add(self):
        a = self.pick()
        self.keep(a - 0.5j * a.consume_transpose())

    def step_shallow_copy(self):
        self.keep(self.pick().shallow_copy())

    def step_write_a_block(self):
        a = self.pick()
        a.data[slice(*self.choose(a.slices).slcs[0])] += 1

    def step_store(self):
        self.keep(self.choose(STORES)(self.pick()))

    def step_read_in_two_threads(self):
        a, (left, right) = self.split()
        readers = [
            lambda: entries_of(yastn.tensordot(a, a.conj(), (left + right[1:], left + right[1:]))),
            lambda: entries_of(a.fuse_legs((tuple(left), tuple(right)))),
            lambda: spectrum(a.svd(axes=(left, right))[1]),
        ]
        return in_threads([self.choose(readers) for _ in range(2)])

    def step_svd(self):
        a, axes = self.split()
        U, S, V = a.svd(axes, sU=self.choose([1, -1]), nU=self.flip(), fix_signs=self.flip())
        self.keep(U @ S @ V)
        found = [U.struct, V.struct, spectrum(S), spectrum(a.svd(axes, compute_uv=False))]
        if S.yastn_dtype == "float64" and a.norm() > 1e-2:  # YASTN truncates no others.
            count = int(self.rng.integers(1, 12))
            found.append(spectrum(a.svd_with_truncation(axes, D_total=count, tol=1e-3)[1]))
        return found

    def step_qr(self):
        a, axes = self.split()
        Q, R = a.qr(axes, sQ=self.choose([1, -1]))
        self.keep(Q @ R)
        return Q.struct, R.struct

    def step_eigh(self):
        a, (left, right) = self.split()
        square = yastn.tensordot(a, a.conj(), (left + right[1:], left + right[1:]))
        D, V = square.eigh(axes=(0, 1), which=self.choose(["LR", "SR", "LM"]))
        return spectrum(D), entries_of(yastn.tensordot(V @ D, V.conj(), (1, 1)))

    def step_differentiate(self):
        a, (left, right) = self.split()
        if self.config.backend.BACKEND_ID != "torch":
            return None
        a = a.copy()
        a.requires_grad_(True)
        inner = left + right[1:]
        b = a.swap_gate((left[0], right[0])).fuse_legs((tuple(inner), right[0]))
        square = yastn.tensordot(b, b.conj(), (0, 0))
        values = square.svd(axes=(0, 1))[1], square.eigh(axes=(0, 1))[0]
        sum((S.data**2).sum() for S in values).backward()
        return entries_of(a.grad())


@pytest.mark.parametrize("lowered", [True, False], ids=["every tensor", "as shipped"])
@pytest.mark.parametrize("base", ["np", "torch"])
@pytest.mark.parametrize("seed", seeds(4))
def test_a_program_runs_as_without(seed, base, lowered, monkeypatch):
    if lowered:
        for module in (adapter._backend, adapter._contractions):
            monkeypatch.setattr(module, "FEWEST_BLOCKS", 0)
    assert_same_run(lambda: YastnProgram(seed, base), adapter.enabled)
