"""Which worker factors what, and the wait for it."""

import contextlib
import functools
import operator
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, TypeVar

import dask.config
import dask.utils
from distributed import Client, Future, wait

from .._arrays.library import DType
from .._base.types import Shape
from .._call.containers import Blocks
from .._call.keywords import Keywords
from .._call.thread_count import thread_count
from ..errors import ConvergenceError, NonFiniteError, NotHermitianError
from ..planning import plan
from . import _worker
from ._worker import BlockSummary

_Result = TypeVar("_Result")

_POLL = 0.5  # seconds between looks at whether any worker is left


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


class Cluster:
    """The blocks of one call, on the workers."""

    def __init__(self, client: Client, function: str, blocks: Blocks, threads: int | None) -> None:
        if not isinstance(client, Client) or client.asynchronous:
            raise TypeError(f"client must be a synchronous distributed.Client, not {client!r}")
        self.container, self.blocks = blocks.container, list[Any](blocks.arrays)
        self.names = list(map(self.container.name, range(len(self.blocks))))
        self.client, self.function = client, function
        self.threads = None if threads is None else thread_count(threads)
        self.batches: list[_Batch] = []

    def factor(self, keywords: Keywords, values: int | None) -> list[Any]:
        """Factor one batch on each worker, and return each block's output number `values`."""
        if not self.blocks:
            return []
        # An operation that takes groups judges a block by the largest entry of its group.
        takes_groups = "groups" in keywords.description.options
        groups = keywords.tables.get("groups", [1] * len(self.blocks)) if takes_groups else []
        batches = self._locate_futures()
        summaries = self._describe(batches, measures=takes_groups)
        dtype = DType(functools.reduce(operator.or_, (each.dtype for each in summaries)))
        self._share_out_arrays(batches, summaries, dtype)
        self.batches = [batch for batch in batches if batch.positions]
        peaks = dict[int, float]()
        for group, each in zip(groups, summaries, strict=False):
            peaks[group] = max(peaks.get(group, 0.0), each.largest)
        for batch in self.batches:
            batch_groups = [groups[position] for position in batch.positions if groups]
            arguments = (keywords, self.threads or batch.threads, dtype, batch_groups, peaks)
            batch.result = self._submit(batch, _worker.factor_batch, *arguments)
        fetch = functools.partial(self.client.submit, _worker.spectra_of, pure=False)
        spectra = [fetch(batch.result, values, **batch.placement()) for batch in self.batches]
        return self._in_block_order(self.batches, spectra)

    def cut(self, keywords: Keywords, decisions: Sequence[_worker.Decision]) -> None:
        """Replace the whole factors by what is kept of them."""
        for batch in self.batches:
            kept = [decisions[position] for position in batch.positions]
            task = functools.partial(
                _worker.cut_batch, keywords, self.threads or batch.threads, kept
            )
            key = f"cut_batch-{uuid.uuid4().hex}"
            batch.result = self.client.submit(task, batch.result, key=key, **batch.placement())

    def hand_out(self, output: int) -> Any:
        """One future for each block of an output, in the caller's container."""
        futures: list[Any] = [None] * len(self.blocks)
        for batch in self.batches:
            pieces = self.client.map(
                _worker.copy_out,
                [batch.result] * len(batch.positions),
                range(len(batch.positions)),
                output=output,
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

    def _describe(self, batches: list[_Batch], *, measures: bool) -> list[BlockSummary]:
        holders = [batch for batch in batches if batch.positions]
        remote = [self._submit(batch, _worker.describe_batch, measures) for batch in holders]
        summaries = [
            described or _worker.describe_block(name, block, measures)
            for name, block, described in zip(
                self.names, self.blocks, self._in_block_order(holders, remote), strict=True
            )
        ]
        for position, each in enumerate(summaries):
            if each.library != summaries[0].library:
                raise TypeError(
                    f"{self.container.label(position)} belongs to {each.library}, but "
                    f"{self.container.label(0)} to {summaries[0].library}; "
                    "convert all blocks to one library"
                )
        return summaries

    def _share_out_arrays(
        self, batches: list[_Batch], summaries: list[BlockSummary], dtype: DType
    ) -> None:
        """Give each array, the dearest first, to the worker that would finish it soonest."""
        costs: dict[Shape, float] = {}
        for name, (shape, *_) in zip(self.names, summaries, strict=True):
            if shape not in costs:
                costs[shape] = plan(self.function, {name: shape}, dtype.name.lower()).flops
        flops = [costs[each.shape] for each in summaries]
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
        function = functools.partial(task, *arguments)
        bound = _worker.Task(function, blocks | dict.fromkeys(futures), list(futures))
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
            raise self._joined(errors)
        return entries

    def _joined(self, errors: list[Any]) -> Exception:
        """The error of the earliest block, with the `indices` of all workers."""
        position = {name: place for place, name in enumerate(self.names)}.__getitem__
        first = min(errors, key=lambda error: position(error.index))
        alike = (name for error in errors if type(error) is type(first) for name in error.indices)
        joined: Exception = type(first)(str(first), first.index, sorted(alike, key=position))
        return joined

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
