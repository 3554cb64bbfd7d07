# Gradients through the real Zygote.

using BatchedLinalg, Test, Zygote

const M, N = [1.0 2; 3 4; 5 7], [2.0 1; 0 3]

squares(values) = sum(abs2, values)

triangles(blocks) = batched_qr_compact(blocks).R

function by_loop(S)
    total = 0.0
    for (_, values) in S
        total += squares(values)
    end
    return total
end

# Each is ‖M‖² and a constant.
const LOSSES = [
    "indexing" => S -> squares(S[:a]),
    "a loop" => by_loop,
    "values" => S -> sum(squares, values(S)),
    "keys" => S -> sum(squares(S[key]) for key in keys(S)),
    "a generator" => S -> sum(squares(values) for (_, values) in S),
    "a comprehension" => S -> sum([squares(values) for (_, values) in S]),
    "collect" => S -> sum(squares ∘ last, collect(S))]

const SPECTRA = [batched_svd_vals, blocks -> batched_svd_trunc(blocks; maxrank=4).S]

@testset "Zygote" begin
    @testset "$name" for (name, loss) in LOSSES, spectra in SPECTRA
        @test only(gradient(M -> loss(spectra([:a => M, :b => N])), M)) ≈ 2M
        @test only(gradient(loss ∘ spectra, Dict(:a => M, :b => N)))[:a] ≈ 2M
    end
    @testset "indexing and $name" for (name, loss) in LOSSES
        both(S) = squares(S[:a]) + 3loss(S)
        @test only(gradient(both ∘ batched_svd_vals, Dict(:a => M, :b => N)))[:a] ≈ 8M
    end
    @testset "calls and $name, on a Dict or a result" for (name, loss) in LOSSES
        uses(A) = squares(batched_svd_vals(A)[:a]) + 3loss(A) + 5squares(triangles(A)[:a])
        @test only(gradient(uses, Dict(:a => M, :b => N)))[:a] ≈ 18M
        @test only(gradient(uses ∘ triangles, Dict(:a => M, :b => N)))[:a] ≈ 18M
    end
    @testset "a Dict that is made inside" begin
        loss(A) = squares(batched_svd_vals(A)[:a])
        @test only(gradient(M -> loss(Dict(:a => M, :b => N)), M)) ≈ 2M
        @test only(gradient(M -> loss(Dict(key => 2M for key in (:a, :b))), M)) ≈ 8M
        @test only(gradient(M -> loss(IdDict(:a => M)), M)) ≈ 2M
    end
    @testset "a Dict, or a result, that changes after a call" for made in (identity, triangles)
        function fourth_power(X)
            A = made(Dict(:a => X))
            for _ in 1:2
                A[:a] = batched_matmul(A, A)[:a]
            end
            return sum(A[:a])
        end
        @test only(gradient(fourth_power, [3.0;;])) ≈ [4 * 3^3;;]
    end
    @testset "a block of the argument that is replaced" begin
        function replacing(A, calls_before)
            before = calls_before ? squares(batched_svd_vals(A)[:a]) : 0.0
            A[:a] = M
            return before + 3by_loop(batched_svd_vals(A))
        end
        for calls_before in (false, true)
            found = only(gradient(A -> replacing(A, calls_before), Dict(:a => 5M, :b => N)))
            @test get(found, :a, 0M) ≈ 10M * calls_before && found[:b] ≈ 6N
        end
    end
    @testset "several backward passes" begin
        both(S) = [squares(S[:a]), 3squares(S[:a])]
        for made in (X -> [:a => X], X -> Dict(:a => X), X -> triangles(Dict(:a => X)))
            @test only(jacobian(both ∘ batched_svd_vals ∘ made, M)) ≈ [2, 6] * vec(M)'
        end
        twice(A) = squares(batched_svd_vals(A)[:a]) + squares(triangles(A)[:a])
        _, back = pullback(twice, Dict(:a => M, :b => N))
        @test [only(found)[:a] for found in map(back, [1.0, 3.0])] ≈ [4M, 12M]
    end
    @testset "contractions, and the errors of groups" begin
        function contracted(M)
            C = batched_tensordot(Dict((0, 1) => M), Dict((1, 2) => N), 1)
            return squares(C[(0, 2)]) + 3sum(squares ∘ last, collect(C))
        end
        @test only(gradient(contracted, M)) ≈ 8M * N * N'
        function discarded(M)
            (; error) = batched_svd_trunc([M, N]; groups=[:a, :b], maxrank=0)
            return error[:a]^2 + 3sum(abs2 ∘ last, collect(error))
        end
        @test only(gradient(discarded, M)) ≈ 8M
    end
    @testset "Zygote alone lets collect overwrite what indexing a Dict has added" begin
        both(A) = squares(A[:a]) + 3sum(squares ∘ last, collect(A))
        @test_broken only(gradient(both, Dict(:a => M)))[:a] ≈ 8M
    end
    @testset "lists and stacks" for spectra in SPECTRA
        @test only(gradient(M -> sum(squares, spectra([M, N])), M)) ≈ 2M
        @test only(gradient(M -> squares(spectra(M)), M)) ≈ 2M
    end
end

include("zygote_block_tensors.jl")

if Base.identify_package("TensorKit") === nothing
    @test_skip "TensorKit's rules, which need it in the environment"
else
    include("zygote_tensorkit.jl")
end
