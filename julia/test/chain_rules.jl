# The ChainRulesCore extension. The real package is taken if the environment has it.

push!(LOAD_PATH, joinpath(@__DIR__, "stand_ins"))

using BatchedLinalg, LinearAlgebra, Random, Test
using BatchedLinalg: SectorDict, pairs_in_order
using ChainRulesCore: ChainRulesCore, HasReverseMode, NoTangent, RuleConfig, Tangent, Thunk,
    ZeroTangent, backing, rrule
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

@testset "eig" begin
    result, pullback = rrule(batched_eig_full, [triu(A), B])
    @test pullback(tangent(result; D=[ones(3), ones(2)]))[2] ≈ [one(A), one(B)]     # of the trace
end

@testset "solve" begin
    X, pullback = rrule(batched_solve, [A, B], [A, 2B])
    _, gA, gB = pullback([A, B])
    @test X ≈ gB .* [1, 2] ≈ -gA ≈ [one(A), 2one(B)]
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

"Differentiates indexing as Zygote does: into one mutable gradient for each dictionary."
struct ByIdentity <: RuleConfig{HasReverseMode}
    gradients::IdDict{Any,Dict}
end

function ChainRulesCore.rrule_via_ad(config::ByIdentity, ::typeof(pairs_in_order), dict)
    pairs = pairs_in_order(dict)
    function pullback(tangents)
        added = Dict(first.(pairs) .=> [backing(tangent).second for tangent in tangents])
        return NoTangent(), mergewith!(+, get!(Dict, config.gradients, dict), added)
    end
    return pairs, pullback
end

function ChainRulesCore.rrule_via_ad(config::ByIdentity, ::typeof(setindex!), dict, block, key)
    return dict, _ -> delete!(get!(Dict, config.gradients, dict), key)
end

@testset "a dictionary's gradient is gathered where the differentiator looks for it" begin
    config, blocks = ByIdentity(IdDict()), Dict(:a => A, :b => B)
    S, of_values = rrule(config, batched_svd_vals, blocks)
    _, of_product = rrule(config, batched_matmul, blocks, blocks)
    blocks[:a] = zero(A)    # after the calls, which must not see it
    tangents =
        [of_values(Dict(:a => 2S[:a]))[2], of_product(Dict(:a => Matrix(1.0I, 3, 3)))[2:3]...]
    @test config.gradients[blocks][:a] ≈ 4A
    @test sum(tangents)[:a] ≈ (config.gradients[blocks] + sum(tangents))[:a] ≈ 4A
    total = Dict(:a => A, :b => nothing) + sum(tangents)
    @test Dict(total)[:a] ≈ 5A && iszero(total[:b]) && issetequal(keys(total), [:a, :b])
    # A second backward pass finds nothing of the first.
    gathered = config.gradients[S] = Dict{Symbol,Any}(:a => 2S[:a])
    @test of_values(gathered)[2][:a] ≈ tangents[1][:a] ≈ 2A && isempty(gathered)
end

@testset "no result is a Dict, whose gradients Zygote would let overwrite each other" begin
    blocks = Dict((0, 0) => A, (1, 1) => B)
    (; U, S, error), _ = rrule(batched_svd_trunc, blocks; groups=[:a, :b], maxrank=1)
    C, D = rrule(batched_matmul, blocks, blocks)[1], rrule(batched_tensordot, blocks, blocks, 1)[1]
    @test all(result -> result isa SectorDict, (U, S, error, C, D))
    @test C[0, 0] ≈ D[0, 0] ≈ A^2
end

@testset "block tensors" begin
    leg = [0 => 1, 1 => 2]
    # The first two blocks share an entry, and the last entry is in none.
    T = BlockTensor(randn(rng, ComplexF64, 7), [0 0; 0 1; 1 1], [1 1; 1 2; 2 2]; offsets=[0, 0, 2])
    other = BlockTensor([(1, 0) => randn(rng, 2, 1), (1, 1) => randn(rng, 2, 2)])
    entries(X) = X isa BlockTensor ? X.data : X isa Tangent ? backing(X).data : X
    like(X, data) = X isa BlockTensor ? with_data(X, data) : data
    noise(X::Number) = randn(rng, typeof(X))
    noise(X) = randn!(rng, similar(entries(X)))
    for (f, arguments...) in Any[(BlockTensor, T), (conj, T), (-, T, other), (+, T, T), (norm, T),
        (*, 2.0, T), (/, T, 1.0 + 2im), (to_dense, T, (leg, reverse(leg))),
        (BlockTensor, A, (leg, leg)), (BlockTensor, T.data, ((0,), (1,)), ((1,), (2,))),
        (BatchedLinalg.block_at, T, 2), (batched_einsum, "ab,ba->", T, other),
        (batched_tensordot, T, other, 1), (batched_svd_vals, T),
        (Contraction("ab,bc->ac", other, T; constants=1), T)]

        result, pullback = rrule(f, arguments...)
        g = noise(result)
        tangents = pullback(result isa BlockTensor ? Tangent{Any}(; data=g) : g)[2:end]
        for (i, X) in enumerate(arguments)
            @test (tangents[i] === NoTangent()) == (X isa Union{Tuple,String,Int})
            tangents[i] === NoTangent() && continue
            direction = noise(X)
            moved(step) = entries(f(setindex!(collect(Any, arguments),
                like(X, entries(X) + step * direction), i)...))
            slope = real(dot(g, (moved(1e-6) - moved(-1e-6)) / 2e-6))
            @test real(dot(entries(tangents[i]), direction)) ≈ slope rtol = 1e-5
        end
    end
end
