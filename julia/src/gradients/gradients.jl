# Reverse-mode derivatives. docs/gradients.md states the mathematics. `gX` is the cotangent of `X`.
# The formulas use only products, broadcasts and reductions, so they run on any device's arrays.

export batched_svd_compact_pullback, batched_svd_full_pullback, batched_svd_vals_pullback,
    batched_svd_trunc_pullback, batched_eigh_full_pullback, batched_eigh_vals_pullback,
    batched_eigh_trunc_pullback, batched_qr_compact_pullback, batched_lq_compact_pullback

include("formulas.jl")
include("cotangents.jl")
include("factorizations.jl")
include("truncations.jl")
