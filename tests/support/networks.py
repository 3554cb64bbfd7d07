"""Block-sparse networks, with their dense counterparts. A leg maps labels to sizes."""

import itertools
import math
import string
from typing import NamedTuple

import batched_linalg as bl
import numpy as np

from support.kinds import DTYPES, normal

LABELS = (0, -1, "x", (1, 2), 7)


class Example(NamedTuple):
    subscripts: str
    legs: dict  # by letter
    operands: list  # dicts of blocks

    @property
    def inputs(self):
        return self.subscripts.partition("->")[0].split(",")

    @property
    def output(self):
        return self.subscripts.partition("->")[2]

    def legs_of(self, letters):
        return [self.legs[letter] for letter in letters]

    def dense_operands(self):
        return [dense(x, self.legs_of(s)) for s, x in zip(self.inputs, self.operands, strict=True)]

    def expected(self, change=lambda array: array):
        arrays = [change(x.astype(np.result_type(x, float))) for x in self.dense_operands()]
        return np.einsum(
            self.subscripts, *arrays, optimize=greedy_path(self.subscripts, self.legs)[0]
        )

    def expected_keys(self):
        """The blocks that get a product: those of the same network with a one for each block."""
        legs = {letter: dict.fromkeys(leg, 1) for letter, leg in self.legs.items()}
        ones = [{key: np.ones((1,) * len(key)) for key in x} for x in self.operands]
        counts = Example(self.subscripts, legs, ones).expected()
        labels = [list(leg) for leg in self.legs_of(self.output)]
        return {tuple(map(list.__getitem__, labels, row)) for row in np.argwhere(counts).tolist()}

    def check(self, result):
        """Each entry errs as little as a plain sum would. `result` holds NumPy's arrays."""
        if self.output:
            assert set(result) == self.expected_keys()
            result = dense(result, self.legs_of(self.output))
        bound = 200 * np.finfo(result.dtype).eps * self.expected(abs)
        assert (abs(result - self.expected()) <= bound).all()


def dense(blocks, legs):
    windows = []
    for leg in legs:
        ends = itertools.accumulate(leg.values())
        windows.append({x: slice(end - leg[x], end) for x, end in zip(leg, ends, strict=True)})
    dtype = np.result_type(np.float32, *(block.dtype for block in blocks.values()))
    whole = np.zeros([sum(leg.values()) for leg in legs], dtype)
    for key, block in blocks.items():
        whole[tuple(map(dict.__getitem__, windows, key))] = block
    return whole


def filled(rng, legs, keeps, dtype="float64"):
    """Random blocks for the tuples of labels that `keeps` accepts, in a random order."""
    keys = [key for key in itertools.product(*legs) if keeps(key)]
    return {
        keys[i]: np.asarray(normal(rng, list(map(dict.__getitem__, legs, keys[i])), dtype))
        for i in rng.permutation(len(keys))
    }


def example(rng, subscripts, legs, share=0.7, dtypes=("float64",)):
    """Each block is there with this probability."""
    operands = []
    for letters in subscripts.partition("->")[0].split(","):
        axes, dtype = [legs[letter] for letter in letters], rng.choice(dtypes)
        operands.append(filled(rng, axes, lambda _: rng.random() < share, dtype))
        operands[-1] = operands[-1] or filled(rng, axes, lambda _: True, dtype)
    return Example(subscripts, legs, operands)


def random_network(rng, tensors, largest=3, dtypes=DTYPES):
    """With traces, outer products, third holders, absent blocks and empty sectors."""
    holders, legs = [[] for _ in range(tensors + 1)], {}
    for letter in string.ascii_letters[: rng.integers(tensors, 2 * tensors + 2)]:
        pair = [rng.integers(tensors), rng.integers(tensors + 1 + (len(holders[-1]) < 2))]
        pair = [min(holder, tensors) for holder in pair]
        if all(len(holders[holder]) < 4 for holder in pair):
            for holder in pair:
                holders[holder].insert(rng.integers(len(holders[holder]) + 1), letter)
            labels = LABELS[: rng.integers(1, 4)]
            sizes = rng.integers(1, largest + 1, len(labels)) * (rng.random(len(labels)) > 0.06)
            legs[letter] = dict(zip(labels, sizes.tolist(), strict=True))
    for letter in [letter for letter in legs if rng.random() < 0.1]:
        holders.insert(rng.integers(len(holders)), [letter])
    *inputs, output = map("".join, holders)
    subscripts = f"{','.join(inputs)}->{output}"
    if greedy_path(subscripts, legs)[1] > 3e4 * largest**2:
        return random_network(rng, tensors, largest, dtypes)
    return example(rng, subscripts, legs, rng.choice([0.5, 0.8, 1]), dtypes)


