# What contractions.jl has no time for, since each type of tensor takes its own compilation.

using BatchedLinalg, LinearAlgebra, Random, Serialization, Test
using Main.Suite

Base.Experimental.@optlevel 0

include("Networks.jl")
using .Networks

const rng = Xoshiro(5)

Suite.test_tensors(HOST_BACKEND)

function restored(value)
    buffer = IOBuffer()
    serialize(buffer, value)
    return deserialize(seekstart(buffer))
end

@testset "a tensor is a read-only dictionary of views" begin
    data = collect(1.0:9)
    T = BlockTensor(data, [5 0; 3 0], [2 2; 1 2]; offsets=[4, 1])
    @test T.data === data && collect(T) == [(5, 0) => [5 7; 6 8], (3, 0) => [2 3]]
    @test map(collect, block_legs(T)) == ([3 => 1, 5 => 2], [0 => 2])
    @test to_dense(T) == [2 3; 5 7; 6 8] && norm(T) ≈ norm(to_dense(T))
    @test to_dense(T, ([5 => 2, 4 => 1, 3 => 1], Dict(0 => 2))) == [5 7; 6 8; 0 0; 2 3]
    @test haskey(T, (3, 0)) && get(T, (0, 3), nothing) === nothing
    @test copy(T).data == [5, 6, 7, 8, 2, 3] && restored(T) == T
    T[3, 0][1] = 0
    @test data[2] == 0 && with_data(T, 2data)[5, 0] == 2T[5, 0]
    @test_throws KeyError T[4, 0]
    @test_throws MethodError T[(3, 0)] = [1.0 1]
    unordered = BlockTensor([(:b,) => [1.0], (1,) => [2.0]])
    @test collect(keys(only(block_legs(unordered)))) == [:b, 1]
    from_dense = BlockTensor([0 0 1; 2 0 0], ([:y => 1, :x => 1], [1 => 2, 0 => 1]))
    @test Dict(from_dense) == Dict((:x, 1) => [2 0], (:y, 0) => [1;;])
    @test to_dense(from_dense) == [0 0 1; 2 0 0]
end

@testset "arithmetic" begin
    A, B = random_tensor(rng, 2), random_tensor(rng, 2; T=ComplexF64)
    @test as_array(2A - conj(B) / 4 + -A * im) ≈ (2 - im) * as_array(A) - conj(as_array(B)) / 4
    @test issetequal(keys(A + B), union(keys(A), keys(B)))
    @test A + BlockTensor(Dict()) == A == BlockTensor(Dict()) + A
    @test norm(1e300A) ≈ 1e300norm(A.data) && norm(1e-300A) ≈ 1e-300norm(A.data)
end

@testset "bad tensors" begin
    T = random_tensor(rng, 2; share=1)
    @test_throws "label 0 has the sizes 1 and 2 on axis 1" BlockTensor(
        [(0, 0) => ones(1, 1), (0, 1) => ones(2, 1)])
    @test_throws "several blocks have the labels (1,)" BlockTensor(ones(2), [1; 1;;], [1; 1;;])
    @test_throws "the blocks need 36" with_data(T, ones(3))
    @test_throws "add up to (6, 6)" BlockTensor(ones(2, 2), (LEG, LEG))
    @test_throws "lacks the label 2 on axis 2" to_dense(T, (LEG, LEG[1:2]))
    @test_throws "has 1 axes and the left tensor 2" T + random_tensor(rng, 1)
    for f in (batched_svd_full, batched_eig_vals, truncation_ranks, pack, batched_qr_full_pullback,
        X -> batched_matmul(X, X), X -> batched_solve(Dict(X), X),
        X -> batched_matmul!(Dict(X), Dict(X), X))
        @test_throws "a BlockTensor has no meaning here" f(T)
    end
end

