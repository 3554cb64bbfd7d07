"""`truncation_ranks` on spectra that carry derivatives: its errors carry them on."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from .._arrays import library_of
from .._autodiff.factors import grouping
from .._call.containers import Blocks
from .._call.job import Job
from .._call.run import decide
from .._formulas.norms import differentiable_errors
from .batch import tensors_in
from .holders import Holder, without_gaps
from .namespace import xp
from .node import refuse_vmap


class _Decision(torch.autograd.Function):
    """The core's decision. Only inside a Function does torch.func hand out plain tensors."""

    @staticmethod
    def forward(
        job: Job, as_blocks: Callable[[list[Tensor]], Blocks], *tensors: Tensor
    ) -> tuple[Any, ...]:
        ranks, errors = decide(job, library_of(tensors[0]), as_blocks(list(tensors)))
        return torch.stack(errors), *ranks.tolist()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        """There is nothing to save: the spectra come detached."""

    @staticmethod
    def vmap(*_: Any) -> None:
        refuse_vmap()


_apply: Any = _Decision.apply


def decide_with_graph(job: Job, spectra: Blocks) -> tuple[list[int], list[Tensor]]:
    """The ranks, and each group's error."""
    spectra = without_gaps(spectra)
    layout, tensors = spectra.layout(), tensors_in([spectra])
    errors, *ranks = _apply(job, spectra.with_arrays, *map(Tensor.detach, tensors))
    values = Holder(spectra.container, layout).join(tensors)
    if not ranks or values is None:
        return ranks, list(errors)
    decided, groups = xp.asarray_like(np.array(ranks), values), grouping(job.keywords)
    carrying = differentiable_errors(xp, values, layout.sizes, decided, errors, groups)
    return ranks, [error.clone() for error in cast(Tensor, carrying)]
