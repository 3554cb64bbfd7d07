# A job is one call as plain data. Every binding builds the same job, so all below is written once.

"""
What the core can do. An operation has a field `description`, and methods for `plan_on_cpu`,
`run_on_cpu` and `summarize_on_cpu`, and if it has code for a GPU for those that end in `gpu`.
"""
abstract type Operation end

"What all operations take. Each field is a word, so this is a struct of the C boundary too."
struct Settings
    dtype::DType
    platform::Platform
    ordinal::Int
    driver::Int  # a position among the description's
    threads::Int
    gives_nan::Int  # whether a failed block gets NaN, in place of failing the call
    is_stack::Int  # whether all blocks have to get outputs of one shape
    groups::Int
end

Settings(old::Settings; dtype=old.dtype, threads=old.threads) = Settings(dtype, old.platform,
    old.ordinal, old.driver, threads, old.gives_nan, old.is_stack, old.groups)

"The value of an option. See `OptionKind`."
const Table = Span{Int}

"Where a job's results go: an operand per output, and on the host what the caller has to read."
struct Results
    outputs::Span{Operand}
    status::Span{Status}    # per block
    ranks::Span{Int}        # per block, and like `errors` only if the operation `truncates`
    errors::Span{Float64}   # per group
end

struct Job
    description::Description
    settings::Settings
    options::Span{Table}
    inputs::Span{Operand}
    results::Results
    allocations::Allocations  # whatever is taken from these lives as long as the job
end

const NO_RESULTS = Results(Span{Operand}(), Span{Status}(), Span{Int}(), Span{Float64}())

"Tables, still to be filled, for so many `blocks` in the first of the `slots`, and in the `others`."
function new_operands(allocations::Allocations, slots::Vector{Slot}, blocks::Int, others=blocks)
    return map!(allocate(allocations, Operand, length(slots)), eachindex(slots)) do i
        Operand(allocations, i == 1 ? blocks : others, length(slots[i].sides))
    end
end

function Results(allocations::Allocations, description::Description, blocks::Int, groups::Int,
    outputs::Int=blocks)
    cuts = description.truncates
    return Results(new_operands(allocations, description.outputs, outputs),
        allocate(allocations, Status, blocks), cuts ? allocate(allocations, Int, blocks) : Table(),
        cuts ? allocate(allocations, Float64, groups) : Span{Float64}())
end

"Room for a job's small records and for what malloc adds to each of its tables."
const BOOKKEEPING_BYTES = 5FIRST_LINK_BYTES

"A bound on the tables of a job. A plan keeps its own copy of the inputs' and the options'."
function job_bytes(job::Job)
    record_words(slots) = sum(slot -> 1 + 2max(length(slot.sides), 2), slots; init=0)
    (; inputs, outputs), options = job.description, sum(length, job.options; init=0)
    per_block = 2record_words(inputs) + record_words(outputs) + 2
    blocks = maximum(input -> input.count, job.inputs)
    return 8 * (blocks * per_block + options + job.settings.groups) + BOOKKEEPING_BYTES
end

block_count(job::Job) = job.inputs[1].count

"The table of an option, which is empty too if the operation has no such option."
function option(job::Job, name::Symbol)
    position = findfirst(known -> known.name === name, job.description.options)
    return position === nothing ? Table() : job.options[position]
end

function numbers(job::Job, name::Symbol)
    table = option(job, name)
    return Span{Float64}(table.data, table.length)
end

chosen(job::Job, name::Symbol) = entry(option(job, name), 1, 0)

"Entry `i` of a table with one entry for each, one for all, or none."
@inline entry(table::Span, i::Int, absent) = isempty(table) ? absent : table[min(i, length(table))]

"Refuse whatever could lead an operation astray. The addresses of the inputs are not read."
function check_job(job::Job)
    (; description, settings, inputs), blocks = job, block_count(job)
    (; dtype, platform, driver, groups) = settings
    require(FLOAT32 <= dtype <= COMPLEX128 && CPU <= platform <= ROCM && settings.threads > 0 &&
        0 <= groups <= max(blocks, 1) && (groups > 0 || blocks == 0), "a setting is out of range")
    driver in eachindex(description.drivers) && platform in description.drivers[driver].second ||
        fail(UNKNOWN_DRIVER)
    for (known, table) in zip(description.options, job.options)
        require(isempty(table) || fits(known, table, blocks, groups), "an option does not fit")
    end
    is_chain(slot) = description.is_chained && slot === description.inputs[end]
    for (slot, input) in zip(description.inputs, inputs)
        has_any_count = description.is_tabled || is_chain(slot)
        require(input.count >= 0 && (input.count == blocks || has_any_count) &&
            input.ndim == max(length(slot.sides), 2), "an input does not fit the job")
        index = first_misfit(input, slot, inputs, Table())
        index == 0 || fail(slot === description.inputs[1] ? NOT_SQUARE : SIDES_DIFFER; index)
    end
    # Zero strides make huge shapes cheap to ask for, and their sizes would overflow.
    longest = maximum(side_bound, inputs)
    for slots in (description.inputs, description.outputs), slot in slots
        # A tabled operation bounds its own sizes.
        (description.is_tabled || is_chain(slot)) && continue
        blocks * Float64(longest)^length(slot.sides) < MOST_ENTRIES && continue
        entries = fill!(allocate(job.allocations, Float64, blocks), 1)
        for side in slot.sides
            each_length((block, n) -> entries[block] *= n,
                side === DECIDED_SIDE ? SHORTER_SIDE : side, inputs, Table())
        end
        sum(entries) < MOST_ENTRIES || fail(OUT_OF_MEMORY)
    end
