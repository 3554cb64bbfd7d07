"""The core as primitives of JAX.

handler.py registers the core's handler with XLA, and descriptors.py tells it where a job's blocks
lie (arrangements.py). primitives.py has the rules that all work shares. linear.py has the work of
products and copies, and blockwise.py that of the other operations, with its `Problem`, the factors
that it saves and its differential. calls.py leads bound calls to all these.
stored.py serves `jax.export`.
"""

from .handler import check_jax

check_jax()
