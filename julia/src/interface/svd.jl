"""
    batched_svd_compact(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing)

Factor each m×n block as `U * Diagonal(S) * Vh`, and return `(; U, S, Vh)`. With k = min(m, n), `U`
is m×k and `Vh` is k×n, with orthonormal columns and rows; `S` descends.

`blocks` is a vector of matrices, an iterable of `sector => matrix` pairs, or an m×n×batch array.
Each factor comes back in the same kind of container. With `fix_gauge`, the first entry of largest
magnitude in each column of `U` is real and positive. All functions also take `broadening`, which
acts on gradients only, and `on_error`: with `:nan`, a block that fails gets NaN in all its outputs,
in place of an exception.

```julia
U, S, Vh = batched_svd_compact([randn(4, 3), randn(2, 5)])
```
"""
function batched_svd_compact(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing,
    broadening=nothing, on_error=:raise)
    return factorize(SVD_COMPACT, blocks; driver, fix_gauge, threads, broadening, on_error, out)
end

"""
    batched_svd_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing)

Like [`batched_svd_compact`](@ref), but `U` is m×m and `Vh` is n×n. `S` has min(m, n) values.
"""
function batched_svd_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing,
    broadening=nothing, on_error=:raise)
    return factorize(SVD_FULL, blocks; driver, fix_gauge, threads, broadening, on_error, out)
end

"""
    batched_svd_vals(blocks; driver=:auto, threads=nothing, out=nothing)

The singular values of each block, descending. No vectors are computed.
"""
function batched_svd_vals(blocks; driver=:auto, threads=nothing, out=nothing, broadening=nothing,
    on_error=:raise)
    return factorize(SVD_VALS, blocks; driver, threads, broadening, on_error, out)
end

"""
    batched_svd_trunc(blocks; absorb=nothing, normalize=false, driver=:auto, fix_gauge=true,
                      threads=nothing, rule...)

Keep the largest singular values of all blocks together, by the `rule` of
[`truncation_ranks`](@ref). Return `(; U, S, Vh, error)`, where `error` is the 2-norm of what was
discarded.

`normalize` scales the kept values to a 2-norm of 1. Then `absorb=:left`, `:right` or `:both`
multiplies them into `U`, into `Vh`, or their roots into each.

```julia
U, S, Vh, error = batched_svd_trunc(blocks; maxrank=64, rtol=1e-12)
```
"""
function batched_svd_trunc(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, on_error=:raise, rule...)
    return factorize(SVD_TRUNC, blocks; driver, fix_gauge, threads, broadening, on_error, rule)
end

"""
    batched_svd_compact!(blocks, (U, S, Vh); keywords...)

[`batched_svd_compact`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_svd_compact!(blocks, out; keywords...) = batched_svd_compact(blocks; out, keywords...)

"""
    batched_svd_full!(blocks, (U, S, Vh); keywords...)

[`batched_svd_full`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_svd_full!(blocks, out; keywords...) = batched_svd_full(blocks; out, keywords...)

"""
    batched_svd_vals!(blocks, S; keywords...)

[`batched_svd_vals`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_svd_vals!(blocks, out; keywords...) = batched_svd_vals(blocks; out, keywords...)
