"""The two steps of YASTN's CTMRG that we take over: its projectors, and its update of a site."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..hooks import DeclinedError
from ._projectors import Options, Ring
from ._sites import (
    AHEAD,
    BEHIND,
    EnlargedCorner,
    Site,
    corner_name,
    moved_corner,
    moved_edge,
    projector_name,
)

# The sides that each of YASTN's moves grows.
_MOVES = {"h": "lr", "v": "tb", "l": "l", "r": "r", "t": "t", "b": "b"}
# For each side: the first corner of the product, clockwise from the top left, and whether YASTN
# transposes the corners. The projectors join the second and the third.
_PRODUCTS = {"r": (0, False), "l": (1, True), "t": (3, False), "b": (0, True)}


def update_projectors(
    threads: int | None, env: Any, sites: Sequence[Any], move: str, options: Options
) -> None:
    """For the four `sites` of a plaquette, clockwise from the top left."""
    corners = [
        EnlargedCorner(Site(env.psi[site]), env[site], side)
        for site, side in zip(sites, "ltrb", strict=True)
    ]
    # Across a bond of size 1, YASTN takes further sites in.
    if any(corner.site.leg(BEHIND[corner.side]).sizes.sum() == 1 for corner in corners):
        raise DeclinedError("a bond of size 1")
    ring = Ring(corners, threads)
    made: list[tuple[tuple[Any, str], Any]] = []
    for side in _MOVES[move]:
        first, is_transposed = _PRODUCTS[side]
        way, ends = (-1, (BEHIND, AHEAD)) if is_transposed else (1, (AHEAD, BEHIND))
        places = [
            (env.proj[sites[(first + way * steps) % 4]], projector_name(side, end[side]))
            for steps, end in zip((1, 2), ends, strict=True)
        ]
        guess, last = None, [getattr(*place) for place in places]
        if options.is_partial and all(x is not None for x in last):
            guess = partial(env._partial_svd_predict_spec, *(x.get_legs(-1) for x in last))
        made += zip(places, ring.projectors(first, is_transposed, options, guess), strict=True)
    for (holder, name), projector in made:
        setattr(holder, name, projector)


def update_site(threads: int | None, target: Any, site: Any, env: Any, move: str) -> None:
    """Give the `target` this site's new edges and corners."""
    made = {}
    for side in _MOVES[move]:
        if (outer := env.psi.nn_site(site, d=side)) is None:
            continue
        absorbed = Site(env.psi[outer])
        made[side] = moved_edge(absorbed, env[outer], env.proj[outer], side, threads)
        for end in (BEHIND[side], AHEAD[side]):
            name = corner_name(side, end)
            if (diagonal := env.psi.nn_site(site, d=name)) is not None:
                projectors = env.proj[diagonal]
                made[name] = moved_corner(absorbed, env[outer], projectors, side, end, threads)
    for name, tensor in made.items():
        setattr(target[site], name, tensor / tensor.norm(p="inf"))
