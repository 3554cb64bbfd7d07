"""The core as primitives of JAX.

handler.py registers the core's handler with XLA, and recipes.py tells it where a job's blocks lie
(arrangements.py). primitives.py has the rules that all work shares. factoring.py and linear.py are
the kinds of work, with their derivatives, and calls.py leads the public functions to them.
"""

from .handler import check_jax

check_jax()
