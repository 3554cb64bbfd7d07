"""Networks from real runs, with random entries on their blocks. data/README.md has the format."""

from __future__ import annotations

import dataclasses
import importlib
from pathlib import Path
from typing import Any

import batched_linalg as bl
import numpy as np

FILE = Path(__file__).parent / "data" / "networks.npz"

# L, θ, two MPO tensors and R; and two edges around a corner, with a site tensor in each layer.
HAMILTONIAN, CORNER = "bwa,astc,wxus,xyvt,cyd->buvd", "xlLm,mn,ntTy,tlbrs,TLBRs->xbByrR"
CONSTANTS = (0, 2, 3, 4)
TENPY_LABELS = (
    ("vR*", "wR", "vR"),
    ("vL", "p0", "p1", "vR"),
    ("wL", "wR", "p", "p*"),
    ("wL", "wR", "p", "p*"),
    ("vL", "wL", "vL*"),
)


@dataclasses.dataclass(frozen=True)
class Network:
    """A label is a position among the sectors of its index."""

    subscripts: str
    sectors: dict[str, Any]  # by index: a row with the size and the charges of each sector
    tensors: list[bl.BlockTensor[Any]]
    signs: list[Any]  # for each tensor, the direction of each axis
    totals: list[Any]  # and its charge

    @property
    def inputs(self) -> list[str]:
        return self.subscripts.partition("->")[0].split(",")


def load(name: str) -> Network:
    with np.load(FILE) as file:
        stored = {key[len(name) + 1 :]: file[key] for key in file if key.startswith(f"{name}.")}
    subscripts, rng = str(stored["subscripts"]), np.random.default_rng(0)
    sectors = {letter: stored[f"index.{letter}"] for letter in filter(str.isalpha, subscripts)}
    network = Network(subscripts, sectors, [], [], [])
    for position, letters in enumerate(network.inputs):
        labels = stored[f"{position}.labels"].astype(np.int64)
        shapes = np.column_stack([sectors[x][labels[:, i], 0] for i, x in enumerate(letters)])
        data = stored.get(f"{position}.entries", rng.normal(size=shapes.prod(1).sum()))
        network.tensors.append(bl.BlockTensor.from_flat(data, labels, shapes))
        network.signs.append(stored[f"{position}.signs"])
        network.totals.append(stored[f"{position}.total"])
    return network


def lanczos_network(name: str) -> Network:
    """With θ on all blocks that it reaches, as after the first steps of Lanczos's method."""
    network = load(name)
    H = bl.Contraction(network.subscripts, *network.tensors, constants=CONSTANTS)
    space = H.operator()
    network.tensors[1] = space.unflatten(np.random.default_rng(1).normal(size=space.shape[0]))
    return network


def in_tenpy(network: Network, position: int, tensor: bl.BlockTensor[Any]) -> Any:
    """A `tensor` in the place of this operand, as TeNPy's array."""
    npc = importlib.import_module("tenpy.linalg.np_conserved")
    total, legs = network.totals[position], []
    for letter, sign in zip(network.inputs[position], network.signs[position], strict=True):
        sizes, charges = network.sectors[letter][:, 0], network.sectors[letter][:, 1:]
        starts = np.append(0, sizes.cumsum())
        legs.append(
            npc.LegCharge.from_qind(npc.ChargeInfo([1] * len(total)), starts, charges, sign)
        )
    array = npc.zeros(legs, float, total, list(TENPY_LABELS[position]))
    for labels, block in tensor.items():
        array.get_block(np.array(labels), insert=True)[...] = block
    array.isort_qdata()
    return array


def in_yastn(network: Network, position: int, tensor: bl.BlockTensor[Any]) -> Any:
    """The same as a tensor of YASTN's, without fermionic signs."""
    yastn, total = importlib.import_module("yastn"), tuple(network.totals[position].tolist())
    config = yastn.make_config(sym="x".join(["U1"] * len(total)))
    result = yastn.Tensor(config=config, s=tuple(network.signs[position].tolist()), n=total)
    for labels, block in tensor.items():
        rows = zip(network.inputs[position], labels, strict=True)
        charges = [tuple(network.sectors[letter][label, 1:].tolist()) for letter, label in rows]
        result.set_block(ts=charges, Ds=block.shape, val=block)
    return result
