# The threads that serve the C boundary. Julia's own are fixed at its start, usually at one, and
# do not survive a fork, so these are persistent pthreads.
#
# A collection stops each thread that runs Julia code by making it fault. Only a call makes sure
# that this is handled, or cannot happen. So workers run Julia code only while a call is open: they
# wait in the GC-safe state, and the call ends only once all are back in it.

"So many `helpers` may each call `start(argument, worker)`, with `worker` from 2 on."
struct Team
    start::Ptr{Cvoid}
    argument::Ptr{Cvoid}
    helpers::Int
end

work_in(team::Team, worker) = ccall(team.start, Cvoid, (Ptr{Cvoid}, Int), team.argument, worker)

struct PoolState
    mutex::NTuple{16,Int}
    invited::NTuple{16,Int}     # condition variables
    drained::NTuple{16,Int}
    tickets::Int                # workers that may still join the open call
    inside::Int                 # workers that are not GC-safe
    team::Ptr{Team}
    may_collect::Bool           # whether the open call's thread has the collector on
end

const PoolPointer = Ptr{PoolState}

@inline field(pool::PoolPointer, ::Val{index}) where {index} =
    Ptr{fieldtype(PoolState, index)}(pool + fieldoffset(PoolState, index))
const MUTEX, INVITED, DRAINED, TICKETS, INSIDE, TEAM, MAY_COLLECT = ntuple(Val, 7)

mutable struct Pool
    @atomic busy::Bool
    state::PoolPointer
    size::Int
end

const POOL = Pool(false, C_NULL, 0)

"After a fork, no other thread exists."
forget_pool() = (POOL.state = C_NULL; POOL.size = 0; @atomic POOL.busy = false; nothing)

"While another call has the pool, a caller works alone."
take_pool() = !@atomicswap :acquire POOL.busy = true

@inline lock_pool(pool) = ccall(:pthread_mutex_lock, Cint, (Ptr{Cvoid},), field(pool, MUTEX))
@inline unlock_pool(pool) = ccall(:pthread_mutex_unlock, Cint, (Ptr{Cvoid},), field(pool, MUTEX))
@inline wake(pool, condition) =
    ccall(:pthread_cond_signal, Cint, (Ptr{Cvoid},), field(pool, condition))
@inline await(pool, condition) =
    ccall(:pthread_cond_wait, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), field(pool, condition),
        field(pool, MUTEX))
@inline read_count(pool, counter) = unsafe_load(field(pool, counter), :acquire)
@inline add_count(pool, counter, change) =
    unsafe_store!(field(pool, counter), read_count(pool, counter) + change, :release)

"""
A list of all workers, of which each link holds the next and a worker's `jl_get_pgcstack()`. In a
forked child, python/batched_linalg/_runtime/lost_threads.py tells Julia not to wait for them.
"""
const WORKERS = Ref(C_NULL)

function enlist_worker(pool::PoolPointer)
    link = Ptr{NTuple{2,Ptr{Cvoid}}}(Libc.malloc(2sizeof(Ptr{Cvoid})))
    link == C_NULL && return
    frames = ccall(:jl_get_pgcstack, Ptr{Cvoid}, ())
    state = ccall(:jl_gc_safe_enter, Int8, ())
    lock_pool(pool)
    unsafe_store!(link, (WORKERS[], frames))
    WORKERS[] = Ptr{Cvoid}(link)
    unlock_pool(pool)
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
end

# Everything between entering and leaving the safe state must be inlined: a call to a Julia
# function would pass a safepoint.
function serve(pool::PoolPointer)::Ptr{Cvoid}
    GC.disable_finalizers()     # those of the user's Julia code may rely on the user's threads
    enlist_worker(pool)
    while true
        state = ccall(:jl_gc_safe_enter, Int8, ())
        lock_pool(pool)
        add_count(pool, INSIDE, -1)
        wake(pool, DRAINED)
        while read_count(pool, TICKETS) == 0
            await(pool, INVITED)
        end
        worker = read_count(pool, TICKETS) + 1
        add_count(pool, TICKETS, -1)
        add_count(pool, INSIDE, 1)
        unlock_pool(pool)
        ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
        GC.enable(unsafe_load(field(pool, MAY_COLLECT)))
        work_in(unsafe_load(unsafe_load(field(pool, TEAM))), worker)
        GC.enable(true)
    end
end

"Wait until all are GC-safe. A collection may have stopped one, and must not wait for this thread."
function wait_for_workers(pool::PoolPointer)
    state = ccall(:jl_gc_safe_enter, Int8, ())
    lock_pool(pool)
    while read_count(pool, INSIDE) > 0
        await(pool, DRAINED)
    end
    unlock_pool(pool)
    ccall(:jl_gc_safe_leave, Cvoid, (Int8,), state)
end

"A worker's stack, its arena of malloc's, and what Julia maps for it or else ends the process."
const WORKER_BYTES = 96 << 20

function grow_pool(size::Int)
    if POOL.state == C_NULL
        pool = PoolPointer(Libc.calloc(1, sizeof(PoolState)))
        pool == C_NULL && fail(OUT_OF_MEMORY)
        ccall(:pthread_mutex_init, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), field(pool, MUTEX), C_NULL)
        ccall(:pthread_cond_init, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), field(pool, INVITED), C_NULL)
        ccall(:pthread_cond_init, Cint, (Ptr{Cvoid}, Ptr{Cvoid}), field(pool, DRAINED), C_NULL)
        POOL.state = pool
    end
    pool = POOL.state
    size > POOL.size && has_room((size - POOL.size) * WORKER_BYTES) || return pool
    while POOL.size < size
        lock_pool(pool)
        refused = ccall(:pthread_create, Cint, (Ref{UInt}, Ptr{Cvoid}, Ptr{Cvoid}, Ptr{Cvoid}),
            Ref(UInt(0)), C_NULL, @cfunction(serve, Ptr{Cvoid}, (PoolPointer,)), pool) != 0
        refused || add_count(pool, INSIDE, 1)
        unlock_pool(pool)
        refused && break    # a missing worker only costs speed
        POOL.size += 1
    end
    wait_for_workers(pool)  # Julia allocates as it adopts them, for which the collector may be off
    return pool
end

# Sleeping and waking take longer than a small group, so the caller polls at first. It must not
# yield, for on a busy core that costs a whole time slice.
const POLLING_NANOSECONDS = 200_000

function open_call(team::Ptr{Team})
    helpers = unsafe_load(team).helpers
    pool = grow_pool(helpers)
    lock_pool(pool)
    unsafe_store!(field(pool, MAY_COLLECT), ccall(:jl_gc_is_enabled, Cint, ()) != 0)
    unsafe_store!(field(pool, TEAM), team)
    add_count(pool, TICKETS, helpers)
    unlock_pool(pool)
    foreach(_ -> wake(pool, INVITED), 1:helpers)
end

function close_call()
    if (pool = POOL.state) != C_NULL
        lock_pool(pool)
        unsafe_store!(field(pool, TICKETS), 0, :release)
        unlock_pool(pool)
        deadline = time_ns() + POLLING_NANOSECONDS
        while read_count(pool, INSIDE) > 0 && time_ns() < deadline
            GC.safepoint()
            ccall(:jl_cpu_pause, Cvoid, ())
        end
        wait_for_workers(pool)
    end
    @atomic :release POOL.busy = false
end
