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

@testset "a block of out that gets no product becomes zero" for kind in (Dict, collect)
    A, B = kind([:a => [2.0;;], :b => [3.0;;]]), kind([:c => [1.0;;], :a => [5.0;;]])
    sevens(keys...) = kind([key => [7.0;;] for key in keys])
    entries(out) = [only(Dict(out)[key]) for key in (:a, :b, :d)]
    @test entries(batched_matmul!(A, B, sevens(:d, :b, :a))) == [10, 0, 0]
    @test entries(batched_matmul!(A, B, sevens(:d, :b, :a); accumulate=true)) == [17, 7, 7]
    for others in (sevens(:e), Dict()), accumulate in (false, true)
        out = kind([key => ComplexF32[7;;] for key in (:a, :b, :d)])
        @test entries(batched_matmul!(A, others, out; accumulate)) == fill(7accumulate, 3)
    end
    @test_throws "no entry for block :a" batched_matmul!(A, B, sevens(:b))
    @test_throws "overlaps an input" batched_matmul!(A, B, kind([:a => [7.0;;], :b => Dict(A)[:a]]))
    for out in ([ones(ComplexF32, 2, 2)], pack([ones(ComplexF32, 2, 2)]))
        @test iszero(only(batched_matmul!([], [], out; pairs=zeros(Int, 0, 3))))
    end
end

@testset "clearing blocks of a dictionary leaves the heap alone" begin
    allocated(A, out) = @allocated batched_matmul!(A, A, out; threads=1)
    A, out = Dict(:a => [2.0;;]), Dict(:a => [7.0;;], :b => [7.0;;])
    allocated(A, out)
    @test allocated(A, out) == 0
end

@testset "no way of multiplying touches the heap, in $T" for T in TYPES
    sides = [(1, 300, 1), (1, 300, 1), (90, 70, 1), (1, 70, 90), (96, 170, 96), (9, 100, 50),
        (90, 100, 2), (13, 20, 512)]
    A = [randn(rng, T, m, k) for (m, k, _) in sides]
    B = [randn(rng, T, k, n) for (_, k, n) in sides]
    allocated(A, B, out, transa) = @allocated batched_matmul!(A, B, out; transa, threads=1)
    for (left, transa) in ((A, :N), (map(Matrix ∘ adjoint, A), :C))
        out = zero.(A .* B)
        allocated(left, B, out, transa)
        @test allocated(left, B, out, transa) == 0
        @test all(out .≈ A .* B)
    end
end

@testset "a contraction gives the caller's own labels" begin
    for label in (1, 1.0)
        C = batched_tensordot([(label, :x) => ones(1, 1)], [(:x, :y) => ones(1, 1)], 1)
        @test only(keys(C)) === (label, :y)
    end
end

@testset "results that are fed back in hold no more with each step" begin
    held(values...) = Base.summarysize((values, BatchedLinalg.PLAN_CACHE))
    blocks = [[1.0 0; 0 1], [1.0;;]]
    for (start, step) in (pack(blocks) => Y -> batched_matmul(batched_qr_compact(Y).Q, Y),
        Dict((q, q) => X for (q, X) in enumerate(blocks)) => Y -> batched_tensordot(Y, Y, 1))
        early = foldl((Y, _) -> step(Y), 1:5; init=start)
        before = held(start, early)
        @test held(start, foldl((Y, _) -> step(Y), 1:50; init=early)) == before
    end
end

struct Weighty
    bytes::Int
end

BatchedLinalg.held_bytes(value::Weighty) = value.bytes

@testset "the cache drops what was used longest ago" begin
    cache, made = BatchedLinalg.BoundedCache(100), []
    use(key, bytes=20) = get!(() -> (push!(made, key); Weighty(bytes)), cache, key)
    foreach(use, [1, 2, 3, 4, 5, 1, 6, 1, 4, 5, 6])
    @test made == 1:6 && issetequal(keys(cache.entries), [1, 4, 5, 6]) && cache.bytes == 80
    @test use(:huge, 101) == Weighty(101) && issetequal(keys(cache.entries), [1, 4, 5, 6])
end

@testset "the pullback of products gives each key its own scale" for transa in (:N, :T)
    A, B = [:a => [2.0;;], :b => [3.0;;]], [:b => [5.0;;], :c => [1.0;;], :a => [7.0;;]]
    _, pullback = batched_matmul_pullback(A, B; scale=[1, 10], transa)
    gA, gB = pullback(Dict(:a => [1.0;;], :b => [1.0;;]))
    @test only.((gA[:a], gA[:b], gB[:a], gB[:b], gB[:c])) == (7, 50, 2, 30, 0)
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
