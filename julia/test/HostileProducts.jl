"""
Products that are made to break a subspace iteration: multiplets at the cut and wider than a basis,
flat tails, one block that takes the whole rank, zero and rank-deficient factors, scales that would
overflow, and factors that cancel. The values are known by construction, as in `HostileCuts`.
"""
module HostileProducts

using BatchedLinalg, LinearAlgebra, Random
using BatchedLinalg.Operations.ProductSvd: PRODUCT_SVD_TRUNC, TruncatingProduct
using ..HostileCuts: descending, draw_rule, draw_spectrum, unitary
using ..HostileMatrices: THRESHOLD

"From one that hardly ever forms a block, to one that often changes its mind."
const OPERATIONS = [TruncatingProduct(PRODUCT_SVD_TRUNC.description, x) for x in (1e6, 30.0, 8.0)]

const TURNS = (N=identity, T=transpose, C=adjoint)

"Powers of two, and zeros in place of those below `least`."
function draw_values(rng, n::Int, least::Float64)
    values, first = draw_spectrum(rng, Float64, n), rand(rng, 1:min(n, 14))
    family = rand(rng, (:steep, :steep, :wide_multiplet, :flat_tail, :low_rank, :zero, :negligible))
    if family == :wide_multiplet
        values = sort!([values; fill(values[first], rand(rng, 8:40))]; rev=true)[1:n]
    elseif family == :flat_tail
        values[first+1:end] .= values[first] / 2^rand(rng, (0, 1, 4, 12))
    elseif family == :low_rank
        values[first+1:end] .= 0
    elseif family != :steep
        values .*= family == :zero ? 0.0 : 2.0^-rand(rng, 6:20)
    end
    return values .* (values .>= least)
end

"""
Factors whose product has these `values`. With an `excess` above 1, the first factor has a part of
that size which the second annihilates.
"""
function draw_factors(rng, ::Type{T}, values::Vector{Float64}, count::Int,
    excess::Float64) where {T}
    n, shares = length(values), rand(rng, (ones(count), 1.0 .* (1:count .== rand(rng, 1:count))))
    bases = [unitary(rng, T, n + rand(rng, 1:4)) for _ in 0:count]
    factors = [bases[i][:, 1:n] * Diagonal(values .^ (shares[i] / sum(shares))) *
               bases[i+1][:, 1:n]' for i in 1:count]
    count > 1 && excess > 1 && (factors[1] += excess * bases[1][:, end] * bases[2][:, end]')
    return factors
end

"Powers of two for the factors. Their product is 1, but that of the first two may be out of range."
function draw_scales(rng, ::Type{R}, count::Int) where {R}
    power = rand(rng, (0, 0, 1, -1)) * rand(rng, 1:exponent(floatmax(R)) * 5 ÷ 8)
    return [exp2(power * sign(count + 1 - 2i)) for i in 1:count]
end

"The largest error of one random truncation, in units of p ε times the factors' norms."
function try_product(rng, ::Type{T}) where {T}
    R, Wide = real(T), T <: Real ? Float64 : ComplexF64
    blocks, count, is_weighted = rand(rng, 1:3), rand(rng, 2:5), rand(rng, 1:4) == 1
    excess = rand(rng, (1.0, 1.0, 1.0, R == Float32 ? 2.0^4 : 2.0^20))
    # With weights, it would matter which block wins a tie.
    spectra = [draw_values(rng, rand(rng, (48:80..., 1:20...)), 2^13 * excess * eps(R)) *
               (is_weighted ? 0.8^i : 1) for i in 1:blocks]
    chains = [draw_factors(rng, Wide, values, count, excess) for values in spectra]
    trans, scales = rand(rng, keys(TURNS), count), draw_scales(rng, R, count)
    factors = [[Matrix{T}(TURNS[trans[i]](scales[i] * chain[i])) for chain in chains]
               for i in 1:count]
    weights = is_weighted ? rand(rng, 1.0:3.0, blocks) : ones(blocks)
    rule = draw_rule(rng, spectra, weights, excess * eps(R))
    # Any bound on the error, even 0, would have all blocks formed.
    rand(rng, 1:8) == 1 || (rule = Base.structdiff(rule, (; maxerror=0)))
    result = BatchedLinalg.product_truncation(rand(rng, OPERATIONS), factors; trans, threads=1,
        rule...)
    exact, total = truncation_ranks(spectra; rule...), sum(length, spectra) + 4blocks
    wanted = descending(map(first, spectra, exact.ranks), total)
    worst = max(result.error - 2exact.error, exact.error / 2 - result.error,
        norm(descending(result.S, total) - wanted, Inf))
    for (chain, U, s, Vh, values) in zip(chains, result.U, result.S, result.Vh, spectra)
        M = prod(chain)
        worst = max(worst, norm(M * Vh' - U .* s'), norm(U' * M - s .* Vh), norm(U' * U - I),
            norm(Vh * Vh' - I), norm(s - descending([values], length(s))))
    end
    return worst / ((maximum(length, spectra) + 4) * excess * eps(R))
end

"The worst error of so many truncations, and the seeds of those that break the contract."
function try_products(rng, ::Type{T}, count::Int) where {T}
    seeds = rand(rng, UInt32, count)
    errors = [Float64(try_product(Xoshiro(seed), T)) for seed in seeds]
    return maximum(errors), seeds[.!(errors .<= THRESHOLD)]
end

end
