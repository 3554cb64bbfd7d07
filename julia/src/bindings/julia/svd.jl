using .Operations.Svd: SVD_COMPACT, SVD_FULL, SVD_RESOLVED, SVD_TRUNC, SVD_VALS

export batched_svd_compact, batched_svd_compact!, batched_svd_compact_pullback, batched_svd_full,
    batched_svd_full!, batched_svd_full_pullback, batched_svd_vals, batched_svd_vals!,
    batched_svd_vals_pullback, batched_svd_trunc, batched_svd_trunc_pullback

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
batched_svd_compact(blocks; keywords...) = factorize(@typed(SVD_COMPACT), blocks; keywords...)
batched_svd_compact!(blocks, out; keywords...) = batched_svd_compact(blocks; out, keywords...)

"""
    batched_svd_compact_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

Return what [`batched_svd_compact`](@ref) returns, and the function from its cotangents to the
gradient of the blocks, in the blocks' kind of container. The pullback reads `result`, so leave that
unchanged until then. It works on the host, and copies arrays that lie on a GPU.

The cotangents are a tuple like the result, or a named tuple with some of its fields, or for values
alone one container. `nothing` stands for zero, for a whole factor or for one block. That of a
truncation's `error` is a number, or with `groups` a dictionary. The gradient by a complex `A` is
`∂f/∂real(A) + im * ∂f/∂imag(A)`.

Each `1/x` in the formulas is guarded, so equal and vanishing values give finite gradients. It is 0
where both `x` and the quotient are rounding errors. With `broadening=b` it is `y / (y^2 + b) / c`,
where `y = x / c` and `c` is the block's largest value.

```julia
(U, S, Vh), pullback = batched_svd_compact_pullback(blocks)
gradient = pullback((; S=[2s for s in S]))    # of the sum of all squared values
```
"""
batched_svd_compact_pullback(blocks; keywords...) =
    with_pullback(@typed(SVD_COMPACT), blocks; keywords...)

"""
    batched_svd_full(blocks; driver=:auto, fix_gauge=true, threads=nothing, out=nothing)

Like [`batched_svd_compact`](@ref), but `U` is m×m and `Vh` is n×n. `S` has min(m, n) values.
"""
batched_svd_full(blocks; keywords...) = factorize(@typed(SVD_FULL), blocks; keywords...)
batched_svd_full!(blocks, out; keywords...) = batched_svd_full(blocks; out, keywords...)
batched_svd_full_pullback(blocks; keywords...) =
    with_pullback(@typed(SVD_FULL), blocks; keywords...)

"""
    batched_svd_vals(blocks; driver=:auto, threads=nothing, out=nothing)

The singular values of each block, descending. No vectors are computed.
"""
batched_svd_vals(blocks; keywords...) = factorize(@typed(SVD_VALS), blocks; keywords...)
batched_svd_vals!(blocks, out; keywords...) = batched_svd_vals(blocks; out, keywords...)
batched_svd_vals_pullback(blocks; keywords...) =
    values_with_pullback(@typed(SVD_VALS), @typed(SVD_RESOLVED), blocks; keywords...)

"""
    batched_svd_trunc(blocks; absorb=nothing, normalize=false, padded=false, driver=:auto,
                      fix_gauge=true, threads=nothing, rule...)

Keep the largest singular values of all blocks together, by the `rule` of
[`truncation_ranks`](@ref). Return `(; U, S, Vh, error)`, where `error` is the 2-norm of what was
discarded.

`normalize` scales the kept values to a 2-norm of 1. Then `absorb=:left`, `:right` or `:both`
multiplies them into `U`, into `Vh`, or their roots into each, and `:inverse` divides each by
the roots. With `padded`, each block gets the most columns that the rule could keep of it, with
zeros for the discarded ones, and a stack stays a stack.

```julia
U, S, Vh, error = batched_svd_trunc(blocks; maxrank=64, rtol=1e-12)
```
"""
batched_svd_trunc(blocks; keywords...) = factorize(@typed(SVD_TRUNC), blocks; keywords...)
batched_svd_trunc_pullback(blocks; keywords...) =
    with_pullback(@typed(SVD_TRUNC), blocks; keywords...)