end

const MOST_ENTRIES = 2.0^52

function side_bound(input::Operand, bound::Int=0)
    for block in 1:input.count, side in sides(input[block])
        bound |= side
    end
    return bound
end

function fits((; kind, choices)::Option, table::Table, blocks::Int, groups::Int)
    kind == CHOICE && return length(table) == 1 && 0 <= table[1] < length(choices)
    kind == GROUPS && return length(table) == blocks && all(in(1:groups), table)
    kind == INTEGERS && return true
    each = kind == NUMBER ? 1 : kind == PER_GROUP ? groups : blocks
    is_valid(x) = kind == WEIGHTS ? 0 < x < Inf : x >= 0 || x == UNSET
    return length(table) in (1, each) && all(word -> is_valid(reinterpret(Float64, word)), table)
end

"A name as plain data, padded with zeros."
const Name = NTuple{24,UInt8}

as_name(text::String) = ntuple(i -> i <= ncodeunits(text) ? codeunit(text, i) : 0x00, Val(24))

"Blocks that one kernel takes together, and the shape to which they are padded."
struct PlanRow
    kernel::Name
    blocks::Int
    rows::Int
    cols::Int
end

"What the public `plan` shows. `widths` bounds each block's `DECIDED_SIDE`, if it has one."
struct Summary
    workspace_bytes::Int
    flops::Float64
    rows::Span{PlanRow}
    widths::Span{Int}
    placement::Span{Int}  # for a factorization on a GPU, the row of each block, or 0 if it is empty
end

Summary(bytes::Int, flops::Float64, rows::Span{PlanRow}, widths::Span{Int}) =
    Summary(bytes, flops, rows, widths, Table())

"The `summary` with more to it."
extended(summary::Summary, bytes::Int, flops=0.0; widths=summary.widths) = Summary(
    summary.workspace_bytes + bytes, summary.flops + flops, summary.rows, widths, summary.placement)

"""
    plan_on_cpu(operation, job) -> Ptr
    run_on_cpu(operation, caller, job, planned::Ptr)
    summarize_on_cpu(operation, job, planned::Ptr) -> Summary

The first works out what shapes and options decide, and `keep`s it. That serves any number of runs,
also at once, which must not change it. A run calls `provide_outputs!` before it writes.
"""
function plan_on_cpu end
function run_on_cpu end
function summarize_on_cpu end

"""
    plan_on_gpu(operation, job) -> Ptr
    run_on_gpu(operation, caller, job, planned::Ptr)
    summarize_on_gpu(operation, job, planned::Ptr) -> Summary

The same for a GPU. A factorization plans nothing ahead, since its way depends on the drivers that
have failed so far. An operation without these methods goes to the host, by runtime/gpu/on_host.jl.
"""
plan_on_gpu(::Operation, ::Job) = C_NULL
function run_on_gpu end
function summarize_on_gpu end

@noinline function plan_job(operation::Operation, job::Job)
    check_job(job)
    return job.settings.platform == CPU ? Ptr{Cvoid}(plan_on_cpu(operation, job)) :
        Ptr{Cvoid}(plan_on_gpu(operation, job))
end

"Carry out a job. Return the fault of the first failed block, unless those get NaN."
@noinline function run_job(operation::Operation, caller, job::Job, planned::Ptr{Cvoid})
    fill!(job.results.status, SUCCESS)
    check_alignment(job, job.inputs)
    job.settings.platform == CPU ? run_on_cpu(operation, caller, job, planned) :
        run_on_gpu(operation, caller, job, planned)
    return will_raise(job) ? first_fault(job.results.status) : SUCCESS
end

@noinline summarize_job(operation::Operation, job::Job, planned::Ptr{Cvoid}) = extended(
    job.settings.platform == CPU ? summarize_on_cpu(operation, job, planned) :
        summarize_on_gpu(operation, job, planned), job_bytes(job))

"Whether the binding will raise an error for a block, so that further work is in vain."
will_raise(job::Job) = job.settings.gives_nan == 0 && first_fault(job.results.status) != SUCCESS

# On a GPU a misaligned access would kill the context, and with it the user's run.
function check_alignment(job::Job, operands::Span{Operand})
    job.settings.platform == CPU && return
    for operand in operands, block in 1:operand.count
        record = operand[block]
        all_bits = reduce(|, steps(record); init=Int(start_of(record)))
        all_bits % real_bytes(job.settings.dtype) == 0 || 0 in sides(record) ||
            fail(DEVICE_FAULT; message="an array is not aligned to its elements; pass a copy of it")
    end
end

"The factor for `row`. The option `scale` has the two parts of none, of one for all, or of each."
@inline function scale_of(::Type{T}, scales::Span{Float64}, row::Int) where {T}
    isempty(scales) && return one(T)
    at = min(2row, length(scales))
    return T <: Real ? T(scales[at-1]) : T(scales[at-1], scales[at])
end

check_scales(job::Job, rows::Int) =
    require(length(option(job, :scale)) in (0, 2, 2rows), "the factors do not fit the table")
