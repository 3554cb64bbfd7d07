# The gate through which every call of BLAS passes.
#
# BLAS always gets one thread. OpenBLAS's workers spin while they wait for each other, which makes a
# call ten times slower on busy cores, and their number changes LAPACK's rounding. The count is
# global: the first to enter sets it, and the last to leave restores the user's. Other tasks see the
# change, so work that OpenBLAS would not thread makes none.
#
# OpenBLAS maps a buffer for each thread that is in it, and ends the process if it cannot. So under
# a limit on memory, the gate admits only the threads for which there is room.

mutable struct BlasGate
    const lock::PollingLock
    users::Int
    saved::Int      # the user's thread count, or 0 while that has not been replaced
    has_buffer::Bool
end

const BLAS_GATE = BlasGate(PollingLock(), 0, 0, false)

"OpenBLAS's buffer takes 128 MiB. A further thread also needs a stack, and an arena of malloc's."
const BLAS_BUFFER_BYTES, BLAS_THREAD_BYTES = 136 << 20, 224 << 20

"Make OpenBLAS map its first buffer, which it keeps, so that one thread can always work."
function secure_buffer!(gate::BlasGate)
    has_room(BLAS_BUFFER_BYTES) || fail(OUT_OF_MEMORY; detail=BLAS_BUFFER_BYTES)
    lapack(Val(:potrf), Float64, 'L', 1, Ref(1.0), 1)   # takes a buffer however small the matrix
    gate.has_buffer = true
end

"OpenBLAS gives one thread to work with no longer side than this, whatever its count."
const UNTHREADED_SIDE = 32

function try_to_enter(gate::BlasGate, side::Int)
    gate.has_buffer || secure_buffer!(gate)
    gate.users > 0 && !has_room(gate.users * BLAS_THREAD_BYTES) && return false
    if side > UNTHREADED_SIDE && gate.saved == 0
        gate.saved = LinearAlgebra.BLAS.get_num_threads()
        gate.saved == 1 || LinearAlgebra.BLAS.set_num_threads(1)
    end
    gate.users += 1
    return true
end

function leave(gate::BlasGate)
    gate.users -= 1
    gate.users == 0 || return
    gate.saved > 1 && LinearAlgebra.BLAS.set_num_threads(gate.saved)
    gate.saved = 0
    return
end

"""
A child of a fork must not inherit a lock of OpenBLAS's, or a gate that is taken. So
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

"""
Run `f()`, which calls BLAS. If it only multiplies, `side` may bound the sides of its matrices.
Ctrl-C waits, so that it cannot leave the gate taken.
"""
@inline function with_blas(f::F, side::Int=typemax(Int)) where {F}
    gate = BLAS_GATE
    return disable_sigint() do
        between_forks(FORK_BARRIER) do
            while !exclusively(() -> try_to_enter(gate, side), gate.lock)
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
