# The threads that serve calls from Python. Julia's own are fixed at its start, usually at one, and
# do not survive a fork, so these are persistent pthreads.
#
# A collection stops each thread that runs Julia code by making it fault, and an embedded Julia has
# no handler for that. Calls switch the collector off, so workers run Julia code only while a call
# is open: they wait in the GC-safe state, and the call ends only once all are back in it.

struct PoolState
    mutex::NTuple{16,Int}
    invited::NTuple{16,Int}     # condition variables
    drained::NTuple{16,Int}
    tickets::Int                # workers that may still join the open call
    inside::Int                 # workers that are not GC-safe
    sweep::Ptr{Sweep{HostTuning}}
end

const PoolPointer = Ptr{PoolState}

@inline field(pool::PoolPointer, ::Val{index}) where {index} =
    Ptr{fieldtype(PoolState, index)}(pool + fieldoffset(PoolState, index))
const MUTEX, INVITED, DRAINED, TICKETS, INSIDE, SWEEP = ntuple(Val, 6)

mutable struct Pool
    @atomic busy::Bool
    state::PoolPointer
    size::Int
    process::Int32
end

const POOL = Pool(false, C_NULL, 0, 0)

"Start afresh in a new process, where no other thread exists. Call with the GIL held."
function adopt_process()
    POOL.process == getpid() && return
    POOL.state, POOL.size, POOL.process = C_NULL, 0, getpid()
    @atomic POOL.busy = false
    reset!(SPARE_FAILURES_LOCK)
    reset!(GPUS_LOCK)
    foreach(gpu -> reset!(gpu.lock), GPUS)
    return
end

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

# Everything between entering and leaving the safe state must be inlined: a call to a Julia
# function would pass a safepoint.
function serve(pool::PoolPointer)::Ptr{Cvoid}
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
        work_or_report(unsafe_load(unsafe_load(field(pool, SWEEP))), worker)
    end
end

# An exception that left a thread's start routine would hang the process.
function work_or_report(sweep::Sweep, worker::Int)
    try
        work(sweep, nothing, worker)
    catch error
        cancel(sweep)
        fill!(sweep.job.status, error isa Failure ? error.status :
            error isa OutOfMemoryError ? OUT_OF_MEMORY : INTERNAL_ERROR)
        error isa Failure && recycle(error)
    end
    return nothing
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
    size > POOL.size && !has_room((size - POOL.size) * WORKER_BYTES) && return pool
    while POOL.size < size
        lock_pool(pool)
        refused = ccall(:pthread_create, Cint, (Ref{UInt}, Ptr{Cvoid}, Ptr{Cvoid}, Ptr{Cvoid}),
            Ref(UInt(0)), C_NULL, @cfunction(serve, Ptr{Cvoid}, (PoolPointer,)), pool) != 0
        refused || add_count(pool, INSIDE, 1)
        unlock_pool(pool)
        refused && break    # a missing worker only costs speed
        POOL.size += 1
    end
    return pool
end

# Sleeping and waking take longer than a small group, so the caller polls at first.
const POLLING_NANOSECONDS = 200_000

function close_call(pool::PoolPointer)
    lock_pool(pool)
    unsafe_store!(field(pool, TICKETS), 0, :release)
    unlock_pool(pool)
    deadline = time_ns() + POLLING_NANOSECONDS
    while read_count(pool, INSIDE) > 0 && time_ns() < deadline
        ccall(:sched_yield, Cint, ())
    end
    lock_pool(pool)
    while read_count(pool, INSIDE) > 0
        await(pool, DRAINED)
    end
    unlock_pool(pool)
end

"`run_workers` on the pool. While another call has the pool, the caller works alone."
function run_on_pool(caller::Caller, sweep::Sweep{HostTuning}, count::Int)
    shared = allocate(sweep.job.allocations, typeof(sweep), 1)
    shared[1] = sweep
    (@atomicswap :acquire POOL.busy = true) && return work(sweep, caller, 1)
    try
        pool = grow_pool(count - 1)
        lock_pool(pool)
        unsafe_store!(field(pool, SWEEP), shared.data)
        add_count(pool, TICKETS, count - 1)
        unlock_pool(pool)
        foreach(_ -> wake(pool, INVITED), 2:count)
        work(sweep, caller, 1)
    finally
        cancel(sweep)
        POOL.state == C_NULL || close_call(POOL.state)
        @atomic :release POOL.busy = false
    end
end
