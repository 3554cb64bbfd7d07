"""
The C boundary. It needs no Python object and no lock of the caller's, and any thread may call it.

    const char* describe(void);
    Status plan(int64 operation, Settings*, Table* options, Operand*, Summary*, PlannedJob**,
        Report*);
    Status execute(PlannedJob*, Operand*, Results*, Caller*, Report*);
    void free(PlannedJob*);

`describe` gives, as JSON, the operations and the layout of each struct. `plan` reads the inputs'
shapes, and copies what it needs; its `Summary` may be null. A plan serves any number of calls on
blocks of those shapes, also at once. `Caller` is null if the outputs are given and on the CPU.
"""
module CApi

using ..Jobs: Allocations, Caller, DType, Failure, Job, Operand, PlanRow, Platform, Results,
    Service, Settings, Span, Status, Summary, Table, View, C_FUNCTIONS_LOCK, INTERNAL_ERROR,
    MESSAGES, NOBODY, NO_RESULTS, OUT_OF_MEMORY, SPARE_FAILURES_LOCK, SUCCESS, UNSET, allocate,
    block_count, c_function, free_all, keep, plan_job, recycle, require, reset!, run_job,
    sides, slice, summarize_job, with_allocations, words
using ..Kernels: REGISTER_BYTES
using ..CpuRuntime: ForkBarrier, forget_pool
using ..GpuRuntime: release_gpus
using ..Operations: DESCRIPTIONS, with_operation

include("describe.jl")

const MESSAGE_BYTES = 2048

"What goes with a status that is not a block's. `index` counts from 1, and 0 is no block."
struct Report
    index::Int
    detail::Int
    message::NTuple{MESSAGE_BYTES,UInt8}
end

function fill_report!(report::Ptr{Report}, status::Status, text::Ptr{UInt8}, index=0, detail=0)
    message = report + fieldoffset(Report, 3)
    unsafe_store!(Ptr{NTuple{2,Int}}(report), (index, detail))
    @ccall snprintf(message::Ptr{Cvoid}, MESSAGE_BYTES::Csize_t, "%s"::Cstring; text::Cstring)::Cint
    return status
end

"The process that the threads and locks belong to, or minus one that is taking them over."
const PROCESS = Threads.Atomic{Int}(0)

"Start afresh after a fork, where no other thread of the parent's exists."
function adopt_process()
    pid = Int(getpid())
    while (seen = PROCESS[]) != pid
        seen != -pid && Threads.atomic_cas!(PROCESS, seen, -pid) == seen || continue
        forget_pool()
        release_gpus()
        reset!(SPARE_FAILURES_LOCK)
        reset!(C_FUNCTIONS_LOCK)
        PROCESS[] = pid
    end
end

"""
The `struct sigaction` that handles the fault by which Julia stops a thread. It is set only where
the user's own Julia code has to collect during our calls.
"""
const FAULT_ACTION = Ref(C_NULL)
const SIGSEGV = 11

lets_julia_collect() = FAULT_ACTION[] != C_NULL

"Run `f()` so that no collection can end the process: with its fault handled, or the collector off."
@inline function entered(f::F) where {F}
    collecting = false
    if lets_julia_collect()
        # On each call, since Python's faulthandler may have replaced it.
        ccall(:sigaction, Cint, (Cint, Ptr{Cvoid}, Ptr{Cvoid}), SIGSEGV, FAULT_ACTION[], C_NULL)
    else
        collecting = GC.enable(false)
    end
    adopt_process()
    result = f()
    collecting && GC.enable(true)
    return result
end

"Return the status of `f()`, and let no exception out."
@inline function reporting(f::F, report::Ptr{Report}) where {F}
    try
        return f()::Status
    catch error
        error isa OutOfMemoryError && return fill_report!(report, OUT_OF_MEMORY, pointer(""))
        error isa Failure || return fill_report!(report, INTERNAL_ERROR,
            ccall(:jl_typeof_str, Ptr{UInt8}, (Any,), error))
        (; status, message, index, detail) = error
        recycle(error)
        return fill_report!(report, status, pointer(message), index, detail)
    end
end

struct PlannedJob
    operation::Int
    settings::Settings
    options::Span{Table}
    inputs::Span{Operand}
    planned::Ptr{Cvoid}
    allocations::Allocations
end

"For an operation that shares out its work only when it runs. The others keep their threads."
for_threads((; operation, settings, options, inputs, planned, allocations)::PlannedJob, threads) =
    PlannedJob(operation, Settings(settings; threads), options, inputs, planned, allocations)

function description_at(operation::Int)
    require(operation in eachindex(DESCRIPTIONS), "there is no such operation")
    return DESCRIPTIONS[operation]
end

