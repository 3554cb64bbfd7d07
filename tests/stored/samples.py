"""The calls whose results and programs are stored in this folder. They must never change.

`python samples.py NAME` stores them for the version that it imports. The files that are here must
never be made again.
"""

import pickle
import sys

import batched_linalg as bl
import numpy as np
import torch


def block(m, n):
    return np.sin(1.0 + np.arange(m * n) ** 2).reshape(m, n)


def moves():
    return bl.Moves([(2, 3)], [0], [(3, 1)], [1], [(1, 2)], scale=2.0)


def objects():
    """`Packed`, `Moves`, and every type of result."""
    blocks = {"a": block(3, 2), (0, 1): block(2, 4)}
    hermitian = {key: x @ x.T for key, x in blocks.items()}
    try:
        bl.batched_svd_vals(blocks | {"bad": np.full((2, 2), np.nan)})
    except bl.NonFiniteError as raised:
        error = raised.with_traceback(None)
    return {
        "packed": bl.Packed(np.arange(20.0), [(2, 3), (3, 2)], [8, 1], "F"),
        "packed_torch": bl.pack(list(map(torch.tensor, blocks.values()))),
        "moves": moves(),
        "svd_compact": bl.batched_svd_compact(blocks),
        "svd_of_packed": bl.batched_svd_compact(bl.pack(blocks)),
        "svd_trunc": bl.batched_svd_trunc(blocks, maxrank=3),
        "eigh_full": bl.batched_eigh_full(hermitian),
        "eigh_trunc": bl.batched_eigh_trunc(hermitian, maxrank=3),
        "qr_compact": bl.batched_qr_compact(blocks),
        "lq_compact": bl.batched_lq_compact(blocks),
        "left_polar": bl.batched_left_polar(blocks),
        "right_polar": bl.batched_right_polar(blocks),
        "ranks": bl.truncation_ranks({"a": np.array([3.0, 1]), "b": np.array([2.0])}, maxrank=2),
        "plan": bl.plan(bl.batched_svd_compact, [(3, 2)], float),
        "error": error,
    }


class Program(torch.nn.Module):
    """It makes every kind of call."""

    def __init__(self):
        super().__init__()
        self.moves = moves()

    def forward(self, a, b):
        U, S, _, error = bl.batched_svd_trunc([a, b], maxrank=4, padded=True, absorb="left")
        Q, R = bl.batched_qr_compact(bl.pack([a, b]))
        (gram,) = bl.batched_matmul([b], [b], transb="T", scale=0.5)
        values = bl.batched_eigh_vals({"gram": gram})["gram"]
        product = bl.batched_tensordot({(0, 1): a}, {(1, 2): b}, 1)[0, 2]
        copy = bl.batched_copy(b.reshape(-1), self.moves, size=8)
        _, dropped = bl.truncation_ranks([values], maxrank=1)
        return *U, *S, error, Q.data, R.data, values, product, copy, dropped


def inputs():
    return torch.tensor(block(3, 3)), torch.tensor(block(3, 4))


if __name__ == "__main__":
    with open(f"objects_{sys.argv[1]}.pickle", "wb") as file:
        pickle.dump(objects(), file)
    program = torch.export.export(Program(), inputs())
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which names this machine's folders
    torch.export.save(program, f"program_{sys.argv[1]}.pt2")
