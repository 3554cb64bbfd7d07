# Products, copies and contractions on the host: containers, and gradients.

using BatchedLinalg, LinearAlgebra, Random, Test
using Main.Suite

Base.Experimental.@optlevel 0

Suite.test_products(HOST_BACKEND)

const rng = Xoshiro(4)

gaussians(shapes) = [randn(rng, ComplexF64, shape) for shape in shapes]

@testset "containers" begin
    X, Y = randn(rng, 2, 3, 4), randn(rng, 3, 5, 4)
    @test batched_matmul(X, Y) ≈ stack(X[:, :, i] * Y[:, :, i] for i in 1:4)
    B = Dict(:a => [1; 1;;], :b => [1; 0;;])
    C = batched_matmul([:b => [1 2], :c => [1 1], :a => [3 4]], B)
    @test collect(C) == [:b => [1.0;;], :a => [7.0;;]]
    out = [fill(NaN, 1, 1), fill(NaN, 2, 2)]
    @test batched_matmul!([[2.0;;]], [[3.0;;]], out; pairs=[1 1 1]) == [[6.0;;], zeros(2, 2)]
    @test_throws "product 1 skips" batched_matmul([[2.0;;]], [[3.0;;]]; pairs=[1 1 2])
    @test_throws "overlaps an input" batched_matmul!(out[2:2], [ones(2, 2)], out[2:2])
    blocks = gaussians([(2, 3), (1, 4)])
    @test pack(blocks) == pack(blocks; order=:C) == blocks
end

@testset "plans" begin
    planned = plan(batched_matmul, ([(3, 2)], [(3, 4), (3, 4)]), Float64; transa=:T,
        pairs=[1 1 1; 1 2 1])
    @test (planned.shapes, planned.flops) == ([(2, 4)], 96)
    @test_throws "product 1" plan(batched_matmul, ([(3, 2)], [(3, 4)]), Float64)
    @test plan(batched_copy, Moves([2 3], [0], [1 2], [1], [3 1]), Float32).shapes == (7,)
end

@testset "a contraction equals the dense one, and its pullback is its adjoint" begin
    sizes = Dict(:x => 2, :y => 3)
    tensor(keys...) = [key => randn(rng, ComplexF64, map(q -> sizes[q], key)) for key in keys]
    A = tensor((:x, :y, :x), (:y, :y, :x), (:x, :x, :y), (:y, :y, :y))
    B = tensor((:x, :y, :x), (:y, :x, :x), (:x, :x, :y))
    C, pullback = batched_tensordot_pullback(A, B, ([3, 1], [1, 3]))
    expected(X, Y) = [sum(X[a, i, b] * Y[b, j, a] for a in axes(X, 1), b in axes(X, 3))
                      for i in axes(X, 2), j in axes(Y, 2)]
    @test collect(keys(C)) == [(:y, :y), (:y, :x), (:x, :x)]
    @test C[:y, :x] ≈ expected(A[2][2], B[3][2])
    gA, gB = pullback(C)
    overlap(G, X) = sum(dot(G[key], block) for (key, block) in X)
    @test overlap(gA, A) ≈ overlap(gB, B) ≈ overlap(C, C)
end

@testset "products' pullback, $transa $transb" for transa in (:N, :T, :C), transb in (:N, :T, :C)
    A = Packed(randn(rng, ComplexF64, 12), [(3, 3), (3, 3)]; offsets=[0, 2])
    B, D = pack(gaussians([(3, 3), (3, 3), (3, 3)])), randn(rng, ComplexF64, 27)
    keywords = (; transa, transb, pairs=[1 1 1; 2 1 2; 2 2 1], scale=[1, 2im, 3 - im])
    C, pullback = batched_matmul_pullback(A, B; keywords...)
    gA, gB = pullback(C)
    slope(A, B) = real(dot(C.data, batched_matmul(A, B; keywords...).data))
    @test real(dot(gA.data, D[1:12])) ≈ slope(with_data(A, D[1:12]), B)
    @test real(dot(gB.data, D)) ≈ slope(A, with_data(B, D))
end

@testset "the pullbacks of copies and of packed factorizations" begin
    moves, (x, d) = Moves([2 2], [0], [1 1], [0], [1 2]; scale=2 + im), gaussians([(3,), (3,)])
    for conj in (false, true)
        y, pullback = batched_copy_pullback(x, moves; conj)
        @test real(dot(pullback(y), d)) ≈ real(dot(y, batched_copy(d, moves; conj)))
    end
    A = Packed(randn(rng, 7), [(2, 2), (2, 3)]; offsets=[0, 1])
    (; S), pullback = batched_svd_compact_pullback(A)
    @test pullback((; S=2S.data)).data ≈ 2A.data .* [1, 2, 2, 2, 1, 1, 1]
end
