"""Batches that are spread over the workers of a Dask cluster.

A call takes three rounds. The workers describe the futures that they hold. Each then factors one
batch and sends back its spectra, on which the client decides the cut. Last, each block's factors
are cut out of their batch, where it lies. Every task prefers a worker but may run on any, so that
Dask can recompute what dies with one.
"""

import contextlib
import functools
import math
import operator
import time
import uuid
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np

try:
    import dask.config
    import dask.utils
    from distributed import Client, Future, wait
except ModuleNotFoundError as absent:
    absent.add_note("Run `pip install 'batched-linalg[distributed]'`.")
    raise

from . import eigh, svd
from ._arrays import library_of
from ._arrays.library import Shape
from ._blocks import Container, Keyed, Stacked, unwrap
from ._inputs import common_dtype, prepare
from ._keywords import flag, thread_count
from ._protocol import DType
from ._rule import Absorb, Rule, RuleKeywords, parse_rule
from .eigh import TruncatedEighResult
from .errors import ConvergenceError, NonFiniteError, NotHermitianError
from .planning import plan
from .svd import SVDResult, TruncatedSVDResult
from .truncation import truncation_ranks

__all__ = ["batched_eigh_trunc", "batched_svd_compact", "batched_svd_trunc"]

_Result = TypeVar("_Result")

# A factored batch has a list of blocks for each of its factors. eigh has no right one.
_Factors = list[list[Any]]
_LEFT, _VALUES, _RIGHT = range(3)

_POLL = 0.5  # seconds between looks at whether any worker is left


def batched_svd_compact(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
) -> SVDResult[Any]:
    """`batched_linalg.batched_svd_compact` on a cluster. Each factor is a future.

    Args:
        blocks: A list or mapping of futures, of arrays, or of both. A future is factored where it
            lies; arrays go to the workers with the least to do.
        threads: Threads per worker; by default, as many as Dask gave it.
    """
    call = _Call(client, svd.batched_svd_compact, blocks, driver, fix_gauge, threads)
    call.factor()
    return SVDResult._make(call.hand_out(factor) for factor in (_LEFT, _VALUES, _RIGHT))


def batched_svd_trunc(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    absorb: Absorb = None,
    normalize: bool = False,
    **rule: Unpack[RuleKeywords],
) -> TruncatedSVDResult[Any]:
    """`batched_linalg.batched_svd_trunc` on a cluster, as in this module's `batched_svd_compact`.

    One cut covers the blocks of all workers. `error` is a number, or a dict of them by group.
    """
    call = _Call(client, svd.batched_svd_compact, blocks, driver, fix_gauge, threads)
    parsed = parse_rule(call.container, rule, absorb, normalize)
    spectra = call.factor()
    ranks, error = _decide(spectra, rule, parsed)
    norms = _kept_norms(spectra, ranks, parsed) if normalize else [1.0] * len(ranks)
    left, right = {None: (0, 0), "left": (1, 0), "right": (0, 1), "both": (0.5, 0.5)}[absorb]
    U, S, Vh = (
        call.hand_out(factor, [_Cut(*cut, power) for cut in zip(ranks, norms, strict=True)])
        for factor, power in ((_LEFT, left), (_VALUES, 0), (_RIGHT, right))
    )
    return TruncatedSVDResult(U, S, Vh, error)


def batched_eigh_trunc(
    blocks: Any,
    *,
    client: Client,
    driver: str = "auto",
    fix_gauge: bool = True,
    threads: int | None = None,
    **rule: Unpack[RuleKeywords],
) -> TruncatedEighResult[Any]:
    """`batched_linalg.batched_eigh_trunc` on a cluster, as in this module's `batched_svd_trunc`."""
    call = _Call(client, eigh.batched_eigh_trunc, blocks, driver, fix_gauge, threads)
    parsed = parse_rule(call.container, rule)
    ranks, error = _decide(call.factor(), rule, parsed)
    cuts = list(map(_Cut, ranks))
    return TruncatedEighResult(call.hand_out(_VALUES, cuts), call.hand_out(_LEFT, cuts), error)


def _decide(spectra: list[Any], keywords: RuleKeywords, rule: Rule) -> tuple[list[int], Any]:
    """The ranks and the error. What is given per block comes from `rule`, where it is a list."""
    labels = rule.labels
    listed: RuleKeywords = {
        "groups": None if labels is None else [labels[group] for group in rule.groups],
        "weights": rule.weights or None,
        "block_maxrank": [None if cap == math.inf else int(cap) for cap in rule.block_maxrank]
        or None,
    }
    return truncation_ranks(spectra, **(keywords | listed))


def _kept_norms(spectra: list[Any], ranks: list[int], rule: Rule) -> list[float]:
    """What `normalize` divides each block by: the error of dropping all that its group keeps."""
    kept = [values[:rank] for values, rank in zip(spectra, ranks, strict=True)]
    groups = rule.groups or [0] * len(kept)
    norms = truncation_ranks(kept, maxrank=0, weights=rule.weights or None, groups=groups).error
    return [norms[group] or 1.0 for group in groups]


