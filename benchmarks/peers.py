"""What a user could run instead: NumPy, SciPy and torch, each in six arrangements.

A library runs as a loop or on blocks stacked by shape; with one BLAS thread, with all, or over a
thread pool. Converting, stacking and sharing out happen beforehand, in the peer's favour.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
import threadpoolctl
import torch

from benchmarks import checks, optional_peers, timing, workloads
from benchmarks.workloads import Array, Workload, singular_values

# What the peers are charged for each of our functions. They truncate for free, and their LQ is
# the QR of blocks that were transposed beforehand.
OPERATIONS = {
    "svd_compact": "svd_compact",
    "svd_trunc": "svd_compact",
    "svd_full": "svd_full",
    "svd_vals": "svd_vals",
    "eigh_full": "eigh_full",
    "eigh_trunc": "eigh_full",
    "eigh_vals": "eigh_vals",
    "qr_compact": "qr_compact",
    "lq_compact": "qr_of_transpose",
}

Routine = Callable[[Any], Any]


def _array_api_routines(linalg: Any, svd_vals: Routine) -> dict[str, Routine]:
    return {
        "svd_compact": partial(linalg.svd, full_matrices=False),
        "svd_full": linalg.svd,
        "svd_vals": svd_vals,
        "eigh_full": linalg.eigh,
        "eigh_vals": linalg.eigvalsh,
        "qr_compact": linalg.qr,
        "eig_full": linalg.eig,
        "eig_vals": linalg.eigvals,
        "solve": lambda operands: linalg.solve(*operands),
    }


_ROUTINES: dict[str, dict[str, Routine]] = {
    "numpy": _array_api_routines(np.linalg, singular_values),
    "scipy": {
        "svd_compact": partial(scipy.linalg.svd, full_matrices=False, check_finite=False),
        "svd_full": partial(scipy.linalg.svd, check_finite=False),
        "svd_vals": partial(scipy.linalg.svd, compute_uv=False, check_finite=False),
        "eigh_full": partial(scipy.linalg.eigh, driver="evd", check_finite=False),
        "eigh_vals": partial(scipy.linalg.eigh, eigvals_only=True, check_finite=False),
        "qr_compact": partial(scipy.linalg.qr, mode="economic", check_finite=False),
        "eig_full": partial(scipy.linalg.eig, check_finite=False),
        "eig_vals": partial(scipy.linalg.eigvals, check_finite=False),
        "solve": lambda operands: scipy.linalg.solve(*operands, check_finite=False, assume_a="gen"),
    },
    "torch": _array_api_routines(torch.linalg, torch.linalg.svdvals),
}


@dataclasses.dataclass(frozen=True)
class Peer:
    """One library in one arrangement, with its inputs ready in one share per thread."""

    library: str
    operation: str
    shares: list[list[Any]]
    blas_threads: int
    runner: optional_peers.Runner | None = None

    def run(self) -> list[Any]:
        """The library's result for each matrix or stack of each share."""
        if self.runner:
            return self.runner()
        routine = _ROUTINES[self.library][self.operation]
        first_share, *others = self.shares
        futures = [_pool(len(others)).submit(list, map(routine, share)) for share in others]
        results = list(map(routine, first_share))
        for future in futures:
            results += future.result()
        return results

    def contender(self) -> timing.Contender:
        setting = partial(blas_threads, self.blas_threads)
        return timing.Contender(self.run, setting, may_leave_threads_spinning=self.blas_threads > 1)

    def check(self, name: str) -> None:
        """Hold the peer to our contract too: a peer that did less would set a false pace."""
        with blas_threads(self.blas_threads):
            results = self.run()
        if self.operation.endswith("_vals"):
            factors: list[Any] = [np.asarray(values) for values in results]
        else:
            factors = [[_to_numpy(part) for part in parts] for parts in zip(*results, strict=True)]
        inputs = [np.asarray(piece) for share in self.shares for piece in share]
        checks.check(self.operation, Workload(name, inputs, {}), factors)


