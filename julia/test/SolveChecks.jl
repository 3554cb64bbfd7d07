"The contract of linear systems, for solve.jl and fuzz.jl."
module SolveChecks

using BatchedLinalg, LinearAlgebra, Random
using BatchedLinalg.Operations.Solve: LinearSolve, SolveTuning, SOLVE
using ..HostileMatrices: THRESHOLD, draw_shape, hostile_matrix

const Wide = Matrix{ComplexF64}

"The operations that lead blocks to each kernel."
const ROUTES = [route => LinearSolve(SOLVE.description, tuning) for (route, tuning) in (
    "lanes" => SolveTuning(), "elimination" => SolveTuning(lanes_columns=0),
    "LAPACK" => SolveTuning(lanes_columns=0, elimination_side=0))]

"The largest ‖b - A x‖ of a column, in units of p ε ‖A‖ ‖x‖. NaN counts as too large."
function backward_error(A::Matrix{T}, B::Matrix{T}, X::Matrix{T}) where {T}
    isempty(X) && return size(X) == size(B) ? 0.0 : Inf
    # Below the normal range, numbers have fewer digits than the contract presumes.
    tiny, ε = Float64(floatmin(real(T))), eps(real(T))
    size_of_A = max(maximum(abs, Wide(A)), tiny)
    unit_A = Wide(A) ./ size_of_A
    return maximum(axes(X, 2)) do j
        x, b = ComplexF64.(X[:, j]), ComplexF64.(B[:, j])
        size_of_x = max(maximum(abs, x), tiny, tiny / size_of_A)
        residual = b ./ size_of_A ./ size_of_x - unit_A * (x ./ size_of_x)
        norm(residual, 1) / (max(opnorm(unit_A, 1), 1) * max(norm(x ./ size_of_x, 1), 1) *
            length(x) * ε)
    end
end

"Whether a pivot of zero, or a solution beyond the range, is as true as any other answer."
function may_fail(A::Matrix{T}, B::Matrix{T}) where {T}
    R, size_of_A = real(T), maximum(abs, Wide(A))
    size_of_A > floatmin(R) || return true
    values = svdvals(Wide(A) ./ size_of_A)
    return values[end] <= THRESHOLD * size(A, 1) * eps(R) * values[1] ||
        norm(Wide(B)) / size_of_A / values[end] > floatmax(R) / 2
end

"Return the worst error on `count` hostile systems, those that break the contract, and `count`."
function try_batch(rng, operation, ::Type{T}, count::Int) where {T}
    sides = [first(draw_shape(rng, true)) for _ in 1:count]
    A = [hostile_matrix(rng, T, n, n, false) for n in sides]
    B = [hostile_matrix(rng, T, n, rand(rng, 1:3), false) for n in sides]
    X = BatchedLinalg.factorize(operation, A, B; threads=1, on_error=:nan)
    errors = map(A, B, X) do a, b, x
        all(isnan, x) && may_fail(a, b) ? 0.0 : backward_error(a, b, x)
    end
    return maximum(errors), collect(zip(A, B))[.!(errors .<= THRESHOLD)], count
end

end
