# Gradients of TensorKit's tensors through the real Zygote.

using BatchedLinalg, TensorKit, Test, Zygote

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
