"""`truncation_ranks` on spectra that carry derivatives: its errors carry them on."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays import library_of
from .._bucketed import grouping
from .._call import run
from .._call.containers import Stacked
from .._derivatives.norms import GroupNorms
from . import namespace as xp
from .node import refuse_vmap


class _Decision(torch.autograd.Function):
    """The core's decision. Only inside a Function does torch.func hand out plain tensors."""

    @staticmethod
    def forward(call: run.Call, *spectra: Tensor) -> tuple[Any, ...]:
        ranks, errors = run.decide(call, library_of(spectra[0]), list(spectra))
        return torch.stack(errors), *ranks

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        """There is nothing to save: the spectra come detached."""

    @staticmethod
    def vmap(*_: Any) -> None:
        refuse_vmap()


def decide(call: run.Call, spectra: Sequence[Tensor]) -> tuple[list[int], list[Tensor]]:
    """The ranks, and each group's error."""
    function: Any = _Decision
    errors, *ranks = function.apply(call, *(values.detach() for values in spectra))
    if not ranks:
        return ranks, list(errors)
    lengths = [values.shape[-1] for values in spectra]
    if isinstance(call.container, Stacked):
        lengths *= call.container.count
    values = torch.cat([values.flatten() for values in spectra])
    owners = torch.repeat_interleave(torch.tensor(lengths)).to(values.device)
    order = values.detach().abs().argsort(descending=True, stable=True)
    order = order[owners[order].argsort(stable=True)]
    cut = (range(len(ranks)), lengths, torch.tensor(ranks, device=values.device))
    norms = GroupNorms(xp, values[order], grouping(call.keywords), cut, kept=False).norms()
    # The core's value to the last bit, with the derivative of ours.
    return ranks, [error.clone() for error in errors + (norms - norms.detach())]
