"""A factorization, and its derivatives.

Reverse mode is not the transpose of the forward formula's operations. It is the pullback, which has
a better guard, and on the CPU may be a job of the core. So the derivative is a primitive itself,
a `Differential`, whose transpose is another. Only to differentiate that does JAX look inside.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._arrays.library import DType, Shape
from .._bucketed import Bucketed, values_name
from .._buckets import Bucket, sort_into_buckets
from .._call.containers import Container
from .._call.description import Description, Slot
from .._call.flat import output_layouts
from .._call.protocol import core, description_of
from .._call.run import Call, kept_widths
from .._derivatives.formula import Derivative
from .._derivatives.truncation import Stacks
from .._layout import Layout
from . import namespace as xp
from .arrangements import Arrangement
from .linear import Relay
from .primitives import Arrays, CoreWork, Formula, given, spread
from .recipes import Recipe

# One more bucket costs little to run, but a good part of a second to compile.
_BUCKET_COST = 400_000


@dataclass(frozen=True)
class Holder:
    """What holds the blocks: an array each, one flat array, or one stack with these `axes`."""

    is_list: bool = False
    axes: Shape = ()

    def arrange(self, layout: Layout) -> Arrangement:
        if self.is_list:
            return Arrangement.listed(layout)
        return Arrangement.flat(layout, (*self.axes, *layout.shape_list[0]) if self.axes else None)


def _by_operand(operands: Sequence[Arrangement], arrays: Arrays) -> list[list[Any]]:
    """The arrays of each operand, and last those that are left."""
    rest = iter(arrays)
    return [*(list(itertools.islice(rest, len(own.arrays))) for own in operands), list(rest)]


class Factoring(CoreWork):
    """Its results are the arrays of each output, and then a truncation's errors."""

    def __init__(
        self,
        call: Call,
        derivative: Derivative,
        dtype: DType,
        layout: Layout,
        holders: tuple[Holder, Holder],
    ) -> None:
        """`holders` are those of the blocks, which lie back to back, and of each output."""
        self.call, self.derivative, self.dtype, self.layout = call, derivative, dtype, layout
        self.own, self.holders = call.keywords.description, holders
        self.widths = kept_widths(call, layout.shape_list, []) if self.own.decides_ranks else []
        widths = np.array(self.widths) if self.widths else None
        self.layouts = output_layouts(self.own, layout, widths)
        self.source = holders[0].arrange(layout)
        self.outputs = list(map(holders[1].arrange, self.layouts))
        is_stack = bool(holders[0].axes)
        self.may_be_sharded = is_stack and jax.device_count() > 1
        super().__init__(Recipe(call, dtype, [self.source, *self.outputs], is_stack=is_stack))
        self.differential = functools.cache(functools.partial(Differential, self))

    @functools.cached_property
    def parts(self) -> "Parts":
        return Parts(self)

    def split(self, results: Arrays) -> list[list[Any]]:
        return _by_operand(self.outputs, results)

    def by_parts(self, arrays: Arrays, batch_axes: int) -> tuple[Arrays, Arrays]:
        """The results by way of the whole factors, and all that a derivative needs."""
        parts = self.parts
        saved = parts.factor(arrays, batch_axes)
        named = parts.by_name(saved)
        if self.own.decides_ranks:
            saved = [*saved, *parts.decision(named[values_name(self.own)], batch_axes)]
        elif not self.derivative.derived:
            return [array for slot in self.own.outputs for array in named[slot.name]], saved
        return parts.completion([*arrays, *saved], batch_axes), saved

    def push(self, saved: Arrays, tangents: Arrays, batch_axes: int) -> Arrays:
        places, moved = given(tangents)
        wanted = (True,) * len(self.results)
        return self.differential(False, places, wanted)([*saved, *moved], batch_axes)

    def jvp(self, primals: Arrays, tangents: Arrays, batch_axes: int) -> tuple[Arrays, Arrays]:
        results, saved = self.by_parts(primals, batch_axes)
        return results, self.push(saved, tangents, batch_axes)