class _Description(NamedTuple):
    shape: Shape
    dtype: DType
    library: str


class _Cut(NamedTuple):
    """Keep `rank` values, divide them by `norm`, and absorb this `power` of them into vectors."""

    rank: int
    norm: float = 1.0
    power: float = 0


@dataclass
class _Batch:
    """One worker's share."""

    worker: str
    threads: int
    positions: list[int] = field(default_factory=list)
    flops: float = 0.0
    result: Any = None  # the future of the local function's result

    def placement(self) -> dict[str, Any]:
        return {"workers": [self.worker], "allow_other_workers": True}


class _Call:
    """The client's side of one call."""

    def __init__(
        self,
        client: Client,
        function: Callable[..., Any],
        blocks: Any,
        driver: str,
        fix_gauge: bool,
        threads: int | None,
    ) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise TypeError(f"client must be a synchronous distributed.Client, not {client!r}")
        self.container, self.blocks = unwrap(blocks, 2)
        if isinstance(self.container, Stacked):
            if len(self.container.axes) != 1:
                raise ValueError("a stack must have one batch axis; reshape it, or pass a list")
            self.container, self.blocks = Container(self.container.count), list(self.blocks[0])
        self.names = list(map(self.container.name, range(len(self.blocks))))
        self.client, self.function = client, function
        self.keywords = {"driver": driver, "fix_gauge": flag("fix_gauge", fix_gauge)}
        self.threads = None if threads is None else thread_count(threads)
        plan(function, [], np.float64, driver=driver)  # refuses an unknown driver
        self.batches: list[_Batch] = []

    def factor(self) -> list[Any]:
        """Factor one batch on each worker, and return each block's spectrum."""
        if not self.blocks:
            return []
        batches = self._locate_futures()
        descriptions = self._describe(batches)
        dtype = DType(functools.reduce(operator.or_, (each.dtype for each in descriptions)))
        self._share_out_arrays(batches, descriptions, dtype)
        self.batches = [batch for batch in batches if batch.positions]
        for batch in self.batches:
            threads = self.threads or batch.threads
            function = functools.partial(self.function, **self.keywords, threads=threads)
            batch.result = self._submit(batch, _factor_batch, function, dtype)
        spectra = [
            self.client.submit(_spectra, batch.result, pure=False, **batch.placement())
            for batch in self.batches
        ]
        return self._in_block_order(self.batches, spectra)

    def hand_out(self, factor: int, cuts: Sequence[_Cut] | None = None) -> Any:
        """One future for each block's `factor`, in the caller's container."""
        futures: list[Any] = [None] * len(self.blocks)
        for batch in self.batches:
            pieces = self.client.map(
                _piece,
                [batch.result] * len(batch.positions),
                range(len(batch.positions)),
                [None if cuts is None else tuple(cuts[i]) for i in batch.positions],
                factor=factor,
                # The scheduler knows this name as a task too brief to steal. A thief would fetch
                # the whole batch.
                key=[f"split-stage-{uuid.uuid4().hex}" for _ in batch.positions],
                **batch.placement(),
            )
            for position, piece in zip(batch.positions, pieces, strict=True):
                futures[position] = piece
        return self.container.wrap(futures)

    def _locate_futures(self) -> list[_Batch]:
        """A batch for every worker, with the futures that it holds."""
        futures = {i: block for i, block in enumerate(self.blocks) if isinstance(block, Future)}
        self._wait(list(futures.values()))
        for position, future in futures.items():
            if future.status in ("error", "cancelled"):
                try:
                    future.result()
                except BaseException as error:
                    error.add_note(f"This befell the future of {self.container.label(position)}.")
                    raise
        workers = self._while_workers_live(self._workers)
        batches = {worker: _Batch(worker, workers[worker]) for worker in sorted(workers)}
        holders = self.client.who_has(list(futures.values())) if futures else {}
        for position, future in futures.items():
            near = [batches[worker] for worker in holders.get(future.key, ()) if worker in batches]
            batch = min(near or batches.values(), key=lambda batch: len(batch.positions))
            batch.positions.append(position)
        return list(batches.values())

    def _describe(self, batches: list[_Batch]) -> list[_Description]:
        holders = [batch for batch in batches if batch.positions]
        remote = [self._submit(batch, _describe_batch) for batch in holders]
        descriptions = [
            described or _describe_block(name, block)
            for name, block, described in zip(
                self.names, self.blocks, self._in_block_order(holders, remote), strict=True
            )
        ]
        for position, each in enumerate(descriptions):
            if each.library != descriptions[0].library:
                raise TypeError(
                    f"{self.container.label(position)} belongs to {each.library}, but "
                    f"{self.container.label(0)} to {descriptions[0].library}; "
                    "convert all blocks to one library"
                )
        return descriptions

    def _share_out_arrays(
        self, batches: list[_Batch], descriptions: list[_Description], dtype: DType
    ) -> None:
        """Give each array, the dearest first, to the worker that would finish it soonest."""
        costs: dict[Shape, float] = {}
        for name, (shape, _, _) in zip(self.names, descriptions, strict=True):
            if shape not in costs:
                costs[shape] = plan(self.function, {name: shape}, dtype.name.lower()).flops
        flops = [costs[each.shape] for each in descriptions]
        for batch in batches:
            batch.flops = sum(flops[position] for position in batch.positions)
        arrays = [i for i, block in enumerate(self.blocks) if not isinstance(block, Future)]
        for position in sorted(arrays, key=flops.__getitem__, reverse=True):
            cost = flops[position]
            batch = min(batches, key=lambda batch: (batch.flops + cost) / batch.threads)
            batch.positions.append(position)
            batch.flops += cost
        for batch in batches:
            batch.positions.sort()

    def _submit(self, batch: _Batch, task: Callable[..., Any], *arguments: Any) -> Any:
        """Run `task(*arguments, blocks)` on the batch's blocks, by the caller's names."""
        blocks = {self.names[position]: self.blocks[position] for position in batch.positions}
        futures = {name: block for name, block in blocks.items() if isinstance(block, Future)}
        # Names and arrays travel inside the function, where Dask takes none of them for a key.
        # Unlike scattered data they then outlive a worker, which is worth a large graph.
        bound = _Task(
            functools.partial(task, *arguments), blocks | dict.fromkeys(futures), list(futures)
        )
        key = f"{task.__name__.strip('_')}-{uuid.uuid4().hex}"
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62}):
            return self.client.submit(bound, *futures.values(), key=key, **batch.placement())

    def _in_block_order(self, batches: list[_Batch], futures: list[Any]) -> list[Any]:
        """Gather a list from each batch, or else raise the error of the earliest block."""
        entries: list[Any] = [None] * len(self.blocks)
        errors = []
        for batch, future in zip(batches, futures, strict=True):
            try:
                gathered = self._while_workers_live(functools.partial(future.result, _POLL))
            except (NonFiniteError, NotHermitianError, ConvergenceError) as error:
                errors.append(error)
                continue
            for position, entry in zip(batch.positions, gathered, strict=True):
                entries[position] = entry
        if errors:
            raise min(errors, key=lambda error: self.names.index(error.index))
        return entries

    def _wait(self, futures: list[Any]) -> None:
        """Wait until each future is done, has failed or is cancelled."""
        with self.client.as_current(), contextlib.suppress(CancelledError):
            self._while_workers_live(functools.partial(wait, futures, _POLL))

    def _workers(self) -> dict[str, int]:
        workers: dict[str, int] = self.client.nthreads()
        if not workers:
            time.sleep(_POLL)
            raise TimeoutError
        return workers

    def _while_workers_live(self, attempt: Callable[[], _Result]) -> _Result:
        """Repeat an attempt that times out. Dask itself would wait for a worker for ever."""
        patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        last_seen = time.monotonic()
        while True:
            try:
                return attempt()
            except TimeoutError:
                if self.client.nthreads():
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > patience:
                raise RuntimeError(
                    f"the cluster has had no worker for {patience} s; "
                    "start one, and call client.wait_for_workers(1) first"
                )


