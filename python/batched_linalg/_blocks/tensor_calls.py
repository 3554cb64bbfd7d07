"""The bound calls behind the methods of `BlockTensor`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import is_array
from .._arrays.layout import Layout, vector
from .._arrays.structure import Comparison, Structure, StructuredArray, checked_legs, from_keys
from .._base.cache import CACHE
from .._base.types import Array
from .._call.bind import Inputs, Operation
from .._call.containers import Blocks, Keyed, Labelled, Stacked
from .._call.shapes import Output
from .._call.thread_count import thread_count
from .copying import Copying
from .linear import Apply
from .multilinear_call import MultilinearCall
from .rearranging import dense_shape, into_dense, out_of_dense, rearrangement


def unwrap_tensor(tensor: object, name: str) -> tuple[Blocks, Structure]:
    """A `BlockTensor`, or a mapping with the structure that it gets when it is joined."""
    if isinstance(tensor, StructuredArray):
        structure = tensor._structure
        return Blocks(Labelled(structure), [tensor._data], structure.rank, name), structure
    keys, arrays = unwrap_mapping(tensor, name)
    structure = from_keys(keys, [array.shape for array in arrays], name)
    return Blocks(Keyed(keys), arrays, structure.rank, name), structure


def unwrap_mapping(tensor: object, name: str) -> tuple[list[Any], list[Array]]:
    if not isinstance(tensor, Mapping) or not isinstance(next(iter(tensor), ()), tuple):
        raise TypeError(f"{name} must map tuples of labels, one per axis, to arrays")
    arrays = [x if hasattr(x, "shape") else np.asarray(x) for x in tensor.values()]
    return list(tensor), arrays


class TensorCall(MultilinearCall):
    """A call on tensors, whose result is one too unless the call says otherwise."""

    structures: list[Structure]
    structure: Structure  # of the result

    def unwrap(self, operation: Operation[Any], tensors: Inputs, names: Sequence[str]) -> None:
        pairs = list(map(unwrap_tensor, tensors, names))
        self.operation, self.threads = operation, thread_count(None)
        self.inputs, self.structures = [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def input_layouts(self) -> Sequence[Layout]:
        return [structure.layout for structure in self.structures]

    def output_layout(self) -> Layout:
        return self.structure.layout

    def flat_output(self) -> Output:
        return Output(Labelled(self.structure), [(self.output_layout().reach,)])


class TensorCopyCall(TensorCall):
    """A copy with the blocks back to back, or with those of a given `structure`."""

    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        _: None,
        /,
        structure: Structure | None = None,
    ) -> None:
        self.unwrap(operation, inputs, ["the tensor"])
        (given,) = self.structures
        self.structure = given.densely() if structure is None else structure
        self._copying: Copying | None = None
        # Joining a mapping makes a copy already.
        if isinstance(inputs[0], StructuredArray) or given != self.structure:
            self._copying, stray, _lacking = rearrangement(
                given, self.structure, ("the tensor", "the plan")
            )
            if stray is not None:
                raise ValueError(
                    f"the tensor has a block {given.key(stray)!r}, which the operator cannot "
                    "reach; make the Contraction with that block"
                )

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return flats[0] if self._copying is None else apply(self._copying, *flats)


class TensorSumCall(TensorCall):
    """Over the union of the blocks."""

    def __init__(
        self, operation: Operation[Any], inputs: Inputs, _: None, /, subtracts: bool
    ) -> None:
        names = "the left tensor", "the right tensor"
        self.unwrap(operation, inputs, names)
        left, right = self.structures
        key = ("union", left, right)
        self.structure = CACHE.made(key, lambda: Comparison(right, left, names[::-1]).union())
        self._subtracts = subtracts
        self._copies = [rearrangement(x, self.structure, names).copying for x in self.structures]

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        terms: list[Any] = list(map(apply, self._copies, flats))
        total: Array = terms[0] - terms[1] if self._subtracts else terms[0] + terms[1]
        return total


class ToDenseCall(TensorCall):
    def __init__(self, operation: Operation[Any], inputs: Inputs, _: None, /, legs: Any) -> None:
        self.unwrap(operation, inputs, ["the tensor"])
        (given,) = self.structures
        given = given.with_rank(len(legs) if isinstance(legs, Sequence) else 0)
        wanted = given.legs if legs is None else checked_legs(legs, given.rank)
        self._copying, self._shape = into_dense(given, wanted), dense_shape(wanted)

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(self._copying, *flats)

    def output_layout(self) -> Layout:
        return vector(self._copying.size)

    def flat_output(self) -> Output:
        return Output(Stacked(()), [self._shape])


class FromDenseCall(TensorCall):
    """The blocks of a `structure`, out of the dense array."""

    def __init__(
        self, operation: Operation[Any], inputs: Inputs, _: None, /, structure: Structure
    ) -> None:
        array: Any = inputs[0] if is_array(inputs[0]) else np.asarray(inputs[0])
        self.operation, self.threads, self.structure = operation, thread_count(None), structure
        self.inputs = [Blocks(Stacked(()), [array], structure.rank)]

    def input_layouts(self) -> Sequence[Layout]:
        return [self.inputs[0].layout()]

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(out_of_dense(self.structure), *flats)
