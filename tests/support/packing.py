"""Blocks in one flat array, laid out by the tests themselves."""

import batched_linalg as bl
import numpy as np


def scattered(backend, rng, blocks, order="C"):
    """A `Packed` with the blocks in a random order, and NaN between them."""
    offsets, pieces = [0] * len(blocks), []
    for i in rng.permutation(len(blocks)):
        offsets[i] = sum(map(len, pieces))
        pieces += [blocks[i].ravel(order), np.full(rng.integers(3), np.nan, blocks[i].dtype)]
    data = backend.send(np.concatenate(pieces))
    return bl.Packed(data, [block.shape for block in blocks], offsets, order)


def fetch(backend, packed):
    """The blocks on the host."""
    data, places = backend.fetch(packed.data), zip(packed.offsets, packed.shapes, strict=True)
    return [data[at : at + shape.prod()].reshape(shape, order=packed.order) for at, shape in places]
