# The truncated SVD of a product: containers, block tensors, errors and gradients.

push!(LOAD_PATH, joinpath(@__DIR__, "stand_ins"))

using BatchedLinalg, LinearAlgebra, Random, Test
using BatchedLinalg: SectorDict
using ChainRulesCore: NoTangent, Tangent, backing, rrule
using Main.Suite
using Main.Suite: FORM_OF, joint_truncation

Base.Experimental.@optlevel 0

const rng = Xoshiro(7)

@testset "$T" for T in TYPES
    Suite.test_product_svd(HOST_BACKEND, T)
end

const A = [randn(rng, ComplexF64, 4, 3), randn(rng, ComplexF64, 2, 5)]
const B = [randn(rng, 3, 6), randn(rng, 5, 2)]
const KEPT, VALUES, DISCARDED = joint_truncation(A .* B, 3)

restored(U, S, Vh) = U * Diagonal(S) * Vh

@testset "containers, with driver $driver" for driver in (:auto, :gesvd)
    cut(factors...; keywords...) =
        batched_product_svd_trunc(factors; maxrank=3, driver, keywords...)
    U, S, Vh, error = cut(pack(A; order=:C), pack(B))
    @test U isa Packed && U.order == :C && restored.(U, S, Vh) ≈ KEPT && error ≈ DISCARDED
    @test cut(pack(A), B).S isa Vector && cut(Tuple(A), (X for X in B)).S ≈ VALUES

    left = Dict(:a => A[1], :b => A[2], :c => fill(NaN * im, 1, 1))
    right = [:d => B[1], :b => B[2], :a => B[1]]
    (; S) = cut(left, right)
    @test S isa Dict && length(S) == 2 && [S[:a], S[:b]] ≈ VALUES
    (; S) = cut(right, left; trans=(:T, :T), weights=Dict(:a => 1, :b => 1))
    @test S isa SectorDict && collect(keys(S)) == [:b, :a] && [S[:a], S[:b]] ≈ VALUES
    @test isempty(cut(left, Dict(:d => B[1])).S) && isempty(cut(A[1:0], B[1:0]).U)

    X, Y = randn(rng, 4, 3, 2), randn(rng, 5, 3, 2)
    kept, values, _ = joint_truncation([X[:, :, i] * Y[:, :, i]' for i in 1:2], 3)
    @test cut(X, Y; trans="NT").S ≈ values
    U, S, Vh = cut(X, Y; trans="NT", padded=true)
    @test [restored(U[:, :, i], S[:, i], Vh[:, :, i]) for i in 1:2] ≈ kept
    @test cut(A[1], B[1]).S ≈ svdvals(A[1] * B[1])[1:3]

    for form in (:N, :T, :C), lone in (A, pack(A))
        U, S, Vh = cut(lone; trans=[form], maxrank=9)
        @test restored.(U, S, Vh) ≈ FORM_OF[form].(A)
    end
end

@testset "every keyword of the truncation applies" begin
    for keywords in ((; maxrank=4, weights=[1, 2], absorb=:inverse, normalize=true),
        (; groups=[:x, :y], maxrank=Dict(:x => 1, :y => 2)), (; block_maxrank=[1, 0]),
        (; maxrelerror=0.3), (; rtol=0.3, absorb=:left))

        found = batched_product_svd_trunc((A, B); keywords...)
        expected = batched_svd_trunc(A .* B; keywords...)
        @test all(name -> found[name] ≈ expected[name], (:U, :S, :Vh))
    end
end

@testset "errors" begin
    cut(factors; keywords...) = batched_product_svd_trunc(factors; maxrank=1, keywords...)
    @test_throws "factors is empty" cut(())
    @test_throws "a vector or a tuple" cut(A[1])
    @test_throws "each of the 2 factors" cut((A, B); trans=:N)
    @test_throws "trans must be one of" cut((A, B); trans=(:N, :H))
    @test_throws "block 1 has 6 columns in factor 2 and 4 rows in factor 3" cut((A, B, A))
    @test_throws "factor 2 has 1" cut((A, B[1:1]))
    @test_throws "one kind" cut((A, Dict(1 => B[1])))
    @test_throws "batch axes" cut((ones(2, 2, 3), ones(2, 2, 4)))
    @test_throws "forms is not a keyword" cut((A, B); forms=[0, 0])
    @test_throws "out is not a keyword" cut((A, B); out=(A, A, A))
    broken = [B[1], fill(Inf, 5, 2)]
    @test thrown(() -> cut(([:a, :b] .=> A, [:a, :b] .=> broken))).index == :b
    (; S, error) = cut((A, broken); on_error=:nan)
    @test isnan(error) && isempty(S[2]) && S[1] ≈ svdvals(A[1] * B[1])[1:1]
    T = BlockTensor(Dict((1, 2) => A[1]))
    @test_throws "factor 2 is no BlockTensor" cut((T, B))
    @test_throws "factor 1 has 3 axes" cut((BlockTensor(Dict((1, 1, 1) => ones(1, 1, 1))), T))
    @test_throws "label 2 has size 3 on axis 2 of factor 1" cut(
        (T, BlockTensor(Dict((2, 1) => B[2]))))
    @test_throws "sector 1, which has the row (1,)" cut((T, NaN * T); trans=(:N, :C))
end

const LEG = [label => 1 + label % 3 for label in 1:6]

"A tensor with a random share of its blocks."
function sparse_tensor(share::Float64)
    blocks = [(a, b) => randn(rng, ComplexF64, m, n) for (a, m) in LEG for (b, n) in LEG]
    return BlockTensor(shuffle(rng, randsubseq(rng, blocks, share)))
end

dense(tensor) = to_dense(tensor, (LEG, LEG))

@testset "block tensors" for share in (0.0, 0.15, 0.25, 0.5), count in 1:4, _ in 1:5
    tensors, trans = [sparse_tensor(share) for _ in 1:count], rand(rng, [:N, :T, :C], count)
    product = prod(FORM_OF[form](dense(X)) for (form, X) in zip(trans, tensors))
    (kept,), _, discarded = joint_truncation([product], 3)
    U, S, Vh, error = batched_product_svd_trunc(tensors; trans, maxrank=3)
    @test dense(batched_einsum("ax,x,xb->ab", U, S, Vh)) ≈ kept atol = 1e-10
    @test error ≈ discarded atol = 1e-10
end

@testset "weights go by the rows of a tensor" begin
    X = BlockTensor([(:p, 1) => fill(3.0, 1, 1), (:q, 2) => fill(2.0, 1, 1)])
    weights = Dict((:p,) => 1, (:q,) => 4)
    (; S, error) = batched_product_svd_trunc((X, X); trans=(:N, :T), maxrank=1, weights)
    @test S.data == [9] && error ≈ 8
end

entries(X::Union{Packed,BlockTensor}) = X.data
entries(X::AbstractArray{<:Number}) = vec(X)
entries(X::Vector{<:AbstractArray}) = reduce(vcat, map(vec, X))
entries(X::AbstractDict) = entries([X[key] for key in sort(collect(keys(X)))])

changed(f, X::Union{Packed,BlockTensor}) = with_data(X, f(X.data))
changed(f, X) = BatchedLinalg.map_arrays(f, X)

@testset "gradients, $name" for (name, factors, trans) in (
    ("vectors", (A, B, B), (:N, :N, :T)), ("Packed", (pack(A), pack(A; order=:C)), (:C, :N)),
    ("dictionaries", (Dict(1 => A[1], 2 => A[2]), Dict(1 => B[1], 3 => B[2])), (:N, :N)),
    ("stacks", (randn(rng, 4, 3, 2), randn(rng, 4, 3, 2)), (:T, :N)),
    ("one factor", (A,), (:C,)), ("one Packed", (pack(A),), (:T,)),
    ("tensors", ntuple(_ -> sparse_tensor(0.4), 3), (:N, :C, :T)),
    ("tensors of whole sectors", ntuple(_ -> BlockTensor([(1, 1) => A[1], (2, 2) => A[2]]), 2),
        (:N, :C)))

    keywords = (; trans, maxrank=3, absorb=:both)
    result, pullback = batched_product_svd_trunc_pullback(factors; keywords...)
    gU = changed(X -> randn(rng, eltype(X), size(X)), result.U)
    gradients = pullback((; U=gU, error=1.0))
    for (position, gradient) in enumerate(gradients)
        function loss(step)
            shifts = Xoshiro(1)
            moved = changed(X -> X + step * randn(shifts, eltype(X), size(X)), factors[position])
            (; U, error) = batched_product_svd_trunc(Base.setindex(factors, moved, position);
                keywords...)
            return real(dot(entries(gU), entries(U))) + error - real(dot(entries(gradient),
                entries(moved)))
        end
        @test abs(loss(1e-6) - loss(-1e-6)) / 2e-6 < 1e-6 * norm(entries(gradient))
    end
end

@testset "the rule of ChainRules" for factors in ((A, B), Any[A, B])
    result, pullback = rrule(batched_product_svd_trunc, factors; maxrank=9)
    of_function, tangent = pullback(Tangent{typeof(result)}(; result.S))
    gA, gB = factors isa Tuple ? backing(tangent) : tangent
    @test of_function === NoTangent()
    @test gA ≈ A .* B .* adjoint.(B) && gB ≈ real(adjoint.(A) .* A .* B)
end
