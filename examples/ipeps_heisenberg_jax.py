"""The Heisenberg iPEPS in JAX: all of CTMRG and its gradient are one compiled program."""

from functools import partial
from typing import Any

import batched_linalg.jax as bj
import heisenberg
import ipeps_optimizer
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

ctmrg_step = partial(heisenberg.ctmrg_step, jnp, bj.batched_eigh_trunc)


def environment(site: Array, chi: int) -> tuple[Array, Array]:
    """Converge without gradients, then record the last few steps. Zeros pad every side to χ."""
    C = jnp.zeros(chi).at[0].set(1)
    T = jnp.zeros((len(site), chi, chi)).at[:, 0, 0].set(jnp.eye(heisenberg.D).ravel())

    def goes_on(state: Any) -> Array:
        steps, previous, C, _ = state
        change = jnp.linalg.norm(abs(C) - abs(previous))
        return (steps < heisenberg.MOST_STEPS) & (change >= heisenberg.CONVERGED)

    def advance(state: Any) -> Any:
        steps, _, C, T = state
        return steps + 1, C, *ctmrg_step(C, T, lax.stop_gradient(site), chi)

    *_, C, T = lax.while_loop(goes_on, advance, (0, 0 * C, C, T))
    steps = heisenberg.DIFFERENTIATED_STEPS
    return lax.fori_loop(0, steps, lambda _, state: ctmrg_step(*state, site, chi), (C, T))


@partial(jax.jit, static_argnames="chi")
@partial(jax.value_and_grad, has_aux=True)
def energy_and_gradient(parameters: Array, chi: int) -> tuple[Array, Array]:
    layers = heisenberg.double_layer(jnp, parameters)
    C, T = environment(jnp.einsum("ppuldr->uldr", layers), chi)
    return heisenberg.energy_per_site(jnp, layers, C, T), C


def evaluate(point: Any, chi: int) -> tuple[float, Any, Any]:
    (energy, C), gradient = energy_and_gradient(point, chi)
    return float(energy), np.asarray(gradient), np.trim_zeros(np.asarray(C))


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    ipeps_optimizer.main(__doc__, evaluate)


if __name__ == "__main__":
    main()
