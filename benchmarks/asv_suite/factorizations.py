"""Time and peak memory by function, dtype, size, batch length and thread count."""

from __future__ import annotations

import batched_linalg

from benchmarks import cases, workloads

THREADS = (1, 2, 8)


class _Factorization:
    """asv starts a process, and so a Julia, per combination: the grids below are kept small."""

    def prepare(self, function: str, workload: workloads.Workload, threads: int) -> None:
        self.call = cases.bind(function, workload, threads)
        batched_linalg.batched_svd_vals([[[1.0]]])  # starts Julia

    def prepare_gaussian(self, function: str, batch: workloads.Batch, threads: int) -> None:
        workload = workloads.draw_batch("asv", batch, hermitian=function.startswith("eigh"))
        self.prepare(function, workload, threads)

    def time_call(self, *parameters: object) -> None:
        self.call()

    def peakmem_call(self, *parameters: object) -> None:
        self.call()


class ByFunction(_Factorization):
    param_names = ("function", "dtype", "side")
    params = (cases.FUNCTIONS, ("float32", "float64", "complex64", "complex128"), (8, 32, 128))

    def setup(self, function: str, dtype: str, side: int) -> None:
        self.prepare_gaussian(function, workloads.Batch(4096 // side, side, side, dtype), 1)


class ByLength(_Factorization):
    param_names = ("function", "blocks", "threads")
    params = (("svd_compact", "svd_trunc"), (1, 100, 10_000, 100_000), THREADS)

    def setup(self, function: str, count: int, threads: int) -> None:
        self.prepare_gaussian(function, workloads.Batch(count, 2, 16), threads)


class RealLists(_Factorization):
    param_names = ("function", "list", "threads")
    params = (("svd_compact", "svd_trunc"), workloads.SVD_LISTS, THREADS)

    def setup(self, function: str, name: str, threads: int) -> None:
        self.prepare(function, workloads.load(name), threads)
