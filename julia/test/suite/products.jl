# Packed blocks, products, copies and contractions against dense arithmetic, on any device.

function test_products(backend::Backend)
    @testset "products $T" for T in TYPES
        test_matmul(backend, T)
    end
    @testset "packed blocks" test_packed(backend)
    @testset "copies" test_copies(backend)
end

const FORM_OF = (N=identity, T=transpose, C=adjoint)

host_blocks(to_host, X::Packed) = collect(with_data(X, to_host(X.data)))

function test_matmul((; to_device, to_host, scale)::Backend, @nospecialize(T::Type))
    rng = Xoshiro(1)
    sides = [(1, 1, 1), (3, 0, 2), (0, 2, 2), (5, 4, 9), (9, 7, 33), (13, 140, 3), (2, 3, 70)]
    scale == 1 && push!(sides, (400, 170, 160))
    for transa in (:N, :T, :C), transb in (:N, :T, :C)
        A = [randn(rng, T, transa == :N ? (m, k) : (k, m)) for (m, k, _) in sides]
        B = [randn(rng, T, transb == :N ? (k, n) : (n, k)) for (_, k, n) in sides]
        expected = FORM_OF[transa].(A) .* FORM_OF[transb].(B)
        C = batched_matmul(map(to_device, A), map(to_device, B); transa, transb, scale=-2)
        @test map(to_host, C) ≈ -2expected && eltype(C[1]) == T
    end
end

function test_packed((; to_device, to_host)::Backend)
    data = Float64[4, 1, 2, 3, 7, 5, 6, 9]
    A = Packed(to_device(data), [(2, 2), (2, 3), (2, 2)]; offsets=[0, 2, 0], order=:C)
    blocks = [[4.0 1; 2 3], [2.0 3 7; 5 6 9], [4.0 1; 2 3]]
    @test host_blocks(to_host, A) == blocks
    (; U, S, Vh) = result = batched_svd_compact(A)
    @test U isa Packed && U.order == :C && S.offsets == [0, 2, 4]
    u, s, vh = map(X -> host_blocks(to_host, X), (U, S, Vh))
    @test u .* Diagonal.(s) .* vh ≈ blocks
    @test batched_svd_compact!(A, result).U === U
    @test batched_svd_trunc(A; maxrank=1).Vh.shapes == [(0, 2), (1, 3), (0, 2)]
    @test truncation_ranks(S; maxrank=1).ranks == [0, 1, 0]
    C = batched_matmul(A, A; pairs=[1 2 1; 3 2 1; 1 3 2], scale=[1, im, 2])
    @test host_blocks(to_host, C) ≈ [(1 + im) * blocks[1] * blocks[2], 2blocks[1]^2]
    @test_throws "product 2 has factors" batched_matmul(A, A)
    @test_throws "block 2" Packed(to_device(data), [(2, 2), (2, 3)])
end

function test_copies((; to_device, to_host)::Backend)
    source = to_device(collect(1.0:6))
    transposing = Moves([2 3], [0], [1 2], [1], [3 1])
    @test to_host(batched_copy(source, transposing)) == [0, 1, 3, 5, 2, 4, 6]
    summing = Moves([3; 2;;], [0, 5], [1; -1;;], [0, 0], [0; 1;;]; scale=[1, 10])
    @test to_host(batched_copy(source, summing; size=3)) == [66, 50, 0]
    out = to_device(ones(2))
    @test to_host(batched_copy!(source, summing, out; accumulate=true)) == [67, 51]
    @test to_host(batched_copy!(source, summing, out)) == [66, 50]
    @test_throws "move 2 reads outside" batched_copy(to_device(ones(5)), summing)
    @test_throws "move 1 writes outside" batched_copy(source, transposing; size=6)
    @test_throws "move 1" Moves([3;;], [0], [typemax(Int);;], [0], [1;;])
end
