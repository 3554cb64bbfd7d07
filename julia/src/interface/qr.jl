"""
    batched_qr_compact(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `Q * R`, and return `(; Q, R)`. With k = min(m, n), `Q` is m×k with
orthonormal columns, and `R` is k×n and upper triangular, with a real diagonal ≥ 0.
"""
function batched_qr_compact(blocks; driver=:auto, threads=nothing, out=nothing, broadening=nothing,
    on_error=:raise)
    return factorize(QR_COMPACT, blocks; driver, threads, broadening, on_error, out)
end

"""
    batched_lq_compact(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `L * Q`, and return `(; L, Q)`. With k = min(m, n), `L` is m×k and lower
triangular, with a real diagonal ≥ 0, and `Q` is k×n with orthonormal rows.
"""
function batched_lq_compact(blocks; driver=:auto, threads=nothing, out=nothing, broadening=nothing,
    on_error=:raise)
    return factorize(LQ_COMPACT, blocks; driver, threads, broadening, on_error, out)
end

"""
    batched_qr_compact!(blocks, (Q, R); keywords...)

[`batched_qr_compact`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_qr_compact!(blocks, out; keywords...) = batched_qr_compact(blocks; out, keywords...)

"""
    batched_lq_compact!(blocks, (L, Q); keywords...)

[`batched_lq_compact`](@ref) into given strided arrays. The blocks are not changed.
"""
batched_lq_compact!(blocks, out; keywords...) = batched_lq_compact(blocks; out, keywords...)
