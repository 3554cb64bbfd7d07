"""The spin-1/2 Heisenberg antiferromagnet: a D = 2 iPEPS, optimized by gradients through CTMRG."""

from functools import partial
from typing import Any

import batched_linalg as bl
import heisenberg
import ipeps_optimizer
import torch
from torch import Tensor

ctmrg_step = partial(heisenberg.ctmrg_step, torch, bl.batched_eigh_trunc)


def environment(site: Tensor, chi: int) -> tuple[Tensor, Tensor]:
    """Converge without gradients, then record the last few steps."""
    C = torch.ones(1, dtype=site.dtype)
    T = torch.eye(heisenberg.D, dtype=site.dtype).reshape(-1, 1, 1)
    with torch.no_grad():
        for _ in range(heisenberg.MOST_STEPS):
            previous, (C, T) = C, ctmrg_step(C, T, site, chi)
            if len(C) == len(previous) and (C.abs() - previous.abs()).norm() < heisenberg.CONVERGED:
                break
    for _ in range(heisenberg.DIFFERENTIATED_STEPS):
        C, T = ctmrg_step(C, T, site, chi)
    return C, T


def evaluate(point: Any, chi: int) -> tuple[float, Any, Any]:
    parameters = torch.tensor(point, requires_grad=True)
    layers = heisenberg.double_layer(torch, parameters)
    C, T = environment(torch.einsum("ppuldr->uldr", layers), chi)
    energy = heisenberg.energy_per_site(torch, layers, C, T)
    energy.backward()
    return energy.item(), parameters.grad.numpy(), C.detach().numpy()


def main() -> None:
    torch.set_num_threads(1)  # The tensors are small, and the bits then repeat.
    ipeps_optimizer.main(__doc__, evaluate)


if __name__ == "__main__":
    main()
