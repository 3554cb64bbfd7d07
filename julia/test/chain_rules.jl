# The ChainRulesCore extension. The real package is taken if the environment has it.

push!(LOAD_PATH, joinpath(@__DIR__, "stand_ins"))

using BatchedLinalg, LinearAlgebra, Random, Test
using ChainRulesCore: NoTangent, Tangent, Thunk, ZeroTangent, backing, rrule
using Main.Families, Main.Suite

const rng = Xoshiro(3)
const A, B = (X + X' for X in (randn(rng, 3, 3), randn(rng, 2, 2)))

tangent(primal; parts...) = Tangent{typeof(primal)}(; parts...)

# The squares of the values, or of R, L or P, add up to ‖A‖², whose gradient is 2A.
@testset "$f" for (f, _) in FUNCTIONS
    result, pullback = rrule(f, [A, B]; threads=1)
    cotangent = if result isa NamedTuple
        name = only(intersect(keys(result), (:S, :D, :R, :L, :P)))
        tangent(result; name => Thunk(() -> 2result[name]))
    else
        2result
    end
    of_function, gradient = pullback(cotangent)
    @test of_function === NoTangent() && gradient ≈ [2A, 2B]
    @test iszero(pullback(ZeroTangent())[2])
end

@testset "the tangent has the form of the container" begin
    function gradient(blocks, cotangent)
        S, pullback = rrule(batched_svd_vals, blocks)
        return pullback(cotangent(S))[2]
    end
    @test gradient(cat(A, 2A; dims=3), S -> 2S) ≈ cat(2A, 4A; dims=3)
    @test all(backing(gradient((A, B), S -> [2S[1], ZeroTangent()])) .≈ (2A, 0B))
    by_sector = backing(gradient(Dict(:a => A, :b => B), S -> Dict(:b => 2S[:b])))
    @test iszero(by_sector[:a]) && by_sector[:b] ≈ 2B
    by_pairs(S) = [tangent(pair; second=2last(pair)) for pair in S]
    for cotangent in (by_pairs, S -> Dict(key => 2values for (key, values) in S))
        @test [backing(x).second for x in gradient([:b => B, :a => A], cotangent)] ≈ [2B, 2A]
    end
    @test_throws "`collect` the blocks" rrule(batched_svd_vals, (X for X in [A]))
end

@testset "a truncation's error" begin
    result, pullback = rrule(batched_svd_trunc, [A, B]; maxrank=2)
    @test pullback(tangent(result; S=2result.S, error=2result.error))[2] ≈ [2A, 2B]
end
