"""Two primitives, with the rules that all work shares: shapes, batching, sharding and lowering.

One is a job of the core, and lowers to a custom call. The other is a function in JAX's own
operations whose derivatives are not those of these operations. Both take a `work`, which describes
one sample. All arrays have the same `batch_axes` in front of that.
"""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec

from .._arrays.library import Platform
from .._base.types import Array
from . import handler
from .descriptors import Descriptor, Kind

Arrays: TypeAlias = Sequence[Array]
OptionalArrays: TypeAlias = Sequence[Array | None]  # In a tangent or cotangent, `None` is zero.
Item = TypeVar("Item")

CORE_CALL, FORMULA = Primitive("batched_linalg"), Primitive("batched_linalg_formula")


class Work(ABC):
    primitive: Primitive
    results: Sequence[Kind]

    def __init__(self, name: str, results: Sequence[Kind]) -> None:
        self.name, self.results = name, results

    def __repr__(self) -> str:
        return self.name

    def __call__(self, arrays: Arrays, batch_axes: int = 0) -> list[Array]:
        return list(self.primitive.bind(*_varying_alike(arrays), work=self, batch_axes=batch_axes))

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        return jax.jit(lambda batch_axes, *arrays: self(arrays, batch_axes), static_argnums=0)

    def jvp(
        self, primals: Arrays, tangents: OptionalArrays, batch_axes: int
    ) -> tuple[Arrays, OptionalArrays]:
        """The results and their tangents. By default they are constants."""
        return self(primals, batch_axes), [None] * len(self.results)

    def transpose(
        self, cotangents: OptionalArrays, arrays: OptionalArrays, batch_axes: int
    ) -> OptionalArrays:
        """The cotangents of those `arrays` that are `None`. The work is linear in these."""
        raise TypeError(f"{self.name} is not linear, so it cannot be transposed")


def _varying_alike(arrays: Arrays) -> Arrays:
    """Under `shard_map`, the results vary over each axis of the mesh over which an operand does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    # JAX 0.10 has renamed the attribute.
    types = map(jax.typeof, arrays)
    varying = [
        x.manual_axis_type.varying if hasattr(x, "manual_axis_type") else x.vma for x in types
    ]
    missing = [tuple(frozenset().union(*varying) - axes) for axes in varying]
    return list(map(_vary, arrays, missing))


def _vary(array: Array, axes: tuple[str, ...]) -> Any:
    lax: Any = jax.lax  # up to 0.8.1 it has only the older function
    return lax.pcast(array, axes, to="varying") if hasattr(lax, "pcast") else lax.pvary(array, axes)


class CoreWork(Work):
    primitive = CORE_CALL

    def __init__(self, descriptor: Descriptor) -> None:
        super().__init__(descriptor.job.description.name, descriptor.results)
        self.descriptor, self.nbytes = descriptor, descriptor.nbytes


class FormulaWork(Work):
    primitive = FORMULA

    @abstractmethod
    def evaluate(self, arrays: Arrays, on_cpu: bool) -> Arrays:
        """One sample. Only `on_cpu` may it use a job that has no derivative."""

    def on_samples(self, arrays: Arrays, batch_axes: int, on_cpu: bool = False) -> Arrays:
        function = functools.partial(self.evaluate, on_cpu=on_cpu)
        for _ in range(batch_axes):
            function = jax.vmap(function)
        with as_written():
            return function(arrays)


@contextmanager
def as_written() -> Iterator[None]:
    """The formulas broadcast and promote as NumPy does, and need products in full precision."""
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),
    ):
        yield


def without_nones(arrays: OptionalArrays) -> tuple[tuple[bool, ...], list[Array]]:
    """Which are not `None`, and those."""
    return tuple(x is not None for x in arrays), [x for x in arrays if x is not None]


def with_nones(places: Sequence[bool], arrays: Sequence[Item]) -> list[Item | None]:
    """The opposite of `without_nones`."""
    rest = iter(arrays)
    return [next(rest) if is_given else None for is_given in places]


def _evaluate(*arrays: Array, work: Work, batch_axes: int) -> Any:
    with jax.disable_jit(False):
        return work.compiled(batch_axes, *arrays)


def _types_of(
    kinds: Sequence[Kind], operands: Sequence[ShapedArray], batch_axes: int
) -> list[ShapedArray]:
    """The batch axes are sharded as those of an operand, and the others are not."""
    like = next((x for x in operands if any(x.sharding.spec[:batch_axes])), operands[0])

    def typed(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        spec = PartitionSpec(*like.sharding.spec[:batch_axes], *[None] * len(shape))
        shape, sharding = (*like.shape[:batch_axes], *shape), like.sharding.update(spec=spec)
        return like.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)

    return list(itertools.starmap(functools.cache(typed), kinds))


def _result_types(*operands: ShapedArray, work: Work, batch_axes: int) -> list[ShapedArray]:
    return _types_of(work.results, operands, batch_axes)


def _batch(
    arrays: Sequence[jax.Array], axes: Sequence[int | None], *, work: Work, batch_axes: int
) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    moved = [None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    mapped = next(x for x in moved if x is not None)

    def repeated(array: jax.Array) -> jax.Array:
        inner, first = jax.typeof(array).sharding, jax.typeof(mapped).sharding
        spec = PartitionSpec(first.spec[0], *inner.spec)
        sharding = first.update(spec=spec) if any(spec) else None
        return jax.lax.broadcast(array, mapped.shape[:1], out_sharding=sharding)

    batched = [
        repeated(x) if ready is None else ready for x, ready in zip(arrays, moved, strict=True)
    ]
    return work(batched, batch_axes + 1), [0] * len(work.results)


def _jvp(primals: Arrays, tangents: Sequence[Any], *, work: Work, batch_axes: int) -> Any:
    tangents = [None if type(x) is ad.Zero else x for x in tangents]
    results, moved = work.jvp(primals, tangents, batch_axes)
    return results, [
        ad.Zero(jax.typeof(result).to_tangent_aval()) if tangent is None else tangent
        for result, tangent in zip(results, moved, strict=True)
    ]


def _transpose(
    cotangents: Sequence[Any], *arrays: Any, work: Work, batch_axes: int
) -> OptionalArrays:
    cotangents = [None if type(x) is ad.Zero else x for x in cotangents]
    if all(x is None for x in cotangents):
        return [None] * len(arrays)
    known = [None if ad.is_undefined_primal(x) else x for x in arrays]
    return work.transpose(cotangents, known, batch_axes)


def _sharding_rule(
    operands: Sequence[ShapedArray], results: Sequence[ShapedArray], batch_axes: int
) -> Any:
    """For Shardy: the arrays have their batch axes in common, and no other."""
    names = itertools.chain("ijklmnopqrstuvwxyz", (f"z_{i}" for i in itertools.count(1)))
    batch = {next(names): side for side in operands[0].shape[:batch_axes]}
    sides = dict(batch)

    def axes(array: ShapedArray) -> str:
        inner = {next(names): side for side in array.shape[batch_axes:]}
        sides.update(inner)
        return f"[{', '.join([*batch, *inner])}]"

    mapping = "->".join(f"({', '.join(map(axes, side))})" for side in (operands, results))
    sizes = ", ".join(f"{name}={side}" for name, side in sides.items())
    return ir.Attribute.parse(f"#sdy.op_sharding_rule<{mapping} {{{sizes}}}, custom>")


def _local_ordinal(platform: str) -> int:
    """Planning makes a context. Under `jax.distributed`, GPU 0 is visible but another rank's."""
    if platform == "cpu":
        return 0
    try:
        return int(jax.local_devices(backend=platform)[0].local_hardware_id)
    except RuntimeError:  # a program that is exported for a platform which JAX lacks here
        return 0


