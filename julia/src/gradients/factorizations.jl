# The public pullbacks of the factorizations that keep everything.

"Pair `result` with the pullback that applies `gradient(factors, cotangents)` to each block."
function with_pullback(gradient, primal::Primal, result::NamedTuple{names}) where {names}
    factors = map(name -> factor_entries(primal, result, name), names)
    function pullback(given)
        cotangents = map((g, likes, name) -> dense_cotangents(primal, g, likes, name),
            Tuple(named_cotangents(given, names)), factors, names)
        return wrap_gradients(primal, map(gradient, zip(factors...), zip(cotangents...)))
    end
    return result, pullback
end

"""
    batched_svd_compact_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

Return what [`batched_svd_compact`](@ref) returns, and the function from its cotangents to the
gradient of the blocks, in the blocks' kind of container. The pullback reads `result`, so leave that
unchanged until then.

The cotangents are a tuple like the result, or a named tuple with some of its fields. `nothing`
stands for zero, for a whole factor or for one block. The gradient by a complex `A` is
`∂f/∂real(A) + im * ∂f/∂imag(A)`.

Each `1/x` in the formulas is guarded, so equal and vanishing values give finite gradients. With `c`
the block's largest value, it is 0 where `x` is a rounding error of `c`; with `broadening=b` it is
`y / (y^2 + b) / c`, where `y = x / c`.

```julia
(U, S, Vh), pullback = batched_svd_compact_pullback(blocks)
gradient = pullback((; S=[2s for s in S]))    # of the sum of all squared values
```
"""
function batched_svd_compact_pullback(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, on_error=:raise)
    primal, b = Primal(blocks), checked_broadening(broadening)
    result = batched_svd_compact(primal.blocks; driver, fix_gauge, threads, on_error)
    return with_pullback((x, gx) -> svd_gradient(x, gx, Bool(fix_gauge), b), primal, result)
end

"""
    batched_svd_full_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_svd_full`](@ref) with its pullback, as in [`batched_svd_compact_pullback`](@ref). The loss
must not depend on the basis of the extra vectors.
"""
function batched_svd_full_pullback(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, on_error=:raise)
    primal, b = Primal(blocks), checked_broadening(broadening)
    result = batched_svd_full(primal.blocks; driver, fix_gauge, threads, on_error)
    return with_pullback((x, gx) -> full_svd_gradient(x, gx, Bool(fix_gauge), b), primal, result)
end

"""
    batched_svd_vals_pullback(blocks; keywords...) -> S, pullback

[`batched_svd_vals`](@ref) with its pullback, which takes one container like `S`.
"""
function batched_svd_vals_pullback(blocks; driver=:auto, threads=nothing, broadening=nothing,
    on_error=:raise)
    result, pullback = batched_svd_compact_pullback(blocks; driver, fix_gauge=false, threads,
        broadening, on_error)
    return result.S, gS -> pullback((; S=gS))
end

"""
    batched_eigh_full_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_eigh_full`](@ref) with its pullback, as in [`batched_svd_compact_pullback`](@ref). The
gradients are Hermitian.
"""
function batched_eigh_full_pullback(blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, uplo=nothing, on_error=:raise)
    primal, b = Primal(blocks), checked_broadening(broadening)
    result = batched_eigh_full(primal.blocks; driver, fix_gauge, threads, uplo, on_error)
    return with_pullback((x, gx) -> eigh_gradient(x, gx, Bool(fix_gauge), b), primal, result)
end

"""
    batched_eigh_vals_pullback(blocks; keywords...) -> D, pullback

[`batched_eigh_vals`](@ref) with its pullback, which takes one container like `D`.
"""
function batched_eigh_vals_pullback(blocks; driver=:auto, threads=nothing, broadening=nothing,
    uplo=nothing, on_error=:raise)
    result, pullback = batched_eigh_full_pullback(blocks; driver, fix_gauge=false, threads,
        broadening, uplo, on_error)
    return result.D, gD -> pullback((; D=gD))
end

"""
    batched_qr_compact_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_qr_compact`](@ref) with its pullback, as in [`batched_svd_compact_pullback`](@ref). The
guarded divisions are those by the diagonal of `R`, and `c` is the largest magnitude in `R`.
"""
function batched_qr_compact_pullback(blocks; driver=:auto, threads=nothing, broadening=nothing,
    on_error=:raise)
    primal, b = Primal(blocks), checked_broadening(broadening)
    result = batched_qr_compact(primal.blocks; driver, threads, on_error)
    return with_pullback((x, gx) -> qr_gradient(x, gx, b), primal, result)
end

"""
    batched_lq_compact_pullback(blocks; broadening=nothing, keywords...) -> result, pullback

[`batched_lq_compact`](@ref) with its pullback, as in [`batched_qr_compact_pullback`](@ref).
"""
function batched_lq_compact_pullback(blocks; driver=:auto, threads=nothing, broadening=nothing,
    on_error=:raise)
    primal, b = Primal(blocks), checked_broadening(broadening)
    result = batched_lq_compact(primal.blocks; driver, threads, on_error)
    return with_pullback((x, gx) -> lq_gradient(x, gx, b), primal, result)
end