def arrange(operation: str, workload: Workload, threads: int) -> dict[str, Peer]:
    """Every distinct peer for one of `OPERATIONS`' values, by a name like "torch loop, pool"."""
    blocks = list(workload.blocks)
    if operation == "qr_of_transpose":
        operation, blocks = "qr_compact", [block.T for block in blocks]
    by_shape = workloads.by_shape(blocks)
    layouts = {"loop": blocks}
    if len(by_shape) < len(blocks):
        layouts["stacked"] = [np.stack(same) if same[1:] else same[0] for same in by_shape.values()]

    arrangements = {f"{layout}, 1 thread": ([pieces], 1) for layout, pieces in layouts.items()}
    if threads > 1:
        for layout, pieces in layouts.items():
            arrangements[f"{layout}, all threads"] = ([pieces], threads)
    if threads > 1 and len(blocks) > 1:
        routine = _ROUTINES["numpy"][operation]
        with blas_threads(1):
            seconds = {
                shape: timing.best_time(partial(routine, same[0]), 2e-4)
                for shape, same in by_shape.items()
            }
        for layout, pieces in layouts.items():
            arrangements[f"{layout}, pool"] = (share_out(pieces, seconds, threads), 1)

    return {
        f"{library} {name}": Peer(library, operation, _convert(library, shares), blas)
        for library in _ROUTINES
        for name, (shares, blas) in arrangements.items()
    }


def with_optional(rivals: dict[str, Peer], threads: int) -> dict[str, Peer]:
    """These, and those of `optional_peers` that keep the accuracy contract on their input."""
    like = rivals.get("numpy stacked, 1 thread") or rivals["numpy loop, 1 thread"]
    found = dict(rivals)
    for name, runner in optional_peers.runners(like.operation, like.shares[0]).items():
        peer = Peer(name, like.operation, like.shares, threads, runner)
        try:
            peer.check(name)
        except checks.WrongResultError as error:
            print(f"(left out: {error})", file=sys.stderr)
        else:
            found[name] = peer
    return found


def iterative(function: str, workload: Workload, threads: int) -> timing.Contender:
    """ARPACK to full precision, which is held to the contract. It gives no discarded norm."""
    (block,), kept = workload.blocks, workload.rule["maxrank"]
    solver = scipy.sparse.linalg.svds if function == "svd_trunc" else scipy.sparse.linalg.eigsh
    call = partial(solver, block, kept, tol=0, v0=np.sin(np.arange(len(block)) ** 2.0))
    if function == "svd_trunc":
        U, values, Vh = call()
        factors = [U[:, ::-1], values[::-1], Vh[::-1]]
    else:
        values, V = call()
        factors = [factor[..., np.argsort(-abs(values))] for factor in (values, V)]
    error = np.linalg.norm(singular_values(block)[kept:])
    checks.check(function, workload, (*([factor] for factor in factors), error))
    return timing.Contender(call, partial(blas_threads, threads))


def share_out(
    pieces: Sequence[Array], seconds: dict[tuple[int, ...], float], threads: int
) -> list[list[Array]]:
    """Deal out matrices and stacks, longest first, given the time of one matrix of each shape."""

    def cost(piece: Array) -> float:
        return seconds[piece.shape[-2:]] * (len(piece) if piece.ndim == 3 else 1)

    too_long = sum(map(cost, pieces)) / (4 * threads)
    parts: list[Array] = []
    for piece in pieces:
        split = piece.ndim == 3 and cost(piece) > too_long
        parts += np.array_split(piece, min(threads, len(piece))) if split else [piece]
    shares: list[list[Array]] = [[] for _ in range(threads)]
    loads = [0.0] * threads
    for part in sorted(parts, key=cost, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(part)
        loads[lightest] += cost(part)
    return [share for share in shares if share]


@contextlib.contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Give the BLAS of all three libraries `count` threads."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)  # torch links its MKL statically, out of threadpoolctl's sight
    try:
        with _blas_libraries().limit(limits=count):
            yield
    finally:
        torch.set_num_threads(previous)


@functools.cache
def _blas_libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    # OpenMP and MKL keep their thread counts per calling thread.
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))


def _convert(library: str, shares: list[list[Array]]) -> list[list[Any]]:
    if library != "torch":
        return shares
    return [[torch.from_numpy(piece) for piece in share] for share in shares]


def _to_numpy(array: Any) -> Array:
    return np.asarray(array.resolve_conj() if isinstance(array, torch.Tensor) else array)
