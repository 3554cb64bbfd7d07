"From dX = A⁻¹ (dB - dA X): gB = A⁻ᴴ gX, and gA = -gB Xᴴ. A block that has failed gets NaN."
function pull_back(solve::LinearSolve, (A, X), (gX,), _)
    T = eltype(X)
    adjoint_A, gB = Matrix{T}(A'), similar(X)
    scratch = Vector{UInt8}(undef, block_work(solve, T, View(gX)).scratch_bytes)
    status = GC.@preserve adjoint_A gX gB scratch solve_alone!(T, View(gB), View(adjoint_A),
        View(gX), pointer(scratch), solve.tuning)
    status == SUCCESS && all(isfinite, X) || fill!(gB, NaN)
    return -gB * X', gB
end
