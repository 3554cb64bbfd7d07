"""Contractions of whole networks of block-sparse tensors."""

import contextlib
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from ._arrays import library_of
from ._arrays.library import TracedError
from ._arrays.numpy import NUMPY
from ._arrays.structure import Structure, StructuredArray, StructureIdentity, on_structure
from ._base.dynamo import constant, in_whole_graph
from ._blocks.einsum_call import ContractionCall, EinsumCall, checked_subscripts
from ._blocks.network import Network, listed_nonzeros
from ._blocks.subscripts import Path, checked_path
from ._call.bind import GivenKeywords, Inputs, Operation
from ._call.inputs import as_vector, in_memory, prepare, prepare_flat
from ._call.job import Summary
from ._call.thread_count import thread_count
from ._dispatch import dispatch, refuse_traced, untraced
from .tensors import TENSOR_COPY, BlockTensor

__all__ = ["Contraction", "ContractionOperator", "batched_einsum"]

EINSUM = Operation[Any]("einsum", EinsumCall)
CONTRACTION = Operation[Any]("contraction", ContractionCall)


def batched_einsum(
    subscripts: str, *operands: Mapping[Any, Any], optimize: Any = None, threads: int | None = None
) -> Any:
    """Contract a network of tensors, each a `BlockTensor` or a mapping as that takes.

    Plans are cached by subscripts, labels and shapes; docs/contractions.md has the budget.

    Args:
        subscripts: As in `numpy.einsum`, with an explicit output and no ellipsis. Each index stands
            twice. A tensor of one axis may be a further holder, as singular values are.
        optimize: A path, as from `numpy.einsum_path`. By default the order with the fewest
            operations on these blocks is sought.

    Returns:
        A `BlockTensor` with the blocks that got a product, or without a free axis a 0-d array.
    """
    keywords = {"subscripts": subscripts, "optimize": optimize, "threads": threads}
    return dispatch(EINSUM, operands, keywords)


class Contraction:
    """One plan of `batched_einsum`, which is called with the operands that are not constants.

    Args:
        constants: The positions of operands that are copied now, and get no gradient. They are laid
            out once, and one that is mostly zeros, such as an MPO tensor, costs no product.
    """

    _evaluate = staticmethod(dispatch)

    def __init__(
        self,
        subscripts: str,
        *operands: Mapping[Any, Any],
        constants: Iterable[int] = (),
        optimize: Any = None,
    ) -> None:
        fixed, text = _positions(constants, len(operands)), checked_subscripts(subscripts)
        for position in fixed:
            refuse_traced(_arrays_in(operands[position]), f"the constant operand {position}")
        tensors: list[Any] = [
            given if isinstance(given, StructuredArray) or i in fixed else self._copy(given)
            for i, given in enumerate(operands)
        ]
        self._free = [position for position in range(len(operands)) if position not in fixed]
        self._dtypes = [tensors[position].data.dtype for position in self._free]
        self._given: list[Any] = [None] * len(operands)
        self._promoted = self._given
        if in_whole_graph():  # The graph's operator plans when it runs.
            identities = tuple(_dense_identity(x._structure.identity) for x in tensors)
            self._network = Network((text, identities, _path(optimize), (), b"", None))
        else:
            untraced(Contraction._plan)(self, text, tensors, fixed, checked_path(optimize))

    def _copy(self, tensor: object) -> Any:
        return self._evaluate(TENSOR_COPY, (tensor,), {})

    def _plan(self, text: str, tensors: list[Any], fixed: tuple[int, ...], path: Path) -> None:
        nonzeros = b""
        for position in fixed:
            tensors[position] = self._given[position] = self._constant(tensors[position], position)
            nonzeros += _nonzeros(position, tensors[position].data)
        # Later operands are copied into these, so their blocks must not overlap.
        structures = [tensor._structure.densely() for tensor in tensors]
        identity = text, tuple(x.identity for x in structures), path, fixed, nonzeros, None
        self._network = Network(identity, structures)
        with contextlib.suppress(TracedError):  # likewise
            self._prepare(tensors)

    def _constant(self, tensor: Any, position: int) -> Any:
        arrays = _arrays_in(tensor)
        library = library_of(arrays[0]) if arrays else NUMPY
        if any(map(library.asks_for_derivatives, arrays)):
            raise ValueError(
                f"operand {position} asks for a gradient, which a constant does not get; detach "
                "it, or take it out of constants"
            )
        with library.untransformed():
            plain = list(map(library.unwrapped, arrays))
            if isinstance(tensor, BlockTensor):
                if library is NUMPY and tensor._structure.layout.is_back_to_back:
                    return tensor._with(
                        np.array(prepare_flat(plain)[1][0][: tensor._structure.layout.reach])
                    )
                return self._copy(tensor._with(*plain))
            return self._copy(dict(zip(tensor, plain, strict=True)) if plain else tensor)

    def _prepare(self, tensors: list[Any]) -> None:
        """Plan for the library and dtype of these operands, and lay the constants out."""
        library = library_of(tensors[0].data)
        library.refuse_tracing()
        with library.untransformed():
            arrays = [library_of(x.data).unwrapped(x.data) for x in tensors]
            for position in self._free:  # of which only the kind of array counts
                library = library_of(given := arrays[position])
                dtype = library.working_dtype(library.adopt(given))
                (arrays[position],) = library.empty([(0,)], dtype)
            library, inputs, self._dtype, _ = prepare(list(map(as_vector, arrays)))
            self._promoted, self._library = list(self._given), library
            for position in self._network.constants:
                (arrays[position],) = in_memory(library, inputs[position]).arrays
                self._promoted[position] = tensors[position]._with(arrays[position])
            self._summary = self._planned(self._network)

    def _planned(self, network: Network) -> Summary:
        contracting, library = network.contracting, self._library
        arrays = [None if tensor is None else tensor.data for tensor in self._promoted]
        with library.in_use():
            operands, device = contracting.operands(library, arrays), library.device()
            return contracting.plan(self._dtype, thread_count(None), device, operands).summary

    @property
    def flops(self) -> float:
        """The real operations of one call."""
        return self._summary.flops

    @property
    def workspace_bytes(self) -> int:
        """What the plan and one call on the default threads take, beside the copied constants."""
        return self._summary.workspace_bytes

    def __call__(
        self, *operands: Mapping[Any, Any], out: Any = None, threads: int | None = None
    ) -> Any:
        """The result, for operands with the labels and shapes that the plan was made with.

        Args:
            out: A `BlockTensor` with the result's blocks, or a 0-d array, to fill and return.
        """
        if len(operands) != len(self._free):
            raise TypeError(
                f"the contraction takes {len(self._free)} operands beside its constants, not "
                f"{len(operands)}"
            )
        return self._run(self._network, operands, threads, out)

    def _run(self, network: Network, operands: Inputs, threads: int | None, out: Any = None) -> Any:
        dtypes = [getattr(getattr(x, "_data", None), "dtype", None) for x in operands]
        inputs = list(self._promoted if dtypes == self._dtypes else self._given)
        for position, operand in zip(self._free, operands, strict=True):
            inputs[position] = operand
        return self._evaluate(CONTRACTION, inputs, {"network": network, "threads": threads}, out)

    def operator(self, threads: int | None = None) -> "ContractionOperator":
        """As a square matrix, where one operand is free and the result has its axes."""
        if len(self._free) != 1:
            raise ValueError(
                f"an operator has one free operand, not {len(self._free)}; name the others in "
                "constants"
            )
        return untraced(ContractionOperator)(self, threads)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Contraction cannot be pickled; store its operands, and make it again")

    def __repr__(self) -> str:
        return f"<Contraction {self._network.identity[0]!r}>"


