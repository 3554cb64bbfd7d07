# The interface on the host: Julia's own array types, the keywords, and the threads.

using BatchedLinalg, LinearAlgebra, Random, SparseArrays, Test
using BatchedLinalg: SVD_COMPACT
using BatchedLinalg.CpuRuntime: with_blas
using Main.Families, Main.Suite

Base.Experimental.@optlevel 0

test_interface(HOST_BACKEND)

const rng = Xoshiro(2)

@testset "array types" begin
    Z, X = randn(rng, ComplexF64, 6, 8), randn(rng, 6, 8)
    for A in Any[view(Z, 5:-2:1, 2:7), Z', transpose(Z), X', PermutedDimsArray(X, (2, 1)),
        reshape(view(X, :), 8, 6), reinterpret(Float64, Z), view(X, [1, 3], :), X[:, 1]',
        Hermitian(Z[:, 1:6]), Diagonal(X[:, 1])]
        test_contract(SVD_COMPACT, [Matrix(A)], batched_svd_compact(Any[A]))
    end
    layers = view(randn(rng, 4, 5, 6), 1:3, :, 6:-2:1)
    @test batched_svd_vals(layers) ≈ stack(svdvals, eachslice(layers; dims=3))
end

@testset "element types" begin
    type_of(blocks...) = eltype(batched_svd_compact(Any[blocks...]).U[1])
    @test type_of([1 2; 3 4]) == type_of(trues(2, 2)) == Float64
    @test type_of([1 2im]) == type_of(ones(ComplexF32, 1, 1), ones(1, 1)) == ComplexF64
    @test type_of(ones(Float32, 1, 1), ones(ComplexF32, 1, 1)) == ComplexF32
    @test batched_svd_vals([[3 4; 4 3]]) ≈ [[7, 1]]
    @test eltype(batched_svd_vals(Matrix{ComplexF32}[])) == Vector{Float32}
    @test batched_svd_trunc([ones(Float32, 2, 2)]).error isa Float32
    @test_throws "block 2 has element type Float16" type_of(ones(1, 1), ones(Float16, 1, 1))
    @test_throws "block 1 is sparse" type_of(spzeros(2, 2))
    @test_throws "block 1 is a Vector" type_of(ones(2))
end

@testset "outputs in one flat buffer" begin
    blocks, buffer = [randn(rng, 3, 2)], fill(NaN, 24)
    grid = reshape(buffer, 4, 6)
    out = (U=[view(grid, 3:-1:1, 1:2:3)], S=[view(grid, 4, 1:2)], Vh=[view(grid, 1:2, 2:2:4)'])
    test_contract(SVD_COMPACT, blocks, batched_svd_compact!(blocks, out))
    @test count(!isnan, buffer) == 12
    @test_throws "tuple (U, S, Vh)" batched_svd_compact!(blocks, (out.U, out.S))
    @test_throws "2 entries for 1 blocks" batched_svd_vals!(blocks, [zeros(2), zeros(2)])
    # The adjoint is copied before it is read, but still must not be overwritten.
    Z = randn(rng, ComplexF64, 2, 2)
    @test_throws "overlaps an input" batched_qr_compact!([Z'], ([Z], [similar(Z)]))
end

@testset "keywords" begin
    blocks = [[1.0 2; 3 4]]
    for name in (:maxrank, :atol, :rtol, :maxerror, :maxrelerror, :minrank, :block_maxrank,
            :multiplet_tol, :weights, :multiplet, :absorb, :normalize, :threads, :fix_gauge,
            :driver, :broadening, :on_error), bad in (-1, NaN)
        @test_throws "ArgumentError: $name" batched_svd_trunc(blocks; name => bad)
    end
    @test_throws "groups has 2 entries" batched_svd_trunc(blocks; groups=[1, 2])
    @test_throws "group :a" batched_svd_trunc(blocks; groups=[:a], maxrank=Dict(:b => 1))
    @test_throws "chi is not a keyword" batched_svd_trunc(blocks; chi=2)
    @test_throws "absorb" batched_eigh_trunc([ones(1, 1)]; absorb=:left)
    @test_throws "fix_gauge is not" batched_svd_vals_pullback(blocks; fix_gauge=false)
    @test_throws "divisor is not" batched_svd_trunc_pullback(blocks; divisor=2)
    @test_throws "broadening is not" truncation_ranks([[1.0]]; broadening=1)
    @test_throws "driver is not" truncation_ranks([[1.0]]; driver=:host)
    @test_throws "must be real" truncation_ranks([[1.0im]])
    @test_throws "one batch axis" batched_svd_trunc(ones(2, 2, 2, 2))
    @test_throws "occurs twice" batched_svd_vals([1 => blocks[1], 1 => blocks[1]])
    @test batched_svd_vals(blocks; broadening=1e-12) == batched_svd_vals(blocks)
    (; U, S, Vh) = batched_svd_compact(blocks; fix_gauge=false)
    @test U[1] * Diagonal(S[1]) * Vh[1] ≈ blocks[1]
end

@testset "plan" begin
    planned = plan(batched_svd_full, (3, 4, 100), Float32)
    @test planned.shapes == (U=(3, 3, 100), S=(3, 100), Vh=(4, 4, 100))
    @test planned.workspace_bytes > 0 && planned.flops > 0
    @test occursin("lanes", repr(planned))
    @test plan(batched_eigh_vals, Dict(:a => (2, 2)), Float64).shapes == Dict(:a => (2,))
    @test_throws "block 2" plan(batched_svd_vals, [(1, 1), (1, -1)], Float64)
    @test_throws "batched_" plan(svd, [(1, 1)], Float64)
end

@testset "threads change no bit, and leave BLAS's count" begin
    blocks = [randn(rng, side, side + 1) for side in [rand(rng, 1:40, 200); 90; 150]]
    blas_threads = BLAS.get_num_threads()
    for f in (batched_svd_compact, batched_svd_trunc, batched_qr_compact)
        alone = f(blocks; threads=1)
        calls = [Threads.@spawn f(blocks; threads) for threads in (2, 3, 8)]
        @test all(call -> fetch(call) == alone, calls)
    end
    @test BLAS.get_num_threads() == blas_threads
end

@testset "any number of threads" begin
    A = randn(rng, 730, 730)
    for threads in (typemax(Int), big(10)^30, 1)
        @test sum(abs2, batched_svd_vals(A; threads)) ≈ sum(abs2, A)
    end
end

@testset "every way out releases BLAS" begin
    before = BLAS.get_num_threads()
    BLAS.set_num_threads(2)
    @test with_blas(BLAS.get_num_threads) == 1
    @test_throws "inside" with_blas(() -> error("inside"))
    @test BLAS.get_num_threads() == 2
    BLAS.set_num_threads(before)
    @test batched_svd_vals(ones(2, 2); driver=:gesvd) ≈ [2, 0]
end

@testset "named outputs go by name" begin
    A, U, S, Vh = randn(rng, 3, 3), zeros(3, 3), zeros(3), zeros(3, 3)
    for out in ((; Vh, S, U), (; Vt=Vh, S, U), (u=U, s=S, vh=Vh))
        foreach(X -> fill!(X, NaN), out)
        @test batched_svd_compact!(A, out).U === U
        @test U * Diagonal(S) * Vh ≈ A
    end
end
