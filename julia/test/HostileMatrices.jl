"""
Matrices that are made to break shortcuts: few distinct entries (equal, tiny, zero, subnormal, a few
ε apart) in sparse patterns. Faults that Gaussian matrices never show occur here once in thousands,
so the judge is written for speed, and checks only what would make an answer wrong.
"""
module HostileMatrices

using BatchedLinalg, LinearAlgebra, Random
using Main.Families

const THRESHOLD = 50

function draw_entry(rng, ::Type{R}) where {R}
    ε = eps(R)
    size = rand(rng, (one(R), one(R), one(R), R(2), R(0.5), zero(R), sqrt(ε), ε, ε, 4ε, 10ε, 50ε,
        R(500) * ε, ε / 2, ε^2, ε^3, sqrt(floatmin(R)), floatmin(R), 3nextfloat(zero(R)),
        R(10)^-rand(rng, 0:round(Int, -1.2log10(ε)))))
    return size * (1 + rand(rng, (0, 0, 0, 1, 2, 5, 30, 700)) * ε)
end

"Entries come from two palettes: one for the diagonal, and one, often near ε, for the rest."
function hostile_matrix(rng, ::Type{T}, m::Int, n::Int, hermitian::Bool) where {T}
    R = real(T)
    palette() = [draw_entry(rng, R) for _ in 1:rand(rng, 1:4)]
    diagonal = palette()
    off_diagonal = rand(rng, Bool) ? palette() :
        [eps(R) * R(2^(10rand(rng) - 2)) for _ in 1:rand(rng, 1:3)]
    phases = T <: Real ? T[1, -1] : T[1, -1, im, cis(1)]
    rand(rng, Bool) && resize!(phases, 1)
    pattern, width = rand(rng, 1:7), rand(rng, 2:4)
    is_set(i, j) = pattern == 1 ? false : pattern <= 3 ? j == i + 1 : pattern == 4 ? i == j + 1 :
        pattern == 5 ? abs(i - j) == 1 : pattern == 6 ? cld(i, width) == cld(j, width) :
        rand(rng) < 1 / (width - 1)
    draw(choices) = rand(rng, choices) * rand(rng, phases)
    A = T[i == j ? draw(diagonal) : is_set(i, j) ? draw(off_diagonal) : 0 for i in 1:m, j in 1:n]
    if hermitian
        for j in 1:n, i in 1:j
            A[i, j] = i == j ? real(A[i, j]) : iszero(A[i, j]) ? conj(A[j, i]) : A[i, j]
            A[j, i] = conj(A[i, j])
        end
    end
    rand(rng, 1:3) == 1 || return A
    rows = randperm(rng, m)
    return A[rows, hermitian ? rows : randperm(rng, n)]
end

"Mostly tiny, where the contract is tightest. A few exceed 25, where LAPACK changes its methods."
function draw_shape(rng, hermitian::Bool)
    n = rand(rng, 2:(rand(rng) < 0.004 ? 70 : rand(rng) < 0.1 ? 17 : 8))
    return hermitian || rand(rng, Bool) ? (n, n) : (max(n + rand(rng, -3:3), 1), n)
end

