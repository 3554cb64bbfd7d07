"""Binding: from an operation, its containers and its keywords to a call that can be executed.

A bound call knows its inputs, the shapes of its outputs and the way back to the public result. It
reads no array's entries, so the eager call, torch's tracers, JAX, `plan` and Dask all start here.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar

from .._arrays.library import DType
from .._formulas.formula import Derivative
from .containers import Blocks, Container, Stacked, refuse_block_tensor, unwrap, unwrap_alike
from .description import Description, Element
from .inputs import Prepared
from .job import Job
from .keywords import parse, refuse_unknown
from .out import check_target, one_per_output, unwrap_out
from .protocol import description_of, mismatch
from .shapes import Minimum, Output, Widths, outputs_for
from .thread_count import thread_count

Result = TypeVar("Result")
# The caller's containers, one for each operand, and the keywords but `out`, all unchecked.
Inputs: TypeAlias = Sequence[object]
GivenKeywords: TypeAlias = Mapping[str, Any]

# By name, as `plan`, exported programs and Dask's workers know them.
OPERATIONS: dict[str, "Operation[Any]"] = {}
RESULT_TYPES: dict[str, type] = {}


class Operation(Generic[Result]):
    """What stands behind a public function.

    Args:
        name: That of the function without `batched_`, and of the core's operation if it has one.
        call_type: Takes the operation, the inputs and `out`, and the keywords by name.
        result: The named tuple, if there are several results.
    """

    def __init__(
        self, name: str, call_type: Callable[..., "BoundCall"], result: type[Result] | None = None
    ) -> None:
        self.name, self.call_type, self.result_type = name, call_type, result
        OPERATIONS[name] = self
        if result is not None:
            RESULT_TYPES[result.__name__] = result

    def bind(self, inputs: Inputs, keywords: GivenKeywords, out: object = None) -> "BoundCall":
        return self.call_type(self, inputs, out, **keywords)

    @functools.cached_property
    def as_result(self) -> Callable[[list[Any]], Result]:
        """From a container per output, and then a truncation's error, to the public result."""
        if self.result_type is None:
            return itemgetter(0)
        new: Callable[..., Result] = tuple.__new__  # without the Python code of a named tuple
        return functools.partial(new, self.result_type)


class BoundCall(ABC):
    operation: Operation[Any]
    inputs: list[Blocks]
    container: Container  # the kind that the outputs come in
    threads: int
    outs: Sequence[Any] = ()  # the caller's `out`, for each output
    targets: Sequence[Blocks] = ()  # the same, taken apart
    least_dtype = 0  # to which keywords promote the inputs
    # The one job that does it all on the blocks where they lie, if there is one.
    job: Job | None = None

    @abstractmethod
    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        """`widths` are the sides that the core has decided."""

    def check_targets(self, prepared: Prepared) -> None:
        for target, output in zip(self.targets, self.outputs(), strict=True):
            check_target(prepared, target, output)

    def result(self, outputs: Sequence[Any], errors: Sequence[object] = ()) -> Any:
        """The public result, from a container per output and a truncation's error per group."""
        if self.job is not None and self.job.description.truncates:
            outputs = [*outputs, self.job.keywords.public_error(errors)]
        return self.operation.as_result(list(outputs))


class Blockwise(Operation[Result]):
    """An operation on each block by itself, or on each pair, as the core describes it."""

    def __init__(self, name: str, result: type[Result] | None, derivative: Derivative) -> None:
        super().__init__(name, BlockwiseCall, result)
        self.derivative = derivative

    def bind(self, inputs: Inputs, keywords: GivenKeywords, out: object = None) -> BoundCall:
        return self.bind_blocks(inputs, keywords, out)

    def bind_blocks(
        self, inputs: Inputs, keywords: GivenKeywords, out: object = None
    ) -> "BlockwiseCall":
        return BlockwiseCall(self, inputs, out, keywords)

    @functools.cached_property
    def description(self) -> Description:
        description = description_of(self.name)
        fields = [slot.name for slot in description.outputs] + ["error"] * description.truncates
        if fields != list(getattr(self.result_type, "_fields", fields[:1])):
            raise mismatch(f"the results of {self.name}")
        return description


