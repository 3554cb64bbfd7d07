"""The weighted norms, by group, of the values that a truncation keeps or discards."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._rule import Rule
from .guard import unit_for


class GroupNorms:
    """The norms of the kept or the discarded part of `values`, and their derivatives.

    `values` holds, block after block, `lengths` values by descending magnitude; `blocks` gives
    these blocks' positions in the batch.
    """

    def __init__(
        self,
        values: Tensor,
        rule: Rule,
        blocks: Sequence[int],
        lengths: Sequence[int],
        ranks: Sequence[int],
        *,
        kept: bool,
    ) -> None:
        owners = np.repeat(np.array(blocks, np.int64), lengths)
        places = np.arange(len(owners)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        chosen = (places < np.array(ranks)[owners]) == kept
        groups = np.array(rule.groups, np.int64)[owners] if rule.groups else np.zeros_like(owners)
        self.groups = torch.from_numpy(groups).to(values.device)
        self.zeros = torch.zeros(len(rule.maxrank), dtype=values.dtype, device=values.device)
        self.weights: Tensor | float = 1.0
        if rule.weights:
            self.weights = torch.from_numpy(np.array(rule.weights)[owners]).to(values)

        # A block that has failed holds NaN, which must not reach the others of its group.
        self.ignored = values.isnan() | torch.from_numpy(~chosen).to(values.device)
        part = values.masked_fill(self.ignored, 0)
        self.unit = unit_for(self.zeros.scatter_reduce(0, self.groups, part.detach().abs(), "amax"))
        part = part * self.spread(self.unit)
        self.vanishes = self.unit == 0
        # In units of the largest value, and 1 in place of 0, where the root has no derivative.
        self.scaled = (self.sum(part * part * self.weights) + self.vanishes).sqrt()
        self.normalized = part / self.spread(self.scaled)

    def sum(self, per_value: Tensor) -> Tensor:
        return self.zeros.index_add(0, self.groups, per_value)

    def spread(self, per_group: Tensor) -> Tensor:
        return per_group.index_select(0, self.groups)

    def norms(self) -> Tensor:
        return (self.scaled / (self.unit + self.vanishes)).masked_fill(self.vanishes, 0)

    def push_norms(self, tangent: Tensor) -> Tensor:
        return self.sum(self.normalized * self.weights * tangent.masked_fill(self.ignored, 0))

    def pull_norms(self, cotangent: Tensor) -> Tensor:
        return self.normalized * self.weights * self.spread(cotangent)

    def push_normalized(self, tangent: Tensor) -> Tensor:
        return self._over_norms(tangent - self.normalized * self.spread(self.push_norms(tangent)))

    def pull_normalized(self, cotangent: Tensor) -> Tensor:
        overlaps = self.normalized * cotangent.masked_fill(self.ignored, 0)
        return self._over_norms(cotangent - self.pull_norms(self.sum(overlaps)))

    def _over_norms(self, per_value: Tensor) -> Tensor:
        # A group of zeros is left as it is.
        return per_value * self.spread(self.unit + self.vanishes) / self.spread(self.scaled)
