"""`tensordot`, `ncon` and `einsum`, each from one plan of ours in place of YASTN's many.

Fused legs stay fused. A network ends where YASTN has to act on what has been contracted so far: at
a swap gate, a trace, a diagonal tensor, or fused legs that differ inside.
"""

import itertools
import string
from collections.abc import Collection, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ...einsum import batched_einsum
from .._subscripts import tensordot_subscripts
from .._tables import Table, lacking_blocks
from ..cache import cached
from ..hooks import DeclinedError, Hook
from . import _trials as trials
from ._legs import charges_for
from ._tensors import SortedBlocks, native, require_lapack_dtypes, require_small_on_gpu

# With fewer blocks in all tensors together, YASTN plans as fast.
FEWEST_BLOCKS = 96
_LETTERS = string.ascii_letters
_POLICIES = {"f2m": True, "fc": True, "nf": False}  # whether it fuses


def hooks(yastn: ModuleType, _: ModuleType, backends: dict[str, ModuleType]) -> list[Hook]:
    backend = next(iter(backends.values()))
    pairs, networks = (partial(x, yastn, backend) for x in (trials.products, trials.network))
    pairwise = partial(Hook, "tensordot", yastn, trial=pairs, pays=_pair_pays)
    whole = partial(Hook, "ncon and einsum", yastn, trial=networks, wraps=True, pays=_network_pays)
    found = [whole("tensor._einsum._execute_commands", partial(_execute_commands, backends))]
    for policy, fuses in _POLICIES.items():
        name = f"tensor._contractions._tensordot_{policy}"
        found.append(pairwise(name, partial(_tensordot, backends, fuses)))
    return found


def _pair_pays(a: Any, b: Any, *_: Any) -> bool:
    return len(a.slices) + len(b.slices) >= FEWEST_BLOCKS


def _network_pays(ts: Any, commands: Any) -> bool:
    return sum(len(tensor.slices) for tensor in ts.values()) >= FEWEST_BLOCKS


def _require_served(tensors: Sequence[Any], backends: Collection[str]) -> None:
    if tensors[0].config.backend.BACKEND_ID not in backends:
        raise DeclinedError("another back end")
    require_lapack_dtypes(*(tensor.data for tensor in tensors))
    require_small_on_gpu(tensors[0].data, len(tensors[0].slices))


def _contracted(
    tensors: Sequence[Any], subscripts: str, signs: Any, cut: int | None, threads: int | None
) -> tuple[Any, Any, Any]:
    """The data, the `struct` without its charge, and the `slices`, from YASTN's native legs.

    A policy that fuses gives blocks of zeros too, where the first `cut` axes are the rows.
    """
    blocks, first = list(map(native, tensors)), tensors[0]
    operands = [x.like.with_data(tensor.data) for x, tensor in zip(blocks, tensors, strict=True)]
    try:
        result = batched_einsum(subscripts, *operands, threads=threads)
    except ValueError as error:  # which YASTN puts in its own words
        raise DeclinedError("legs that do not fit") from error
    if not len(result):
        raise DeclinedError("nothing is left")
    key = (subscripts, signs, cut, first.config.sym, *(x.key for x in blocks))
    final = cached(key, lambda: _sorted(result, first, signs, cut))
    return (
        final.data(result.data, threads),
        first.struct._replace(s=signs, **final.fields),
        final.slices,
    )


def _sorted(result: Any, like: Any, signs: Any, cut: int | None) -> SortedBlocks:
    symmetry, labels, shapes = like.config.sym, result.labels, result.shapes
    if cut is not None and 1 < cut < len(signs) - 1 and len(labels) > 1:
        legs = [np.array(list(leg.items()), np.int64).T for leg in map(_ascending, result.legs)]

        def labelled(codes: Table, row: int) -> Table:
            return np.column_stack([leg[row, x] for leg, x in zip(legs, codes.T, strict=False)])

        def row_charges(codes: Table) -> Any:
            return symmetry.fuse(charges_for(labelled(codes, 0), symmetry.NSYM), signs[:cut], 1)

        columns = zip(legs, labels.T, strict=True)
        codes = np.column_stack([leg[0].searchsorted(column) for leg, column in columns])
        codes = np.concatenate([codes, lacking_blocks(codes, cut, row_charges)])
        labels, shapes = labelled(codes, 0), labelled(codes, 1)
    return SortedBlocks(like, charges_for(labels, symmetry.NSYM), shapes, result.offsets)


def _ascending(leg: dict[int, int]) -> dict[int, int]:
    return dict(sorted(leg.items()))


def _tensordot(
    backends: Collection[str], fuses: bool, threads: int | None,
    a: Any, b: Any, nout_a: Any, nin_a: Any, nin_b: Any, nout_b: Any, *_: Any,
) -> Any:  # fmt: skip
    _require_served((a, b), backends)
    if not (a.ndim_n and b.ndim_n and (nout_a or nout_b)) or a.ndim_n + b.ndim_n > len(_LETTERS):
        raise DeclinedError("a number, or too many legs")
    signs = (*(a.struct.s[axis] for axis in nout_a), *(b.struct.s[axis] for axis in nout_b))
    subscripts = tensordot_subscripts(nout_a, nin_a, nin_b, nout_b)
    return _contracted((a, b), subscripts, signs, len(nout_a) if fuses else None, threads)


