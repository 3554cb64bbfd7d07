# The TensorKit extension against TensorKit's own algorithms. It needs an environment with
# TensorKit and BatchedLinalg:  julia --project=ENVIRONMENT tests/users/tensorkit.jl

using BatchedLinalg, LinearAlgebra, Random, TensorKit, Test
using TensorKit.MatrixAlgebraKit: svd_trunc_no_error

const alg = BatchedAlgorithm()

const CASES = [
    (Float64, Vect[U1Irrep](-1 => 2, 0 => 3, 1 => 2)),
    (ComplexF64, Vect[SU2Irrep](0 => 2, 1 // 2 => 2, 1 => 1)),
    (Float64, Vect[FibonacciAnyon](:I => 2, :τ => 3)),
]

same(ours::Tuple, theirs::Tuple) = all(map(same, ours, theirs))
same(ours::Number, theirs::Number) = isapprox(ours, theirs; atol=1e-12)
same(ours, theirs) = typeof(ours) == typeof(theirs) && space(ours) == space(theirs) && ours ≈ theirs

Random.seed!(1)

@testset "$T, $(sectortype(V))" for (T, V) in CASES
    t = randn(T, V ⊗ V ← V ⊗ V)
    wide = randn(T, V ← V ⊗ V)
    h = t + t'

    for A in (t, wide, wide')
        @test same(svd_compact(A; alg), svd_compact(A))
        @test same(qr_compact(A; alg), qr_compact(A))
        @test same(lq_compact(A; alg), lq_compact(A))
        @test same(svd_trunc(A; alg, trunc=truncrank(5)), svd_trunc(A; trunc=truncrank(5)))
    end
    @test parent(svd_vals(t; alg)) ≈ parent(svd_vals(t))
    @test parent(eigh_vals(h; alg)) ≈ parent(eigh_vals(h))
    @test same(eigh_full(h; alg), eigh_full(h))
    @test same(eigh_trunc(h; alg, trunc=truncrank(9)), eigh_trunc(h; trunc=truncrank(9)))

    @testset "$trunc" for trunc in (notrunc(), truncrank(0), truncrank(12), truncrank(7; rev=false),
        trunctol(; atol=2.0), trunctol(; rtol=0.1), trunctol(; rtol=0.5, p=Inf),
        truncrank(20) & trunctol(; atol=1.0), truncerror(; atol=3.0), truncspace(V),
        (; minrank=9, atol=100.0))
        @test same(svd_trunc(t; alg, trunc), svd_trunc(t; trunc))
    end
    @test same(svd_trunc_no_error(t; alg, trunc=truncrank(6)),
        svd_trunc(t; trunc=truncrank(6))[1:3])

    sector, last_block = last(collect(blocks(t)))
    last_block[1] = NaN
    @test_throws NonFiniteError svd_compact(t; alg)
    @test_throws repr(sector) svd_trunc(t; alg, trunc=truncrank(3))
end

@testset "diagonal, empty and borderline tensors" begin
    V = CASES[1][2]
    diagonal = DiagonalTensorMap([1.0, 2, 3, 4, 5, 6, 7], V)
    @test svd_compact(diagonal; alg)[2] ≈ svd_compact(diagonal)[2]
    @test dim(space(svd_trunc(TensorMap(diagonal); alg, trunc=trunctol(; atol=5.0))[2], 1)) == 3
    empty = zeros(Float32, V ← Vect[U1Irrep](7 => 1))
    @test same(svd_trunc(empty; alg, trunc=truncrank(2)), svd_trunc(empty; trunc=truncrank(2)))
end
