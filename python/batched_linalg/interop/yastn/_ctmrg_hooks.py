"""When our steps of CTMRG stand in for YASTN's."""

import math
import sys
from collections.abc import Collection, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ..hooks import DeclinedError, Hook
from . import _trials as trials
from ._ctmrg import update_projectors, update_site
from ._projectors import Options

_MODULE = "envs._env_ctm."

# Below this side of an enlarged corner, YASTN's step is as fast, unless a site has so many blocks.
SMALLEST_SIDE, MANY_BLOCKS = 128, 24


def hooks(yastn: ModuleType, fpeps: ModuleType, backends: Collection[str]) -> list[Hook]:
    """For tensors on these `backends`."""

    trial = partial(trials.ctmrg, yastn, fpeps)
    plaquette, site = _MODULE + "update_extended_2x2_projectors_", _MODULE + "EnvCTM._update_env_"

    def plaquette_pays(env: Any, *others: Any, **_: Any) -> bool:
        return _pays(env, others[:4], backends)

    def site_pays(env_tmp: Any, site: Any, env: Any, move: str) -> bool:
        return _pays(env, _around(env, site), backends)

    return [
        Hook("CTMRG's projectors", fpeps, plaquette, _projectors, trial, pays=plaquette_pays),
        Hook("CTMRG's move", fpeps, site, _move, trial, pays=site_pays),
    ]


def _pays(env: Any, sites: Sequence[Any], backends: Collection[str]) -> bool:
    if env.config.backend.BACKEND_ID not in backends:
        return False
    first = (env.psi.ket if hasattr(env.psi, "ket") else env.psi)[sites[0]]
    edges = (edge for site in sites if (edge := env[site].t) is not None)
    has_many_blocks = len(first.slices) >= MANY_BLOCKS
    return has_many_blocks or any(math.prod(x.get_shape()[:2]) >= SMALLEST_SIDE for x in edges)


def _around(env: Any, site: Any) -> list[Any]:
    sites = (env.nn_site(site, d=(x, y)) for x in (-1, 0, 1) for y in (-1, 0, 1))
    return [neighbour for neighbour in sites if neighbour is not None]


def _projectors(
    threads: int | None, env: Any, tl: Any, tr: Any, bl: Any, br: Any, move: str, opts_svd: Any,
    **kwargs: Any,
) -> None:  # fmt: skip
    _require_served(env, sites := [tl, tr, br, bl])
    update_projectors(threads, env, sites, move, Options.read(opts_svd, kwargs))


def _move(threads: int | None, env_tmp: Any, site: Any, env: Any, move: str) -> None:
    _require_served(env, _around(env, site))
    update_site(threads, env_tmp, site, env, move)


def _require_served(env: Any, sites: list[Any]) -> None:
    config = env.config
    if (config.force_fusion or config.default_fusion) != "hard":
        raise DeclinedError("other fusions")
    layers = [env.psi.ket, env.psi.bra] if hasattr(env.psi, "ket") else [env.psi]
    tensors = [layer[site] for layer in layers for site in sites]
    count = len(tensors)
    for lattice in (env.env, env.proj):
        tensors += [x for site in sites for x in vars(lattice[site]).values() if x is not None]
    if any(any(tensor.n) for tensor in tensors[count:]):
        raise DeclinedError("an environment with a charge")
    if any(tensor.yastn_dtype not in ("float64", "complex128") for tensor in tensors):
        raise DeclinedError("not double precision")
    if config.backend.BACKEND_ID != "np" and _may_be_differentiated(tensors):
        raise DeclinedError("gradients")


def _may_be_differentiated(tensors: list[Any]) -> bool:
    """Gradients go through YASTN's steps, whose projectors have another gauge than ours.

    So must the forward pass of an `autograd.Function`, as of a checkpoint or a fixed point, since
    its backward pass may repeat the steps. torch turns forward mode off in there.
    """
    torch = sys.modules["torch"]
    is_in_function = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    return is_in_function or any(tensor.data.requires_grad for tensor in tensors)
