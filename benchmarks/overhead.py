"""What a tiny call costs, and how much of that is spent in Python."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import batched_linalg as bl
import numpy as np
from batched_linalg import _eager

from benchmarks import markdown, timing, workloads

SECONDS_PER_FIGURE = 0.2


def python_share(call: Callable[[], Any], seconds: float = SECONDS_PER_FIGURE) -> float:
    """The time of `call` when the core's entry point only hands back a recorded answer."""
    core = _eager.core()
    recorded: list[Any] = []

    def record(*arguments: Any) -> int:
        status = core.call(*arguments)
        recorded[:] = arguments[-1]
        return status

    def replay(*arguments: Any) -> int:
        arguments[-1].extend(recorded)
        return 0

    recording, replaying = core._replace(call=record), core._replace(call=replay)
    with mock.patch.object(_eager, "core", lambda: recording):
        call()
    with mock.patch.object(_eager, "core", lambda: replaying):
        return timing.best_time(call, seconds)


def report() -> str:
    tiny = workloads.load("ntu_hubbard_thermal_u1u1")
    calls = {
        "svd_compact on one 1×1 block": partial(bl.batched_svd_compact, [np.ones((1, 1))]),
        f"svd_compact on {tiny.name}": partial(bl.batched_svd_compact, tiny.blocks),
        f"svd_trunc on {tiny.name}": partial(bl.batched_svd_trunc, tiny.blocks, **tiny.rule),
    }
    rows = []
    for name, call in calls.items():
        in_python = python_share(call)
        whole = timing.best_time(call, SECONDS_PER_FIGURE)
        rows.append([name, markdown.duration(whole), markdown.duration(in_python)])
    return markdown.table(["Call", "Whole", "In Python"], rows)


if __name__ == "__main__":
    print(report())
