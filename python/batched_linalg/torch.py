"""Import this before `torch.export.load` of a program that calls batched_linalg.

It registers the operator that stands for our functions there. Nothing else needs it.
"""

from ._tracing import operator
from .packed import register_with

__all__ = ["run"]

run = operator.RUN

register_with("torch.utils._pytree")
