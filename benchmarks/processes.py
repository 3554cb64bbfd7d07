"""Measure in a process that earlier work has not touched."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def in_fresh_process(
    function: Callable[..., Result], *arguments: object, first: Callable[[], None] | None = None
) -> Result:
    """`first` runs there before the arguments are unpickled, which may import libraries."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), first) as process:
        return process.submit(function, *arguments).result()
