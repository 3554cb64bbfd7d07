"""A clear error for what torch.compile cannot do by default in torch 2.8 and 2.9."""

import torch

from .._base.dynamo import constant
from .._base.torch_versions import CURE, OLDEST_IN_FULL, release
from ..errors import SetupError


class OldTorchError(SetupError, AssertionError):
    """Dynamo lets an `AssertionError` through. Most others it reports as its own internal error."""


@constant
def require_setting(name: str, alternative: str) -> None:
    """For ranks that depend on the data. Later versions imply dynamo's settings by `fullgraph`."""
    if release(torch.__version__) < OLDEST_IN_FULL and not getattr(torch._dynamo.config, name):
        raise OldTorchError(
            f"torch {torch.__version__} cannot compile ranks that depend on the data into one "
            f"graph by default; {CURE}, {alternative}, or set torch._dynamo.config.{name} = True"
        )