@testset "results, paths and plans" begin
    A, B = random_tensor(rng, 2), random_tensor(rng, 2)
    C = batched_einsum("ab,bc,cd->da", A, Dict(B), A)
    @test as_array(C) ≈ (as_array(A) * as_array(B) * as_array(A))'
    @test batched_einsum("ab,bc,cd->da", A, B, A; optimize=[(1, 3), (1, 2)]).data ≈ C.data
    @test batched_einsum("a,a->", [(1,) => [1.0]], [(2,) => [1.0]]) == fill(0.0)
    @test isempty(batched_einsum("ab,bc->ac", A, Dict()))
    @test eltype(batched_einsum("a,a->", [(1,) => Float32[1]], [(1,) => [im]])) == ComplexF64
    for label in (1, 1.0)
        @test only(keys(batched_einsum("a->a", [(label,) => [1.0]]))) === (label,)
    end
    out = with_data(C, fill(NaN, 2length(C.data)))
    @test batched_einsum!("ab,bc,cd->da", A, Dict(B), A, out) === out && out == C
    spread = with_data(A, view(repeat(reverse(A.data); inner=2), 2length(A.data):-2:1))
    @test batched_einsum("ab,bc,cd->da", spread, B, spread).data ≈ C.data
    shapes = (Dict((0, 1) => (2, 3)), Dict((1, 5) => (3, 4)))
    for planned in (plan(batched_einsum, shapes, Float64; subscripts="ab,bc->ac"),
        plan(batched_tensordot, shapes, Float64; axes=1))
        @test planned.shapes == Dict((0, 5) => (2, 4)) && planned.flops == 48
    end
end

@testset "tensordot" begin
    A, B = random_tensor(rng, 2), random_tensor(rng, 2)
    C, pullback = batched_tensordot_pullback(A, Dict(B), ([1], [2]))
    @test C isa BlockTensor && as_array(C) ≈ as_array(A)' * as_array(B)'
    gA, gB = pullback(C)
    @test dot(gA.data, A.data) ≈ sum(dot(gB[key], X) for (key, X) in B) ≈ norm(C)^2
    @test batched_tensordot(A, A, 2)[()][] ≈ norm(A)^2
    uneven = Dict((0, 0) => ones(1, 2), (0, 1) => ones(3, 1))
    @test batched_tensordot(uneven, Dict((0, :x) => ones(2, 1), (1, :y) => ones(1, 1)), 1) ==
        Dict((0, :x) => [2;;], (0, :y) => ones(3, 1))
    @test_throws "do not fit" batched_tensordot(uneven, Dict((0,) => ones(2), (1,) => ones(1)), 1)
    @test isempty(batched_tensordot(uneven, Dict((5, 5) => ones(1, 1)), 2))
end

@testset "keywords by rows, and bad factorizations" begin
    T = BlockTensor([(:b, 0) => [3.0;;], (:a, 1) => [2.0;;], (:c, 0) => [4.0;;]])
    kept(; rule...) = collect(batched_svd_trunc(T; rule...).S)
    @test kept(block_maxrank=Dict((:c,) => 0, (:a,) => 1)) == [(2,) => [2]]
    @test kept(groups=Dict((:b,) => :x, (:a,) => :y), block_maxrank=Dict(:x => 0, :y => 1)) ==
        [(2,) => [2]]
    @test batched_svd_trunc(T; maxrank=0, weights=Dict((:b,) => 1, (:a,) => 6)).error ≈ 7
    @test_throws "in one sector" kept(weights=Dict((:a,) => 1, (:b,) => 1, (:c,) => 2))
    @test_throws "no entry for the row (:a,)" kept(weights=Dict((:b,) => 1))
    @test_throws "sector 2, which has the row (:a,)," batched_svd_vals(with_data(T, [1, NaN, 1]))
    @test_throws "axes must share out" batched_qr_compact(T; axes=([1], [1]))
    @test_throws "a square matrix" batched_eigh_vals(T; axes=([1, 2], []))
    @test_throws "out does not go" batched_svd_vals!(T, T)
    @test_throws "axes goes with a BlockTensor" batched_svd_vals(Dict(T); axes=(1, 2))
end

@testset "a Contraction plans again after serialization" begin
    A = random_tensor(rng, 2)
    H = Contraction("ab,bc->ac", A, A; constants=[1])
    @test restored(H)(A) == H(A)
end

@testset "the gradient of $f by axes" for (f, rule) in (batched_svd_vals_pullback => (;),
    batched_svd_trunc_pullback => (maxrank=3, absorb=:left), batched_lq_compact_pullback => (;))

    @test isapprox(Networks.slopes_by_axes(rng, f, rule)...; rtol=1e-6)
end

@testset "many random networks" begin
    Networks.test_networks(2, 400, TYPES; most_axes=4) do holds, subscripts
        @test (subscripts, holds) == (subscripts, true)
    end
end