norm1(X) = isempty(X) ? 0.0 : opnorm(X, 1)
orthogonality(X) = norm1(X' * X - I)

"The largest error of one block's `factors`, in units of p ε and of ‖A‖. NaN counts as too large."
function worst_error(operation, block::Matrix{T}, factors::Tuple, error) where {T}
    R, Wide = real(T), T <: Real ? Float64 : ComplexF64
    # Below the normal range, an output has fewer digits than the contract presumes.
    size = Float64(max(maximum(abs, block), floatmin(R)))
    scaled(X) = X ./ size
    A = scaled(block)
    unit = maximum(Base.size(A)) * eps(R)
    norm = max(norm1(A), 1.0)
    if is_qr(operation)
        first, second = factors
        Q, product = startswith(name_of(operation), "qr") ?
            (Matrix{Wide}(first), first * scaled(second)) :
            (Matrix{Wide}(second'), scaled(first) * second)
        return max(norm1(A - product) / norm, orthogonality(Q)) / unit
    end
    if is_polar(operation)
        on_left = startswith(name_of(operation), "left")
        W, P = Matrix{Wide}(factors[2-on_left]), Matrix{Wide}(scaled(factors[1+on_left]))
        ishermitian(P) && isposdef(Hermitian(P + THRESHOLD * unit * norm * I)) || return Inf
        return max(norm1(A - (on_left ? W * P : P * W)) / norm,
            orthogonality(>(Base.size(W)...) ? W : W')) / unit
    end
    values = scaled(factors[is_svd(operation) && has_vectors(operation) ? 2 : 1])::Vector{Float64}
    k, ascends = length(values), is_eigh(operation) && !is_truncating(operation)
    issorted(ascends ? values : -abs.(values); lt=<) || return Inf
    worst = 0.0
    # A whole decomposition proves its own values. Others are held against LAPACK's.
    if is_truncating(operation) || !has_vectors(operation)
        # The shift keeps LAPACK's own squares from underflowing, on which it goes wrong.
        exact = ascends ? eigvals(Hermitian(A + 2norm * I)) .- 2norm : svdvals(A)
        worst = LinearAlgebra.norm((ascends ? values : abs.(values)) - exact[1:k], Inf)
        is_truncating(operation) &&
            (worst = max(worst, abs(scaled(error) - LinearAlgebra.norm(exact[k+1:end]))))
    end
    has_vectors(operation) || return worst / norm / unit
    U = Matrix{Wide}(factors[is_svd(operation) ? 1 : 2])
    V = is_svd(operation) ? Matrix{Wide}(factors[3]') : U
    left, right = U[:, 1:k] .* values', V[:, 1:k]
    residual = norm1(is_truncating(operation) ? A * right - left : A - left * right')
    return max(max(worst, residual) / norm, orthogonality(U), orthogonality(V)) / unit
end

const EAGER_PAUSES = HostTuning(lanes_side=0, pausing_side=1, spare_steps=0)
const PARKED_PAUSES =
    HostTuning(lanes_side=0, pausing_side=1, spare_steps=0, parking_bytes=0, sliced_side=2)
const EAGER_FOLDS = HostTuning(lanes_side=0, fold_aspect=1, fold_bytes=0, chunk_bytes=0,
    thin_side=2, section_columns=4)

"Hostile matrices and zeros on top of each other, for one or more chunks, or side by side."
function thin_matrix(rng, ::Type{T}) where {T}
    # The wider ones have several blocks of reflectors.
    n, count = rand.(rng, rand(rng) < 0.9 ? (1:5, 8:200) : (33:38, 4:30))
    pieces = [hostile_matrix(rng, T, n, n, false), hostile_matrix(rng, T, n + 1, n, false)]
    push!(pieces, zeros(T, 7, n))
    A = reduce(vcat, rand(rng, pieces, count))
    return rand(rng, Bool) ? A : permutedims(A)
end

"The keywords of `try_batch` that lead small blocks to each kernel on the CPU."
function cpu_routes(operation)
    routes = [
        "lanes" => (; tuning=HostTuning(lanes_penalty=0)),
        "panel" => (; tuning=HostTuning(lanes_side=0)),
        "large panel" => (; tuning=HostTuning(lanes_side=0, basis_bytes=0, thin_side=0,
            parking_bytes=0, sliced_side=2, section_columns=4)),
        "large blocks" => (; tuning=LARGE_BLOCKS)]
    is_truncating(operation) && push!(routes, "pausing" => (; tuning=EAGER_PAUSES))
    is_eigh(operation) || is_full(operation) || push!(routes, "thin" => (; tuning=EAGER_FOLDS))
    is_svd(operation) || return routes
    return [routes; [string(driver) => (; driver) for driver in (:gesvdj, :gesdd, :gesvd)]]
end

"""
Factor `count` hostile blocks in one call, each cut on its own if the operation truncates. Return
the worst error, the blocks that break the contract, and how many were tried: of thin ones, fewer.
"""
function try_batch(rng, operation, ::Type{T}, count::Int; tuning=HostTuning(),
    keywords...) where {T}
    hermitian = is_eigh(operation)
    count = tuning === EAGER_FOLDS ? cld(count, 50) : count
    blocks = [tuning === EAGER_FOLDS ? thin_matrix(rng, T) :
              hostile_matrix(rng, T, draw_shape(rng, hermitian)..., hermitian) for _ in 1:count]
    rule = (groups=1:count, block_maxrank=[rand(rng, 1:minimum(size(A))) for A in blocks])
    result = BatchedLinalg.factorize(tuned(operation, tuning), blocks; on_error=:nan, keywords...,
        (is_truncating(operation) ? rule : (;))...)
    lists = result isa NamedTuple ? Tuple(result)[1:end-is_truncating(operation)] : (result,)
    errors = is_truncating(operation) ? [Float64(result.error[i]) for i in 1:count] : zeros(count)
    measured = judge_all(operation, blocks, lists, errors)
    return maximum(measured), blocks[.!(measured .<= THRESHOLD)], count
end

judge_all(operation, blocks::Vector, lists::Tuple, errors::Vector{Float64}) =
    map((A, factors, error) -> worst_error(operation, A, factors, error),
        blocks, zip(lists...), errors)

end
