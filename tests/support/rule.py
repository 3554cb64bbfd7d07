"""The truncation rule, slowly and in exact arithmetic, straight from its description."""

import math
from fractions import Fraction


def reference_ranks(spectra, *, groups=None, **rule):
    """Each block's rank, and the error: a number, or with `groups` a dict."""
    labels = groups or [None] * len(spectra)
    ranks, errors = [0] * len(spectra), {None: 0.0} if groups is None else {}
    for label in dict.fromkeys(labels):
        values = [
            (abs(Fraction(float(value))), block)
            for block, spectrum in enumerate(spectra)
            for value in spectrum
            if labels[block] == label
        ]
        values.sort(key=lambda entry: (-entry[0], entry[1]))
        limits = {name: x[label] if isinstance(x, dict) else x for name, x in rule.items()}
        kept, errors[label] = _cut(values, len(spectra), **limits)
        for _, block in kept:
            ranks[block] += 1
    return ranks, errors[None] if groups is None else errors


def _cut(
    values,
    count,
    maxrank=None,
    atol=None,
    rtol=None,
    maxerror=None,
    maxrelerror=None,
    minrank=None,
    block_maxrank=None,
    weights=None,
    multiplet_tol=None,
    multiplet="shrink",
):
    weights = list(map(Fraction, weights or [1] * count))
    caps = block_maxrank if isinstance(block_maxrank, list) else [block_maxrank] * count

    def size(entries):
        return sum(weights[block] for _, block in entries)

    def square(entries):
        return sum(weights[block] * value**2 for value, block in entries)

    allowed = []
    for value, block in values:
        if caps[block] is None or sum(other == block for _, other in allowed) < caps[block]:
            allowed.append((value, block))
    cuts, total = range(len(allowed) + 1), square(values)

    thresholds = [] if atol is None else [atol]
    if rtol is not None and values:
        thresholds.append(Fraction(rtol) * values[0][0])
    cut = sum(all(value > limit for limit in thresholds) for value, _ in allowed)

    bounds = [] if maxerror is None else [Fraction(maxerror) ** 2]
    if maxrelerror is not None:
        bounds.append(Fraction(maxrelerror) ** 2 * total)
    while bounds and cut > 0 and total - square(allowed[: cut - 1]) <= max(bounds):
        cut -= 1

    while minrank is not None and cut < len(allowed) and size(allowed[:cut]) < minrank:
        cut += 1
    while maxrank is not None and size(allowed[:cut]) > maxrank:
        cut -= 1

    if multiplet_tol is not None:
        ordered = [value for value, _ in allowed]
        gaps = [
            k
            for k in cuts
            if k in (0, len(allowed))
            or ordered[k - 1] - ordered[k] > Fraction(multiplet_tol) * ordered[k - 1]
        ]
        shrunk = max(k for k in gaps if k <= cut)
        if multiplet == "grow":
            cut = min(k for k in gaps if k >= cut)
        elif shrunk > 0 and size(allowed[:shrunk]) >= (minrank or 0):
            cut = shrunk
    return allowed[:cut], math.sqrt(total - square(allowed[:cut]))
