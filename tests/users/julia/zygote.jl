# Gradients through the real Zygote.

using BatchedLinalg, TensorKit, Test, Zygote

const M, N = [1.0 2; 3 4; 5 7], [2.0 1; 0 3]

squares(values) = sum(abs2, values)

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
    "collect" => S -> sum(squares ∘ last, collect(S)),
    "indexing and a loop" => S -> (squares(S[:a]) + by_loop(S)) / 2,
    "indexing and collect" => S -> (squares(S[:a]) + sum(squares ∘ last, collect(S))) / 2]

const SPECTRA = [batched_svd_vals, blocks -> batched_svd_trunc(blocks; maxrank=4).S]

@testset "Zygote" begin
    @testset "$name" for (name, loss) in LOSSES, spectra in SPECTRA
        @test only(gradient(M -> loss(spectra([:a => M, :b => N])), M)) ≈ 2M
        # On a plain Dict, Zygote 0.7.12 itself lets one of these two overwrite the other.
        name == "indexing and collect" && continue
        @test only(gradient(loss ∘ spectra, Dict(:a => M, :b => N)))[:a] ≈ 2M
    end
    @testset "lists and stacks" for spectra in SPECTRA
        @test only(gradient(M -> sum(squares, spectra([M, N])), M)) ≈ 2M
        @test only(gradient(M -> squares(spectra(M)), M)) ≈ 2M
    end
end

@testset "TensorKit's rules, for tensors alone and in an array" begin
    V, alg, backend = U1Space(0 => 2, 1 => 2), BatchedAlgorithm(), BatchedBackend()
    t, trunc = randn(V ⊗ V ← V), truncrank(2)
    kept((U, S, Vᴴ)) = norm(U * S * Vᴴ)^2
    expected = only(gradient(t -> kept(svd_trunc(t; trunc)), t))
    @test only(gradient(t -> kept(svd_trunc(t; alg, trunc)), t)) ≈ expected
    @test only(gradient(t -> sum(kept, svd_trunc([t, 2t]; alg, trunc)), t)) ≈ 5expected
    @test only(gradient(t -> sum(kept, svd_compact([t, 2t]; alg)), t)) ≈ 10t
    squared(t) = @tensor backend = backend t[a b; c] * conj(t[a b; c])
    @test only(gradient(squared, t)) ≈ 2t
end
