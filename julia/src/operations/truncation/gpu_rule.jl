# The decision on the device. rule.cu is the other side.

const TRUNCATION_PROGRAM = Program(joinpath.(@__DIR__, ["keep.cu", "rule.cu"])...)

struct CutGroup
    limits::NTuple{length(LIMITS),Float64}
    first_member::Int
    end_member::Int
    first_value::Int
    value_count::Int
end

struct CutMember
    block::Int
    offset::Int
    count::Int
    first_value::Int
    weight::Float64
    most_kept::Float64
end

const RANKED_VALUE_BYTES = 24

"What `keep_leading` reads, whoever has decided. A divisor is the `scale` and `sum` of a `Norm`."
@inline decision_layout(arena::Arena, job::Job) = (ranks=carve(arena, Int32, block_count(job)),
    divisors=carve(arena, NTuple{2,Float64}, job.settings.groups))

@inline deciding_layout(arena::Arena, job::Job) = (; decision_layout(arena, job)...,
    room=carve(arena, UInt8, 2RANKED_VALUE_BYTES * value_count(job)))

@inline cut_layout(arena::Arena, job::Job) = (groups=carve(arena, CutGroup, job.settings.groups),
    members=carve(arena, CutMember, block_count(job)))

function describe_cuts!((; groups, members), job::Job, rule::Rule, spectra::Span{View})
    blocks, order, starts = map(count -> allocate(job.allocations, Int, count),
        (length(members), length(members), length(groups)))
    distribute!(order, map!(identity, blocks, eachindex(blocks)), starts, i -> group_of(rule, i))
    tables, members_before, values_before = limit_tables(job), 0, 0
    for group in eachindex(groups)
        count = 0
        # `distribute!` leaves in `starts` where each group ends.
        for position in members_before+1:starts[group]
            block = order[position]
            offset = Int(spectra[block].data - spectra[1].data) ÷ real_bytes(job.settings.dtype)
            members[position] = CutMember(block - 1, offset, spectra[block].rows, count,
                weight(rule, block), cap(entry(rule.block_maxrank, block, UNSET)))
            count += spectra[block].rows
        end
        groups[group] = CutGroup(Tuple(limits_of(tables, group)), members_before, starts[group],
            values_before, count)
        members_before, values_before = starts[group], values_before + count
    end
end

"Queue the decision on staged `spectra`, and return where the ranks and the divisors will lie."
function decide_on_gpu(queue::Queue, job::Job, rule::Rule, spectra::Span{View},
    errors::DevicePointer)
    workspace = require_on_device(queue, layout_bytes(arena -> deciding_layout(arena, job)))
    (; ranks, divisors, room) = deciding_layout(Arena(workspace), job)
    table, parts = new_table(arena -> cut_layout(arena, job), job.allocations)
    describe_cuts!(parts, job, rule, spectra)
    teams = cld(maximum(group -> group.value_count, parts.groups), TEAM)
    with_table(queue, table) do address
        launch(queue, TRUNCATION_PROGRAM, "decide_ranks", Geometry(length(parts.groups), teams),
            address, part_at(address, table, parts.members), spectra[1].data, room.data, ranks.data,
            divisors.data, errors, Int(!isempty(rule.weights)), Int(rule.grows),
            Int(rule.normalizes))
    end
    return DevicePointer(ranks.data), DevicePointer(divisors.data)
end
