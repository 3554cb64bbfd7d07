# MatrixAlgebraKit's batched functions reach us. That is also checked on the arrays of CUDA.jl and
# AMDGPU.jl, where `julia --load` has loaded them.

using BatchedLinalg, LinearAlgebra, Random, Test
import MatrixAlgebraKit as MAK

const Extension = Base.get_extension(BatchedLinalg, :BatchedLinalgMatrixAlgebraKitExt)
const FUNCTIONS = (:svd_compact, :svd_full, :svd_vals, :eigh_full, :eigh_vals)

isdefined(MAK, :batched_svd_vals!) || include("imitated_batches.jl")

"MatrixAlgebraKit's result for each block, with a vector of blocks for each factor."
function one_by_one(f::Symbol, blocks)
    results = map(getfield(MAK, f), blocks)
    return first(results) isa Tuple ? Tuple(map(collect, zip(results...))) : results
end

on_host(X::Diagonal) = Diagonal(Array(X.diag))
on_host(X::AbstractArray{<:Number}) = Array(X)
on_host(parts) = map(on_host, parts)

"The complement in a full SVD is not unique, so its product is compared."
agrees(f, found, blocks) = f === :svd_full ? .*(on_host(found)...) ≈ blocks :
    all(isapprox.(on_host(found), one_by_one(f, blocks); atol=1e-11))

function ragged(f::Symbol)
    blocks = [randn(ComplexF64, sides) for sides in ((3, 2), (4, 5), (1, 1), (40, 35), (3, 2))]
    startswith(string(f), "eigh") || return blocks
    return [Matrix(Hermitian(randn(ComplexF64, size(A, 1), size(A, 1)))) for A in blocks]
end

batched(f::Symbol) = getfield(MAK, Symbol(:batched_, f))

const UPLOADS = [identity; [getfield(package, name) for package in Base.loaded_modules_array()
    for (owner, name) in (:CUDA => :CuArray, :AMDGPU => :ROCArray) if nameof(package) == owner]]

Random.seed!(1)

@testset "$f, $upload" for f in FUNCTIONS, upload in UPLOADS
    blocks = ragged(f)
    given = map(upload, blocks)
    for alg in (BatchedAlgorithm(), MAK.Jacobi(driver=BatchedDriver(), tol=1e-3))
        @test agrees(f, batched(f)(given, alg), blocks)
    end
    @test on_host(given) == blocks
end

@testset "stacks, and outputs that are stacks, $upload" for upload in UPLOADS
    layers = randn(3, 2, 4)
    values = stack(svdvals, eachslice(layers; dims=3))
    for alg in (BatchedAlgorithm(), MAK.QRIteration(driver=BatchedDriver())),
        A in (upload(layers), [upload(layers[:, :, i]) for i in 1:4])

        @test Array(MAK.batched_svd_vals!(A, upload(zeros(2, 4)), alg)) ≈ values
        out = map(upload, (zeros(3, 3, 4), ones(3, 2, 4), zeros(2, 2, 4)))
        U, S, Vᴴ = on_host(MAK.batched_svd_full!(A, out, alg))
        @test U[:, :, 4] * S[:, :, 4] * Vᴴ[:, :, 4] ≈ layers[:, :, 4]
    end
end

@testset "empty and faulty batches" begin
    alg = BatchedAlgorithm()
    @test isempty(MAK.batched_svd_vals(Matrix{Float64}[], alg))
    @test MAK.batched_svd_vals([zeros(0, 3), [2.0;;]], alg) == [[], [2]]
    @test_throws "block 2" MAK.batched_svd_vals([ones(2, 2), [NaN;;]]; driver=BatchedDriver())
    @test_throws NotHermitianError MAK.batched_eigh_vals([[1.0 2; 0 1]], alg)
    @test_throws Exception MAK.batched_svd_vals!([ones(2, 2)], Vector{Float64}[], alg)
end

"As PEPSKit finds the spectra of an environment: views of buffers, and the default algorithm."
function pooled_spectra(buffer)
    blocks = [reshape(view(buffer, 1:6), 2, 3), reshape(view(buffer, 7:10), 2, 2)]
    alg, values = MAK.default_algorithm(MAK.batched_svd_vals!, typeof(blocks)), similar(buffer, 4)
    MAK.batched_svd_vals!(blocks, [view(values, 1:2), view(values, 3:4)], alg)
    return alg, Array(values)
end

@test MAK.default_algorithm(MAK.batched_svd_vals!, Vector{Matrix{Float64}}) != BatchedAlgorithm()

@batched_by_default

@testset "by default" begin
    buffer = randn(10)
    expected = [svdvals(reshape(buffer[1:6], 2, 3)); svdvals(reshape(buffer[7:10], 2, 2))]
    for upload in UPLOADS
        alg, values = pooled_spectra(upload(buffer))
        @test alg == BatchedAlgorithm() && values ≈ expected
    end
    for f in FUNCTIONS
        blocks = ragged(f)
        @test agrees(f, batched(f)(blocks), blocks)
    end
    default(; keywords...) = MAK.default_algorithm(MAK.batched_svd_full!, [ones(2, 2)]; keywords...)
    @test default(fixgauge=false) == BatchedAlgorithm(fixgauge=false)
    @test default(driver=MAK.LAPACK()) isa MAK.SafeDivideAndConquer
    @test MAK.default_algorithm(MAK.svd_vals!, Matrix{Float64}) isa MAK.SafeDivideAndConquer
end
