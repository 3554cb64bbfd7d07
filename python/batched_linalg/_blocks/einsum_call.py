"""The bound calls of `batched_einsum` and of a `Contraction`."""

import functools
from collections.abc import Sequence
from typing import Any

from .._arrays.layout import Layout
from .._arrays.structure import Structure, StructuredArray
from .._base.types import Array
from .._call.bind import Inputs, Operation
from .._call.containers import Stacked
from .._call.inputs import as_vector
from .._call.shapes import Output
from .._call.thread_count import thread_count
from .contracting import Contracting
from .copying import Copying
from .linear import Apply
from .network import Network, cached_network
from .rearranging import rearrangement
from .subscripts import checked_path
from .tensor_calls import TensorCall


def operand_names(count: int) -> list[str]:
    return [f"operand {position}" for position in range(count)]


def checked_subscripts(subscripts: object) -> str:
    if not isinstance(subscripts, str):
        kind = type(subscripts).__name__
        raise TypeError(f"subscripts must be a string such as 'ab,bc->ac', not a {kind}")
    return subscripts


class NetworkCall(TensorCall):
    network: Network
    gives_number = True  # in place of a tensor without axes

    @property
    def contracting(self) -> Contracting:
        return self.network.contracting

    @functools.cached_property
    def structure(self) -> Structure:  # type: ignore[override]
        return self.network.result_for(self.structures)

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(self.contracting, *flats)

    def output_layout(self) -> Layout:
        return self.contracting.result.layout

    def flat_output(self) -> Output:
        if self.gives_number and not self.contracting.wiring.output:
            return Output(Stacked(()), [()])
        return super().flat_output()


class EinsumCall(NetworkCall):
    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        _: None,
        /,
        subscripts: object,
        optimize: object = None,
        threads: int | None = None,
    ) -> None:
        text = checked_subscripts(subscripts)
        self.unwrap(operation, inputs, operand_names(len(inputs)))
        self.threads = thread_count(threads)
        self.network = cached_network(text, self.structures, checked_path(optimize))


class ContractionCall(NetworkCall):
    """On all operands of a `network` that has been made before. Their blocks may lie otherwise."""

    def __init__(
        self,
        operation: Operation[Any],
        inputs: Inputs,
        out: Any,
        /,
        network: Network,
        threads: int | None = None,
    ) -> None:
        names = operand_names(len(inputs))
        self.unwrap(operation, inputs, names)
        self.network, self.threads = network, thread_count(threads)
        self._copies = list(map(_into_planned, self.structures, network.structures, names))
        self._into_out: Copying | None = None
        if out is not None:
            self.outs, self.targets = [out], [as_vector(self._flat_target(out))]

    @functools.cached_property
    def structure(self) -> Structure:  # type: ignore[override]
        return self.network.result

    def _flat_target(self, out: Any) -> Any:
        if not self.contracting.wiring.output:
            if getattr(out, "shape", None) != () or not hasattr(out, "__setitem__"):
                raise ValueError("the result has no axes; out must be an array of shape ()")
            return out[None]
        if not isinstance(out, StructuredArray):
            raise TypeError(f"out must be a BlockTensor, not a {type(out).__name__}")
        given = out._structure
        if given != self.structure:
            if not given.layout.is_back_to_back:
                raise ValueError("the blocks of out do not lie back to back; pass BlockTensor(out)")
            self._into_out, stray, _ = rearrangement(self.structure, given, ("the result", "out"))
            if stray is not None:
                key = self.structure.key(stray)
                raise ValueError(f"out lacks the block {key!r}; pass an earlier result")
        return out._data[: given.layout.reach]

    def apply(self, flats: Sequence[Array], apply: Apply) -> Array:
        return apply(self.contracting, *self._as_planned(flats, apply))

    def apply_into(self, flats: Sequence[Array], apply: Apply, filling: Apply) -> None:
        if self._into_out is None:
            filling(self.contracting, *self._as_planned(flats, apply))
        else:
            filling(self._into_out, self.apply(flats, apply))

    def _as_planned(self, flats: Sequence[Array], apply: Apply) -> list[Array]:
        pairs = zip(self._copies, flats, strict=True)
        return [flat if copy is None else apply(copy, flat) for copy, flat in pairs]


def _into_planned(given: Structure, planned: Structure, name: str) -> Copying | None:
    if given == planned:
        return None
    copying, stray, lacking = rearrangement(given, planned, (name, f"the planned {name}"))
    if stray is None and lacking is None:
        return copying
    difference = (
        f"lacks the block {planned.key(lacking or 0)!r}, which it had"
        if stray is None
        else f"has the block {given.key(stray)!r}, which it lacked"
    )
    raise ValueError(
        f"{name} {difference} when the Contraction was made; make a new one, or use its operator()"
    )
