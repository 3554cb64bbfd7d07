# Block tensors against dense arithmetic, on any device.

function test_tensors((; to_device, to_host)::Backend)
    rng, leg = Xoshiro(2), [:x => 2, :y => 3]
    M, N = randn(rng, 5, 5), randn(rng, ComplexF64, 5, 5)
    M[1:2, 3:5] .= 0
    M[3:5, 1:2] .= 0
    A, B = (BlockTensor(to_device(X), (leg, leg)) for X in (M, N))
    dense(tensor) = to_host(to_dense(tensor, (leg, leg)))
    @testset "block tensors" begin
        @test length(A) == 2 && dense(2A - conj(B)) ≈ 2M - conj(N) && norm(A) ≈ norm(M)
        @test dense(BlockTensor(Dict((:x, :x) => to_device(M[1:2, 1:2]))))[1:2, :] == M[1:2, :]
    end
    @testset "contractions" begin
        C, pullback = batched_einsum_pullback("ab,bc->ca", A, B)
        @test dense(C) ≈ transpose(M * N) && dense(pullback(C)[2]) ≈ M' * M * N
        @test to_host(batched_einsum("ab,ba->", A, B))[] ≈ tr(M * N)
        H = Contraction("ab,bc->ac", A, B; constants=[1])
        @test dense(batched_einsum!(H, B, copy(B))) ≈ M * N
        operator = ContractionOperator(H)
        @test dense(unflatten(operator, operator * flatten(operator, A))) ≈ M * M
    end
    @testset "factorizations by axes" begin
        U, S, Vh = batched_svd_compact(A; axes=(2, 1))
        @test length(S) == 2 && dense(batched_einsum("bx,x,xa->ab", U, S, Vh)) ≈ M
    end
end
