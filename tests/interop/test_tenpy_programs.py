"""Random programs of TeNPy's operations give the same with the adapter as without."""

import copy
import importlib.util
import io
import pickle

import numpy as np
import pytest
from batched_linalg.interop import tenpy as adapter
from interop.programs import Program, assert_same_run, in_threads, seeds
from interop.test_tenpy import npc, tenpy

MOST_ENTRIES = 30_000


def dense(a):
    """Through a copy, which leaves the array in the form that the adapter gave it."""
    return a.copy().to_ndarray()


def through_hdf5(a):
    import h5py

    with h5py.File(io.BytesIO(), "w") as file:
        tenpy.tools.hdf5_io.save_to_hdf5(file, {"a": a})
        return tenpy.tools.hdf5_io.load_from_hdf5(file)["a"]


STORES = [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
STORES.append(through_hdf5 if importlib.util.find_spec("h5py") else copy.deepcopy)


class TenpyProgram(Program):
    def __init__(self, seed):
        super().__init__(seed)
        self.charges = npc.ChargeInfo(self.choose([[1], [2], [1, 3], [1, 1]]))
        self.legs = [self.new_leg() for _ in range(3)]

    def new_leg(self):
        count = self.rng.integers(2, 7)
        charges = self.charges.make_valid(self.rng.integers(-1, 2, (count, self.charges.qnumber)))
        slices = np.cumsum([0, *self.rng.integers(1, 4, count)])
        leg = npc.LegCharge.from_qind(self.charges, slices, charges)
        return leg.sort(bunch=True)[1] if self.flip() else leg

    def some_legs(self, count):
        return [leg.conj() if self.flip() else leg for leg in map(self.choose, [self.legs] * count)]

    def new(self, legs=None, qtotal=None):
        legs = legs or self.some_legs(self.rng.integers(2, 5))
        if qtotal is None:
            qtotal = sum(leg.get_charge(self.rng.integers(leg.block_number)) for leg in legs)
        dtype, kind = self.choose(self.dtypes), self.choose(["full", "full", "low rank"])
        share = self.choose([0, 0, 0, 0.3, 0.9])

        def block(shape):
            return self.entries(shape, dtype, "zero" if self.flip(share) else kind)

        a = npc.Array.from_func(block, legs, dtype, qtotal)
        return a.ipurge_zeros(0.0) if self.flip(0.8) else a

    def describe(self, a):
        a.copy().test_sanity()
        legs = [(leg.qconj, leg.to_qflat().tolist(), leg.slices.tolist()) for leg in a.legs]
        return dense(a), a.get_leg_labels(), a.qtotal.tolist(), legs, a.stored_blocks

    def keep(self, a):
        if a.rank <= 5 and np.prod(a.shape) <= MOST_ENTRIES:
            super().keep(a.iscale_prefactor(0.01) if npc.norm(a) > 100 else a)

    def alone(self):
        """A tensor without shallow copies.

        Which of their blocks TeNPy still shares after a transposition depends on each one's
        strides, and it promises nothing there.
        """
        return self.pick().copy()

    def partner(self, a):
        """A tensor that can be added to `a`."""
        way = self.rng.integers(5)
        if way < 2:
            return a if way else a.zeros_like()
        order = self.shuffled(a.rank)
        b = self.new([a.legs[axis] for axis in order], a.qtotal) if way < 4 else a.transpose(order)
        if self.flip():
            b = b.scale_axis(self.rng.normal(size=b.shape[0]), 0)
        return b.transpose(np.argsort(order).tolist()).iset_leg_labels(a.get_leg_labels())

    def matrix(self):
        a = self.pick()
        if a.rank == 1:
            a = self.new()
        order, cut = self.shuffled(a.rank), self.rng.integers(1, a.rank)
        if a.rank == 2 and self.flip():
            return a
        return a.combine_legs([order[:cut], order[cut:]], new_axes=[0, 1])

    def step_new(self):
        self.keep(self.new())

    def step_contract(self):
        a = self.pick()
        axes = self.shuffled(a.rank)[: self.rng.integers(max(1, a.rank - 2), a.rank + 1)]
        if self.flip(0.3):
            c = npc.tensordot(a, a.conj(), (axes, axes))
        else:
            legs = [a.legs[axis].conj() for axis in axes] + self.some_legs(self.rng.integers(3))
            order = self.shuffled(len(legs))
            b = self.new([legs[axis] for axis in order])
            c = npc.tensordot(a, b, (axes, np.argsort(order)[: len(axes)].tolist()))
        if not isinstance(c, npc.Array):
            return complex(c)
        self.keep(c.idrop_labels().itranspose(self.shuffled(c.rank)) if self.flip() else c)
        return None

    step_contract_too = step_contract

    def step_contract_to_nothing(self):
        a = self.pick()
        odd = np.repeat(np.arange(a.legs[-1].block_number) % 2.0, a.legs[-1].get_block_sizes())
        projector = npc.diag(1 - odd, a.legs[-1].conj()).ipurge_zeros(0.0)
        c = npc.tensordot(a.scale_axis(odd).ipurge_zeros(0.0), projector, 1).itranspose()
        zero = c.zeros_like()
        self.keep(c + zero)
        return c == zero, npc.norm(zero - c), complex(npc.inner(c, zero, "range", do_conj=True))

    def step_combine(self):
        a = self.pick()
        axes = self.shuffled(a.rank)[: self.rng.integers(1, 4)]
        self.keep(a.combine_legs(axes, qconj=self.choose([1, -1])).idrop_labels())

    def step_split(self):
        a = self.pick() if self.flip() else self.matrix()
        if a.stored_blocks:  # TeNPy's own result is inconsistent otherwise.
            self.keep(a.split_legs().idrop_labels())

    def step_transpose(self):
        a = self.pick()
        self.keep(a.transpose(self.shuffled(a.rank)))

    def step_scale_axis(self):
        a = self.pick()
        axis = int(self.rng.integers(a.rank))
        factors = self.entries([a.shape[axis]], self.choose(self.dtypes), "full")
        self.keep(a.scale_axis(factors, axis)) if self.flip() else a.iscale_axis(factors, axis)

    def step_shallow_copy(self):
        a = self.pick()
        self.keep(self.choose([lambda: a.copy(deep=False), lambda: a.astype(a.dtype, False)])())

    def step_multiply_in_place(self):
        a = self.pick()
        a *= self.choose([2.0, -0.5, -1, 1j, np.float64(1.5), 0.0 if self.flip(0.2) else 0.5])

    def step_add(self):
        a = self.pick()
        b = self.partner(a)
        self.keep(self.choose([lambda: a + b, lambda: b - 0.5 * a, lambda: -a + b / 3])())

    def step_add_in_place(self):
        a = self.pick()
        b, prefactor = self.partner(a), self.choose([1.0, -0.5, 0.5j, 0.0])
        # TeNPy's BLAS gets a complex multiple of the array itself wrong.
        a.iadd_prefactor_other(prefactor.real if b is a else prefactor, b)

    def step_write_a_block(self):
        a = self.pick()
        if a.stored_blocks:
            a.get_block(min(a._qdata.tolist()))[...] += 1

    def step_reshape_in_place(self):
        a = self.alone()
        axis, other = self.rng.integers(a.rank, size=2).tolist()
        mask = self.rng.random(a.shape[axis]) < 0.7
        mask[0] = True
        changes = [
            lambda: a.itranspose(self.shuffled(a.rank)),
            lambda: a.iswapaxes(axis, other).itranspose(),
            lambda: a.iproject(mask, axis),
            a.iconj,
            a.isort_qdata,
        ]
        self.choose(changes)()
        self.keep(a.copy())

    def step_read(self):
        a = self.pick()
        b = self.partner(a)
        return [self.choose(self.readers(a, b))() for _ in range(3)]

    def readers(self, a, b):
        last = a.rank - 1
        return [
            lambda: complex(npc.inner(a, b, "range", do_conj=True)),
            lambda: complex(npc.inner(b.conj(), a, "range")),
            lambda: npc.norm(a),
            lambda: dense(b + a),
            lambda: dense(a.binary_blockwise(np.subtract, b)),
            lambda: dense(a.scale_axis(np.arange(1.0, a.shape[last] + 1), last)),
            lambda: dense(a.combine_legs([last, 0][: a.rank])),
            lambda: dense(pickle.loads(pickle.dumps(a))),
            a.to_ndarray,
        ]

    def step_read_in_two_threads(self):
        # Without the adapter, a sum sorts its second term in place, which threads must not share.
        a = self.pick()
        readers = self.readers(a, self.partner(a))
        return in_threads([self.choose(readers[:3] + readers[5:]) for _ in range(2)])

    def step_store(self):
        self.keep(self.choose(STORES)(self.pick()))

    def step_svd(self):
        a = self.matrix()
        if npc.norm(a) < 1e-2:
            return None
        U, S, Vh = npc.svd(a, inner_qconj=self.choose([1, -1]))
        values = np.sort(npc.svd(a, compute_uv=False))
        rebuilt = npc.tensordot(U.scale_axis(S), Vh, 1)
        self.keep(rebuilt.idrop_labels())
        options = {"chi_max": int(self.rng.integers(1, 12)), "svd_min": None, "trunc_cut": None}
        _, kept, _, error, _ = tenpy.svd_theta(a, options)
        return np.sort(S), values, np.sort(kept), float(error.eps)

    def step_qr(self):
        a = self.matrix()
        if not a.stored_blocks:
            return None
        Q, R = npc.qr(a) if self.flip() else npc.lq(a)
        self.keep(npc.tensordot(Q, R, 1).idrop_labels())
        return Q.shape

    def step_eigh(self):
        a = self.matrix()
        if a.shape[0] > 150:
            return None
        square = npc.tensordot(a, a.conj(), (1, 1)).astype(np.promote_types(a.dtype, float))
        D, V = npc.eigh(square, sort=self.choose([None, "m>"]))
        return D, dense(npc.tensordot(V.scale_axis(D), V.conj(), (1, 1)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", seeds(8))
def test_a_program_runs_as_without(seed):
    assert_same_run(lambda: TenpyProgram(seed), adapter.enabled)
