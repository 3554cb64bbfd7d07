"""A network of block-sparse tensors, on integer labels, as a map that is linear in each.

julia/src/operations/contract plans and runs it, and has the format of the tables.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.layout import Layout, vector
from .._arrays.library import HOST, Device, DType, Library, Memory, Operand, Strided
from .._arrays.structure import shapes_for
from .._base.cache import CACHE, Variants
from .._base.types import Array, Integers
from .._call.containers import Named
from .._call.job import Job, Summary
from .._call.kept_plans import KeptPlan, tabled_job
from .._call.protocol import PLAN_ROW, OutputSource
from .copying import Copying, block_copies
from .linear import NO_SCALE, Apply, Linear

NO_WORDS: Integers = np.zeros(0, np.int64)
# Tests put a size here, so that small networks are cut into slices too.
SLICE_BYTES: tuple[int, ...] = ()
_NOWHERE = Memory(0, 0, (), (0,))
_RECORD_BYTES = 128  # of a move or a product in a plan


class Indexed(NamedTuple):
    """A tensor in a network: the index on each axis, a row of labels per block, and the layout."""

    indices: Sequence[int]
    codes: Integers
    layout: Layout


class ResultBlocks(NamedTuple):
    codes: Integers
    layout: Layout


class Wiring(NamedTuple):
    """All about a contraction but its arrays."""

    sizes: Sequence[Integers]  # for each index, that of each label
    operands: Sequence[Indexed]
    output: Sequence[int]
    path: Sequence[Sequence[int]] = ()
    # The result's blocks. By default those that get a product, with the last axis sorted first.
    codes: Integers | None = None
    constants: Sequence[int] = ()
    nonzeros: Integers = NO_WORDS

    def job(self, name: str, threads: int, reads_constants: bool = False) -> Job:
        def counted(rows: Sequence[Any]) -> list[Any]:
            return [part for row in rows for part in ([len(row)], row)]

        blocks = [np.column_stack([x.layout.offsets, x.codes]) for x in self.operands]
        parts = {
            "sizes": counted(self.sizes),
            "subscripts": counted([*(x.indices for x in self.operands), self.output]),
            "blocks": counted(blocks),
            "path": counted(self.path),
            "result": counted([] if self.codes is None else [self.codes]),
            "nonzeros": [self.nonzeros],
            "slice_bytes": [SLICE_BYTES],
            "constants": [self.constants] if reads_constants else [],
        }
        tables: dict[str, Any] = {
            option: np.concatenate(words, axis=None, dtype=np.int64, casting="unsafe")
            for option, words in parts.items()
            if words
        }
        return tabled_job(name, Named(len(blocks), "the contraction"), tables, threads, -1, 1)

    def vectors(self, addresses: list[int] | None = None, steps: Sequence[int] = ()) -> Strided:
        """The core's one operand, whose blocks are the flat arrays."""
        shapes: list[Any] = [(x.layout.reach,) for x in self.operands]
        return Strided(1, addresses or [0] * len(shapes), shapes, [(step,) for step in steps])

    def result_in(self, widths: Integers) -> ResultBlocks:
        codes = widths[2:].reshape(widths[1], len(self.output))
        shapes = shapes_for([self.sizes[index] for index in self.output], codes)
        return ResultBlocks(codes, Layout(shapes))

    def summarize(self, name: str, dtype: DType, threads: int, device: Device = HOST) -> Summary:
        job = self.job(name, threads)
        return Summary.read(job.submit([self.vectors()], dtype, OutputSource.NO_OUTPUTS, device))

    def result(self) -> ResultBlocks:
        """Without planning the work. The narrowest dtype refuses only what none could hold."""
        return self.result_in(self.summarize("result_blocks", DType.FLOAT32, 1).widths)


class Contracting(Linear):
    """If it `keeps_constants`, those have to be the same in every call."""

    keeps_constants = True

    def __init__(self, wiring: Wiring) -> None:
        super().__init__([vector(x.layout.reach) for x in wiring.operands], NO_SCALE, None)
        self.wiring, self.constants = wiring, wiring.constants
        self.report_growth: Callable[[int], None] = lambda _: None
        self._adjoints = Variants[tuple[Contracting, Copying | None]]()
        self.nbytes = 4096 + sum(4 * x.codes.nbytes + x.layout.nbytes for x in wiring.operands)

    def job(self, threads: int) -> Job:
        return self.wiring.job("contract", threads)

    @functools.cached_property
    def result(self) -> ResultBlocks:
        """A plan tells this too, so it is best asked for after the first call."""
        return self.wiring.result()

    def output(self, dtype: DType = DType.FLOAT64, threads: int = 1) -> Layout:
        return vector(self.result.layout.reach)

    def operands(self, library: Library[Any], arrays: Sequence[Array | None]) -> list[Operand]:
        """A plan needs only the constants."""
        places = [_NOWHERE if array is None else library.memory(array) for array in arrays]
        return [self.wiring.vectors([x.address for x in places], [x.strides[0] for x in places])]

    def count_in_cache(self, key: Hashable) -> None:
        """Plans are made later, and take more than all else. They count towards this entry."""
        self.report_growth = functools.partial(CACHE.grow, key)

    def plan(
        self, dtype: DType, threads: int, device: Device = HOST, operands: Sequence[Operand] = ()
    ) -> KeptPlan:
        """It serves any thread count. With `operands`, it lays out the constants among them."""
        key = dtype, device.platform, device.ordinal
        if (plan := self._plans.get(key)) is None:
            job = self.wiring.job("contract", threads, self.keeps_constants and bool(operands))
            plan = KeptPlan(job, list(operands) or [self.wiring.vectors()], dtype, device)
            if "result" not in vars(self):
                self.result = self.wiring.result_in(plan.summary.widths)
            records = sum(count for _, count, *_ in PLAN_ROW.iter_unpack(plan.summary.rows))
            self.report_growth(
                self.nbytes + 3 * self.result.layout.nbytes + _RECORD_BYTES * records
            )
            self._plans.add(key, plan)
        return plan

    def adjoint(
        self,
        position: int,
        arrays: Sequence[Array | None],
        size: int,
        cotangent: Array,
        apply: Apply,
    ) -> Array:
        """The same network, with the cotangent in this operand's place and that left open.

        Conjugating the cotangent and the result spares conjugating all other operands.
        """
        key = position, size
        backwards, summing = self._adjoints.get(key) or self._adjoints.add(key, self._adjoint(*key))
        operands = [array for array in arrays[:position] if array is not None]
        operands += [cotangent.conj(), *(x for x in arrays[position + 1 :] if x is not None)]
        blocks = apply(backwards, *operands).conj()
        return blocks if summing is None else apply(summing, blocks)

    def _adjoint(self, position: int, size: int) -> tuple["Contracting", Copying | None]:
        operands = list(self.wiring.operands)
        indices, codes, layout = operands[position]
        operands[position] = Indexed(self.wiring.output, *self.result)
        wiring = self.wiring._replace(operands=operands, output=indices, path=(), codes=codes)
        backwards, dense = Contracting(wiring), layout.densely()
        backwards.keeps_constants, backwards.report_growth = (
            self.keeps_constants,
            self.report_growth,
        )
        fills_array = dense is layout and size == layout.reach
        return backwards, None if fills_array else block_copies(dense, layout, size)
