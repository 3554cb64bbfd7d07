"""The client's side of a call: it binds, and decides a truncation's cut for all workers."""

from typing import Any

import numpy as np
from distributed import Client

from .._arrays import is_array
from .._arrays.numpy import NUMPY
from .._autodiff.factors import cut_job
from .._base.types import NumPyArray
from .._call.bind import Blockwise, GivenKeywords, Result
from .._call.containers import AbstractArray, Blocks
from .._call.job import Job
from .._call.run import decide
from ..packed import Packed
from ..planning import plan
from ..truncation import truncation_ranks
from ._cluster import Cluster
from ._worker import Decision


def on_cluster(
    client: Client,
    operation: Blockwise[Result],
    blocks: Any,
    threads: int | None,
    keywords: GivenKeywords,
) -> Result:
    """The result of `operation`, with a future for each block of each output."""
    if is_array(blocks) and np.ndim(blocks) != 3:
        raise ValueError("a stack must have one batch axis; reshape it, or pass a list")
    if "broadening" in keywords:
        raise TypeError("unexpected keyword argument 'broadening'; Dask carries no gradients")
    listed = list(blocks) if is_array(blocks) or isinstance(blocks, Packed) else blocks
    call = operation.bind_blocks([listed], keywords)
    job, errors, derivative = call.job, list[Any](), operation.derivative
    cluster = Cluster(client, operation.name, call.inputs[0], threads)
    plan(operation.name, [], np.float64, driver=job.keywords.driver)  # refuses an unknown driver
    if job.description.truncates:
        whole = job.keywords.for_operation(derivative.whole)
        spectra = cluster.factor(whole, job.description.values_position)
        decisions, errors = _decide(job, spectra)
        cluster.cut(cut_job(job, derivative).keywords, decisions)
    else:
        cluster.factor(job.keywords, None)
    outputs = [cluster.hand_out(output) for output in range(len(job.description.outputs))]
    result: Result = call.result(outputs, errors)
    return result


def _decide(job: Job, spectra: list[NumPyArray]) -> tuple[list[Decision], list[Any]]:
    """What becomes of each block, and each group's error."""
    decided, errors = decide(job, NUMPY, Blocks(job.container, list(spectra), 1))
    ranks = widths = decided.tolist()
    if job.keywords.chosen("padded"):  # which depends only on how many values a block has
        squares = [AbstractArray((len(values),) * 2) for values in spectra]
        widths = job.padded_widths([Blocks(job.container, list[Any](squares), 2)]).tolist()
    norms = (
        _kept_norms(job, spectra, ranks) if job.keywords.chosen("normalize") else [1.0] * len(ranks)
    )
    return list(map(Decision, ranks, widths, norms)), errors


def _kept_norms(job: Job, spectra: list[NumPyArray], ranks: list[int]) -> list[float]:
    """What `normalize` divides each block by: the error of dropping all that its group keeps."""
    kept, tables = (
        [values[:rank] for values, rank in zip(spectra, ranks, strict=True)],
        job.keywords.tables,
    )
    groups, weights = tables.get("groups", [1] * len(kept)), tables.get("weights")
    norms = truncation_ranks(kept, maxrank=0, weights=weights, groups=groups).error
    return [norms[group] or 1.0 for group in groups]
