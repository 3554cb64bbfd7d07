"""The same as samples.py, for JAX. It must never change either.

`python -m stored.jax_samples NAME`, in the folder above, stores the program and what its numbers
mean. JAX reads its own files only for six months, so the program may be stored again, but only from
the commit that stored it first.
"""

import json
import sys

import batched_linalg as bl
import batched_linalg.jax as bj
import jax
import numpy as np
from batched_linalg._call.protocol import core


def inputs():
    entries = np.sin(1.0 + np.arange(21) ** 2)
    tensor = bl.BlockTensor.from_dense(entries[:9].reshape(3, 3), [{0: 2, 1: 1}] * 2)
    return bl.Packed(entries, [(3, 3), (3, 4)]), tensor


def program(blocks, tensor):
    """A truncation with its gradient, other operations, and each kind of container."""

    def kept(blocks):
        cut = bj.batched_svd_trunc(blocks, maxrank=4, absorb="left")
        return (cut.U.data**3).sum(), cut

    gradient, cut = jax.grad(kept, has_aux=True)(blocks)
    grams = bj.batched_matmul(blocks, blocks, transb="T")
    factors = bj.batched_qr_compact({"a": blocks[1]}), bj.batched_eigh_full(grams)
    return gradient, cut, factors, bj.batched_einsum("ab,bc->ac", tensor, tensor)


def export():
    allowed = [jax.export.DisabledSafetyCheck.custom_call("batched_linalg")]
    return jax.export.export(jax.jit(program), disabled_checks=allowed)(*inputs())


def numbering():
    """A descriptor names each of these by its position."""
    return [
        [
            name,
            [slot.name for slot in operation.inputs + operation.outputs],
            [[key, *option] for key, option in operation.options.items()],
            list(operation.drivers),
        ]
        for name, operation in core().operations.items()
    ]


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # which names this machine's folders
    with open(f"stored/program_{sys.argv[1]}.jax", "wb") as file:
        file.write(export().serialize())
    with open(f"stored/numbering_{sys.argv[1]}.json", "w") as file:
        file.write("[\n" + ",\n".join(map(json.dumps, numbering())) + "\n]\n")
