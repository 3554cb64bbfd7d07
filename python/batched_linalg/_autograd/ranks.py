"""`truncation_ranks` on spectra that carry derivatives: its errors carry them on."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _decision
from .._arrays import library_of
from .._blocks import Container, Stacked
from .._rule import Rule
from .node import refuse_vmap
from .norms import GroupNorms


class _Decision(torch.autograd.Function):
    """The core's decision. Only inside a Function does torch.func hand out plain tensors."""

    @staticmethod
    def forward(rule: Rule, container: Container, *spectra: Tensor) -> tuple[Any, ...]:
        ranks, errors = _decision.decide(rule, container, library_of(spectra[0]), list(spectra))
        return torch.stack(errors), *ranks

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        """There is nothing to save: the spectra come detached."""

    @staticmethod
    def vmap(*_: Any) -> None:
        refuse_vmap()


def decide(
    rule: Rule, container: Container, spectra: Sequence[Tensor]
) -> tuple[list[int], list[Tensor]]:
    """The ranks, and each group's error."""
    function: Any = _Decision
    errors, *ranks = function.apply(rule, container, *(values.detach() for values in spectra))
    if not ranks:
        return ranks, list(errors)
    lengths = [values.shape[-1] for values in spectra]
    if isinstance(container, Stacked):
        lengths *= container.count
    values = torch.cat([values.flatten() for values in spectra])
    owners = torch.repeat_interleave(torch.tensor(lengths)).to(values.device)
    order = values.detach().abs().argsort(descending=True, stable=True)
    order = order[owners[order].argsort(stable=True)]
    norms = GroupNorms(values[order], rule, range(len(ranks)), lengths, ranks, kept=False).norms()
    # The core's value to the last bit, with the derivative of ours.
    return ranks, [error.clone() for error in errors + (norms - norms.detach())]
