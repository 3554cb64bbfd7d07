# A descriptor is a job in terms of XLA's buffers. It holds no address, so a compiled program can be
# stored on disk. python/batched_linalg/_jax/descriptors.py writes it, as words:
#
#   - a `Header`;
#   - the bytes of each buffer in one sample;
#   - for each input and then each output, the number of its blocks and a `Piece` for each;
#   - the options, each after its length.
#
# All buffers may have leading batch axes, from `vmap` or a stack, which count the *samples*. Their
# number is known only when the program runs, since sharding divides it.

"""
It counts the changes to what the words mean, the order of operations, options and drivers included.
Stored programs hold it, so a new version has to go on reading the earlier ones.
"""
const DESCRIPTOR_VERSION = 1

struct Header
    version::Int  # stays the first word in every version
    digest::NTuple{2,Int}  # of all the rest
    operation::Int
    batch_axes::Int
    joins::Int  # whether all samples make one job, in which they share lanes and threads
    clears::Int  # whether the outputs leave gaps, which have to be zero
    buffers::Int  # without the workspace, which comes last
    settings::Settings
end

"A block. Its address counts from the start of its sample in this buffer."
struct Piece
    buffer::Int
    relative::View
end

struct Descriptor
    header::Header
    description::Description
    sample_bytes::Span{Int}
    pieces::Span{Span{Piece}}
    options::Span{Int}
end

function Descriptor(words::Span{Int}, allocations::Allocations)
    !isempty(words) && words[1] == DESCRIPTOR_VERSION || fail(UNKNOWN_DESCRIPTOR)
    header, used = unsafe_load(Ptr{Header}(words.data)), sizeof(Header) ÷ sizeof(Int)
    description, sample_bytes = description_at(header.operation), used+1:used+header.buffers
    pieces = allocate(allocations, Span{Piece},
        length(description.inputs) + length(description.outputs))
    used += header.buffers
    for i in eachindex(pieces)
        require(used < length(words), "a descriptor is cut short")
        pieces[i] = Span{Piece}(pointer(words, used + 2), words[used+1])
        used += 1 + bytecount(pieces[i]) ÷ sizeof(Int)
    end
    return Descriptor(header, description, slice(words, sample_bytes), pieces,
        slice(words, used+1:length(words)))
end

"How many of so many `samples` go into one job."
joined(descriptor::Descriptor, samples::Int) = descriptor.header.joins != 0 ? samples : 1

"Empty tables for the inputs and then the outputs of a job with so many `samples`."
new_tables(descriptor::Descriptor, samples::Int, allocations::Allocations) =
    map!(pieces -> Operand(allocations, samples * length(pieces), 2),
        allocate(allocations, Operand, length(descriptor.pieces)), descriptor.pieces)

"Point the `tables` at these `samples`, counted from 0. `starts` has each buffer's address."
function fill_tables!(tables::Span{Operand}, descriptor::Descriptor, starts::Span{Ptr{UInt8}},
    samples::UnitRange{Int})
    for (table, pieces) in zip(tables, descriptor.pieces)
        filled = 0
        for sample in samples, (; buffer, relative) in pieces
            views(table)[filled+=1] =
                shifted(relative, Int(starts[buffer]) + sample * descriptor.sample_bytes[buffer])
        end
    end
end

"The options for so many `samples` in one job. Each sample has groups of its own."
function joined_options(descriptor::Descriptor, samples::Int, allocations::Allocations)
    (; description, header), blocks = descriptor, length(descriptor.pieces[1])
    tables = read_options(descriptor.options, length(description.options), allocations)
    samples == 1 && return tables
    for (position, (; kind)) in enumerate(description.options)
        given = tables[position]
        count = kind == GROUPS && description.truncates ? blocks : length(given)
        kind == GROUPS || kind in (PER_GROUP, PER_BLOCK, WEIGHTS) && count > 1 || continue
        tables[position] = table = allocate(allocations, Int, samples * count)
        for sample in 0:samples-1, i in 1:count
            table[sample*count+i] =
                kind == GROUPS ? entry(given, i, 1) + sample * header.settings.groups : given[i]
        end
    end
    return tables
end

function joined_settings(descriptor::Descriptor, samples::Int, ordinal::Int)
    (; dtype, platform, driver, threads, gives_nan, is_stack, groups) = descriptor.header.settings
    return Settings(dtype, platform, ordinal, driver, threads, gives_nan, is_stack,
        groups * samples)
end

"`CApi.plan` for a job with so many `samples`. Return its status and the plan."
function plan_descriptor(descriptor::Descriptor, tables::Span{Operand}, samples::Int, ordinal::Int,
    summary::Ptr{Summary}, report::Ptr{Report}, allocations::Allocations)
    settings = keep(allocations, joined_settings(descriptor, samples, ordinal))
    handle = keep(allocations, Ptr{PlannedJob}(0))
    status = CApi.plan(descriptor.header.operation, settings,
        joined_options(descriptor, samples, allocations).data, tables.data, summary, handle, report)
    return status, unsafe_load(handle)
end
