"""TeNPy's own truncation, from only those values that `chi_max` lets it keep, and one more."""

import math
from typing import Any, NamedTuple

import numpy as np
from tenpy.linalg import truncation
from tenpy.tools.params import asConfig

from ..hooks import DeclinedError


class Kept(NamedTuple):
    ranks: Any
    spectra: list[Any]  # divided by their `norm`
    norm: float
    error: Any  # TeNPy's `TruncationError`


def most_values(options: Any) -> int | None:
    chi_max = asConfig(options, "truncation").get("chi_max", 100, int)
    return chi_max + 1 if chi_max else None


def cut(spectra: list[Any], rest: float, options: Any) -> Kept:
    """From the leading values of each sector, and the norm of the `rest`."""
    if not (spectra and (found := np.concatenate(spectra)).all()):
        raise DeclinedError("values of zero; goes on as an SVD")
    # Equal values with the same weight stand for the rest. None exceeds the least that was found.
    count = math.ceil((rest / found.min()) ** 2)
    others = np.full(count, min(rest / math.sqrt(count or 1), found.min()), found.dtype)
    norm = np.linalg.norm(values := np.concatenate([found, others]))
    is_kept, kept_norm, error = truncation.truncate(values / norm, options)
    owners = np.arange(len(spectra)).repeat(list(map(len, spectra)))
    largest = np.argsort(-found, kind="stable")[: np.count_nonzero(is_kept)]
    ranks, norm = np.bincount(owners[largest], minlength=len(spectra)), norm * kept_norm
    return Kept(
        ranks, [s[:rank] / norm for s, rank in zip(spectra, ranks, strict=True)], norm, error
    )
