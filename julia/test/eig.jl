# The general eigenproblem, against residuals, LAPACK and known answers.

using BatchedLinalg, LinearAlgebra, Random, Test
using Main.Suite
using Main.Suite: KINDS, Wide, has_gauge, matrix_of_kind

include("HostileMatrices.jl")
include("EigChecks.jl")
using .EigChecks: EIG_FULL, EIG_VALS, ROUTES, THRESHOLD, EigTuning, pair_error, run_tuned,
    value_error

const rng = Xoshiro(4)

jordan(T, n, value) = diagm(0 => fill(T(value), n), 1 => ones(T, n - 1))
turned(A::Matrix{T}) where {T} = (Q = Matrix(qr(randn(rng, T, size(A))).Q); Q * A * Q')

"How far a value of either list lies from all of the other."
mismatch(a, b) = (gaps = abs.(a .- transpose(b)); max(maximum(minimum(gaps; dims=1)),
    maximum(minimum(gaps; dims=2))))

@testset "$T on $route" for T in TYPES, (route, tuning) in ROUTES
    ε = eps(real(T))
    full(blocks) = run_tuned(EIG_FULL, tuning, blocks)
    vals(blocks) = run_tuned(EIG_VALS, tuning, blocks)

    @testset "every kind of matrix" begin
        cases = [(kind, n) for kind in KINDS for n in (0, 1, 2, 3, 5, 8, 17, 33)]
        blocks = Matrix{T}[matrix_of_kind(kind, rng, T, n, n, false) for (kind, n) in cases]
        (; D, V) = full(blocks)
        @test cases[.!(map(pair_error, blocks, D, V) .<= THRESHOLD)] == []
        @test cases[.!(map(value_error, blocks, vals(blocks)) .<= THRESHOLD)] == []
        @test all(X -> has_gauge(Wide(X), Float64(ε)), V)
    end

    @testset "against LAPACK" begin
        blocks = [randn(rng, T, n, n) for n in (2, 3, 4, 9, 16, 31, 64)]
        (; D, V) = full(blocks)
        @test maximum(map((A, d) -> mismatch(d, eigvals(A)) / norm(A), blocks, D)) < 1000ε
        # A real block's pairs are exact conjugates, and its real values have real vectors.
        T <: Real && for (d, X) in zip(D, V)
            partners = [findfirst(==(conj(x)), d) for x in d]
            @test X[:, partners] == conj(X)
        end
    end

    @testset "defective and nearly singular blocks" begin
        for n in (2, 3, 6), value in (0, 2)
            # Rounding moves a value of a Jordan block by ε^(1/n), unless the block is triangular.
            J = jordan(T, n, value)
            nearly_singular = turned(diagm(T[ε; 1:n-1]) + triu(randn(rng, T, n, n), 1) / 4)
            blocks = [J, Matrix(J'), turned(J), nearly_singular]
            (; D, V) = full(blocks)
            @test all(map(pair_error, blocks, D, V) .<= THRESHOLD)
            @test D[1] == D[2] == eigvals(J) == fill(value, n)
            @test mismatch(D[3], eigvals(blocks[3])) < 2 * (50ε)^(1 / n)
            @test mismatch(D[4], eigvals(blocks[4])) < 200ε
            @test rank(V[1]; rtol=sqrt(ε)) == 1
        end
    end

    @testset "a badly scaled block is balanced" begin
        A, scales = randn(rng, T, 5, 5), real(T)(2) .^ (0:12:48)
        skewed = scales .* A ./ transpose(scales)
        @test mismatch(vals(skewed), eigvals(A)) < 1000ε
        @test pair_error(skewed, full(skewed)...) <= THRESHOLD
    end

    @testset "hostile matrices" for operation in (EIG_FULL, EIG_VALS)
        @test EigChecks.try_batch(Xoshiro(1), operation, T, 400, tuning)[2] == []
    end
end

@testset "order and known answers" begin
    (; D, V) = batched_eig_full([0 -1; 1 0])
    @test D == [im, -im] && V ≈ [1 1; -im im] / √2
    @test batched_eig_vals(diagm([-2, -2im, 1, 2, 2im, 0])) == [2, 2im, -2im, -2, 1, 0]
    @test isequal(batched_eig_vals([0 1; 1 0]), [1.0 + 0im, -1.0 + 0im])
    @test batched_eig_vals([3e-20 1e-10; 1e-10 1])[2] ≈ 2e-20
    # Every shift of the usual kind leaves a cyclic permutation as it is.
    cycle = circshift(Matrix(1.0I, 7, 7), (0, 1))
    @test mismatch(batched_eig_vals(cycle), cispi.(2 * (1:7) / 7)) < 1e-14
end

@testset "balancing may not ruin the vectors" begin
    # Watkins's example, on which geev leaves a residual of the size of the block.
    A = [1 1 0 0; 0 2 1 0; 0 0 3 1; 1e-32 0 0 4]
    @test pair_error(A, batched_eig_full(A)...) <= THRESHOLD
end

@testset "underflow may not stall LAPACK" begin
    # geev does not converge on this, balanced or not.
    A = diagm(-1 => ComplexF64[1, 1e-154, 1, 1, 1, 1], 1 => [1, 1, 1, 1, 0, 1e-154])
    A[5, 5] = A[7, 7] = 4.999999999999999e-32
    @test pair_error(A, run_tuned(EIG_FULL, EigTuning(schur_side=0), A)...) <= THRESHOLD
end

@testset "bits depend on neither strides, neighbours nor threads" begin
    A, large = randn(rng, 11, 11), [randn(rng, 40, 40) for _ in 1:4]
    alone, room = batched_eig_full(A), zeros(22, 11)
    strided = view(room, 22:-2:1, :) .= A
    (; D, V) = batched_eig_full([A, transpose(permutedims(A)), strided, large...]; threads=2)
    @test all(==(alone.D), D[1:3]) && all(==(alone.V), V[1:3])
    @test V[4:end] == batched_eig_full(large; threads=1).V
    @test batched_eig_vals(A) == alone.D
    free = batched_eig_full(A; fix_gauge=false).V
    @test abs.(diag(free' * alone.V)) ≈ ones(11) && !(free ≈ alone.V)
end

@testset "containers, outputs and plans" begin
    blocks = [randn(rng, Float32, n, n) for n in (3, 0, 201)]
    result = batched_eig_full(blocks)
    @test all(map(pair_error, blocks, result...) .<= THRESHOLD)
    @test collect(batched_eig_full(pack(blocks)).V) == result.V
    @test batched_eig_vals(Dict(:a => blocks[1])) == Dict(:a => result.D[1])
    @test batched_eig_full(stack(blocks[[1, 1]])).V == stack(result.V[[1, 1]])
    @test batched_eig_full(Matrix{Float32}[]).V isa Vector{Matrix{ComplexF32}}
    out = (D=zero.(result.D), V=[transpose(zero(V)) for V in result.V])
    @test batched_eig_full!(blocks, out) === out && out == result
    @test_throws "ComplexF32" batched_eig_vals!(blocks, real.(result.D))
    planned = plan(batched_eig_full, size.(blocks), Float32)
    @test planned.shapes == map(list -> size.(list), result)
    @test occursin(r"schur +3x3.*geev +201x201"s, sprint(show, planned))
end

@testset "faulty blocks" begin
    good = [2.0 1; 3 4]
    blocks = [:a => good, :b => [1 NaN; 1 1], :c => fill(floatmax(), 2, 2), :d => fill(Inf, 1, 1)]
    error = thrown(() -> batched_eig_full(blocks))
    @test error isa NonFiniteError && error.indices == [:b, :c, :d]
    @test_throws "block :c overflows" batched_eig_vals(blocks[[1, 3]])
    (; D, V) = batched_eig_full(blocks; on_error=:nan)
    @test D[:a] ≈ [5, 1] && all(key -> all(isnan, D[key]) && all(isnan, V[key]), (:b, :c, :d))
    @test_throws "block 2 is not square" batched_eig_vals([good, ones(2, 3)])
    @test_throws "uplo is not a keyword" batched_eig_full([good]; uplo=:L)
    @test_throws ":auto, :host" batched_eig_full([good]; driver=:gesvd)
end
