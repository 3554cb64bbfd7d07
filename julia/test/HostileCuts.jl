"""
Joint truncations that are made to break a reduction that pauses: steep spectra with multiplets at
the cut, and large values whose vectors are orthogonal to all that the first steps see. The values
are known by construction, and lie on a grid that leaves the rule no doubt.
"""
module HostileCuts

using BatchedLinalg, LinearAlgebra, Random
using Main.Families
using ..HostileMatrices: EAGER_PAUSES, PARKED_PAUSES, THRESHOLD

"Powers of two, some repeated. Below 2¹³ ε they are zero."
function draw_spectrum(rng, ::Type{R}, n::Int) where {R}
    steps = rand(rng, ((0, 1), (0, 0, 0, 0, 3), (1, 2), (0, 4), (0, 0, 0, 9), (0, 0, 0, 0, 0, 1)))
    values = 2.0 .^ -cumsum([rand(rng, 0:3); [rand(rng, steps) for _ in 2:n]])
    return values .* (values .>= 2^13 * eps(R))
end

unitary(rng, ::Type{T}, n::Int) where {T} = Matrix(qr(randn(rng, T, n, n)).Q)

"Dense, or in two parts that are coupled faintly or not at all."
function draw_basis(rng, ::Type{T}, n::Int, split::Int, coupling::Float64) where {T}
    split == 0 && return unitary(rng, T, n)
    Q = cat(unitary(rng, T, split), unitary(rng, T, n - split); dims=(1, 2))
    return rmul!(Q, LinearAlgebra.Givens(1, n, T(sqrt(1 - coupling^2)), T(coupling)))
end

function draw_block(rng, ::Type{T}, values::Vector{Float64}, hermitian::Bool) where {T}
    Wide, n = T <: Real ? Float64 : ComplexF64, length(values)
    split, coupling = rand(rng, (0, rand(rng, 1:n-1))), rand(rng, (0.0, 1e-18, 1e-12, 1e-6))
    # The first part may get all values but the largest, or but one of a multiplet.
    ordered = rand(rng, Bool) ? shuffle(rng, values) : circshift(values, -rand(rng, 0:3))
    U = draw_basis(rng, Wide, n, split, coupling)
    if hermitian
        A = U * Diagonal(ordered .* rand(rng, (-1, 1, 1), n)) * U'
        return Matrix{T}((A + A') / 2)
    end
    V = draw_basis(rng, Wide, n, split, coupling)
    A = [U * Diagonal(ordered) * V'; zeros(rand(rng, 0:3), n)]
    return Matrix{T}(rand(rng, Bool) ? A : A')
end

function draw_rule(rng, spectra::Vector{Vector{Float64}}, weights::Vector{Float64}, ε::Real)
    sometimes(limit, unset) = rand(rng, 1:3) == 1 ? Float64(limit) : unset
    block_maxrank = [sometimes(rand(rng, 0:6), Inf) for _ in spectra]
    # Halfway between two errors that the rule can reach one after the other, unless rounding
    # could put the bound on either side of one.
    errors = [truncation_ranks(spectra; block_maxrank, weights, maxrank).error for maxrank in 0:12]
    position = rand(rng, 1:12)
    next = findfirst(<(errors[position]), errors)
    is_clear = next !== nothing && errors[next] < errors[position] * (1 - 2^10 * ε)
    between = is_clear ? (errors[position] + errors[next]) / 2 : 0.0
    return (; block_maxrank, weights, maxrank=rand(rng, (Inf, rand(rng, 0.0:12.0), 5.0)),
        minrank=sometimes(rand(rng, 1:6), 0.0), atol=sometimes(0.7 / 2^rand(rng, 0:9), 0.0),
        rtol=sometimes(0.7 / 2^rand(rng, 0:9), 0.0), maxerror=sometimes(between, 0.0),
        multiplet=rand(rng, (:shrink, :grow)), multiplet_tol=rand(rng, (nothing, 0.1)))
end

descending(lists, count) = [sort!(abs.(reduce(vcat, lists)); rev=true); zeros(count)][1:count]

"The largest error of one random truncation, in units of p ε. The blocks have norms up to 1."
function try_cut(rng, operation, ::Type{T}) where {T}
    count, is_weighted = rand(rng, 1:3), rand(rng, 1:4) == 1
    # With weights, it would matter which block wins a tie.
    spectra = [draw_spectrum(rng, real(T), rand(rng, 9:40)) * (is_weighted ? 0.8^i : 1)
               for i in 1:count]
    blocks = [draw_block(rng, T, values, is_eigh(operation)) for values in spectra]
    weights = is_weighted ? rand(rng, 1.0:3.0, count) : ones(count)
    rule = draw_rule(rng, spectra, weights, eps(real(T)))
    tuning = rand(rng, (EAGER_PAUSES, PARKED_PAUSES))
    result = BatchedLinalg.factorize(tuned(operation, tuning), blocks; threads=1, rule...)
    found, exact = is_eigh(operation) ? result.D : result.S, truncation_ranks(spectra; rule...)
    total, wanted = sum(length, spectra), map(first, spectra, exact.ranks)
    worst = max(abs(result.error - exact.error),
        norm(descending(found, total) - descending(wanted, total), Inf))
    for (i, (A, s)) in enumerate(zip(blocks, found))
        U, V = is_eigh(operation) ? (result.V[i], result.V[i]) : (result.U[i], result.Vh[i]')
        worst = max(worst, norm(A * V - U .* s'), norm(A' * U - V .* s'), norm(U' * U - I),
            norm(V' * V - I), norm(abs.(s) - spectra[i][eachindex(s)]))
    end
    return worst / (maximum(A -> maximum(size(A)), blocks) * eps(real(T)))
end

"The worst error of so many truncations, and the seeds of those that break the contract."
function try_cuts(rng, operation, ::Type{T}, count::Int) where {T}
    seeds = rand(rng, UInt32, count)
    errors = [Float64(try_cut(Xoshiro(seed), operation, T)) for seed in seeds]
    return maximum(errors), seeds[.!(errors .<= THRESHOLD)]
end

end