class Parts:
    """The whole factors of a `Factoring`, and the ways between its arrays and its buckets.

    What is *saved* are the arrays of those factors, and then a truncation's errors and ranks.
    """

    def __init__(self, of: Factoring) -> None:
        self.of, self.whole = of, description_of(of.derivative.whole)
        holder, stack_axes = of.holders[1], of.holders[0].axes
        if (of.own.decides_ranks or of.derivative.derived) and not stack_axes:
            holder = Holder()
        self.factors = list(map(holder.arrange, output_layouts(self.whole, of.layout)))
        call, layout, holders = of.call.as_operation(self.whole.name), of.layout, of.holders
        if stack_axes:  # They are batch axes of this job, and so may stay sharded.
            tables = {name: own for name, own in call.keywords.tables.items() if name != "groups"}
            call = Call(replace(call.keywords, tables=tables, labels=None), call.threads, _ONE)
            layout, holders = Layout(layout.shapes[:1]), (Holder(True), Holder(True))
        else:
            holders = holders[0], holder
        is_own = self.whole is of.own
        self._factoring = of if is_own else Factoring(call, _whole(of), of.dtype, layout, holders)
        self.completion = Completion(of)
        self._relays: dict[Any, Relay] = {}

    def factor(self, arrays: Arrays, batch_axes: int) -> list[Any]:
        return self._factoring(arrays, batch_axes + len(self.of.holders[0].axes))

    def by_name(self, saved: Arrays) -> dict[str, list[Any]]:
        arrays = _by_operand(self.factors, saved)
        return {slot.name: own for slot, own in zip(self.whole.outputs, arrays, strict=False)}

    @functools.cached_property
    def decision(self) -> CoreWork:
        of, position = self.of, [slot.is_real for slot in self.whole.outputs].index(True)
        call = of.call.as_operation("truncation_ranks", driver="auto")
        return CoreWork(Recipe(call, of.dtype.real_type, [self.factors[position]]))

    @functools.cached_property
    def buckets(self) -> list[Bucket]:
        shapes, is_complex = tuple(self.of.layout.shape_list), self.of.dtype >= DType.COMPLEX64
        return sort_into_buckets(self.whole, shapes, is_complex, _BUCKET_COST)

    @functools.cached_property
    def of_blocks(self) -> Relay:
        """From the blocks to their buckets' stacks."""
        of, padded = self.of, [bucket.padded for bucket in self.buckets]
        stacks = of.source.in_stacks(self.buckets, padded)
        return Relay(of.source, stacks, of.dtype, of.call.threads)

    def of_output(self, description: Description, slot: Slot) -> Relay:
        """The same for an output of the whole factorization, or of the operation itself."""
        of, position = self.of, description.outputs.index(slot)
        if (description, slot) not in self._relays:
            own = (self.factors if description is self.whole else of.outputs)[position]
            widths = [
                bucket.select(of.widths) if description.decides_ranks else None
                for bucket in self.buckets
            ]
            padded = [
                bucket.padded_shape(description, slot, own_widths)
                for bucket, own_widths in zip(self.buckets, widths, strict=True)
            ]
            stacks, dtype = own.in_stacks(self.buckets, padded), slot.dtype(of.dtype)
            self._relays[description, slot] = Relay(own, stacks, dtype, of.call.threads)
        return self._relays[description, slot]

    def pack(self, description: Description, lists: Sequence[Arrays]) -> list[Stacks]:
        stacks = {
            slot.name: self.of_output(description, slot).apply(arrays)
            for slot, arrays in zip(description.outputs, lists, strict=False)
        }
        return [dict(zip(stacks, own, strict=True)) for own in zip(*stacks.values(), strict=True)]

    def unpack(self, results: list[Stacks]) -> list[Any]:
        own = self.of.own
        relays = {slot.name: self.of_output(own, slot).backwards for slot in own.outputs}
        return [x for name, back in relays.items() for x in back.apply([y[name] for y in results])]

    def bucketed(self, saved: Arrays, adjust: Callable[[Any], Any] = lambda x: x) -> Bucketed:
        of, whole = self.of, self.pack(self.whole, _by_operand(self.factors, saved))
        ranks = saved[-1] if of.own.decides_ranks else None
        whole = [{name: adjust(stack) for name, stack in own.items()} for own in whole]
        return Bucketed(xp, of.call.keywords, of.derivative, self.buckets, whole, of.widths, ranks)


_ONE = Container(1)


def _whole(of: Factoring) -> Derivative:
    return of.derivative._replace(derived=None)


class Completion(Formula):
    """The results from the blocks and what is saved. Its derivative is that by the blocks."""

    def __init__(self, of: Factoring) -> None:
        super().__init__(f"{of.name}_from_factors", of.results)
        self.of, self.count = of, len(of.source.arrays)

    def evaluate(self, arrays: Arrays, on_cpu: bool) -> Arrays:
        parts, saved = self.of.parts, arrays[self.count :]
        errors = saved[-2:-1] if self.of.own.decides_ranks else []
        return [*parts.unpack(parts.bucketed(saved).results()), *errors]

    def jvp(self, primals: Arrays, tangents: Arrays, batch_axes: int) -> tuple[Arrays, Arrays]:
        moved = self.of.push(primals[self.count :], tangents[: self.count], batch_axes)
        return self(primals, batch_axes), moved


