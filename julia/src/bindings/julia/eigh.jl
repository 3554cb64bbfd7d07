using .Operations.Eigh: EIGH_FULL, EIGH_TRUNC, EIGH_VALS

export batched_eigh_full, batched_eigh_full!, batched_eigh_full_pullback, batched_eigh_vals,
    batched_eigh_vals!, batched_eigh_vals_pullback, batched_eigh_trunc, batched_eigh_trunc_pullback

"""
    batched_eigh_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing)

Factor each Hermitian block as `V * Diagonal(D) * V'`, and return `(; D, V)` with `D` ascending.

A block that is Hermitian to `√ε‖A‖`, or to 50 ε times the largest entry of the batch, counts as its
Hermitian part; any other throws a [`NotHermitianError`](@ref). With `uplo=:L` or `:U`, only that
triangle is read. Containers, gauge and `on_error` are as in
[`batched_svd_compact`](@ref).
"""
batched_eigh_full(blocks; keywords...) = factorize(@typed(EIGH_FULL), blocks; keywords...)
batched_eigh_full!(blocks, out; keywords...) = batched_eigh_full(blocks; out, keywords...)
batched_eigh_full_pullback(blocks; keywords...) =
    with_pullback(@typed(EIGH_FULL), blocks; keywords...)

"""
    batched_eigh_vals(blocks; driver=:auto, threads=nothing, out=nothing)

The eigenvalues of each Hermitian block, ascending. No vectors are computed.
"""
batched_eigh_vals(blocks; keywords...) = factorize(@typed(EIGH_VALS), blocks; keywords...)
batched_eigh_vals!(blocks, out; keywords...) = batched_eigh_vals(blocks; out, keywords...)
batched_eigh_vals_pullback(blocks; keywords...) =
    values_with_pullback(@typed(EIGH_VALS), @typed(EIGH_FULL), blocks; keywords...)

"""
    batched_eigh_trunc(blocks; driver=:auto, fix_gauge=true, threads=nothing, rule...)

Keep the eigenvalues of largest magnitude of all blocks together, by the `rule` of
[`truncation_ranks`](@ref). Return `(; D, V, error)`, with `D` by descending magnitude, signs kept.
"""
batched_eigh_trunc(blocks; keywords...) = factorize(@typed(EIGH_TRUNC), blocks; keywords...)
batched_eigh_trunc_pullback(blocks; keywords...) =
    with_pullback(@typed(EIGH_TRUNC), blocks; keywords...)
