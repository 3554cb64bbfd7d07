# `BatchedAlgorithm` on plain matrices: MatrixAlgebraKit's own suite, and what that leaves out.

using BatchedLinalg: BatchedLinalg, BatchedAlgorithm, NonFiniteError
using LinearAlgebra, MatrixAlgebraKit, Random, Test
const MAK = MatrixAlgebraKit

const alg = BatchedAlgorithm()

const SUITE = joinpath(pkgdir(MAK), "test", "testsuite")

"The suite's code, less what needs a GPU or another package."
function on_the_host(code)
    code isa Expr && code.head in (:macrocall, :module, :block) &&
        return Expr(code.head, map(on_the_host, code.args)...)
    foreign = r"^include|Mooncake|CUDA|Enzyme|GenericLinear|(Cu|ROC)[AMV]"
    return code isa Expr && occursin(foreign, string(code)) ? nothing : code
end

Base.include(on_the_host, @__MODULE__, joinpath(SUITE, "TestSuite.jl"))
for name in ("svd", "eigh", "qr", "lq", "polar")
    Base.include(on_the_host, TestSuite, joinpath(SUITE, "decompositions", "$name.jl"))
end

@testset "its own suite, $T" for T in (Float32, Float64, ComplexF32, ComplexF64)
    TestSuite.seed_rng!(123)
    for sides in ((54, 37), (54, 54), (54, 63), (0, 4), (4, 0))
        TestSuite.test_svd_algs(T, sides, (alg,))
        TestSuite.test_qr_algs(T, sides, (alg,))
        TestSuite.test_lq_algs(T, sides, (alg,))
        0 in sides || TestSuite.test_polar(T, sides, (alg, PolarViaSVD(alg)))
    end
    TestSuite.test_eigh_algs(T, (54, 54), (alg,))
    TestSuite.test_svd_algs(Diagonal{T,Vector{T}}, 9, (alg,))
    TestSuite.test_eigh_algs(Diagonal{T,Vector{T}}, 9, (alg,))
end

same(ours::Tuple, theirs::Tuple) = all(map(same, ours, theirs))
same(ours, theirs) = typeof(ours) == typeof(theirs) && isapprox(ours, theirs; atol=1e-11)

Random.seed!(1)

@testset "the results of the default algorithms" begin
    A, H = randn(ComplexF64, 7, 4), Matrix(Hermitian(randn(ComplexF64, 6, 6)))
    @test alg isa MAK.Algorithm && alg.fixgauge
    @test same(svd_compact(A; alg=:Batched), svd_compact(A))
    @test same(svd_compact([1 2; 3 4]; alg), svd_compact([1 2; 3 4]))
    @test same(project_isometric(A; alg), project_isometric(A))
    for trunc in (nothing, truncrank(2), trunctol(atol=2.0), truncerror(atol=2.0))
        @test same(left_orth(A; alg, trunc), left_orth(A; trunc))
        @test same(right_orth(A; alg, trunc), right_orth(A; trunc))
        @test same(eigh_trunc(H; alg, trunc), eigh_trunc(H; trunc))
    end
    for trunc in (nothing, (; atol=1e-10))
        N, Nᴴ = left_null(A; alg, trunc), right_null(Matrix(A'); alg, trunc)
        @test N * N' ≈ Nᴴ' * Nᴴ ≈ I - A * pinv(A)
    end
    @test_throws "use right_polar" left_polar(Matrix(A'); alg)
    @test_throws NonFiniteError svd_vals(Diagonal([1, NaN]); alg)
end

@testset "outputs" begin
    A = randn(ComplexF64, 5, 3)
    Q, R = qr_compact(A)
    B = copy(A)
    @test qr_compact!(B, (B, similar(R)), alg)[1] === B && B ≈ Q
    @test qr_compact!(A, (similar(Q')', similar(R, 0, 0)), alg)[1] ≈ Q
    @test qr_compact!(A, (zeros(ComplexF64, 3, 5)', similar(R)), alg)[1] ≈ Q
    @test_throws "size (5, 3)" qr_compact!(A, (similar(R), similar(R)), alg)
    allocated(A, out, alg) = @allocated svd_compact!(A, out, alg)
    out, serial = svd_compact(A), BatchedAlgorithm(threads=1)
    allocated(A, out, serial)
    @test allocated(A, out, serial) == 0
end