# What runs on the workers.


@dataclass(repr=False)
class _Task:
    function: Callable[[dict[Hashable, Any]], Any]
    blocks: dict[Hashable, Any]
    awaited: list[Hashable]  # the blocks that arrive as arguments

    def __call__(self, *arrived: Any) -> Any:
        return self.function(self.blocks | dict(zip(self.awaited, arrived, strict=True)))


def _describe_block(name: Hashable, block: Any) -> _Description:
    library = library_of(block)
    arrays = prepare(library, Keyed([name]), [block], 2)
    if library.needs_derivatives(arrays):
        raise ValueError(f"block {name!r} has a gradient, which Dask cannot carry; detach it")
    return _Description(tuple(arrays[0].shape), common_dtype(library, arrays), library.name)


def _describe_batch(blocks: dict[Hashable, Any]) -> list[_Description]:
    return [_describe_block(name, block) for name, block in blocks.items()]


def _factor_batch(
    function: Callable[..., Any], dtype: DType, blocks: dict[Hashable, Any]
) -> _Factors:
    library = library_of(next(iter(blocks.values())))
    promoted = {name: library.readable(library.adopt(A), dtype) for name, A in blocks.items()}
    result = function(promoted)
    factors = (result.U, result.S, result.Vh) if hasattr(result, "U") else (result.V, result.D)
    return [list(factor.values()) for factor in factors]


def _spectra(factors: _Factors) -> list[Any]:
    return list(map(library_of(factors[_VALUES][0]).to_numpy, factors[_VALUES]))


def _piece(factors: _Factors, block: int, cut: tuple[int, float, float] | None, factor: int) -> Any:
    """One factor of one block, in memory of its own, so that the batch can be freed."""
    whole = factors[factor][block]
    rank, norm, power = cut or _Cut(len(factors[_VALUES][block]))
    values = factors[_VALUES][block][:rank] / norm
    if factor == _VALUES:
        return values
    scales = values**power
    return whole[:, :rank] * scales if factor == _LEFT else whole[:rank] * scales[:, None]
