# The BLAS thread count is global, and it changes LAPACK's rounding. Blocks that need the same
# count share it; others wait their turn; and the last to leave restores the user's setting.

mutable struct BlasGate
    @atomic locked::Bool
    users::Int
    count::Int
    wanted::Int     # a count that someone waits for, so that later arrivals cannot starve it
    saved::Int
end

const BLAS_GATE = BlasGate(false, 0, 0, 0, 0)

@inline function holding(f::F, gate::BlasGate) where {F}
    while @atomicswap :acquire gate.locked = true
        ccall(:sched_yield, Cint, ())
        GC.safepoint()
    end
    result = f()
    @atomic :release gate.locked = false
    return result
end

function try_to_enter(gate::BlasGate, count::Int)
    gate.wanted == 0 && (gate.wanted = count)
    gate.wanted == count && (gate.users == 0 || gate.count == count) || return false
    if gate.users == 0
        gate.saved, gate.count = LinearAlgebra.BLAS.get_num_threads(), count
        gate.saved == count || LinearAlgebra.BLAS.set_num_threads(count)
    end
    gate.users, gate.wanted = gate.users + 1, 0
    return true
end

function leave(gate::BlasGate)
    gate.users -= 1
    gate.users == 0 && gate.saved != gate.count && LinearAlgebra.BLAS.set_num_threads(gate.saved)
    return nothing
end

@inline function with_blas_threads(f::F, count::Int) where {F}
    while !holding(() -> try_to_enter(BLAS_GATE, count), BLAS_GATE)
        ccall(:usleep, Cint, (Cuint,), 50)
        GC.safepoint()
    end
    try
        return f()
    finally
        holding(() -> leave(BLAS_GATE), BLAS_GATE)
    end
end

"After a fork: the threads that were inside do not exist here."
function reset!(gate::BlasGate)
    gate.users = gate.wanted = 0
    @atomic gate.locked = false
end