class ContractionOperator:
    """Acts on flat vectors with every block that repeated application reaches, in a private order.

    `Contraction.operator` makes one. SciPy's iterative solvers take it as a `LinearOperator`.
    """

    def __init__(self, contraction: Contraction, threads: int | None) -> None:
        thread_count(threads)
        self._contraction, self._threads = contraction, threads
        self._network = contraction._network.closed(contraction._free[0])
        self._space: Structure = self._network.structures[contraction._free[0]]
        size = self._space.layout.reach
        self.shape = (size, size)
        self.dtype = contraction._library.native_dtype(contraction._dtype)

    def matvec(self, x: Any) -> Any:
        """For a vector, or a matrix of one column."""
        tensor = self.unflatten(x[:, 0] if tuple(x.shape[1:]) == (1,) else x)
        result = self._contraction._run(self._network, (tensor,), self._threads)
        return (result.data if self._space.rank else result).reshape(x.shape)

    def flatten(self, tensor: Mapping[Any, Any]) -> Any:
        """The vector of a tensor with any of the operator's blocks."""
        keywords: GivenKeywords = {"structure": self._space}
        return self._contraction._evaluate(TENSOR_COPY, (tensor,), keywords).data

    def unflatten(self, x: Any) -> BlockTensor[Any]:
        """All blocks, as views of the vector."""
        if tuple(x.shape) != self.shape[:1]:
            raise ValueError(f"the vector has shape {tuple(x.shape)}; pass {self.shape[0]} entries")
        tensor: BlockTensor[Any] = on_structure(self._space, x)
        return tensor


@constant
def _dense_identity(identity: StructureIdentity) -> StructureIdentity:
    return Structure(identity).densely().identity


def _positions(constants: Any, count: int) -> tuple[int, ...]:
    try:
        given = constants if isinstance(constants, Iterable) else [constants]
        return tuple(sorted({range(count)[operator.index(position)] for position in given}))
    except (TypeError, IndexError):
        raise ValueError(
            f"constants must be positions among the {count} operands, not {constants!r}"
        ) from None


def _arrays_in(tensor: object) -> Sequence[Any]:
    if isinstance(tensor, StructuredArray):
        return [tensor._data]
    return list(tensor.values()) if isinstance(tensor, Mapping) else []


def _nonzeros(position: int, data: Any) -> bytes:
    library = library_of(data)
    with library.untransformed():
        return listed_nonzeros(position, np.asarray(library.to_numpy(data)))


@constant
def _path(optimize: Any) -> Path:
    return checked_path(optimize)
