"""A call as one operator in a graph of torch.compile, torch.export or make_fx.

record.py puts it there, with its arguments as text (trees.py). operator.py registers the operator,
which runs a program (programs.py). abstract.py tells the tracer what that will give.
"""

import torch

from .._base.torch_versions import CURE, can_trace
from ..errors import SetupError

if not can_trace(torch.__version__):
    raise SetupError(
        f"torch {torch.__version__} cannot trace or export batched_linalg; {CURE}. Plain calls, "
        "their gradients and torch.compile without fullgraph work as it is."
    )
