"""
The handler of XLA's custom call, through which a program that JAX has compiled reaches the C
boundary with no Python. Its attributes are the `descriptor`, and the `names` of the blocks. Its
results are the outputs, a truncation's errors, the ranks if there are no outputs, and last the
workspace.
"""
module XlaBinding

import ..CApi
using ..Jobs: Allocations, Caller, Description, Job, Operand, PollingLock, Results, Service,
    Settings, Span, Status, Summary, Table, View, ALLOCATE, CPU, FLOAT32, GROUPS, INTERNAL_ERROR,
    MESSAGES, NOBODY, NO_RESULTS, PER_BLOCK, PER_GROUP, PROVIDE_ERRORS, SUCCESS,
    UNKNOWN_DESCRIPTOR, WARN, WEIGHTS, allocate, bits, bytecount, c_function, entry, exclusively,
    fail, is_per_block, keep, real_dtype, require, shifted, slice, take_front!, views,
    with_allocations
using ..GpuRuntime: Queue, run_and_wait, set_zero, upload
using ..CApi: PlannedJob, Report, MESSAGE_BYTES, description_at, entered, read_options, reporting

include("frames.jl")
include("descriptors.jl")
include("kept_plans.jl")
include("caller.jl")
include("messages.jl")

"XLA sorts the attributes by name."
const DESCRIPTOR_POSITION, NAMES_POSITION = 1, 2

"Return null, or an error of XLA's."
function handle(address::Ptr{CallFrame})
    answer_handshake(address) && return C_NULL
    frame, room = unsafe_load(address), Ref{Report}()
    frame.stage == EXECUTE_STAGE || return C_NULL
    report = Ptr{Report}(pointer_from_objref(room))
    # XLA's threads flush subnormal numbers, which spoils small blocks. New threads inherit that.
    flushes = get_zero_subnormals()
    set_zero_subnormals(false)
    GC.@preserve room begin
        status =
            reporting(() -> with_allocations(memory -> run_frame(frame, report, memory)), report)
        set_zero_subnormals(flushes)
        return status == SUCCESS ? C_NULL : error_for(frame, status, report)
    end
end

"One run of a custom call."
struct Run
    frame::CallFrame
    descriptor::Descriptor
    samples::Int
    starts::Span{Ptr{UInt8}}  # of the buffers
    ordinal::Int
    allocations::Allocations
end

function Run(frame::CallFrame, allocations::Allocations)
    (; data, count) = attribute(ArrayAttribute, frame, DESCRIPTOR_POSITION, ARRAY_ATTRIBUTE)
    descriptor = Descriptor(Span{Int}(data, count), allocations)
    (; buffers, batch_axes, settings) = descriptor.header
    require(frame.arguments.count + frame.results.count == buffers + 1 &&
        batch_axes <= buffer_at(frame, 1).rank, "the buffers do not fit the descriptor")
    samples = prod(slice(dims(buffer_at(frame, 1)), 1:batch_axes); init=1)
    starts = map!(allocate(allocations, Ptr{UInt8}, buffers), 1:buffers) do i
        buffer = buffer_at(frame, i)
        require(byte_count(buffer) == samples * descriptor.sample_bytes[i],
            "a buffer has another size")
        buffer.data
    end
    ordinal = settings.platform == CPU ? 0 : ask_xla(frame, ORDINAL_GET, 0)
    return Run(frame, descriptor, samples, starts, ordinal, allocations)
end

function run_frame(frame::CallFrame, report::Ptr{Report}, allocations::Allocations)
    run = Run(frame, allocations)
    run.samples == 0 && return SUCCESS
    (; descriptor, ordinal), count = run, joined(run.descriptor, run.samples)
    tables = new_tables(descriptor, count, allocations)
    key = (descriptor.header.digest..., count, ordinal)
    fill_tables!(tables, descriptor, run.starts, 0:count-1)
    slot = borrow_plan(key)
    status, plan = slot > 0 ? (SUCCESS, KEPT[slot].plan) :
        plan_descriptor(descriptor, tables, count, ordinal, Ptr{Summary}(0), report, allocations)
    status == SUCCESS || return status
    bytes = count * (sum(bytecount, descriptor.pieces) + bytecount(descriptor.options))
    held = slot > 0 ? slot : keep_plan(key, plan, bytes)
    try
        for first in 0:count:run.samples-1
            first == 0 || fill_tables!(tables, descriptor, run.starts, first:first+count-1)
            status = run_samples(run, plan, tables, first:first+count-1, report)
            status == SUCCESS || break
        end
    finally
        held > 0 ? give_back(held) : CApi.free(plan)
    end
    return status
