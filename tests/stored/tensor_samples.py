"""The same as samples.py, for block tensors and contractions. It must never change either."""

import pickle

import batched_linalg as bl
import numpy as np
import torch
from stored.samples import block

LEG = {"a": 2, (0, 1): 1}


def tensor():
    return bl.BlockTensor.from_dense(block(3, 3) * [[1, 1, 0], [1, 1, 0], [1, 1, 1]], [LEG, LEG])


def objects():
    gapped = bl.BlockTensor.from_flat(np.arange(9.0), [(3,), (-1,)], [(2,), (3,)], [6, 1])
    return {"tensor": tensor(), "gapped": gapped, "svd": bl.batched_svd_trunc(tensor(), maxrank=2)}


def in_torch(given):
    return given.with_data(torch.tensor(given.data))


class Program(torch.nn.Module):
    def __init__(self):
        super().__init__()
        constant = in_torch(tensor())
        self.contraction = bl.Contraction("ab,bc->ac", constant, constant, constants=[0])
        self.operator = self.contraction.operator()

    def forward(self, given):
        U, S, Vh = bl.batched_svd_compact(self.contraction(given) + given, axes=([1], [0]))
        product = bl.batched_einsum("ak,k,kb->ba", U, S, Vh, optimize=[(0, 1), (0, 1)])
        vector = self.operator.matvec(self.operator.flatten(given))
        return product.to_dense(), bl.batched_tensordot(product, given, 1).data, vector


if __name__ == "__main__":
    with open("stored/tensors.pickle", "wb") as file:
        pickle.dump(objects(), file)
    program = torch.export.export(Program(), (in_torch(tensor()),))
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which names this machine's folders
    torch.export.save(program, "stored/program_with_tensors.pt2")
