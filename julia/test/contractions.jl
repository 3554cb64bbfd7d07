# Block tensors on the host: contractions and factorizations by axes. block_tensors.jl has more.

using BatchedLinalg, LinearAlgebra, Random, Test

Base.Experimental.@optlevel 0

include("Networks.jl")
using .Networks

const rng = Xoshiro(5)

@testset "random networks" begin
    Networks.test_networks(1, 25, (Float64, ComplexF64); most_axes=2) do holds, subscripts
        @test (subscripts, holds) == (subscripts, true)
    end
end

@testset "a plan counts in the cache" begin
    cache, A = BatchedLinalg.PLAN_CACHE, random_tensor(rng, 2)
    batched_einsum("xy,yz->xz", A, A)
    entries, bytes = length(cache.entries), cache.bytes
    batched_einsum("xy,yz->xz", 2A, A; threads=2)
    @test cache.bytes == bytes
    batched_einsum("xy,yz->xz", im * A, A)
    @test length(cache.entries) == entries && cache.bytes > bytes
    @test cache.bytes == sum(entry -> entry.bytes, values(cache.entries))
end

@testset "bad contractions" begin
    A = random_tensor(rng, 2; share=1)
    for (subscripts, message) in ("ab,bc" => "no output", "ab->ab" => "name 1 operands",
        "ab,b.->a" => "axis 2 of operand 2", "ab,bc->aa" => "repeats the index 'a'",
        "ab,bc->a" => "the index 'c' stands on axis 2 of operand 2;",
        "ab,bcd->acd" => "operand 2 has 2 axes")
        @test_throws message batched_einsum(subscripts, A, A)
    end
    @test_throws "label 0 has size 1 on axis 2 of operand 1, but size 2 on axis 1 of operand 2" (
        batched_einsum("ab,b->a", A, [(0,) => ones(2)]))
    @test_throws "step 1 of optimize" batched_einsum("ab,bc->ac", A, A; optimize=[(0, 1)])
    C = batched_einsum("ab->ba", A)
    @test_throws "overlaps an input" batched_einsum!("ab->ba", C, C)
    @test_throws "out lacks the block" batched_einsum!("ab->ba", A, BlockTensor([first(A)]))
    @test_throws "strided ComplexF64" batched_einsum!("ab->ba", im * A, copy(A))
    @test_throws "constants must be positions" Contraction("ab->ba", A; constants=[0])
end

@testset "a Contraction" begin
    M = random_tensor(rng, 2; share=1)
    x = BlockTensor([(1,) => randn(rng, 2), (0,) => randn(rng, 1)])
    M.data[1:2:end] .= 0
    matrix, H = as_array(M), Contraction("ab,b->a", M, x; constants=1)
    M.data .= NaN
    expected = matrix * as_array(x)
    @test H.flops > 0 && H.workspace_bytes > 0
    @test as_array(H(x)) ≈ as_array(H(reverse(collect(x)))) ≈ expected
    @test as_array(H(im * x)) ≈ im * expected
    @test as_array(batched_einsum!(H, x, BlockTensor(ones(6), [LEG]))) ≈ expected
    tasks = [Threads.@spawn H(x; threads) for threads in 1:4]
    @test all(task -> fetch(task).data == H(x).data, tasks)
    @test_throws "operand 2 lacks the block (0,)" H([(1,) => ones(2)])
    @test_throws "operand 2 has the block (2,)" H(H(x))
    @test_throws "takes 1 operands" H(x, x)
    shared = BlockTensor([1.0, 2], [(0,), (1,)], [(1,), (2,)]; offsets=[0, 0])
    @test as_array(Contraction("a->a", shared)(x)) == as_array(x)
end

@testset "an operator reaches every block" begin
    hopping = [(0, 1) => randn(rng, 1, 2), (2, 0) => randn(rng, 3, 1), (7, 7) => ones(1, 1)]
    x = [(1,) => randn(rng, 2)]
    A = ContractionOperator(Contraction("ab,b->a", hopping, x; constants=[1]))
    v, legs = flatten(A, x), [[LEG; 7 => 1]]
    @test size(A) == (6, 6) && eltype(A) == Float64
    @test dense(unflatten(A, A(A * v)), legs) ≈ dense(hopping, [legs; legs])^2 * dense(x, legs)
    @test mul!(view(fill(NaN, 6, 2), :, 2), A, v) == A * v && @inferred(A * (im * v)) ≈ im * (A * v)
    @test_throws "cannot reach" flatten(A, [(7,) => [1.0]])
    @test_throws DimensionMismatch A * ones(5)
    @test_throws "one free operand" ContractionOperator(Contraction("ab,b->a", hopping, x))
end

@testset "factorizations by axes" begin
    T = conserving(rng, ComplexF64)
    X, axes = as_array(T), ([3, 1], [2])
    values = svdvals(reshape(permutedims(X, (3, 1, 2)), 36, 6))
    U, S, Vh = batched_svd_compact(T; axes)
    @test as_array(batched_einsum("cax,x,xb->abc", U, S, Vh)) ≈ X
    @test sort(S.data; rev=true) ≈ values && batched_svd_vals(T; axes).data ≈ S.data
    @test collect(keys(S)) == [(1,), (2,), (3,)]
    for f in (batched_qr_compact, batched_lq_compact)
        @test as_array(batched_einsum("cax,xb->abc", f(T; axes)...)) ≈ X
    end
    U, S, Vh, error = batched_svd_trunc(T; axes, maxrank=1, absorb=:right)
    @test length(S) == 1 && error ≈ norm(values[2:end])
    @test norm(batched_einsum("cax,xb->abc", U, Vh) - T) ≈ error
    @test length(batched_svd_trunc(T; axes, maxrank=1, padded=true).S) == 3
    square = batched_einsum("abc,dec->abde", T, conj(T))
    D, V = batched_eigh_full(square; axes=([1, 2], [3, 4]))
    @test norm(batched_einsum("abx,x,dex->abde", V, D, conj(V)) - square) < 1e-10
    @test batched_eigh_vals(square; axes=([1, 2], [3, 4])).data ≈ D.data
    @test batched_eigh_trunc(square; axes=((1, 2), (3, 4)), maxrank=1).D.data ≈ [maximum(D.data)]
    @test all(isempty, batched_svd_compact(BlockTensor(Dict())))
end

@testset "a gradient by axes" begin
    @test isapprox(Networks.slopes_by_axes(rng, batched_qr_compact_pullback, (;))...; rtol=1e-6)
end
