"""Executes a call at once, on arrays in memory. torch's nodes are imported if a tensor asks."""

import functools
import struct
from typing import Any, cast

import numpy as np

from .._blocks.composed import ComposedCall
from .._blocks.matmul_call import MatmulCall
from .._blocks.multilinear_call import MultilinearCall
from .._blocks.product_svd_call import ProductCall
from .._call.bind import (
    Blockwise,
    BlockwiseCall,
    BoundCall,
    GivenKeywords,
    Inputs,
    Operation,
    RankingCall,
    Result,
)
from .._call.inputs import Prepared, prepare
from .._call.job import Job
from .._call.keywords import are_plain
from .._call.out import refuse_out, refuse_overlap
from .._call.protocol import DETECT_DTYPE, OutputSource, core
from .._call.run import Outcome, decide, run, run_if_plain, run_into
from .._call.thread_count import thread_count
from .multilinear import on_threads, through_flat_arrays
from .plain_products import multiply_if_plain

_ONE_ERROR = struct.Struct("d")


def evaluate(
    operation: Operation[Result], inputs: Inputs, keywords: GivenKeywords, out: object
) -> Result:
    """The commonest calls, on NumPy's matrices, take as little Python as can be."""
    blocks: Any = inputs[0] if inputs else None
    kind = type(blocks)
    # A copy, so that the blocks stay alive whatever another thread does to the container.
    arrays = blocks.copy() if kind is list else _as_list(blocks)
    if len(inputs) > 1:
        is_plain = kind is type(inputs[1]) is list and arrays and type(arrays[0]) is np.ndarray
        if is_plain and operation.call_type is MatmulCall:
            products = multiply_if_plain(operation, blocks, cast(Any, inputs[1]), keywords, out)
            if products is not None:
                return cast(Result, products)
    elif arrays and out is None and type(arrays[0]) is np.ndarray:
        threads = thread_count(keywords.get("threads"))
        try:
            known = _request(operation, len(arrays), threads, tuple(keywords), *keywords.values())
        except TypeError:  # a keyword that is not plain, or an error that binding will repeat
            known = None
        if known:
            request, options, truncates = known
            answer: list[Any] = []
            if not (status := core().call(request, [arrays], options, None, answer)):
                if truncates:  # The ranks and the errors end the answer.
                    answer[-2:] = _ONE_ERROR.unpack(answer[-1])
                for position in () if kind is list else range(len(answer) - truncates):
                    factor = answer[position]
                    answer[position] = (
                        dict(zip(blocks, factor, strict=True)) if kind is dict else factor[0]
                    )
                return operation.as_result(answer)
            call = operation.bind(inputs, keywords)  # whose job knows the blocks' names
            assert call.job is not None
            call.job.raise_unless_convertible(status, answer)
            return cast(Result, execute(call))
    return cast(Result, execute(operation.bind(inputs, keywords, out)))


def _as_list(blocks: object) -> list[Any]:
    """The blocks of a dict, or a single matrix. Other containers give none."""
    if type(blocks) is dict:
        return list(blocks.values())
    return [blocks] if type(blocks) is np.ndarray and blocks.ndim == 2 else []


@functools.lru_cache(maxsize=512)
def _request(
    operation: Operation[Any], count: int, threads: int, names: tuple[str, ...], *values: object
) -> tuple[bytes, bytes, bool] | None:
    """What binding comes to for any so many blocks, if that is all that it depends on.

    On a tiny list, binding would take as long as the factorization.
    """
    keywords = dict(zip(names, values, strict=True))
    if not are_plain(keywords):
        raise TypeError("the cache must not hold on to these keywords")
    if not isinstance(operation, Blockwise):
        return None
    job = operation.bind([[None] * count], keywords | {"threads": threads}).job
    assert job is not None
    request = job.request(DETECT_DTYPE, OutputSource.FROM_CORE)
    return request, job.keywords.packed, job.description.truncates


def execute(call: BoundCall) -> Any:
    """The public result."""
    if isinstance(call, RankingCall):
        return _rank(call)
    if isinstance(call, ProductCall) and not call.is_formed:
        prepared = prepare(call.inputs)
        if not prepared.needs_derivatives:
            made = run(call.core_job, prepared, call.container, call.outputs, call.operands)
            return call.result([blocks.wrap() for blocks in made.outputs], made.errors)
    if isinstance(call, ComposedCall):
        return call.through(on_threads(call.threads), functools.partial(evaluate, out=None))
    if call.job is None:
        assert isinstance(call, MultilinearCall)
        return through_flat_arrays(call)
    outcome = None
    if not (call.targets or call.least_dtype):
        outcome = run_if_plain(call.job, call.inputs, call.container)
    if outcome is None:
        prepared = prepare(call.inputs, call.least_dtype)
        if prepared.needs_derivatives:
            refuse_out(bool(call.targets))
            if isinstance(call, MultilinearCall):
                return through_flat_arrays(call, prepared)
            assert isinstance(call, BlockwiseCall)
            outcome = _with_graph(call, prepared)
        elif call.targets:
            _fill_targets(call, call.job, prepared)
            return call.result(call.outs)
        else:
            outcome = run(call.job, prepared, call.container, call.outputs)
    return call.result([blocks.wrap() for blocks in outcome.outputs], outcome.errors)


def _with_graph(call: BlockwiseCall, prepared: Prepared) -> Outcome:
    from .._torch.node import run_with_graph

    return run_with_graph(call, prepared)


def _fill_targets(call: BoundCall, job: Job, prepared: Prepared) -> None:
    first = call.targets[0]
    if first.arrays and not prepared.arrays:  # No input tells the library or the dtype.
        prepared = prepare([first.with_arrays(first.arrays[:1])])._replace(inputs=call.inputs)
    call.check_targets(prepared)
    refuse_overlap(call.inputs, prepared, call.targets)
    run_into(job, prepared, call.targets)


def _rank(call: RankingCall) -> Any:
    prepared = prepare(call.inputs)
    call.require_real(prepared.dtype)
    if prepared.needs_derivatives:
        from .._torch.ranks import decide_with_graph

        ranks, errors = decide_with_graph(call.job, *prepared.inputs)
    else:
        decided, errors = decide(call.job, prepared.library, *prepared.inputs)
        ranks = decided.tolist()
    return call.result([call.container.wrap(ranks)], errors)
