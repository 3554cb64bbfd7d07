using .Operations.Qr: LQ_COMPACT, LQ_FULL, QR_COMPACT, QR_FULL

export batched_qr_compact, batched_qr_compact!, batched_qr_compact_pullback, batched_lq_compact,
    batched_lq_compact!, batched_lq_compact_pullback, batched_qr_full, batched_qr_full!,
    batched_qr_full_pullback, batched_lq_full, batched_lq_full!, batched_lq_full_pullback

"""
    batched_qr_compact(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `Q * R`, and return `(; Q, R)`. With k = min(m, n), `Q` is m×k with
orthonormal columns, and `R` is k×n and upper triangular, with a real diagonal ≥ 0.
"""
batched_qr_compact(blocks; keywords...) = factorize(@typed(QR_COMPACT), blocks; keywords...)
batched_qr_compact!(blocks, out; keywords...) = batched_qr_compact(blocks; out, keywords...)
batched_qr_compact_pullback(blocks; keywords...) =
    with_pullback(@typed(QR_COMPACT), blocks; keywords...)

"""
    batched_lq_compact(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `L * Q`, and return `(; L, Q)`. With k = min(m, n), `L` is m×k and lower
triangular, with a real diagonal ≥ 0, and `Q` is k×n with orthonormal rows.
"""
batched_lq_compact(blocks; keywords...) = factorize(@typed(LQ_COMPACT), blocks; keywords...)
batched_lq_compact!(blocks, out; keywords...) = batched_lq_compact(blocks; out, keywords...)
batched_lq_compact_pullback(blocks; keywords...) =
    with_pullback(@typed(LQ_COMPACT), blocks; keywords...)

"Like [`batched_qr_compact`](@ref), but `Q` is m×m and `R` is m×n."
batched_qr_full(blocks; keywords...) = factorize(@typed(QR_FULL), blocks; keywords...)
batched_qr_full!(blocks, out; keywords...) = batched_qr_full(blocks; out, keywords...)
batched_qr_full_pullback(blocks; keywords...) = with_pullback(@typed(QR_FULL), blocks; keywords...)

"Like [`batched_lq_compact`](@ref), but `L` is m×n and `Q` is n×n."
batched_lq_full(blocks; keywords...) = factorize(@typed(LQ_FULL), blocks; keywords...)
batched_lq_full!(blocks, out; keywords...) = batched_lq_full(blocks; out, keywords...)
batched_lq_full_pullback(blocks; keywords...) = with_pullback(@typed(LQ_FULL), blocks; keywords...)
