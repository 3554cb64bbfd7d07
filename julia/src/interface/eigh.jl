"""
    batched_eigh_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing)

Factor each Hermitian block as `V * Diagonal(D) * V'`, and return `(; D, V)` with `D` ascending.

A block that is Hermitian to `√ε‖A‖`, or to 50 ε times the largest entry of the batch, counts as its
Hermitian part; any other throws a [`NotHermitianError`](@ref). With `uplo=:L` or `:U`, only that
triangle is read. Containers, gauge and `on_error` are as in
[`batched_svd_compact`](@ref).
"""
function batched_eigh_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing,
    broadening=nothing, uplo=nothing, on_error=:raise)
    return factorize(EIGH_FULL, blocks; driver, fix_gauge, threads, broadening, uplo, on_error,
        out)
end

"""
    batched_eigh_vals(blocks; driver=:auto, threads=nothing, out=nothing)

The eigenvalues of each Hermitian block, ascending. No vectors are computed.
"""
function batched_eigh_vals(blocks; driver=:auto, threads=nothing, out=nothing, broadening=nothing,
    uplo=nothing, on_error=:raise)
    return factorize(EIGH_VALS, blocks; driver, threads, broadening, uplo, on_error, out)
end

"""
    batched_eigh_trunc(blocks; driver=:auto, fix_gauge=true, threads=nothing, rule...)

Keep the eigenvalues of largest magnitude of all blocks together, by the `rule` of
[`truncation_ranks`](@ref). Return `(; D, V, error)`, with `D` by descending magnitude, signs kept.
"""
function batched_eigh_trunc(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, uplo=nothing, on_error=:raise, rule...)
    return factorize(EIGH_TRUNC, blocks; driver, fix_gauge, threads, broadening, uplo, on_error,
        rule=only_rule(rule))
end

"""
    batched_eigh_full!(blocks, (D, V); keywords...)

[`batched_eigh_full`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_eigh_full!(blocks, out; keywords...) = batched_eigh_full(blocks; out, keywords...)

"""
    batched_eigh_vals!(blocks, D; keywords...)

[`batched_eigh_vals`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_eigh_vals!(blocks, out; keywords...) = batched_eigh_vals(blocks; out, keywords...)