class BlockwiseCall(BoundCall):
    operation: Blockwise[Any]
    job: Job

    def __init__(
        self, operation: Blockwise[Any], inputs: Inputs, out: object, keywords: GivenKeywords
    ) -> None:
        options, description = dict(keywords), operation.description
        self.operation, self.threads = operation, thread_count(options.pop("threads", None))
        self.outs = outs = [] if out is None else one_per_output(description.outputs, out)
        self.inputs = _unwrap_matching(description, inputs, outs)
        container = self.inputs[-1].container
        if description.truncates and isinstance(container, Stacked):
            container = Stacked(tuple(map(int, container.axes)))  # fixes a tracer's symbols
        self.job = Job(parse(description, container, options), self.threads, container)
        self.container = _output_container(self.job)
        if outs:
            pairs = zip(outs, description.outputs, strict=True)
            self.targets = [unwrap_out(container, given, slot) for given, slot in pairs]

    @property
    def is_padded(self) -> bool:
        return bool(self.job.keywords.chosen("padded"))

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        return outputs_for(self.job.description, self.inputs, self.container, widths, minimum)


def _unwrap_matching(description: Description, inputs: Inputs, outs: list[Any]) -> list[Blocks]:
    """Each input has a block for every block of the last, in that one's order."""
    if len(inputs) == 1 and not outs:
        return [unwrap(inputs[0], description.inputs[0].ndim)]
    names, last = [slot.name for slot in description.inputs], inputs[-1]
    if len(inputs) > 1 and isinstance(last, Mapping):
        inputs = [_in_key_order(*pair, last, names[-1]) for pair in zip(inputs, names, strict=True)]
    unwrapped = unwrap_alike(inputs, description.inputs[0].ndim, names, outs)
    for blocks in unwrapped[:-1]:
        if (count := blocks.container.count) != (wanted := unwrapped[-1].container.count):
            raise ValueError(
                f"{blocks.operand} has {count} blocks and {names[-1]} {wanted}; pass as many"
            )
    return unwrapped


def _in_key_order(given: object, name: str, last: Mapping[Any, Any], last_name: str) -> object:
    if not isinstance(given, Mapping):
        return given
    refuse_block_tensor(given)
    refuse_block_tensor(last)
    for has, lacks, lacking in ((last, given, name), (given, last, last_name)):
        for key in has:
            if key not in lacks:
                raise ValueError(f"{lacking} has no block {key!r}; give both the same keys")
    return {key: given[key] for key in last}


def _output_container(job: Job) -> Container:
    """That of the inputs, except that a truncation's ranks differ unless it is padded."""
    container = job.container
    is_ragged = job.description.truncates and not job.keywords.chosen("padded")
    if not (is_ragged and isinstance(container, Stacked)):
        return container
    if len(container.axes) > 1:
        raise ValueError(
            f"a truncation takes one batch axis at most, not {container.axes}; "
            "reshape the array, or pass padded=True"
        )
    return container.by_block()


class RankingCall(BoundCall):
    """The rule of a truncation, on spectra. Its one output has an integer for each block."""

    job: Job

    def __init__(self, operation: Operation[Any], inputs: Inputs, _: None, /, **rule: Any) -> None:
        description, spectra = description_of(operation.name), unwrap(inputs[0], 1)
        refuse_unknown(description, rule)
        container = spectra.container
        if isinstance(container, Stacked):
            container = Stacked(tuple(map(int, container.axes)))
        self.operation, self.inputs, self.threads = operation, [spectra], 1
        self.job = Job(parse(description, container, rule), 1, container)
        self.container = _output_container(self.job).by_block()

    def outputs(self, widths: Widths | None = None, minimum: Minimum = min) -> list[Output]:
        return [Output(self.container, [()] * self.container.count, Element.INTEGER)]

    @staticmethod
    def require_real(dtype: DType) -> None:
        if dtype != dtype.real_type:
            raise TypeError("spectra must be real; pass their magnitudes")
