"""Batched SVD, eigh, QR and LQ for many small blocks of differing sizes.

Start at `batched_svd_compact` and `batched_svd_trunc`. Importing the package starts nothing; the
first call starts Julia.
"""

from .eigh import batched_eigh_full, batched_eigh_trunc, batched_eigh_vals
from .errors import ConvergenceError, DeviceError, NonFiniteError, NotHermitianError, SetupError
from .planning import Plan, plan
from .polar import batched_left_polar, batched_right_polar
from .qr import batched_lq_compact, batched_lq_full, batched_qr_compact, batched_qr_full
from .svd import batched_svd_compact, batched_svd_full, batched_svd_trunc, batched_svd_vals
from .truncation import truncation_ranks

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "DeviceError",
    "NonFiniteError",
    "NotHermitianError",
    "Plan",
    "SetupError",
    "batched_eigh_full",
    "batched_eigh_trunc",
    "batched_eigh_vals",
    "batched_left_polar",
    "batched_lq_compact",
    "batched_lq_full",
    "batched_qr_compact",
    "batched_qr_full",
    "batched_right_polar",
    "batched_svd_compact",
    "batched_svd_full",
    "batched_svd_trunc",
    "batched_svd_vals",
    "plan",
    "truncation_ranks",
]
