# The TensorKit extension against TensorKit's own algorithms.

using BatchedLinalg, LinearAlgebra, Random, TensorKit, Test
using TensorKit.MatrixAlgebraKit: eigh_trunc_no_error, svd_trunc_no_error

const alg = BatchedAlgorithm()

const CASES = [
    (Float64, Vect[U1Irrep](-1 => 2, 0 => 3, 1 => 2)),
    (ComplexF64, Vect[SU2Irrep](0 => 2, 1 // 2 => 2, 1 => 1)),
    (ComplexF64, Vect[FermionParity](0 => 3, 1 => 2)),
    (ComplexF64, Vect[FibonacciAnyon](:I => 2, :τ => 3)),
]

same(ours::Union{Tuple,Array}, theirs) = all(map(same, ours, theirs))
same(ours::Number, theirs) = isapprox(ours, theirs; atol=1e-11)
same(ours::TensorKit.SectorVector, theirs) = keys(ours) == keys(theirs) && ours.data ≈ theirs.data
same(ours, theirs) = typeof(ours) == typeof(theirs) && space(ours) == space(theirs) && ours ≈ theirs

agrees(f, t; keywords...) = same(f(t; alg, keywords...), f(t; keywords...))
is_unitary(Q) = isisometric(Q) && isisometric(Q')

Random.seed!(1)

@testset "$T, $(sectortype(V))" for (T, V) in CASES
    t = randn(T, V ⊗ V ← V ⊗ V)
    wide = randn(T, V ← V ⊗ V)
    h = t + t'

    for A in (t, wide, wide')
        @test agrees(svd_compact, A) && agrees(svd_vals, A)
        @test agrees(qr_compact, A) && agrees(lq_compact, A)
        @test agrees(svd_trunc, A; trunc=truncrank(5))
        U, S, Vᴴ = svd_full(A; alg)
        @test U * S * Vᴴ ≈ A && is_unitary(U) && is_unitary(Vᴴ)
        (Q, R), (L, P) = qr_full(A; alg), lq_full(A; alg)
        @test Q * R ≈ L * P ≈ A && is_unitary(Q) && is_unitary(P)
    end
    @test agrees(left_polar, wide') && agrees(right_polar, wide)
    @test agrees(eigh_vals, h) && agrees(eigh_full, h)
    for trunc in (nothing, truncrank(4))
        @test agrees(left_orth, t; trunc) && agrees(right_orth, t; trunc)
    end
    for trunc in (nothing, (; atol=1e-10))
        N, Nᴴ = left_null(copy(wide'); alg, trunc), right_null(wide; alg, trunc)
        @test N * N' ≈ Nᴴ' * Nᴴ ≈ id(T, V ⊗ V) - pinv(wide) * wide
    end

    for trunc in (notrunc(), truncrank(0), truncrank(12), truncrank(7; rev=false),
        trunctol(; atol=2.0), trunctol(; rtol=0.1), trunctol(; rtol=0.5, p=Inf),
        truncrank(20) & trunctol(; atol=1.0), truncerror(; atol=3.0), truncspace(V),
        truncspace(V) & trunctol(; atol=5.0), truncspace(V) & truncrank(6),
        (; minrank=9, atol=100.0))
        @test agrees(svd_trunc, t; trunc)
    end
    @test agrees(eigh_trunc, h; trunc=truncrank(9)) && agrees(eigh_trunc, h; trunc=truncspace(V))
    @test agrees(svd_trunc_no_error, t; trunc=truncrank(6))

    sector, last_block = last(collect(blocks(t)))
    last_block[1] = NaN
    @test_throws NonFiniteError svd_compact(t; alg)
    @test_throws repr(sector) svd_trunc(t; alg, trunc=truncrank(3))
    @test_throws repr((2, sector)) svd_vals([h, t]; alg)
end

const V, W = CASES[1][2], Vect[U1Irrep](0 => 1, 2 => 3)

@testset "inference" begin
    t = randn(V ⊗ V ← V ⊗ V)
    for trunc in (truncrank(3), truncspace(V), truncerror(atol=1.0))
        @test same(@inferred(svd_trunc(t; alg, trunc)), svd_trunc(t; trunc))
    end
    @test same(@inferred(eigh_trunc_no_error(t + t'; alg, trunc=truncspace(V))),
        eigh_trunc_no_error(t + t'; trunc=truncspace(V)))
    @test same(@inferred(qr_compact([t, t]; alg)), qr_compact.([t, t]))
    @test length(@inferred(svd_trunc([t, t]; alg, trunc=truncrank(3)))) == 2
end

@testset "arrays of tensors" begin
    nothing_in_it = zeros(V ⊗ V ← Vect[U1Irrep](7 => 1))
    tensors = [randn(V ⊗ V ← V) nothing_in_it; randn(W ⊗ V ← W) randn(V ⊗ W ← V)]
    for f in (svd_compact, svd_vals, qr_compact, lq_compact)
        @test same(f(tensors; alg), f.(tensors))
    end
    for trunc in (truncrank(3), trunctol(rtol=0.3), truncerror(atol=2.0))
        @test same(svd_trunc(tensors; alg, trunc), svd_trunc.(tensors; trunc))
    end
    trunc = [truncspace(W) truncrank(1); truncrank(2) trunctol(atol=3.0)]
    @test same(svd_trunc(tensors; alg, trunc),
        map((t, trunc) -> svd_trunc(t; trunc), tensors, trunc))
    @test_throws "one for each" svd_trunc(tensors; alg, trunc=[truncrank(1)])
    mixed = AbstractTensorMap[tensors[1], randn(ComplexF64, V ← V), tensors[1]']
    @test same(svd_compact(mixed; alg), svd_compact.(mixed))
    @test isempty(svd_compact(tensors[1:0]; alg))
end

@testset "diagonal, empty and borderline tensors" begin
    diagonal = DiagonalTensorMap([1.0, -2, 3, 5, 4, 6, 7], V)
    for f in (svd_compact, svd_full, svd_vals, eigh_full, eigh_vals, qr_compact, lq_full,
        left_polar, left_orth)
        @test agrees(f, diagonal)
    end
    @test agrees(svd_trunc, diagonal; trunc=truncrank(3))
    @test agrees(eigh_trunc, diagonal; trunc=truncrank(3))
    @test_throws NonFiniteError svd_compact(DiagonalTensorMap(fill(NaN, 7), V); alg)
    @test dim(space(svd_trunc(TensorMap(diagonal); alg, trunc=trunctol(; atol=5.0))[2], 1)) == 3
    @test agrees(svd_trunc, zeros(Float32, V ← Vect[U1Irrep](7 => 1)); trunc=truncrank(2))
    @test agrees(svd_trunc, randn(ℂ^3 ⊗ ℂ^2 ← ℂ^4); trunc=truncspace(ℂ^2))
    @test agrees(svd_trunc, ones(Int, ℂ^3 ← ℂ^2); trunc=truncrank(1))
end

const backend = BatchedBackend()

@testset "the back end, $T, $(sectortype(V))" for (T, V) in CASES
    t, p, cyclic = randn(T, V ⊗ V' ← V ⊗ V), ((3, 1), (4, 2)), ((3, 1, 2), (4,))
    for A in (t, t')
        @test braid(A, p, (1, 3, 2, 4); backend) ≈ braid(A, p, (1, 3, 2, 4))
        @test transpose(A, cyclic; backend) ≈ transpose(A, cyclic)
    end
    start, expected = randn!(transpose(t, cyclic)), transpose(t, cyclic)
    for α in (true, 2.5), β in (false, true, -0.5)
        @test transpose!(copy(start), t, cyclic, α, β, backend) ≈ α * expected + β * start
    end
    @test transpose!(fill!(copy(start), NaN), t, cyclic, true, false, backend) ≈ expected
    BraidingStyle(sectortype(V)) isa TensorKit.SymmetricBraiding || continue
    @tensor backend = backend ours[a b; c d] := t[a x; y c] * conj(t[b x; y d])
    @tensor theirs[a b; c d] := t[a x; y c] * conj(t[b x; y d])
    @test ours ≈ theirs
end

@testset "one table of sectors serves spaces of any size" begin
    for V in (SU2Space(0 => 1, 1 // 2 => 3, 1 => 2), SU2Space(0 => 4, 1 // 2 => 1, 1 => 1))
        t = randn(Float32, V ⊗ V' ← V ⊗ V)
        @test permute(t, ((3, 1), (4, 2)); backend) ≈ permute(t, ((3, 1), (4, 2)))
    end
end

@testset "a wrong call gets TensorKit's error, and loses no hook" begin
    t, p = randn(V ⊗ V ← V), ((2, 3), (1,))
    larger = U1Space(-1 => 3, 0 => 3, 1 => 2)
    @test_throws SpaceMismatch permute!(zeros(larger ⊗ V' ← V'), t, p, true, false, backend)
    @test_throws ArgumentError transpose(t, ((2, 1), (3,)); backend)
    anyons = randn(ComplexF64, CASES[4][2]^2 ← CASES[4][2])
    @test transpose(anyons, p; backend) ≈ transpose(anyons, p)
    extension = Base.get_extension(BatchedLinalg, :BatchedLinalgTensorKitExt)
    @test !any(extension.is_lost, extension.HOOKS) && length(extension.PERMUTATIONS.passed) >= 6
end

@testset "what the back end leaves to the default" begin
    p = ((2, 3), (1,))
    for t in (randn(ℂ^2 ⊗ ℂ^3 ← ℂ^4), randn(BigFloat, V ⊗ V ← V),
        zeros(V ⊗ V ← Vect[U1Irrep](7 => 1)))
        @test permute(t, p; backend) ≈ permute(t, p)
    end
    t, A = randn(V ⊗ V ← V), randn(2, 3, 3)
    @test permute!(complex(permute(t, p)), t, p, im, false, backend) ≈ im * permute(t, p)
    @tensor backend = backend square[a, b] := A[a, x, x] * A[b, y, y]
    @test square ≈ [tr(A[a, :, :]) * tr(A[b, :, :]) for a in 1:2, b in 1:2]
end
