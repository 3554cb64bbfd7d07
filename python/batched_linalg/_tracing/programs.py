"""What the operator runs: one call of ours, followed by *steps* that transform it.

Each step makes a new function from tensors to tensors out of the one before:

- `("pull", count, wanted, taken)`: from the `count` inputs, the cotangents of the outputs `taken`
  and a token, to the gradients of the inputs `wanted`;
- `("push", count, wanted, taken)`: from the inputs, the tangents of the inputs `taken` and the
  outputs `wanted`, which only lend their shapes, to the tangents of those outputs;
- `("map", axes)`: `torch.vmap`;
- `("keep",)`: one more output, the token. While that lives, so does the graph of the plain call,
  and a `pull` need not factor again.
"""

import contextlib
import functools
import itertools
import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._arrays.library import DType
from .._arrays.structure import StructuredArray
from .._arrays.torch import DTYPES, working_dtype
from .._call.bind import OPERATIONS, BoundCall
from .._call.containers import AbstractArray
from .._call.description import Element
from .._eager import execute
from ..packed import Packed
from .abstract import Arithmetic, abstract_result
from .stored import in_current_version
from .trees import Spec, flatten, from_text, unflatten

Steps: TypeAlias = Sequence[Sequence[Any]]

# By a token's value: the call, its steps, its inputs and its outputs.
_GRAPHS: dict[int, tuple["Program", Steps, list[Tensor], list[Tensor]]] = {}
_TOKENS = itertools.count(1)


@functools.lru_cache(maxsize=256)
def load(text: str) -> "Program":
    fixed: dict[int, Any] = {}
    _, _, name, inputs, keywords = from_text(in_current_version(text), fixed)
    return Program(name, inputs, keywords, fixed)


class Program(NamedTuple):
    name: str
    inputs: Spec
    keywords: Spec
    fixed: dict[int, Any]  # the values of the tensors among the keywords, by position

    def bind(self, tensors: Sequence[Tensor]) -> BoundCall:
        inputs, keywords = unflatten(self.inputs, tensors), unflatten(self.keywords, tensors)
        return OPERATIONS[self.name].bind(inputs, keywords)

    def abstract_result(
        self, arithmetic: Arithmetic, tensors: Sequence[Tensor]
    ) -> tuple[Spec, list[AbstractArray]]:
        leaves: list[AbstractArray] = []
        return flatten(abstract_result(self.bind(tensors), arithmetic), leaves), leaves

    def fake(self, steps: Steps, tensors: Sequence[Tensor], arithmetic: Arithmetic) -> list[Tensor]:
        """Empty outputs."""
        if not steps:
            data = (x.dtype for position, x in enumerate(tensors) if position not in self.fixed)
            dtype = DType(functools.reduce(operator.or_, map(working_dtype, data)))
            return [
                _token(0)
                if element is Element.INTEGER
                else tensors[0].new_empty(shape, dtype=DTYPES[element.dtype(dtype)])
                for shape, element in self.abstract_result(arithmetic, tensors)[1]
            ]
        *before, (kind, *given) = steps
        if kind == "keep":
            return [*self.fake(before, tensors, arithmetic), _token(0)]
        if kind == "map":
            pairs = list(zip(tensors, given[0], strict=True))
            size = next(x.shape[axis] for x, axis in pairs if axis is not None)
            samples = [x if axis is None else x.select(axis, 0) for x, axis in pairs]
            return [x.new_empty((size, *x.shape)) for x in self.fake(before, samples, arithmetic)]
        count, wanted, taken = given
        like = _at(tensors, wanted) if kind == "pull" else tensors[count + len(taken) :]
        return [x.new_empty(x.shape) for x in like]

    def evaluate(self, steps: Steps, *tensors: Tensor) -> list[Tensor]:
        """By the plain call and torch's own transformations, so that it can be differentiated."""
        if not steps:
            if any(tensors[position].tolist() != kept for position, kept in self.fixed.items()):
                raise ValueError(
                    "an array among the keywords has changed since the call was traced; pass a "
                    "list, for which torch.compile compiles again"
                )
            return list(_leaves(execute(self.bind(tensors))))
        *before, (kind, *given) = steps
        inner = functools.partial(self.evaluate, before)
        if kind == "keep":
            return [*inner(*tensors), _token(0)]
        if kind == "map":
            return list(torch.vmap(inner, tuple(given[0]))(*tensors))
        count, wanted, taken = given
        moving, moved = (wanted, taken) if kind == "pull" else (taken, wanted)
        changes = list(tensors[count : count + len(taken)])

        def part(*values: Tensor) -> list[Tensor]:
            replaced = dict(zip(moving, values, strict=True))
            return _at(inner(*(replaced.get(i, tensors[i]) for i in range(count))), moved)

        if kind == "pull":
            return list(torch.func.vjp(part, *_at(tensors, moving))[1](changes))
        with _joining_forward_mode():
            return list(torch.func.jvp(part, tuple(_at(tensors, moving)), tuple(changes))[1])

    def run(self, steps: Steps, tensors: Sequence[Tensor]) -> list[Tensor]:
        """The same values, with the help of kept graphs."""
        *before, (kind, *given) = steps or [("",)]
        if kind == "keep" and any(step[0] != "map" for step in before):
            return [*self.run(before, tensors), _token(0)]
        if kind == "keep":
            # The compiled program may use the memory of its tensors again.
            inputs = [x.detach().clone().requires_grad_(is_continuous(x)) for x in tensors]
            with torch.enable_grad():
                outputs = self.evaluate(before, *inputs)
            token = _token(number := next(_TOKENS))
            _GRAPHS[number] = self, before, inputs, outputs
            weakref.finalize(token.untyped_storage(), _GRAPHS.pop, number)
            return [*(x.detach() for x in outputs), token]
        kept = _GRAPHS.get(int(tensors[-1])) if kind == "pull" else None
        if kept is None or kept[:2] != (self, before):
            return self.evaluate(steps, *tensors)
        (count, wanted, taken), (inputs, outputs) = given, kept[2:]
        arguments = _at(outputs, taken), _at(inputs, wanted), tensors[count:-1]
        return list(torch.autograd.grad(*arguments, retain_graph=True, materialize_grads=True))


def is_continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _token(number: int) -> Tensor:
    return torch.full((), number, dtype=torch.int64, device="cpu")


def _at(tensors: Sequence[Tensor], positions: Sequence[int]) -> list[Tensor]:
    return [tensors[position] for position in positions]


def _leaves(result: Any) -> Iterator[Tensor]:
    """Ranks, and the results of no blocks, become tensors too."""
    if isinstance(result, Packed | StructuredArray):
        yield torch.as_tensor(result._data)
    elif isinstance(result, Mapping | list | tuple):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _leaves(part)
    elif isinstance(result, Tensor):
        yield result
    else:
        yield _token(result) if type(result) is int else torch.tensor(result, dtype=torch.float64)


@contextlib.contextmanager
def _joining_forward_mode() -> Iterator[None]:
    """torch has only one level of forward mode, which the caller may have entered."""
    transforms: Any = torch._functorch.eager_transforms
    is_entered = torch.autograd.forward_ad._current_level >= 0
    transforms.JVP_NESTING += is_entered
    try:
        yield
    finally:
        transforms.JVP_NESTING -= is_entered
