"""When our steps of CTMRG stand in for YASTN's."""

import functools
import importlib
import math
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from ...errors import SetupError
from .._hooks import Hook, Release, standing_in
from .._report import DeclinedError, Report
from ._ctmrg import update_projectors, update_site
from ._projectors import Options

CTMRG_MODULE = "tn.fpeps.envs._env_ctm"
_PROJECTORS, _UPDATE = "update_extended_2x2_projectors_", "_update_env_"

# Below this side of an enlarged corner, YASTN's step is as fast, unless a site has so many blocks.
SMALLEST_SIDE, MANY_BLOCKS = 128, 24


@contextmanager
def taking_over_ctmrg(
    module: ModuleType,
    release: Release,
    backends: Collection[str],
    threads: int | None,
    report: Report,
) -> Iterator[None]:
    """For tensors on these `backends`. A version with other steps keeps its own."""

    def require_served(env: Any, sites: list[Any]) -> None:
        _require_served(env, sites, backends)
        if not _steps_agree(module, release):
            raise DeclinedError("another version")

    def projectors(
        threads: int, env: Any, tl: Any, tr: Any, bl: Any, br: Any, move: str, opts_svd: Any,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        require_served(env, sites := [tl, tr, br, bl])
        update_projectors(threads, env, sites, move, Options.read(opts_svd, kwargs))

    def update(threads: int, env_tmp: Any, site: Any, env: Any, move: str) -> None:
        around = [env.nn_site(site, d=(x, y)) for x in (-1, 0, 1) for y in (-1, 0, 1)]
        require_served(env, [x for x in around if x is not None])
        update_site(threads, env_tmp, site, env, move)

    hooks = [
        Hook("CTMRG's projectors", module, _PROJECTORS, projectors),
        Hook("CTMRG's move", module.EnvCTM, _UPDATE, update),
    ]
    with ExitStack() as stack:
        try:
            stack.enter_context(standing_in(release, hooks, threads, report))
        except SetupError as error:
            _warn(str(error))
        yield


def _warn(cause: str) -> None:
    warnings.warn(f"YASTN's CTMRG keeps its own steps: {cause}", RuntimeWarning, stacklevel=2)


def _require_served(env: Any, sites: list[Any], backends: Collection[str]) -> None:
    config = env.config
    is_hard = (config.force_fusion or config.default_fusion) == "hard"
    if not (is_hard and config.backend.BACKEND_ID in backends):
        raise DeclinedError("another back end or fusion")
    layers = [env.psi.ket, env.psi.bra] if hasattr(env.psi, "ket") else [env.psi]
    tensors = [layer[site] for layer in layers for site in sites]
    count = len(tensors)
    for lattice in (env.env, env.proj):
        tensors += [x for site in sites for x in vars(lattice[site]).values() if x is not None]
    if any(any(tensor.n) for tensor in tensors[count:]):
        raise DeclinedError("an environment with a charge")
    if any(tensor.yastn_dtype not in ("float64", "complex128") for tensor in tensors):
        raise DeclinedError("not double precision")
    edges = [edge for site in sites if (edge := env[site].t) is not None]
    has_few_blocks = len(tensors[0].slices) < MANY_BLOCKS
    if has_few_blocks and all(math.prod(x.get_shape()[:2]) < SMALLEST_SIDE for x in edges):
        raise DeclinedError("few and small blocks")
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


@functools.cache
def _steps_agree(module: ModuleType, release: Release) -> bool:
    """Whether this version's steps do what ours do, on a tiny state of fermions."""
    projectors = release.hook(module, _PROJECTORS, "")
    update, site = release.hook(module.EnvCTM, _UPDATE, ""), module.Site(0, 0)
    try:
        theirs, options = _tiny_environment(module), {"D_total": 3}
        for move in "hv":
            ours = theirs.copy()
            projectors(theirs, *[site] * 4, move, dict(options), use_qr=False)
            update_projectors(1, ours, [site] * 4, move, Options.read(options, {}))
            update(theirs, site, theirs.copy(), move)
            update_site(1, ours, site, ours.copy(), move)
            for name, tensor in vars(theirs[site]).items():
                if not (getattr(ours[site], name) - tensor).norm() < 1e-9:
                    raise DeclinedError(f"its tensor {name} differs from ours")
    except Exception as error:  # A changed version may fail in any way.
        _warn(f"this version works in another way ({error!r})")
        return False
    return True


def _tiny_environment(module: ModuleType) -> Any:
    package = module.__name__.removesuffix(f".{CTMRG_MODULE}")
    yastn, fpeps = map(importlib.import_module, (package, f"{package}.tn.fpeps"))
    config = yastn.make_config(sym="Z2", fermionic=True)
    leg = yastn.Leg(config, s=1, t=(0, 1), D=(1, 1))
    tensor = yastn.ones(config, legs=[leg.conj(), leg, leg, leg.conj(), leg])
    tensor.data[:] = np.random.default_rng(0).normal(size=tensor.size)
    lattice = fpeps.SquareLattice(dims=(1, 1), boundary="infinite")
    return module.EnvCTM(fpeps.Peps(lattice, tensors={(0, 0): tensor}), init="eye")
