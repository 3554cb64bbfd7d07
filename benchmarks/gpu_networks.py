"""H·v and CTMRG's projectors on a GPU, against loops over the blocks in torch and CuPy."""

from __future__ import annotations

import collections
import functools
import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import batched_linalg as bl
import numpy as np

from benchmarks import networks, timing
from benchmarks.gpu_journal import Result
from benchmarks.gpu_libraries import Items, Library, Setting, map_arrays, waited

Call = Callable[[], Any]
Blocks = dict[tuple[int, ...], Any]


def _race(setting: Setting, ours: Call, loops: dict[Library, Call]) -> Result:
    rivals = {f"{library.name} loop": waited(library, loop) for library, loop in loops.items()}
    contenders = {"ours": waited(setting.libraries[0], ours)} | rivals
    best = timing.race(contenders, setting.effort(timing.THOROUGH), rivals=rivals)
    return {"seconds": best.pop("ours"), "peers": best}


def block_loop(
    library: Library, subscripts: str, tensors: Sequence[bl.BlockTensor[Any]]
) -> Callable[[], Blocks]:
    """From left to right, with a `tensordot` for each pair of blocks. The pairs are found now."""
    operands = [{key: library.upload(block) for key, block in x.items()} for x in tensors]
    (letters, *others), keys, steps = subscripts.partition("->")[0].split(","), [*operands[0]], []
    for following, blocks in zip(others, operands[1:], strict=True):
        shared = [x for x in letters if x in following]
        left, right = ([side.index(x) for x in shared] for side in (letters, following))
        partners = collections.defaultdict(list)
        for key, block in blocks.items():
            partners[tuple(key[i] for i in right)].append((_without(key, right), block))
        pairs = [
            (key, block, _without(key, left) + rest)
            for key in keys
            for rest, block in partners[tuple(key[i] for i in left)]
        ]
        steps.append(((left, right), pairs))
        letters = "".join(_without(letters, left) + _without(following, right))
        keys = list(dict.fromkeys(target for *_, target in pairs))

    def loop() -> Blocks:
        current = operands[0]
        for axes, pairs in steps:
            sums: Blocks = {}
            for key, block, target in pairs:
                term = library.xp.tensordot(current[key], block, axes)
                sums[target] = sums[target] + term if target in sums else term
            current = sums
        return current

    return loop


def _without(items: Sequence[Any], positions: Sequence[int]) -> tuple[Any, ...]:
    return tuple(item for i, item in enumerate(items) if i not in positions)


def _hamiltonian_network(is_tiny: bool) -> tuple[str, list[bl.BlockTensor[Any]]]:
    if is_tiny:
        examples = importlib.import_module("support.networks")
        example = examples.effective_hamiltonian(np.random.default_rng(0), 3)
        return example.subscripts, list(map(bl.BlockTensor, example.operands))
    network = networks.lanczos_network("hubbard_1024")
    return network.subscripts, network.tensors


def hamiltonian(setting: Setting) -> Result:
    (subscripts, tensors), first = _hamiltonian_network(setting.is_rehearsal), setting.libraries[0]
    operands = map_arrays(first.upload, tensors)
    H = bl.Contraction(subscripts, *operands, constants=networks.CONSTANTS)
    expected = bl.batched_einsum(subscripts, *tensors)
    found = map_arrays(first.download, H(operands[1]))
    assert (found - expected).norm() <= 1e-12 * expected.norm()
    loops = {library: block_loop(library, subscripts, tensors) for library in setting.libraries}
    for library, loop in loops.items():
        norms = [np.linalg.norm(library.download(block)) for block in loop().values()]
        np.testing.assert_allclose(np.linalg.norm(norms), expected.norm(), rtol=1e-12)
    return _race(setting, functools.partial(H, operands[1]), loops)


def corner_sides() -> list[int]:
    """Of the sectors of an enlarged corner, on a Heisenberg iPEPS with D = 8 and χ = 96."""
    network, sides = networks.load("ctm_heisenberg"), collections.Counter()
    signs = dict(zip("".join(network.inputs), np.concatenate(network.signs), strict=True))
    legs = [[(size, signs[x] * charge) for size, charge in network.sectors[x]] for x in "xbB"]
    for sectors in itertools.product(*legs):
        sizes, charges = zip(*sectors, strict=True)
        sides[sum(charges)] += int(np.prod(sizes))
    return sorted(sides.values(), reverse=True)


def projectors(setting: Setting) -> Result:
    """Four factors with those sides, and spectra as steep as CTMRG's. The peers form them."""
    sides, kept = ([12, 5], 6) if setting.is_rehearsal else (corner_sides(), 96)
    rng, first = np.random.default_rng(0), setting.libraries[0]
    spectra = [np.exp(-3 * np.sqrt((np.arange(n) + 0.5) * sides[0] / n)) for n in sides]
    bases = [np.linalg.qr(rng.normal(size=(5, n, n)))[0] for n in sides]
    factors = [
        [Q[i] * values**0.25 @ Q[i + 1].T for Q, values in zip(bases, spectra, strict=True)]
        for i in range(4)
    ]
    given = map_arrays(first.upload, factors)
    ours = functools.partial(bl.batched_product_svd_trunc, given, maxrank=kept)
    found = np.sort(np.concatenate(map_arrays(first.download, ours().S)))
    np.testing.assert_allclose(found, np.sort(np.concatenate(spectra))[-kept:], rtol=0, atol=1e-14)

    def loop(library: Library) -> Call:
        chains = list(zip(*map_arrays(library.upload, factors), strict=True))
        svd = functools.partial(library.xp.linalg.svd, full_matrices=False)
        return lambda: [svd(A @ B @ C @ D) for A, B, C, D in chains]

    return _race(setting, ours, {library: loop(library) for library in setting.libraries})


def items(setting: Setting) -> Items:
    return {
        "H·v at χ = 1024": functools.partial(hamiltonian, setting),
        "The projectors at D = 8, χ = 96": functools.partial(projectors, setting),
    }
