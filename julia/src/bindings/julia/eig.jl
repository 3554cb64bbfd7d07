using .Operations.Eig: EIG_FULL, EIG_VALS

export batched_eig_full, batched_eig_full!, batched_eig_full_pullback, batched_eig_vals,
    batched_eig_vals!, batched_eig_vals_pullback

"""
    batched_eig_full(blocks; fix_gauge=true, threads=nothing, out=nothing)

Find `(; D, V)` with `A * V ≈ V * Diagonal(D)` for each square block `A`. Both are complex, for real
blocks too. `D` descends in magnitude, then in its real and its imaginary part, and the columns of
`V` have norm 1. Containers, gauge and `on_error` are as in [`batched_svd_compact`](@ref).
"""
batched_eig_full(blocks; keywords...) = factorize(@typed(EIG_FULL), blocks; keywords...)
batched_eig_full!(blocks, out; keywords...) = batched_eig_full(blocks; out, keywords...)
batched_eig_full_pullback(blocks; keywords...) =
    with_pullback(@typed(EIG_FULL), blocks; keywords...)

"""
    batched_eig_vals(blocks; threads=nothing, out=nothing)

The eigenvalues of each square block, in the order of [`batched_eig_full`](@ref). No vectors are
computed.
"""
batched_eig_vals(blocks; keywords...) = factorize(@typed(EIG_VALS), blocks; keywords...)
batched_eig_vals!(blocks, out; keywords...) = batched_eig_vals(blocks; out, keywords...)
batched_eig_vals_pullback(blocks; keywords...) =
    values_with_pullback(@typed(EIG_VALS), @typed(EIG_FULL), blocks; keywords...)
