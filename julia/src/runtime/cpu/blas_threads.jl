# The gate through which every call of BLAS passes.
#
# BLAS's thread count is global, and it changes LAPACK's rounding. Blocks that need the same count
# share it; others wait their turn; and the last to leave restores the user's setting. Other tasks
# see the change, and OpenBLAS has no count per thread, so work that it would not thread makes none.
#
# OpenBLAS maps a buffer for each thread that is in it, and ends the process if it cannot. So under
# a limit on memory, the gate admits only the threads for which there is room.

mutable struct BlasGate
    const lock::PollingLock
    users::Int
    count::Int
    wanted::Int     # a count that someone waits for, so that later arrivals cannot starve it
    saved::Int
    has_buffer::Bool
end

const BLAS_GATE = BlasGate(PollingLock(), 0, 0, 0, 0, false)

"OpenBLAS's buffer takes 128 MiB. A further thread also needs a stack, and an arena of malloc's."
const BLAS_BUFFER_BYTES, BLAS_THREAD_BYTES = 136 << 20, 224 << 20

"Make OpenBLAS map its first buffer, which it keeps, so that one thread can always work."
function secure_buffer!(gate::BlasGate)
    has_room(BLAS_BUFFER_BYTES) || fail(OUT_OF_MEMORY; detail=BLAS_BUFFER_BYTES)
    lapack(Val(:potrf), Float64, 'L', 1, Ref(1.0), 1)   # takes a buffer however small the matrix
    gate.has_buffer = true
end

"In place of a count: the one that is set already."
const ANY_COUNT = 0

"OpenBLAS gives one thread to a product with no longer side than this, whatever its count."
const UNTHREADED_SIDE = 32

"The count for products, none of which has a longer side than `side`, in place of `count`."
product_threads(side::Int, count::Int) = side <= UNTHREADED_SIDE ? ANY_COUNT : count

function try_to_enter(gate::BlasGate, count::Int)
    if count == ANY_COUNT
        count = gate.users > 0 ? gate.count : Int(LinearAlgebra.BLAS.get_num_threads())
    end
    gate.wanted == 0 && (gate.wanted = count)
    gate.wanted == count && (gate.users == 0 || gate.count == count) || return false
    gate.wanted = 0
    gate.has_buffer || secure_buffer!(gate)
    further_threads = gate.users + count - 1
    if further_threads > 0 && !has_room(further_threads * BLAS_THREAD_BYTES)
        gate.users > 0 && return false
        count = 1
    end
    if gate.users == 0
        gate.saved, gate.count = LinearAlgebra.BLAS.get_num_threads(), count
        gate.saved == count || LinearAlgebra.BLAS.set_num_threads(count)
    end
    gate.users += 1
    return true
end

function leave(gate::BlasGate)
    gate.users -= 1
    gate.users == 0 && gate.saved != gate.count && LinearAlgebra.BLAS.set_num_threads(gate.saved)
    return nothing
end

"""
A fork ends OpenBLAS's threads, in the parent too, and a call that needs them never returns. So
python/batched_linalg/_runtime/forks.py raises `forks`, and then waits until no thread is `inside`.
"""
mutable struct ForkBarrier
    @atomic forks::Int
    @atomic inside::Int
end

const FORK_BARRIER = ForkBarrier(0, 0)

@inline function between_forks(f::F, barrier::ForkBarrier) where {F}
    @atomic barrier.inside += 1
    while (@atomic barrier.forks) > 0
        @atomic barrier.inside -= 1
        pause()
        @atomic barrier.inside += 1
    end
    try
        return f()
    finally
        @atomic barrier.inside -= 1
    end
end

"Run `f()` with so many BLAS threads. Ctrl-C waits, so that it cannot leave the gate taken."
@inline function with_blas_threads(f::F, count::Int) where {F}
    gate = BLAS_GATE
    return disable_sigint() do
        between_forks(FORK_BARRIER) do
            while !exclusively(() -> try_to_enter(gate, count), gate.lock)
                pause()
            end
            try
                f()
            finally
                exclusively(() -> leave(gate), gate.lock)
            end
        end
    end
end