class Differential(Formula):
    """From what is saved and tangents of the blocks to those of the results, or back if it `pulls`.

    `taken` and `wanted` say which arrays of either side take part. The others are zero.
    """

    def __init__(
        self, of: Factoring, pulls: bool, taken: tuple[bool, ...], wanted: tuple[bool, ...]
    ) -> None:
        kinds = of.recipe.arguments if pulls else of.results
        name = f"{of.name}_{'pullback' if pulls else 'pushforward'}"
        super().__init__(name, list(itertools.compress(kinds, wanted)))
        self.of, self.pulls, self.taken, self.wanted = of, pulls, taken, wanted

    def evaluate(self, arrays: Arrays, on_cpu: bool) -> Arrays:
        count = len(arrays) - sum(self.taken)
        saved, changes = arrays[:count], spread(self.taken, arrays[count:])
        results = self._pull(saved, changes, on_cpu) if self.pulls else self._push(saved, changes)
        pairs = zip(itertools.compress(results, self.wanted), self.results, strict=True)
        return [
            jnp.zeros_like(saved[0], own.dtype, own.shape) if x is None else x for x, own in pairs
        ]

    def _push(self, saved: Arrays, tangents: Arrays) -> Arrays:
        parts = self.of.parts
        results, errors, _ = parts.bucketed(saved).pushforward(parts.of_blocks.apply(tangents))
        return [*parts.unpack(results), *([] if errors is None else [errors])]

    def _pull(self, saved: Arrays, cotangents: Arrays, on_cpu: bool) -> Arrays:
        of, parts = self.of, self.of.parts
        *lists, gerrors = of.split(cotangents)
        in_core = on_cpu and f"{parts.whole.name}_pullback" in core().operations
        # That job has no batch axes, so it would gather a sharded stack.
        in_core &= not (of.derivative.derived or of.may_be_sharded)
        # Nor does it know the ranks, which `absorb` needs inside a multiplet.
        in_core &= not of.call.keywords.chosen("absorb")
        if in_core and not of.own.decides_ranks:
            pairs = zip(of.own.outputs, of.outputs, lists, strict=True)
            return self._pull_in_core(saved, {slot.name: (own, g) for slot, own, g in pairs})
        # JAX's cotangents are the conjugates of the formulas'. Conjugate factors come to the same.
        bucketed = parts.bucketed(saved, jnp.conj)
        packed = bucketed.pull_cut(parts.pack(of.own, lists), next(iter(gerrors), None))
        if not in_core:
            stacks = bucketed.pull_factors(packed)
            return parts.of_blocks.backwards.apply(stacks)
        named = {}
        for slot, factor in zip(parts.whole.outputs, parts.factors, strict=True):
            if (stacks := [own[slot.name] for own in packed])[0] is not None:
                padded = [stack.shape[1:] for stack in stacks]
                named[slot.name] = factor.in_stacks(parts.buckets, padded), stacks
        return self._pull_in_core(saved, named)

    def _pull_in_core(self, saved: Arrays, named: dict[str, tuple[Arrangement, Any]]) -> Arrays:
        of, parts = self.of, self.of.parts
        operands = list(parts.factors)
        arrays = [array for own in parts.by_name(saved).values() for array in own]
        for slot, factor in zip(parts.whole.outputs, parts.factors, strict=True):
            own, cotangents = named.get(slot.name, (factor, [None] * len(factor.arrays)))
            places, present = given(cotangents)
            operands.append(own.only(places))
            arrays += present
        tables = of.call.keywords.tables | {"conj": np.ones(1, np.int64)}
        call = of.call.as_operation(f"{parts.whole.name}_pullback", driver="auto", tables=tables)
        return CoreWork(Recipe(call, of.dtype, [*operands, of.source]))(arrays)

    def jvp(self, primals: Arrays, tangents: Arrays, batch_axes: int) -> tuple[Arrays, Arrays]:
        places, moved = given(tangents)

        def formula(*moving: Any) -> Arrays:
            pairs = zip(primals, spread(places, moving), strict=True)
            return self.on_samples([x if own is None else own for x, own in pairs], batch_axes)

        moving = list(itertools.compress(primals, places))
        return self(primals, batch_axes), jax.jvp(formula, moving, moved)[1]

    def transpose(self, cotangents: Arrays, arrays: Arrays, batch_axes: int) -> Arrays:
        count = len(arrays) - sum(self.taken)
        taken, present = given(spread(self.wanted, cotangents))
        unknown = [array is None for array in arrays[count:]]
        wanted = tuple(map(bool, spread(self.taken, unknown)))
        other = self.of.differential(not self.pulls, taken, wanted)
        results = other([*arrays[:count], *present], batch_axes)
        return [None] * count + spread(unknown, results)
