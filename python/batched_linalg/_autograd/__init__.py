"""Derivatives for torch."""

from typing import Any

from .._call import Call, Outcome


def factorize(call: Call, tensors: list[Any]) -> Outcome:
    raise NotImplementedError("gradients are not available; detach the blocks")