end

"The part of buffer number `i` that belongs to these `samples`."
part_of((; starts, descriptor)::Run, i::Int, samples::UnitRange{Int}) = Span{UInt8}(
    starts[i] + first(samples) * descriptor.sample_bytes[i],
        length(samples) * descriptor.sample_bytes[i])

function run_samples(run::Run, plan::Ptr{PlannedJob}, tables::Span{Operand},
    samples::UnitRange{Int}, report::Ptr{Report})
    (; frame, descriptor, allocations), (; description, header) = run, run.descriptor
    settings, blocks = unsafe_load(plan).settings, tables[1].count
    cuts, on_cpu = description.truncates, settings.platform == CPU
    results = Results(slice(tables, length(description.inputs)+1:length(tables)),
        allocate(allocations, Status, blocks), allocate(allocations, Int, cuts * blocks),
        allocate(allocations, Float64, cuts * settings.groups))
    gives_ranks = isempty(results.outputs)
    workspace = memory_of(buffer_at(frame, header.buffers + 1))
    errors = part_of(run, header.buffers - gives_ranks, samples)
    context = Context(frame, fill!(allocate(allocations, Span{UInt8}, 1), workspace).data,
        keep(allocations, C_NULL), keep(allocations, errors.data), allocations)
    caller = on_cpu ? NOBODY : as_caller(context)
    queue = on_cpu ? nothing : Queue(caller,
        Job(description, settings, Span{Table}(), tables, NO_RESULTS, allocations))
    try
        header.clears != 0 && for i in frame.arguments.count+1:header.buffers
            clear(queue, part_of(run, i, samples))
        end
        status = CApi.execute(plan, tables.data, keep(allocations, results),
            keep(allocations, caller), report, on_cpu ? workspace : Span{UInt8}())
        if status != SUCCESS && is_per_block(status)
            per_sample = length(descriptor.pieces[1])
            block = first(samples) * per_sample + findfirst(!=(SUCCESS), results.status)::Int - 1
            names = attribute(Span{UInt8}, frame, NAMES_POSITION, STRING_ATTRIBUTE)
            write_label!(Span{UInt8}(report + fieldoffset(Report, 3), MESSAGE_BYTES), block,
                per_sample, run.samples, names)
        elseif status == SUCCESS && cuts && unsafe_load(context.errors) != C_NULL
            real_dtype(settings.dtype) == FLOAT32 ?
                deliver(queue, errors, Float32, results.errors, allocations) :
                deliver(queue, errors, Float64, results.errors, allocations)
            gives_ranks && deliver(queue, part_of(run, header.buffers, samples), Int32,
                results.ranks, allocations)
        end
        return status
    finally
        free_extras(context)
    end
end

clear(::Nothing, target::Span{UInt8}) = (fill!(target, 0x00); nothing)
clear(queue::Queue, target::Span{UInt8}) = set_zero(queue, target.data, length(target))

"Put `numbers` from the host into a result that holds `T`s."
@inline function deliver(queue::Union{Queue,Nothing}, target::Span{UInt8}, ::Type{T}, numbers::Span,
    allocations::Allocations) where {T}
    count = length(numbers)
    room = queue === nothing ? Span{T}(target.data, count) : allocate(allocations, T, count)
    map!(T, room, numbers)
    queue === nothing || run_and_wait(() -> upload(queue, target.data, room), queue)
    return nothing
end

"""
Fill in the workspace and the operations of a descriptor of so many `count` words, for one job. Only
this reads the descriptor's own device. A run asks XLA.
"""
function summarize(words::Ptr{Int}, count::Int, samples::Int, summary::Ptr{Summary},
    report::Ptr{Report})
    return reporting(report) do
        with_allocations() do allocations
            descriptor = Descriptor(Span{Int}(words, count), allocations)
            starts = allocate(allocations, Ptr{UInt8}, descriptor.header.buffers; zeroed=true)
            tables = new_tables(descriptor, samples, allocations)
            fill_tables!(tables, descriptor, starts, 0:samples-1)
            status, plan = plan_descriptor(descriptor, tables, samples,
                descriptor.header.settings.ordinal, summary, report, allocations)
            CApi.free(plan)
            status
        end
    end
end

c_handle(frame::Ptr{CallFrame}) = entered(() -> handle(frame))
c_summarize(arguments::Vararg{Any,5}) = entered(() -> summarize(arguments...))

entry_points() = (c_function(c_handle, Ptr{Cvoid}, Tuple{Ptr{CallFrame}}),
    c_function(c_summarize, Status, Tuple{Ptr{Int},Int,Int,Ptr{Summary},Ptr{Report}}))

end
