# A sweep does one task to every group of a schedule. Workers take groups from one counter.

"""
    run_group!(task, T, group, index, scratch)

Do `task`, any plain data, to group number `index`, whose blocks have element type `T`.
"""
function run_group! end

"What the workers of a sweep share, and change."
struct Progress
    next::Int
    fault::Status   # what a worker could not throw
end

struct Sweep{T}
    task::T
    dtype::DType
    schedule::Schedule
    progress::Ptr{Progress}     # followed by the crew's board, and the workers' scratch
    crew::Crew
end

group_count(sweep::Sweep) = length(sweep.schedule.groups)
counter(sweep::Sweep) = Ptr{Int}(sweep.progress)

function claim_group(sweep::Sweep)
    index = unsafe_load(counter(sweep), :monotonic)
    while true
        index, claimed = unsafe_replace!(counter(sweep), index, index + 1, :monotonic, :monotonic)
        claimed && return index
    end
end

"Make the workers stop after their present groups."
function cancel(sweep::Sweep)
    unsafe_store!(counter(sweep), group_count(sweep) + 1, :monotonic)
    dismiss!(sweep.crew)
end

@noinline function work(sweep::Sweep, caller::Caller, worker::Int)
    (; task, schedule, crew) = sweep
    scratch = Ptr{UInt8}(sweep.progress) + 2ALIGNMENT + (worker - 1) * schedule.scratch_bytes
    ask(caller, FINISH_OUTPUTS)
    while worker <= schedule.workers && (index = claim_group(sweep)) <= group_count(sweep)
        let index = index, group = with_help(schedule.groups[index], crew)
            with_eltype(T -> (run_group!(task, T, group, index, scratch); nothing), sweep.dtype)
        end
        crew !== ALONE && schedule.groups[index].is_shared && close_block!(crew)
        ask(caller, CHECK_INTERRUPT)
    end
    help(crew)
end

# An exception that left a thread's start routine would hang the process.
function work_or_report(shared::Ptr{<:Sweep}, worker::Int)
    sweep = unsafe_load(shared)
    try
        noting_stalls(() -> work(sweep, NOBODY, worker))
    catch error
        cancel(sweep)
        unsafe_store!(Ptr{Status}(sweep.progress + fieldoffset(Progress, 2)), error isa Failure ?
            error.status : error isa OutOfMemoryError ? OUT_OF_MEMORY : INTERNAL_ERROR)
        error isa Failure && recycle(error)
    end
    return nothing
end

function work_together(sweep::S, caller::Caller, allocations::Allocations) where {S<:Sweep}
    start = c_function(work_or_report, Cvoid, Tuple{Ptr{S},Int})
    others = sweep.schedule.workers + sweep.schedule.helpers - 1
    team = keep(allocations, Team(start, keep(allocations, sweep), others))
    pooled = !offers(caller, START_WORKERS) && take_pool()
    try
        pooled ? open_call(team) : ask(caller, START_WORKERS, team)
        work(sweep, caller, 1)
        # No work is left. But Julia binds a C function at its first call, which allocates.
        work_in(unsafe_load(team), 1)
    finally
        cancel(sweep)
        pooled ? close_call() : ask(caller, JOIN_WORKERS)
    end
    fault = unsafe_load(sweep.progress).fault
    fault == SUCCESS || fail(fault)
    return nothing
end

"Room for any number of sweeps over `schedule`, one after another."
new_scratch(schedule::Schedule, allocations::Allocations) =
    allocate(allocations, UInt8, sweep_bytes(schedule))

"Do `task` to every group."
function sweep!(task, caller::Caller, schedule::Schedule, dtype::DType, scratch::Span{UInt8})
    progress = Ptr{Progress}(scratch.data)
    with_crew(crew) = Sweep(task, dtype, schedule, progress, crew)
    unsafe_store!(progress, Progress(1, SUCCESS))
    is_alone = schedule.workers + schedule.helpers == 1 || is_better_alone(schedule)
    is_alone && return work(with_crew(ALONE), caller, 1)
    helping = schedule.shared == 0 ? ALONE : new_crew(scratch.data + ALIGNMENT, schedule.shared)
    with_allocations(memory -> work_together(with_crew(helping), caller, memory))
end
