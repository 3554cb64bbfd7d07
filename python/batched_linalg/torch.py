"""Import this before `torch.export.load` of a program that calls batched_linalg.

It registers the operator that stands for our functions there. Nothing else needs it.
"""

from ._base.pytrees import TORCH_TREES, register_with
from ._tracing import operator

__all__ = ["run"]

run = operator.RUN

register_with(TORCH_TREES)
