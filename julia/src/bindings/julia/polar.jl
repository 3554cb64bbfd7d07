using .Operations.Polar: LEFT_POLAR, RIGHT_POLAR

export batched_left_polar, batched_left_polar!, batched_left_polar_pullback, batched_right_polar,
    batched_right_polar!, batched_right_polar_pullback

"""
    batched_left_polar(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `W * P`, and return `(; W, P)`. `W` is m×n with min(m, n) singular values
of 1, at any rank, and `P` is n×n, Hermitian and positive semidefinite. The drivers are the SVD's.
"""
batched_left_polar(blocks; keywords...) = factorize(@typed(LEFT_POLAR), blocks; keywords...)
batched_left_polar!(blocks, out; keywords...) = batched_left_polar(blocks; out, keywords...)
batched_left_polar_pullback(blocks; keywords...) =
    with_pullback(@typed(LEFT_POLAR), blocks; keywords...)

"""
    batched_right_polar(blocks; driver=:auto, threads=nothing, out=nothing)

Factor each m×n block as `P * Wh`, and return `(; P, Wh)`. `P` is m×m; all else is as in
[`batched_left_polar`](@ref).
"""
batched_right_polar(blocks; keywords...) = factorize(@typed(RIGHT_POLAR), blocks; keywords...)
batched_right_polar!(blocks, out; keywords...) = batched_right_polar(blocks; out, keywords...)
batched_right_polar_pullback(blocks; keywords...) =
    with_pullback(@typed(RIGHT_POLAR), blocks; keywords...)