def greedy_path(subscripts, legs):
    """For the reference, and its operations. NumPy's own search gives up on many of these."""
    sides = {letter: max(sum(leg.values()), len(leg)) for letter, leg in legs.items()}
    inputs, output = subscripts.split("->")
    tensors, path = list(map(set, inputs.split(","))), []

    def volume(letters):
        return math.prod(sides[letter] for letter in letters)

    operations = sum(map(volume, inputs.split(",")))
    while len(tensors) > 1:
        pairs = itertools.combinations(range(len(tensors)), 2)
        i, j = min(pairs, key=lambda pair: volume(tensors[pair[0]] ^ tensors[pair[1]]))
        letters = tensors.pop(j) | tensors.pop(i)
        tensors.append(letters & set(output).union(*tensors))
        path, operations = [*path, (i, j)], operations + volume(letters)
    return ["einsum_path", *(path or [(0,)])], operations


def conserving(rng, legs, signs, dtype="float64"):
    return filled(rng, legs, lambda key: np.dot(signs, key) == 0, dtype)


def bell(largest, reach=2):
    """A leg with U(1) charges, whose sizes fall off from the middle."""
    return {q: max(round(largest / (1 + q * q)), 1) for q in range(-reach, reach + 1)}


def effective_hamiltonian(rng, largest, dtype="float64"):
    """L, θ, two MPO tensors that are mostly zeros, and R."""
    bond, site, channel = bell(largest), {0: 1, 1: 1}, {-1: 2, 0: 4, 1: 2}
    legs = dict.fromkeys("abcd", bond) | dict.fromkeys("stuv", site) | dict.fromkeys("wxy", channel)
    operands = [
        conserving(rng, [legs[x] for x in letters], signs, dtype)
        for letters, signs in (
            ("awb", (1, 1, -1)),
            ("astc", (1, 1, 1, -1)),
            ("wsux", (1, -1, 1, -1)),
            ("xtvy", (1, -1, 1, -1)),
            ("cyd", (1, 1, -1)),
        )
    ]
    for block in (*operands[2].values(), *operands[3].values()):
        block *= rng.random(block.shape) < 0.4
    return Example("awb,astc,wsux,xtvy,cyd->buvd", legs, operands)


def corner(rng, largest, dtype="float64"):
    """Of CTMRG: two edges around a corner, and a site tensor in each layer."""
    bond, site = bell(largest), {-1: 1, 0: 2, 1: 2}
    legs = dict.fromkeys("xmny", bond) | dict.fromkeys("lLtTbBrR", site) | {"s": {0: 1, 1: 2}}
    operands = [
        conserving(rng, [legs[x] for x in letters], signs, dtype)
        for letters, signs in (
            ("xlLm", (1, 1, -1, -1)),
            ("mn", (1, -1)),
            ("ntTy", (1, 1, -1, -1)),
            ("tlbrs", (1, 1, -1, -1, 1)),
            ("TLBRs", (1, 1, -1, -1, 1)),
        )
    ]
    return Example("xlLm,mn,ntTy,tlbrs,TLBRs->xbByrR", legs, operands)


def on_device(backend, blocks):
    """A `BlockTensor` that is joined on the host."""
    tensor = bl.BlockTensor(blocks)
    return tensor.with_data(backend.send(tensor.data))


def on_host(backend, result):
    if isinstance(result, bl.BlockTensor):
        return result.with_data(backend.fetch(result.data))
    return backend.fetch(result)
