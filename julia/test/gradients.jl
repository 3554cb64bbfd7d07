# The pullbacks, against central differences of the public functions and against known answers.
module GradientTests

using BatchedLinalg
using LinearAlgebra
using Random
using Test

const SHAPES = [(4, 4), (5, 3), (2, 4), (1, 1), (3, 0), (0, 2)]

gaussians(rng, T, shapes=SHAPES) = [randn(rng, T, shape) for shape in shapes]
hermitians(rng, T) = [A + A' for A in gaussians(rng, T, [(4, 4), (3, 3), (1, 1), (0, 0)])]

# Random cotangents and inner products, for results and containers of any nesting.
Base.@nospecializeinfer function random_like(rng, @nospecialize(x))
    x isa Number && return randn(rng, typeof(x))
    x isa AbstractArray{<:Number} && return randn(rng, eltype(x), size(x))
    x isa AbstractDict && return Dict(key => random_like(rng, x[key]) for key in keys(x))
    parts = Any[random_like(rng, part) for part in x]
    return x isa NamedTuple ? Tuple(parts) : parts
end

Base.@nospecializeinfer function leaves(@nospecialize(x))::Vector{ComplexF64}
    x isa Number && return [x]
    x isa AbstractArray{<:Number} && return vec(x)
    parts = x isa AbstractDict ? Any[x[key] for key in sort!(collect(keys(x)))] : collect(Any, x)
    return reduce(vcat, Vector{ComplexF64}[leaves(part) for part in parts]; init=ComplexF64[])
end

inner(@nospecialize(x), @nospecialize(y)) = real(dot(leaves(x), leaves(y)))

function slope(@nospecialize(loss), blocks, direction; step=1e-6)
    return (loss(blocks + step * direction) - loss(blocks - step * direction)) / 2step
end

"The pullback of a random linear loss on all raw factors, along `direction`."
function check_linear_loss(rng, @nospecialize(f), @nospecialize(f_pullback), blocks, direction;
    keywords...)
    result, pullback = f_pullback(blocks; keywords...)
    @test leaves(result) ≈ leaves(f(blocks; keywords...)) atol = 1e-12
    cotangents = random_like(rng, result)
    expected = slope(x -> inner(cotangents, f(x; keywords...)), blocks, direction)
    @test inner(pullback(cotangents), direction) ≈ expected rtol = 1e-6
end

"The gradient of `sum(W .* A₁)`, where A₁ is `A` truncated to `maxrank`."
function truncated_gradient(A, W, maxrank; keywords...)
    (; U, S, Vh), pullback = batched_svd_trunc_pullback([A]; maxrank, keywords...)
    u, s, vh = U[1], Diagonal(S[1]), Vh[1]
    return only(pullback((U=[W * vh' * s], S=[real(diag(u' * W * vh'))], Vh=[s * u' * W])))
end

@testset "gradients" begin
    rng = Xoshiro(6)

    @testset "finite differences, $T" for T in (Float64, ComplexF64)
        blocks, direction = gaussians(rng, T), gaussians(rng, T)
        check_linear_loss(rng, batched_svd_compact, batched_svd_compact_pullback, blocks, direction)
        check_linear_loss(rng, batched_svd_vals, batched_svd_vals_pullback, blocks, direction)
        check_linear_loss(rng, batched_qr_compact, batched_qr_compact_pullback, blocks, direction)
        check_linear_loss(rng, batched_lq_compact, batched_lq_compact_pullback, blocks, direction)
        blocks, direction = hermitians(rng, T), hermitians(rng, T)
        check_linear_loss(rng, batched_eigh_full, batched_eigh_full_pullback, blocks, direction)
        check_linear_loss(rng, batched_eigh_vals, batched_eigh_vals_pullback, blocks, direction)
        T <: Complex &&
            check_linear_loss(rng, batched_eigh_trunc, batched_eigh_trunc_pullback, blocks,
                direction; maxrank=4)
    end

    @testset "eig, $T" for T in (Float64, ComplexF64)
        blocks, direction = (gaussians(rng, T, [(6, 6), (3, 3), (1, 1), (0, 0)]) for _ in 1:2)
        check_linear_loss(rng, batched_eig_full, batched_eig_full_pullback, blocks, direction)
        check_linear_loss(rng, batched_eig_vals, batched_eig_vals_pullback, blocks, direction)
        # Without the gauge, only a loss that ignores the phases has a derivative.
        A, W = blocks[1], randn(rng, 6, 6)
        (; V), pullback = batched_eig_full_pullback(A; fix_gauge=false)
        expected = slope(X -> dot(W, abs2.(batched_eig_full(X).V)), A, direction[1])
        @test inner(pullback((; V=2W .* V)), direction[1]) ≈ expected rtol = 1e-6
        @test eltype(pullback((; V))) == T
        by_vectors(A; keywords...) = batched_eig_full_pullback(A; keywords...)[2]((; V=W))
        @test 1e200 * by_vectors(1e200 * A) ≈ by_vectors(A) ≈ by_vectors(A; broadening=1e-20)
        @test all(isfinite, by_vectors(diagm(T[2, 2, 2, 1, 0, 0])))
        # The trace, beside a defective block and one that fails.
        D, pullback = batched_eig_vals_pullback([A, T[0 1; 0 0], fill(T(NaN), 2, 2)]; on_error=:nan)
        gradients = pullback([ones(6), nothing, ones(2)])
        @test gradients[1] ≈ I && iszero(gradients[2]) && all(isnan, gradients[3])
    end

    @testset "solve, $S and $T" for (S, T) in ((Float64, Float64), (Float64, ComplexF64),
        (ComplexF64, ComplexF64))

        shapes = [(5, 2), (1, 3), (0, 2), (3, 0)]
        draw() = Any[gaussians(rng, S, [(n, n) for (n, _) in shapes]), gaussians(rng, T, shapes)]
        inputs, direction = draw(), draw()
        check_linear_loss(rng, splat(batched_solve), splat(batched_solve_pullback), inputs,
            direction)
        A, B = inputs
        X, pullback = batched_solve_pullback(A, B)
        gA, gB = pullback(X)
        @test eltype(gA[1]) == S && eltype(gB[1]) == T
        keyed = batched_solve_pullback(collect(pairs(A)), reverse(collect(pairs(B))))[2](X)
        @test all(i -> keyed[1][i] == gA[i] && keyed[2][i] == gB[i], 1:4)
        @test collect.(batched_solve_pullback(pack(A), pack(B))[2](pack(X))) == (gA, gB)
        @test batched_solve_pullback(stack(A[1:1]), stack(B[1:1]))[2](stack(X[1:1])) ==
            (stack(gA[1:1]), stack(gB[1:1]))
        failed = batched_solve_pullback(zero(A[1]), B[1]; on_error=:nan)[2](X[1])
        @test all(gradient -> all(isnan, gradient), failed)
    end

    @testset "svd_trunc, absorb=$absorb" for absorb in (nothing, :left, :right, :both, :inverse),
        normalize in (false, true)
        check_linear_loss(rng, batched_svd_trunc, batched_svd_trunc_pullback,
            gaussians(rng, ComplexF64),
            gaussians(rng, ComplexF64); maxrank=5, weights=[1, 2, 1.5, 1, 1, 1],
            groups=[1, 2, 1, 2, 1, 3], absorb, normalize)
    end

    @testset "full SVD: the projectors on the extra vectors" begin
        blocks, direction = (gaussians(rng, ComplexF64, [(5, 2), (2, 5)]) for _ in 1:2)
        W = Hermitian(randn(rng, ComplexF64, 5, 5))
        extra = Diagonal([0, 0, 1, 1, 1])
        loss((; U, Vh)) = real(tr(extra * U[1]' * W * U[1]) + tr(extra * Vh[2] * W * Vh[2]'))
        (; U, Vh), pullback = batched_svd_full_pullback(blocks)
        gradient = pullback((U=[2W * U[1] * extra, nothing], Vh=[nothing, 2extra * Vh[2] * W]))
        @test inner(gradient, direction) ≈
              slope(loss ∘ batched_svd_full, blocks, direction) rtol = 1e-6
    end

    @testset "polar decompositions, also at equal values" begin
        equal = [Matrix(qr(randn(rng, ComplexF64, 4, 3)).Q), ComplexF64[2 0 0; 0 2im 0]]
        blocks = [gaussians(rng, ComplexF64); equal]
        direction = gaussians(rng, ComplexF64, size.(blocks))
        for f in (:batched_left_polar, :batched_right_polar)
            check_linear_loss(rng, eval(f), eval(Symbol(f, :_pullback)), blocks, direction)
        end
    end

    @testset "padded truncations" begin
        blocks, direction = gaussians(rng, ComplexF64), gaussians(rng, ComplexF64)
        check_linear_loss(rng, batched_svd_trunc, batched_svd_trunc_pullback, blocks, direction;
            maxrank=3, padded=true, normalize=true, absorb=:inverse)
        stack, direction = (cat(gaussians(rng, Float64, fill((3, 3), 4))...; dims=3) for _ in 1:2)
        check_linear_loss(rng, batched_svd_trunc, batched_svd_trunc_pullback, stack, direction;
            maxrank=2, padded=true)
    end

    @testset "full QR and LQ: the projector on the extra vectors" begin
        A, direction, G = (randn(rng, ComplexF64, 5, 2) for _ in 1:3)
        W, extra = Hermitian(randn(rng, ComplexF64, 5, 5)), Diagonal([0, 0, 1, 1, 1])
        loss((; Q, R)) = real(tr(extra * Q' * W * Q) + dot(G, Q[:, 1:2] + R))
        (; Q), pullback = batched_qr_full_pullback(A)
        gQ = 2W * Q * extra + [G zeros(5, 3)]
        gradient = pullback((Q=gQ, R=G))
        @test inner(gradient, direction) ≈ slope(loss ∘ batched_qr_full, A, direction) rtol = 1e-6
        @test batched_lq_full_pullback(transpose(A))[2](transpose.((G, gQ))) ≈ transpose(gradient)
    end

    @testset "containers" begin
        stack, gS = randn(rng, 3, 2, 4), randn(rng, 2, 4)
        blocks = [stack[:, :, i] for i in 1:4]
        expected = batched_svd_vals_pullback(blocks)[2]([gS[:, i] for i in 1:4])
        @test batched_svd_vals_pullback(stack)[2](gS) ≈ cat(expected...; dims=3)
        keyed = batched_svd_vals_pullback(Dict(:a => blocks[1],
            :b => blocks[2]))[2](Dict(:b => gS[:, 2]))
        @test keyed[:b] ≈ expected[2] && iszero(keyed[:a])
        check_linear_loss(rng, batched_svd_trunc, batched_svd_trunc_pullback, stack,
            randn(rng, 3, 2, 4); maxrank=5)
    end

    @testset "a truncation counts the blocks of a dictionary in its order" begin
        blocks = sizehint!(Dict(q => fill(2.0, 1, 1) for q in 1:9), 1000)
        rule = (maxrank=4, weights=collect(1:0.125:2))
        @test batched_svd_trunc_pullback(blocks; rule...)[1] == batched_svd_trunc(blocks; rule...)
    end

    @testset "equal and vanishing values" begin
        unit(i, j, m, n) = [Float64((a, b) == (i, j)) for a in 1:m, b in 1:n]
        @test truncated_gradient(diagm([2.0, 2, 1]), unit(1, 3, 3, 3), 2) ≈
              [0 0 4/3; 0 0 0; 2/3 0 0]
        @test truncated_gradient(diagm([2.0, 0, 0]), ones(3, 3), 1) ≈ [1 1 1; 1 0 0; 1 0 0]
        @test truncated_gradient([3.0 0; 0 2; 0 0], unit(1, 2, 3, 2) + unit(3, 1, 3, 2), 1) ≈
              [0 9/5; 6/5 0; 1 0]
        (; S), pullback = batched_svd_trunc_pullback([[3.0 0; 4 5], zeros(2, 3)]; maxrank=3)
        @test pullback((S=2S, error=1.0)) ≈ [[6 0; 8 10], zeros(2, 3)]
        (; U, Vh), pullback = batched_svd_compact_pullback([diagm([3 + 4im, 1.0])])
        W = unit(1, 1, 2, 2)
        @test pullback((U=[W * Vh[1]'], Vh=[U[1]' * W]))[1] ≈ (0.128 - 0.096im) * W
        result, pullback = batched_qr_compact_pullback([zeros(3, 2), [0.0 3; 0 4; 0 0], ones(3, 3)])
        @test all(isfinite, leaves(pullback(random_like(rng, result))))
    end

    # The product of the factors is the block, so the gradient of sum(W .* product) is W.
    @testset "a decaying spectrum, $T" for (T, ratio) in (
        (Float64, 8), (Float64, 30), (Float32, 2.5))

        H = foldl(kron, fill([1 1; 1 -1], 4))
        noise = Symmetric(randn(rng, 16, 16)) * eps(T) / 16
        A = Matrix{T}(H * Diagonal(float(ratio) .^ -(0:15)) * H / 16 + noise)
        W = T[(3i + j * j + i * j) % 7 - 3 for i in 0:15, j in 0:15]
        rtol = 1e3eps(T)
        @test truncated_gradient(A, W, 16) ≈ W rtol = rtol
        (; U, Vh), pullback = batched_svd_trunc_pullback(A; absorb=:both)
        @test pullback((U=W * Vh', Vh=U' * W)) ≈ W rtol = rtol
        (; D, V), pullback = batched_eigh_full_pullback(A)
        @test pullback((D=diag(V' * W * V), V=(W + W') * V .* D')) ≈ (W + W') / 2 rtol = rtol
        (; Q, R), pullback = batched_qr_compact_pullback(A)
        @test pullback((Q=W * R', R=Q' * W)) ≈ W rtol = rtol
    end

    @testset "values in the noise, at side $n, $T" for n in (64, 65), T in (Float32, ComplexF64)
        Q, W = Matrix(qr(randn(rng, T, n, n)).Q), Matrix(Hermitian(randn(rng, T, n, n)))
        rtol = sqrt(eps(real(T)))
        for values in (exp.(-(0:n-1)), (1:n) .* (1:n .<= 4))
            A = Matrix{T}(Hermitian(Q * Diagonal(values) * Q'))
            @test truncated_gradient(A, W, n) ≈ W rtol = rtol
            (; D, V), pullback = batched_eigh_full_pullback(A)
            @test pullback((D=real(diag(V' * W * V)), V=2W * V .* D')) ≈ W rtol = rtol
        end
    end

    # Jacobi's rotations leave ε, ε², ε³ and so on of equal columns, down to underflow.
    @testset "equal entries of $entry under Jacobi" for entry in (1.0f0, 1.0f-15, 1.0f15)
        A, W = fill(ComplexF32(entry), 62, 63), randn(rng, ComplexF32, 62, 63)
        @test all(>(0), batched_svd_compact(A; driver=:gesvdj).S)
        @test truncated_gradient(A, W, 62; driver=:gesvdj) ≈ W rtol = 1e-3
    end

    @testset "equal kept values, absorb=$absorb" for absorb in (:left, :right, :both, :inverse)
        U, V = (Matrix(qr(randn(rng, ComplexF64, n, 5)).Q) for n in (6, 5))
        A, W, direction = U * Diagonal([2, 2, 1, 1, 0.3]) * V', gaussians(rng, ComplexF64,
            [(6, 5), (6, 5)])...
        for rule in ((; maxrank=4, absorb), (; maxrank=4, absorb, normalize=true, padded=true))
            loss(A) = (result = batched_svd_trunc(A; rule...); inner(W, result.U * result.Vh))
            (; U, Vh), pullback = batched_svd_trunc_pullback(A; rule...)
            @test inner(pullback((U=W * Vh', Vh=U' * W)), direction) ≈
                  slope(loss, A, direction) rtol = 1e-6
        end
    end

    @testset "a small column, and the projector on a null space" begin
        W = [1.0 2; 3 4; 5 6]
        (; Q, R), pullback = batched_qr_compact_pullback([1 0; 0 1e-13; 0 0])
        @test pullback((Q=W * R', R=Q' * W)) ≈ W
        basis, W = Matrix(qr(randn(rng, 16, 16)).Q), Symmetric(randn(rng, 16, 16))
        A = basis * Diagonal([1:12; zeros(4)]) * basis'
        null, direction = Diagonal([zeros(12); ones(4)]), randn(rng, 16, 16)
        loss(A) = (U = batched_svd_compact(A).U; tr(null * U' * W * U))
        (; U), pullback = batched_svd_compact_pullback(A)
        @test dot(pullback((; U=2W * U * null)), direction) ≈ slope(loss, A, direction) rtol = 1e-6
    end

    @testset "a failed block leaves the other gradients right" begin
        A = [2.0 1; 1 3]
        for (f, name) in ((batched_svd_trunc_pullback, :S), (batched_eigh_trunc_pullback, :D))
            result, pullback = f([fill(NaN, 2, 2), A]; maxrank=2, on_error=:nan)
            @test isnan(result.error) && pullback((; name => 2result[name]))[2] ≈ 2A
        end
        D, pullback = batched_eigh_vals_pullback(triu(A); uplo=:U)
        @test pullback(2D) ≈ 2A
    end

    @testset "broadening" begin
        # The loss V[1, 2] at diag(1, 2), where y = 1/2 and c = 2.
        _, pullback = batched_eigh_full_pullback([diagm([1.0, 2])]; broadening=0.25)
        @test pullback((; V=[[0.0 1; 0 0]]))[1] ≈ [0 1; 1 0] * (0.5 / (0.25 + 0.25) / 2) / 2
    end

    @testset "scale $scale" for scale in (1e-200, 1e200)
        A, W = randn(rng, 4, 3), randn(rng, 4, 3)
        @test truncated_gradient(scale * A, W, 2) ≈ truncated_gradient(A, W, 2)
        by_Q(A) = batched_qr_compact_pullback([A])[2]((; Q=[W]))[1]
        @test scale * by_Q(scale * A) ≈ by_Q(A)
    end

    @testset "bad arguments" begin
        blocks = gaussians(rng, Float64, [(3, 2), (2, 2)])
        _, pullback = batched_svd_compact_pullback(blocks)
        @test_throws "cotangent of S for block 2" pullback((; S=[ones(2), ones(3)]))
        @test_throws "(U, S, Vh)" pullback((; V=nothing))
        @test_throws "broadening" batched_eigh_full_pullback([ones(1, 1)]; broadening=-1)
    end
end

end
