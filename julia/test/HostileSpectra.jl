"""
Bidiagonal matrices that are made to break the slicing of a spectrum: graded, with clusters at every
depth, glued from equal parts, and with pivots that vanish exactly. Each value must be right
relative to itself, by counts in 256 bits.
"""
module HostileSpectra

using Random
using BatchedLinalg.Jobs: Span, ALONE
using BatchedLinalg.Kernels: sliced_values!, values_bytes

const THRESHOLD = 2

function draw_bidiagonal(rng)
    n = rand(rng, 2:(rand(rng) < 0.1 ? 90 : 24))
    line() = rand(rng, (
        () -> randn(rng, n),
        () -> fill(2.0^rand(rng, -2:1), n),
        () -> Float64.(rand(rng, 1:3, n)),
        () -> 1 .+ rand(rng, 0:5, n) .* 10.0^-rand(rng, 3:16),
        () -> 10.0 .^ (-rand(rng, 1:50) .* (1:n) ./ n),
        () -> 10.0 .^ (-rand(rng, 1:20) .* rand(rng, n)),
        () -> 1.0 .+ abs.((1:n) .- n ÷ 2)))()
    d, e = line(), line() .* rand(rng, (1, 1, 1e-4, 1e-8, 1e-15, 1e-30, 1e-170))
    if rand(rng) < 0.3
        period = rand(rng, 1:n)
        d, e = d[mod1.(1:n, period)], e[mod1.(1:n, period)]
        e[period:period:n] .= 10.0^-rand(rng, 4:20)
    end
    e[n] = 0
    return rand(rng, Bool) ? (d, e) : (reverse(d), [reverse(e[1:n-1]); 0])
end

"How many singular values lie below `s`."
function count_below(s::Float64, d::Vector{BigFloat}, e::Vector{BigFloat})
    x = big(s)^2 * (1 + big(2.0)^-200)   # which no pivot hits
    t, count = -x, 0
    for (dⱼ, eⱼ) in zip(d, e)
        pivot = dⱼ^2 + t
        t, count = eⱼ^2 * t / pivot - x, count + (pivot < 0)
    end
    return count
end

"Return the matrices with a value that is off by over `THRESHOLD` n ε, and how many were sliced."
function try_spectra(rng, count::Int)
    failed, sliced = [], 0
    for _ in 1:count
        d, e = draw_bidiagonal(rng)
        n, exact = length(d), (big.(d), big.(e))
        values, scratch = zeros(n), zeros(UInt8, values_bytes(n))
        GC.@preserve values d e scratch sliced_values!(Span(values), Span(d), Span(e), ALONE,
            pointer(scratch)) || continue
        margin, sliced = THRESHOLD * n * eps(), sliced + 1
        is_right(j) = count_below(values[j] * (1 - margin), exact...) <= n - j <
            count_below(values[j] * (1 + margin), exact...)
        all(is_right, 1:n) || push!(failed, (d, e))
    end
    return failed, sliced
end

end
