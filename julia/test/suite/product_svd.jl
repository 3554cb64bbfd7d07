# The truncated SVD of a product against LAPACK on the formed one, on any device.

"A matrix whose singular values fall by the factor `ratio`."
function decaying(rng, T::Type, m::Int, n::Int, ratio::Real)
    basis(side) = Matrix(qr(randn(rng, T, side, min(m, n))).Q)
    return Matrix{T}(basis(m) * Diagonal(ratio .^ (0:min(m, n)-1)) * basis(n)')
end

"The best approximations of the `blocks` with this `rank` in all, their values, and their error."
function joint_truncation(blocks, rank::Int)
    whole = map(svd, blocks)
    values = sort(reduce(vcat, [F.S for F in whole]); rev=true)
    S = [filter(>=(values[rank]), F.S) for F in whole]
    kept = [F.U[:, eachindex(s)] * Diagonal(s) * F.Vt[eachindex(s), :] for (F, s) in zip(whole, S)]
    return kept, S, norm(values[rank+1:end])
end

function test_product_svd((; to_device, to_host)::Backend, @nospecialize(T::Type))
    rng, trans = Xoshiro(6), (:T, :N, :C)
    # The first block is large enough to iterate.
    sides = [(260, 240, 250, 230), (5, 7, 3, 6), (4, 0, 2, 3), (1, 1, 1, 1)]
    ordinary = [[decaying(rng, T, side[i], side[i+1], 0.8) / (1 + 4length(side) / side[1])
                 for side in sides] for i in 1:3]
    factors = [[to_device(Matrix(FORM_OF[form](A))) for A in factor]
               for (form, factor) in zip(trans, ordinary)]
    products = map(*, ordinary...)
    kept, values, discarded = joint_truncation(products, 6)
    for driver in (:auto, :gesvd)
        U, S, Vh, error = batched_product_svd_trunc(factors; trans, maxrank=6, driver)
        @test typeof(U[1]) == typeof(factors[1][1])
        u, s, vh = map(list -> map(to_host, list), (U, S, Vh))
        @test s ≈ values rtol = 200eps(real(T))
        @test u .* Diagonal.(s) .* vh ≈ kept rtol = 2000eps(real(T))
        @test discarded / 2 < error < 2discarded
    end
    # The squares of all values add up to ‖A B‖².
    (A, B), (dA, dB) = map(list -> list[2], ordinary), map(X -> to_device(X[2]), ordinary)
    (; S), pullback = batched_product_svd_trunc_pullback((dA, dB); maxrank=9)
    gA, gB = map(to_host, pullback((; S)))
    @test gA ≈ A * B * B' && gB ≈ A' * A * B
    leg = [:x => 2, :y => 3]
    M, N = randn(rng, T, 5, 5), randn(rng, T, 5, 5)
    tensors = [BlockTensor(to_device(X), (leg, leg)) for X in (M, N)]
    S = batched_product_svd_trunc(tensors; trans=(:N, :C), maxrank=2).S
    @test to_host(S.data) ≈ svdvals(M * N')[1:2]
end
