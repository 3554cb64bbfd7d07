# Linear systems, against residuals, LAPACK and known answers.

using BatchedLinalg, LinearAlgebra, Random, Test
using BatchedLinalg: factorize
using Main.Suite
using Main.Suite: matrix_of_kind

include("HostileMatrices.jl")
include("SolveChecks.jl")
using .SolveChecks: ROUTES, THRESHOLD, backward_error

const rng = Xoshiro(5)

@testset "$T by $route" for T in TYPES, (route, operation) in ROUTES
    R = real(T)
    solve(A, B; keywords...) = factorize(operation, A, B; keywords...)

    @testset "every shape, against LAPACK" begin
        shapes = [(n, c) for n in [0:9; 15:17; 33; 70] for c in (0, 1, 2, 5, 16, 19)]
        A, B = [randn(rng, T, n, n) for (n, _) in shapes], randn.(rng, T, shapes)
        X = solve(A, B)
        @test shapes[.!(map(backward_error, A, B, X) .<= 2)] == []
        @test all(map((a, b, x) -> isempty(x) || isapprox(x, a \ b; rtol=20cond(a) * eps(R)),
            A, B, X))
    end

    @testset "nearly singular, graded and extreme blocks" begin
        kinds = ["geometric", "clustered", "graded rows", "graded columns", "near overflow",
            "near underflow", "bidiagonal"]
        cases = [(kind, n) for kind in kinds for n in (2, 7, 30)]
        A = Matrix{T}[matrix_of_kind(kind, rng, T, n, n, false) for (kind, n) in cases]
        B = [a * randn(rng, T, size(a, 1), 2) for a in A]
        @test cases[.!(map(backward_error, A, B, solve(A, B)) .<= 2)] == []
        # A sum on the way overflows here, and there the reciprocal of a pivot would.
        for size in (floatmax(R), 4nextfloat(zero(R)))
            @test solve(size * T[1 1; -1 1], size * T[1; 1;;]) ≈ [0; 1;;]
        end
        wide = diagm(T[floatmax(R) / 16, floatmin(R)])
        @test solve(wide, wide) == I
    end

    @testset "faulty blocks" begin
        good, b = T[2 1; 1 3], T[3; 4;;]
        A = [good, T[1 2; 2 4], zeros(T, 2, 2), T[0 NaN; 0 1], good, floatmin(R) * good]
        B = [b, b, b, b, T[Inf; 1;;], 100b]
        error = thrown(() -> solve(A, B))
        @test error isa SingularError && error.indices == [2, 3]
        @test thrown(() -> solve(A[4:6], B[4:6])).indices == 1:3
        @test_throws "block 1 holds NaN or Inf" solve(A[5:5], B[5:5])
        @test_throws "block 1 overflows" solve(A[6:6], B[6:6])
        X = solve(A, B; on_error=:nan)
        @test X[1] ≈ [1; 1;;] && all(x -> all(isnan, x), X[2:end])
        @test_throws SingularError solve(A[2], zeros(T, 2, 0))
    end

    @testset "NaN and Inf are found wherever they stand" for bad in (NaN, Inf), c in (0, 1)
        A = [setindex!(Matrix{T}(I, 6, 6), bad, i) for i in 1:36]
        error = thrown(() -> solve(A, fill(zeros(T, 6, c), 36)))
        @test error isa NonFiniteError && error.indices == 1:36
    end

    @testset "hostile matrices" begin
        @test SolveChecks.try_batch(Xoshiro(1), operation, T, 1000)[2] == []
    end
end

@testset "equal rows are singular, $T" for T in TYPES
    A = [randn(rng, T, n, n)[[1:n-1; 1], :] for n in 2:20]
    @test thrown(() -> batched_solve(A, A)).indices == 1:19
end

@testset "bits depend on neither strides nor threads, $T" for T in (Float32, ComplexF64)
    by_rows(X) = transpose(permutedims(X))
    strided(X) = view(zeros(T, 2 .* size(X)), 2size(X, 1):-2:1, 1:2:2size(X, 2)) .= X
    for n in (5, 11, 260)
        A, B = randn(rng, T, n, n), randn(rng, T, n, min(n, 9))
        X, layouts = batched_solve(A, B), (copy, by_rows, strided)
        out = [layout(zero(B)) for layout in layouts]
        batched_solve!([f(A) for f in layouts], [f(B) for f in layouts], out; threads=2)
        @test all(==(X), out) && backward_error(A, B, X) <= 2
    end
end

@testset "a tiny block's bits do not depend on its neighbours, $T" for T in TYPES
    A, B = [randn(rng, T, n, n) for n in rand(rng, 0:14, 90)], Matrix{T}[]
    foreach(a -> push!(B, rand(rng, T[0, -1, 2], size(a, 1), rand(rng, 0:8))), A)
    A[7:9] .*= T(NaN)
    @test isequal(batched_solve(A, B; on_error=:nan), batched_solve.(A, B; on_error=:nan))
end

@testset "containers and plans" begin
    A, B = [[2 0; 0 4], [5;;]], [[2.0 4; 4 8], [10.0;;]]
    X = [[1 2; 1 2], [2;;]]
    @test batched_solve(A, B) == X == collect(batched_solve(pack(A), pack(B)))
    @test batched_solve(A, im * B) == im * X
    @test batched_solve([:a => A[1], :b => A[2]], Dict(:b => B[2], :a => B[1])) ==
        Dict(:a => X[1], :b => X[2])
    @test batched_solve(stack([A[1], 2A[1]]), stack([B[1], B[1]])) == stack([X[1], X[1] / 2])
    @test size(batched_solve(ones(3, 3, 0), ones(3, 2, 0))) == (3, 2, 0)
    @test batched_solve(empty(A), empty(B)) == []
    planned = plan(batched_solve, ([(2, 2), (300, 300)], [(2, 5), (300, 1)]), Float64)
    @test planned.shapes == [(2, 5), (300, 1)]
    @test occursin(r"lanes +2x2.*gesv +300x300"s, sprint(show, planned))

    @test_throws "B has no entry for block :a" batched_solve(Dict(:a => A[1]), Dict(:b => B[1]))
    @test_throws "A has 2 blocks and B has 1" batched_solve(A, B[1:1])
    @test_throws "containers of one kind" batched_solve(A, Dict(1 => B[1], 2 => B[2]))
    @test_throws "block 2 is not square" batched_solve([A[1], ones(1, 2)], B)
    @test_throws DimensionMismatch batched_solve(A, reverse(B))
    @test_throws "overlaps an input" batched_solve!(A, B, B)
    @test_throws "fix_gauge is not a keyword" batched_solve(A, B; fix_gauge=false)
    @test_throws "SingularError: block :z is singular" batched_solve([:z => [0;;]], [:z => [1;;]])
end