def _lower_call(platform: str, ctx: Any, *operands: Any, work: CoreWork, batch_axes: int) -> Any:
    handler.register(platform)
    descriptor, target = work.descriptor, Platform[platform.upper()]
    samples = math.prod(ctx.avals_in[0].shape[:batch_axes])
    words = descriptor.words(target, batch_axes)
    # The program itself names no device, so that all ranks compile the same one.
    planned = descriptor.words(target, batch_axes, _local_ordinal(platform))
    workspace_bytes, flops = descriptor.summarize(planned, target, samples)
    # With the batch axes, each device gets its share.
    workspace = Kind((-(-workspace_bytes // max(samples, 1)),), np.dtype(np.uint8))
    results = [*ctx.avals_out, *_types_of([workspace], ctx.avals_in, batch_axes)]
    declared = {"operation": work.name, "flops": f"{flops:.0f}", "num_batch_dims": str(batch_axes)}
    attributes = {"mhlo.frontend_attributes": mlir.ir_attribute(declared)}
    if batch_axes and jax.config.values["jax_use_shardy_partitioner"]:
        attributes["sdy.sharding_rule"] = _sharding_rule(ctx.avals_in, results, batch_axes)
    lower = jax.ffi.ffi_lowering(handler.TARGET, extra_attributes=attributes)
    return lower(
        ctx.replace(avals_out=results), *operands, names=descriptor.names(), descriptor=words
    )[:-1]


def _lower_formula(
    on_cpu: bool, ctx: Any, *operands: Any, work: FormulaWork, batch_axes: int
) -> Any:
    lower = mlir.lower_fun(lambda *arrays: work.on_samples(arrays, batch_axes, on_cpu))
    return lower(ctx, *operands)


for _primitive in (CORE_CALL, FORMULA):
    _primitive.multiple_results = True
    _primitive.def_impl(_evaluate)
    _primitive.def_abstract_eval(_result_types)
    batching.primitive_batchers[_primitive] = _batch
    ad.primitive_jvps[_primitive] = _jvp
    ad.primitive_transposes[_primitive] = _transpose
for _platform in handler.PLATFORMS:
    mlir.register_lowering(CORE_CALL, functools.partial(_lower_call, _platform), _platform)
    mlir.register_lowering(
        FORMULA, functools.partial(_lower_formula, _platform == "cpu"), _platform
    )
