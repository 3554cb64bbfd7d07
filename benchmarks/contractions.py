"""Whole networks from real runs, against TeNPy and YASTN.

YASTN is not on PyPI: put a checkout on PYTHONPATH, or its rows are left out.
"""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import markdown, networks, options, peers, timing

Call = Callable[[], Any]

HAMILTONIANS = {
    "hubbard_128": "Hubbard 4×4 cylinder, χ = 128",
    "hubbard_512": "The same, χ = 512",
    "hubbard_1024": "The same, χ = 1024",
    "heisenberg_512": "Heisenberg 6×4 cylinder, χ = 512",
}
CORNERS = {
    "ctm_heisenberg": "Heisenberg with U(1), D = 8, χ = 96",
    "ctm_hubbard": "Hubbard with U(1)×U(1), D = 12, χ = 60",
}
PEAK_SIDE = 1024


def _race(calls: dict[str, Call], effort: timing.Effort) -> dict[str, float]:
    return timing.race({name: timing.Contender(call) for name, call in calls.items()}, effort)


def tenpy_products(network: networks.Network) -> dict[str, Call]:
    """`TwoSiteH.matvec` with and without `combine`."""
    tenpy = importlib.import_module("tenpy")
    L, theta, *mpo, R = (networks.in_tenpy(network, *pair) for pair in enumerate(network.tensors))
    environment = object.__new__(tenpy.MPOEnvironment)
    environment.get_LP, environment.get_RP = (lambda _: L), (lambda _: R)
    environment.H = SimpleNamespace(get_W=mpo.__getitem__, dtype=theta.dtype)
    calls: dict[str, Call] = {}
    for combine in (False, True):
        H = tenpy.algorithms.mps_common.TwoSiteH(environment, 0, combine)
        calls[f"TeNPy {combine}"] = partial(H.matvec, H.combine_theta(theta))
    return calls


def hamiltonian_row(name: str, effort: timing.Effort) -> list[str]:
    network = networks.lanczos_network(name)
    plan = partial(
        bl.Contraction, network.subscripts, *network.tensors, constants=networks.CONSTANTS
    )
    H, theta, theirs = plan(), network.tensors[1], tenpy_products(network)
    difference = networks.in_tenpy(network, 1, H(theta)) - theirs["TeNPy False"]()
    assert difference.norm() <= 1e-13 * H(theta).norm()
    A, B, C = np.random.default_rng(0).normal(size=(3, PEAK_SIDE, PEAK_SIDE))
    ours = {"one": partial(H, theta, threads=1), "two": partial(H, theta, threads=2), "plan": plan}
    times = _race(ours | theirs | {"peak": partial(np.dot, A, B, out=C)}, effort)
    seconds, peak = times["one"], 2 * PEAK_SIDE**3 / times["peak"]
    return [
        HAMILTONIANS[name],
        markdown.duration(seconds),
        markdown.ratio(min(map(times.__getitem__, theirs)) / seconds),
        f"{H.flops / seconds / peak:.0%}",
        markdown.ratio(seconds / times["two"]),
        f"{times['plan'] / seconds:.2g}",
        f"{H.workspace_bytes / 1e6:.1f} MB for a θ of {theta.data.nbytes / 1e6:.1f}",
    ]


def yastn_corners(network: networks.Network) -> dict[str, Call]:
    """YASTN's `einsum`, and the contraction of its CTMRG, which leaves pairs of legs fused."""
    yastn, fpeps = map(importlib.import_module, ("yastn", "yastn.tn.fpeps"))
    tensors = [networks.in_yastn(network, *pair) for pair in enumerate(network.tensors)]
    left, corner, top, ket, bra = tensors
    edges = [edge.fuse_legs(axes=(0, (1, 2), 3)) for edge in (left, top)]
    site = fpeps.DoublePepsTensor(bra=bra.conj(), ket=ket)
    contract = importlib.import_module("yastn.tn.fpeps.envs._env_contractions").corner2x2
    return {
        "einsum": partial(yastn.einsum, network.subscripts, *tensors, order="mntlTLs"),
        "ctmrg": partial(contract, "tl", edges[0], corner, edges[1], site, mode=None),
    }


def corner_row(name: str, effort: timing.Effort) -> list[str]:
    network = networks.load(name)
    ours = partial(bl.batched_einsum, network.subscripts, *network.tensors, threads=1)
    theirs = yastn_corners(network)
    for call in theirs.values():  # which warms its caches too
        np.testing.assert_allclose(call().norm(), ours().norm(), rtol=1e-12)
    plan = partial(bl.Contraction, network.subscripts, *network.tensors)
    times = _race({"ours": ours, "plan": plan} | theirs, effort)
    return [
        CORNERS[name],
        markdown.duration(times["ours"]),
        *(markdown.ratio(times[peer] / times["ours"]) for peer in theirs),
        f"{times['plan'] / times['ours']:.2g}",
    ]


def report(effort: timing.Effort) -> str:
    with peers.blas_threads(1):
        heads = ["H·v", "Time", "Over TeNPy", "Of the peak", "Two threads", "Plan", "Workspace"]
        tables = [markdown.table(heads, [hamiltonian_row(name, effort) for name in HAMILTONIANS])]
        if importlib.util.find_spec("yastn"):
            heads = ["Corner", "Time", "Over YASTN's `einsum`", "Over its `corner2x2`", "Plan"]
            tables.append(markdown.table(heads, [corner_row(name, effort) for name in CORNERS]))
    return "\n\n".join(tables)


if __name__ == "__main__":
    print(report(options.parser("contractions", __doc__).parse_args().effort))
