"""Time of the recorded products and copies."""

from __future__ import annotations

import batched_linalg as bl
import numpy as np

from benchmarks import workloads


class RecordedCalls:
    param_names = ("dtype", "threads")
    params = (("float32", "float64", "complex128"), (1, 2))

    def setup(self, dtype: str, threads: int) -> None:
        self.flat, self.products, self.moves = np.ones(1 << 22, dtype), [], []
        for table in workloads.recorded_tables("product"):
            shapes = table[:, 3:5], table[:, 4:6]
            self.products.append([bl.Packed(self.flat, shapes[i], table[:, i]) for i in (0, 1)])
        for table in workloads.recorded_tables("copy"):
            shapes, forth, back = np.split(table[:, 2:], 3, axis=1)
            self.moves.append(bl.Moves(shapes, table[:, 0], forth, table[:, 1], back))
        self.time_products(dtype, threads)  # starts Julia, and plans
        self.time_copies(dtype, threads)

    def time_products(self, dtype: str, threads: int) -> None:
        for A, B in self.products:
            bl.batched_matmul(A, B, threads=threads)

    def time_copies(self, dtype: str, threads: int) -> None:
        for moves in self.moves:
            bl.batched_copy(self.flat, moves, threads=threads)