class _Axis(NamedTuple):
    """One of a tensor's legs as its user counts them. It has several native ones if meta-fused."""

    indices: tuple[int, ...]
    meta_fusion: Any
    fusions: tuple[Any, ...]


class _Network(NamedTuple):
    """Products that have been put off: the tensors, each native leg's index, and the open axes."""

    tensors: tuple[Any, ...]
    indices: tuple[tuple[int, ...], ...]
    axes: tuple[_Axis, ...]
    cut: int = 0  # how many native legs the last product's first factor has given

    @staticmethod
    def holding(tensor: Any, numbers: "itertools.count[int]") -> "_Network":
        indices, legs, axes = (
            tuple(itertools.islice(numbers, tensor.ndim_n)),
            iter(tensor.trans),
            [],
        )
        for meta_fusion in tensor.mfs:
            inside = list(itertools.islice(legs, meta_fusion[0]))
            fusions = tuple(tensor.hfs[leg] for leg in inside)
            axes.append(_Axis(tuple(indices[leg] for leg in inside), meta_fusion, fusions))
        return _Network((tensor,), (indices,), tuple(axes))

    def joined(self, other: "_Network", ours: Sequence[int], theirs: Sequence[int]) -> Any:
        """None unless the legs fit exactly, and the result has some."""
        same: dict[int, int] = {}
        for i, j in zip(ours, theirs, strict=True):
            axis, partner = self.axes[i], other.axes[j]
            conjugates = tuple(fusion.conj() for fusion in partner.fusions)
            if (axis.meta_fusion, axis.fusions) != (partner.meta_fusion, conjugates):
                return None
            same |= zip(partner.indices, axis.indices, strict=True)
        left = [axis for i, axis in enumerate(self.axes) if i not in ours]
        axes = (*left, *(axis for j, axis in enumerate(other.axes) if j not in theirs))
        renamed = (tuple(same.get(index, index) for index in row) for row in other.indices)
        tensors, indices = (*self.tensors, *other.tensors), (*self.indices, *renamed)
        if (
            not axes
            or any(x.isdiag or not x.ndim_n for x in tensors)
            or len(set().union(*indices)) > len(_LETTERS)
        ):
            return None
        return _Network(tensors, indices, axes, sum(len(axis.indices) for axis in left))

    def tensor(self, threads: int | None) -> Any:
        first = self.tensors[0]
        if len(self.tensors) == 1:
            return first
        letters = dict(zip(dict.fromkeys(itertools.chain(*self.indices)), _LETTERS, strict=False))
        output = [index for axis in self.axes for index in axis.indices]
        *inputs, last = ("".join(map(letters.__getitem__, row)) for row in (*self.indices, output))
        fusions = tuple(fusion for axis in self.axes for fusion in axis.fusions)
        signs = tuple(fusion.s[0] for fusion in fusions)
        cut = None if first.config.tensordot_policy == "no_fusion" else self.cut
        data, struct, slices = _contracted(
            self.tensors, f"{','.join(inputs)}->{last}", signs, cut, threads
        )
        struct = struct._replace(n=first.config.sym.add_charges(*(x.n for x in self.tensors)))
        meta_fusions = tuple(axis.meta_fusion for axis in self.axes)
        return first._replace(
            data=data, struct=struct, slices=slices, hfs=fusions, mfs=meta_fusions, trans=None
        )


def _execute_commands(
    backends: Collection[str], execute: Any, threads: int | None, ts: Any, commands: Any
) -> Any:
    """YASTN has checked the network, and made a list of commands on the numbered tensors `ts`."""
    tensors = list(ts.values())
    if len(tensors) < 3 or not all(hasattr(x, "slices") for x in tensors):
        raise DeclinedError  # It goes on to `tensordot`, and counts there.
    if len({(type(x), x.config.sym, x.config.fermionic, type(x.data)) for x in tensors}) > 1:
        raise DeclinedError("tensors that do not fit")
    _require_served(tensors, backends)
    numbers = itertools.count()
    networks = {key: _Network.holding(tensor, numbers) for key, tensor in ts.items()}
    for command in commands:
        kind, target, sources, axes = command
        if kind == "tensordot":
            first, second = map(networks.__getitem__, sources)
            if (joined := first.joined(second, *axes)) is not None:
                networks = {key: x for key, x in networks.items() if key not in sources}
                networks[target] = joined
                continue
        needed = sources if kind == "tensordot" else {sources, target} & networks.keys()
        done = execute({key: networks.pop(key).tensor(threads) for key in needed}, [command])
        networks |= {key: _Network.holding(tensor, numbers) for key, tensor in done.items()}
    return {key: network.tensor(threads) for key, network in networks.items()}