"The tables of so many options, from words in which each follows its length."
function read_options(packed::Span{Int}, count::Int, allocations::Allocations)
    tables, used = allocate(allocations, Table, count), 0
    for position in 1:count
        require(used < length(packed) && 0 <= packed[used+1] < length(packed) - used,
            "the options are cut short")
        tables[position] = slice(packed, used+2:used+1+packed[used+1])
        used += 1 + packed[used+1]
    end
    return tables
end

function plan(operation::Int, settings::Ptr{Settings}, options::Ptr{Table}, inputs::Ptr{Operand},
    summary::Ptr{Summary}, result::Ptr{Ptr{PlannedJob}}, report::Ptr{Report})
    unsafe_store!(result, C_NULL)
    status = reporting(report) do
        description, allocations = description_at(operation), Allocations()
        made(tables, shapes, planned) =
            PlannedJob(operation, unsafe_load(settings), tables, shapes, planned, allocations)
        unsafe_store!(result, keep(allocations, made(Span{Table}(), Span{Operand}(), C_NULL)))
        tables = keep(allocations, Span{Table}(options, length(description.options)))
        map!(table -> isempty(table) ? table : keep(allocations, table), tables, tables)
        shapes = keep(allocations, Span{Operand}(inputs, length(description.inputs)))
        map!(x -> Operand(keep(allocations, words(x)).data, x.count, x.ndim), shapes, shapes)
        job = Job(description, unsafe_load(settings), tables, shapes, NO_RESULTS, allocations)
        with_operation(operation) do selected
            planned = plan_job(selected, job)
            unsafe_store!(unsafe_load(result), made(tables, shapes, planned))
            summary == C_NULL || unsafe_store!(summary, summarize_job(selected, job, planned))
            SUCCESS
        end
    end
    status == SUCCESS || (free(unsafe_load(result)); unsafe_store!(result, C_NULL))
    return status
end

function execute(handle::Ptr{PlannedJob}, inputs::Ptr{Operand}, results::Ptr{Results},
    caller::Ptr{Caller}, report::Ptr{Report}, workspace::Span{UInt8}=Span{UInt8}())
    return reporting(report) do
        stored = unsafe_load(handle)
        with_allocations(workspace) do allocations
            job = Job(DESCRIPTIONS[stored.operation], stored.settings, stored.options,
                Span{Operand}(inputs, length(stored.inputs)), unsafe_load(results), allocations)
            check_against(stored, job)
            asking = caller == C_NULL ? NOBODY : unsafe_load(caller)
            with_operation(operation -> run_job(operation, asking, job, stored.planned),
                stored.operation)
        end
    end
end

function check_against(planned::PlannedJob, job::Job)
    for (given, known) in zip(job.inputs, planned.inputs)
        require((given.count, given.ndim) == (known.count, known.ndim) &&
            all(block -> sides(given[block]) == sides(known[block]), 1:given.count),
            "an input has other shapes than were planned")
    end
    (; outputs, status, ranks, errors), blocks = job.results, block_count(job)
    has_room = length(ranks) == blocks && length(errors) == job.settings.groups
    require(length(outputs) == length(job.description.outputs) && length(status) == blocks &&
        (has_room || !job.description.truncates), "the results do not fit the plan")
end

free(handle::Ptr{PlannedJob}) =
    handle == C_NULL ? nothing : free_all(unsafe_load(handle).allocations)

"It counts the changes that the layouts do not show, here and in the bindings."
const INTERFACE_VERSION = 7

const DESCRIPTION = json((; version=INTERFACE_VERSION, operations=DESCRIPTIONS, messages=MESSAGES,
    unset=UNSET, register_bytes=REGISTER_BYTES, layouts=map(layout, (DType, Platform, Status,
        Service, Settings, Table, View, Operand, Results, Caller, Summary, PlanRow, Report,
        ForkBarrier))))

describe() = pointer(DESCRIPTION)

c_plan(arguments::Vararg{Any,7}) = entered(() -> plan(arguments...))
c_execute(arguments::Vararg{Any,5}) = entered(() -> execute(arguments...))

"The addresses of the four functions. That of `describe` stays the first in every version."
entry_points() = (c_function(describe, Ptr{UInt8}, Tuple{}),
    c_function(c_plan, Status, Tuple{Int,Ptr{Settings},Ptr{Table},Ptr{Operand},Ptr{Summary},
        Ptr{Ptr{PlannedJob}},Ptr{Report}}),
    c_function(c_execute, Status, Tuple{Ptr{PlannedJob},Ptr{Operand},Ptr{Results},Ptr{Caller},
        Ptr{Report}}),
    c_function(free, Cvoid, Tuple{Ptr{PlannedJob}}))

end
