"""
The gradient of sum(W ∘ product of the factors), which is known in closed form: W itself, unless a
truncation cuts. It must be finite for every block, and right between all values that are apart.
"""
module HostileGradients

using BatchedLinalg, LinearAlgebra, Random
using Main.Families
using ..HostileMatrices: EAGER_FOLDS, THRESHOLD, draw_shape, hostile_matrix, thin_matrix
using ..HostileCuts: unitary

widened(X) = Array{eltype(X) <: Real ? Float64 : ComplexF64}(X)

"A dense block whose values decay into the noise or vanish, or that has a few distinct entries."
function noisy_matrix(rng, ::Type{T}, m::Int, n::Int, hermitian::Bool) where {T}
    k, Wide = min(m, n), T <: Real ? Float64 : ComplexF64
    rand(rng, 1:8) == 1 && return fill(T(rand(rng, 1:3)), m, n)
    values = rand(rng, Bool) ? eps(real(T)) .^ (rand(rng, 1:4) .* (0:k-1) ./ k) :
        (1 .+ rand(rng, k)) .* (1:k .<= rand(rng, 1:k))
    U = unitary(rng, Wide, m)[:, 1:k]
    hermitian || return Matrix{T}(U * Diagonal(values) * unitary(rng, Wide, n)[:, 1:k]')
    A = U * Diagonal(values .* rand(rng, rand(rng, ((1,), (-1, 1))), k)) * U'
    return Matrix{T}((A + A') / 2)
end

function draw_block(rng, ::Type{T}, hermitian::Bool, is_thin::Bool) where {T}
    is_thin && return thin_matrix(rng, T)
    draw = rand(rng, Bool) ? hostile_matrix : noisy_matrix
    return draw(rng, T, draw_shape(rng, hermitian)..., hermitian)
end

function draw_weights(rng, A::Matrix{T}, hermitian::Bool) where {T}
    W = map(x -> x + sign(x), randn(rng, T, size(A)))
    return hermitian ? Matrix(Hermitian(W + I - Diagonal(W))) : W
end

"The cotangents of one block's `factors`."
function cotangents(operation, factors::Tuple, W::Matrix, absorbs::Bool)
    if is_eigh(operation)
        D, V = factors
        return real(diag(V' * W * V)), 2W * V .* transpose(D)
    end
    left, right = first(factors), last(factors)
    length(factors) == 2 && return W * right', left' * W
    S = factors[2]
    absorbs && return W * right', zero(S), left' * W
    middle = diagm(size(left, 2), size(right, 1), S)
    return W * right' * middle', real(diag(left' * W * right')), middle' * left' * W
end

"The orthonormal columns `X`, and then as many more as make them square."
completed(X::Matrix) = [X Matrix(qr(X).Q * I)[:, size(X, 2)+1:end]]

"How many values vanish because rows or columns are empty."
proven_zeros(A) = minimum(size(A)) -
    min(count(!iszero, eachrow(A)), count(!iszero, eachcol(A)))

"""
The largest error of `gradient` between two of the vectors `U` and `V`, over what rounding allows.
The first `rank` values are kept. The vectors that lie beyond the values count as those of zeros.
"""
function spectral_error(A::Matrix{T}, W, gradient, (U, values, V), rank::Int, absorbs::Bool,
    hermitian::Bool) where {T}
    R, p, k = real(T), maximum(size(A)), length(values)
    largest = Float64(maximum(abs, values))
    floor = 1024 * Float64(floatmin(R)) / eps(R) * max(largest, 1)
    is_dense = all(x -> abs(x) > sqrt(eps(R)) * largest > floor / eps(R), A)
    is_dense && count(iszero, values) > max(proven_zeros(A), hermitian) && return Inf
    U, V = completed(widened(U[:, 1:k])), completed(widened(V[:, 1:k]))
    M, G = U' * W * V, U' * gradient * V
    value(i) = i <= k ? Float64(values[i]) : 0.0
    worst, spill = 0.0, maximum(abs, G) + maximum(abs, M)
    for j in axes(M, 2), i in axes(M, 1)
        (a, b), kept = abs(value(i)) >= abs(value(j)) ? (value(i), value(j)) : (value(j), value(i)),
            (i <= rank) + (j <= rank)
        abs(a) > floor || continue
        ratio = b / a
        gap = i == j || (absorbs && kept == 2) ? 1.0 : abs(1 - ratio)
        # The root of a value of zero has no derivative.
        absorbs && kept == 2 && abs(b) <= floor && continue
        gap > (kept == 2 ? 16eps(R)^(2 / 3) : 1 / 8) || gap * abs(a) > 2eps(R)^0.75 * largest ||
            continue
        mirrored = max(i, j) <= k ? conj(M[j, i]) : zero(M[i, j])
        expected = kept != 1 ? kept ÷ 2 * M[i, j] : hermitian ? M[i, j] / (1 - ratio) :
            (M[i, j] + ratio * mirrored) / (1 - ratio^2)
        conditioning = i == j ? 1.0 :
            absorbs && kept == 2 ? absorbed_conditioning(a, b, largest, R) : gap^(kept - 3)
        worst = max(worst, abs(G[i, j] - expected) / (p * eps(R) * spill * conditioning))
    end
    return worst
end

"With `absorb`, values whose gap is surely within rounding count as equal, and lose no digits."
absorbed_conditioning(a, b, largest, ::Type{R}) where {R} =
    a - b <= eps(R) * largest ? min(a / (a - b), 256) : a / (a - b)

upper_triangle(operation, factors) =
    startswith(name_of(operation), "qr") ? factors[2] : transpose(factors[1])

"The derivative of Q grows with the inverse of R, and that can grow exponentially with its side."
function must_overflow(operation, factors)
    is_qr(operation) || return false
    triangle = upper_triangle(operation, factors)
    square = triangle[1:minimum(size(triangle)), 1:minimum(size(triangle))]
    largest, R = maximum(abs, square), real(eltype(square))
    counted = findall(x -> abs(x) > eps(R) * largest, diag(square))
    inverse = inv(UpperTriangular(square[counted, counted] ./ largest))
    return !all(x -> abs(x) < floatmax(R) * eps(R), inverse)
end

"A QR or polar decomposition is judged where it is well conditioned, a QR with its rows scaled."
function product_error(operation, A::Matrix{T}, W, gradient, factors) where {T}
    R, k = real(T), minimum(size(A))
    square = widened(A)
    if is_qr(operation)
        triangle = upper_triangle(operation, factors)
        sizes = [maximum(abs, view(triangle, i:k, :)) for i in 1:k]
        last(sizes) > 1024floatmin(R) / eps(R) * max(sizes[1], 1) || return 0.0
        square = widened(triangle[1:k, 1:k] ./ sizes)
    end
    singular = svdvals(square)
    conditioning = max(first(singular), is_qr(operation)) / last(singular)
    conditioning < 64 && last(singular) > floatmin(R) / eps(R) || return 0.0
    return maximum(abs, gradient - W) / (maximum(size(A)) * eps(R) * conditioning * maximum(abs, W))
end

"""
As `HostileMatrices.try_batch`, for the gradients. A truncation keeps all or some of each block,
with one random `absorb`.
"""
function try_gradients(rng, operation, ::Type{T}, count::Int; tuning=HostTuning(),
    keywords...) where {T}
    hermitian, is_thin = is_eigh(operation), tuning === EAGER_FOLDS
    count = is_thin ? cld(count, 200) : count
    blocks = [draw_block(rng, T, hermitian, is_thin) for _ in 1:count]
    weights = [draw_weights(rng, A, hermitian) for A in blocks]
    operation, ranks, rule = tuned(operation, tuning), [minimum(size(A)) for A in blocks], (;)
    whole = is_truncating(operation) ? operation.whole : operation
    if is_truncating(operation)
        ranks = [rand(rng, (k, rand(rng, 1:k))) for k in ranks]
        absorb = rand(rng, (nothing, :left, :right, :both))
        rule = hermitian ? (; block_maxrank=ranks) : (; block_maxrank=ranks, absorb)
    end
    absorbs = get(rule, :absorb, nothing) !== nothing
    result, pullback =
        BatchedLinalg.with_pullback(BatchedLinalg.typed(operation), blocks; rule..., keywords...)
    lists = Tuple(result)[1:end-is_truncating(operation)]
    given = map((factors, W) -> cotangents(operation, factors, W, absorbs), zip(lists...), weights)
    gradients = pullback(NamedTuple{keys(result)[eachindex(lists)]}(
        ntuple(i -> getindex.(given, i), length(lists))))
    all_factors = zip(BatchedLinalg.factorize(whole, blocks; keywords...)...)
    measured = map(blocks, weights, gradients, all_factors, ranks) do A, W, gradient, factors, rank
        all(isfinite, gradient) || return must_overflow(operation, factors) ? 0.0 : Inf
        is_svd(operation) || hermitian || return product_error(operation, A, W, gradient, factors)
        bases = hermitian ? (factors[2], factors[1], factors[2]) :
            (factors[1], factors[2], factors[3]')
        return spectral_error(A, W, gradient, bases, rank, absorbs, hermitian)
    end
    return maximum(measured), blocks[.!(measured .<= THRESHOLD)], count
end

end
