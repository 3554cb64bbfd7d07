"""Factorizations, products and copies of many small blocks of differing sizes.

Start at `batched_svd_compact` and `batched_svd_trunc`. Importing the package starts nothing; the
first call starts Julia.
"""

from . import interop
from .copies import Moves, batched_copy, pack, unpack
from .eig import batched_eig_full, batched_eig_vals
from .eigh import batched_eigh_full, batched_eigh_trunc, batched_eigh_vals
from .einsum import Contraction, batched_einsum
from .errors import (
    ConvergenceError,
    DeviceError,
    NonFiniteError,
    NotHermitianError,
    SetupError,
    SingularError,
)
from .packed import Packed
from .planning import Plan, plan
from .polar import batched_left_polar, batched_right_polar
from .product_svd import batched_product_svd_trunc
from .products import batched_matmul
from .qr import batched_lq_compact, batched_lq_full, batched_qr_compact, batched_qr_full
from .solve import batched_solve
from .svd import batched_svd_compact, batched_svd_full, batched_svd_trunc, batched_svd_vals
from .tensordot import batched_tensordot
from .tensors import BlockTensor
from .truncation import truncation_ranks

__version__ = "0.1.0"

__all__ = [
    "BlockTensor",
    "Contraction",
    "ConvergenceError",
    "DeviceError",
    "Moves",
    "NonFiniteError",
    "NotHermitianError",
    "Packed",
    "Plan",
    "SetupError",
    "SingularError",
    "batched_copy",
    "batched_eig_full",
    "batched_eig_vals",
    "batched_eigh_full",
    "batched_eigh_trunc",
    "batched_eigh_vals",
    "batched_einsum",
    "batched_left_polar",
    "batched_lq_compact",
    "batched_lq_full",
    "batched_matmul",
    "batched_product_svd_trunc",
    "batched_qr_compact",
    "batched_qr_full",
    "batched_right_polar",
    "batched_solve",
    "batched_svd_compact",
    "batched_svd_full",
    "batched_svd_trunc",
    "batched_svd_vals",
    "batched_tensordot",
    "interop",
    "pack",
    "plan",
    "truncation_ranks",
    "unpack",
]
