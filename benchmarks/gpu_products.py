"""The recorded products and copies on a GPU, against a torch loop over ready-made views."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import timing, workloads
from benchmarks.gpu_journal import Result
from benchmarks.gpu_libraries import Items, Library, Setting, map_arrays, waited

Call = Callable[[], Any]


def products(library: Library, table: Any, rng: np.random.Generator) -> tuple[Call, Call]:
    """Our call and the loop. Both return the flat result."""
    import torch

    A, B, C = map_arrays(library.upload, workloads.product_operands(table, rng))
    theirs = C.with_data(C.data.clone())
    views = list(zip(A, B, theirs, strict=True))

    def loop() -> Any:
        for a, b, c in views:
            torch.mm(a, b, out=c)
        return theirs.data

    return lambda: bl.batched_matmul(A, B, out=C).data, loop


def copies(library: Library, table: Any, rng: np.random.Generator) -> tuple[Call, Call]:
    """The same for moves. Only our call also zeroes what no move reaches."""
    moves, on_host, size = workloads.copy_operands(table, rng)
    source, ours, theirs = map(library.upload, (on_host, np.zeros(size), np.zeros(size)))
    shapes, *strides = (columns.tolist() for columns in np.split(table[:, 2:], 3, axis=1))
    views = [
        [flat.as_strided(shape, steps[i], row[i]) for i, flat in enumerate((source, theirs))]
        for row, shape, *steps in zip(table.tolist(), shapes, *strides, strict=True)
    ]

    def loop() -> Any:
        for piece, target in views:
            target.copy_(piece)
        return theirs

    return partial(bl.batched_copy, source, moves, out=ours), loop


def measure(setting: Setting, library: Library, kind: str) -> Result:
    """Each call races alone, and is waited for."""
    totals, tables = np.zeros(2), workloads.recorded_tables(kind)
    for table in [min(tables, key=len)] if setting.is_rehearsal else tables:
        prepare = products if kind == "product" else copies
        ours, loop = prepare(library, table, np.random.default_rng(0))
        found, expected = library.download(ours()), library.download(loop())
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)
        contenders = {"ours": waited(library, ours), "loop": waited(library, loop)}
        totals += list(timing.race(contenders, setting.effort(timing.QUICK)).values())
    return {"seconds": totals[0], "peers": {"torch loop": totals[1]}}


def items(setting: Setting) -> Items:
    return {
        f"The recorded {name}": partial(measure, setting, library, kind)
        for library in setting.libraries
        if library.name == "torch"
        for kind, name in (("product", "products"), ("copy", "copies"))
    }
