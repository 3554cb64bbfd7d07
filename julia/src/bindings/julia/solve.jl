using .Operations.Solve: LinearSolve, SOLVE

export batched_solve, batched_solve!, batched_solve_pullback

"""
    batched_solve(A, B; threads=nothing, out=nothing)

Solve `A[i] * X[i] = B[i]` for each n×n block of `A` and n×r block of `B`, by Gaussian elimination
with partial pivoting, and return `X`. `A` and `B` are containers of one kind, and dictionaries have
the same keys. A pivot of exactly zero throws a [`SingularError`](@ref), unless `on_error=:nan`.
"""
batched_solve(A, B; keywords...) = factorize(@typed(SOLVE), A, B; keywords...)
batched_solve!(A, B, out; keywords...) = batched_solve(A, B; out, keywords...)
batched_solve_pullback(A, B; keywords...) = with_pullback(@typed(SOLVE), A, B; keywords...)

# The pullback solves with A again. Its blocks are listed now, since a dictionary may change.
function saved_factors(solve::LinearSolve, containers::Tuple, result::NamedTuple, ::Dict)
    @nospecialize
    (; container, items), (; inputs, outputs) = Primal(first(containers)), solve.description
    return [inputs[1], outputs[1]], (; A=container isa Stacked ? only(items) : items, result.X)
end
