"The contract of the general eigenproblem, for eig.jl and fuzz.jl."
module EigChecks

using BatchedLinalg, LinearAlgebra, Random
using BatchedLinalg.Operations.Eig: EigTuning, Eigendecomposition, EIG_FULL, EIG_VALS
using ..HostileMatrices: THRESHOLD, draw_shape, hostile_matrix

const Wide = Matrix{ComplexF64}

"The tunings that lead blocks to each kernel."
const ROUTES = ["panel" => EigTuning(), "LAPACK" => EigTuning(schur_side=0)]

run_tuned(operation, tuning::EigTuning, blocks; keywords...) =
    BatchedLinalg.factorize(Eigendecomposition(operation.description, tuning), blocks; keywords...)

is_ordered(D::Vector) = issorted([(abs(d), real(d), imag(d)) for d in D]; rev=true)

"A block and its values in double precision and at a size near 1, and the error that is p ε ‖A‖."
function widened(A::Matrix{T}, D::Vector) where {T}
    # Below the normal range, an output has fewer digits than the contract presumes.
    size = Float64(max(maximum(abs, A), floatmin(real(T))))
    wide = Wide(A) ./ size
    return wide, ComplexF64.(D) ./ size, max(opnorm(wide, 1), 1) * length(D) * eps(real(T))
end

"The largest error of a block's eigenpairs, in units of p ε. NaN counts as too large."
function pair_error(A::Matrix{T}, D::Vector{Complex{R}}, V::Matrix{Complex{R}}) where {T,R}
    isempty(A) && return 0.0
    is_ordered(D) && R === real(T) || return Inf
    (B, values, unit), X = widened(A, D), Wide(V)
    norms = maximum(x -> abs(norm(x) - 1), eachcol(X)) / (length(D) * eps(R))
    # The trace shows a value that stands twice in the place of another.
    trace = abs(tr(B) - sum(values))
    return max(opnorm(B * X - X * Diagonal(values), 1) / unit, norms, trace / unit)
end

"""
The same for values alone: each is exact for a matrix near `A`. Where LAPACK scales rows against
columns, that holds for the scaled matrix instead.
"""
function value_error(A::Matrix{T}, D::Vector{Complex{R}}) where {T,R}
    isempty(A) && return 0.0
    is_ordered(D) && R === real(T) && all(isfinite, D) || return Inf
    B, values, unit = widened(A, D)
    distance(X) = maximum(value -> svdvals!(X - value * I)[end], values)
    error = max(distance(B), abs(tr(B) - sum(values))) / unit
    error <= THRESHOLD && return error
    balanced = copy(B)
    LAPACK.gebal!('B', balanced)
    return max(distance(balanced), abs(tr(B) - sum(values))) / unit
end

"Half are made dense by a few entries more, since the panel leaves reducible blocks to LAPACK."
function draw_block(rng, ::Type{T}) where {T}
    n = first(draw_shape(rng, true))
    A = hostile_matrix(rng, T, n, n, rand(rng) < 0.2)
    rand(rng, Bool) && return A
    return A + circshift(hostile_matrix(rng, T, n, n, false), (0, 1))
end

"Return the worst error on `count` hostile blocks, those that break the contract, and `count`."
function try_batch(rng, operation, ::Type{T}, count::Int, tuning::EigTuning) where {T}
    blocks = [draw_block(rng, T) for _ in 1:count]
    result = run_tuned(operation, tuning, blocks; threads=1, on_error=:nan)
    errors = result isa NamedTuple ? map(pair_error, blocks, result...) :
        map(value_error, blocks, result)
    return maximum(errors), blocks[.!(errors .<= THRESHOLD)], count
end

end
