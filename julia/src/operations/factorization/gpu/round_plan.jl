# The plan of one round, in which each unfinished block tries one method: its groups, and the
# workspace that they use one after another.

"The tiles of one group stay within this, unless a single block is larger."
const GROUP_BYTES = 256 << 20

# XsyevBatched has refused more than about 32000 matrices.
most_members(method::GpuMethod) = method.maker == OWN ? MOST_THREAD_BLOCKS : 1 << 14

"Blocks up to this side share groups with others of their size class."
const PADDED_SIDE = 64

"Blocks with equal keys can share a group."
function group_key(methods::Vector{GpuMethod}, position::Int, m::Int, n::Int)
    methods[position].maker == VENDOR || return (position, 0, 0)
    is_padded = methods[position].takes_padding && m <= PADDED_SIDE
    return is_padded ? (position, nextpow(2, max(m, 8)), 0) : (position, m, n)
end

struct GpuGroup
    method::Int
    members::UnitRange{Int}  # positions in the round's order
    rows::Int  # the largest sides after orientation
    cols::Int
    work::SolverReply  # the driver's workspace, or its refusal of the group
end

struct Round
    order::Span{Int}  # block numbers, group by group and largest first
    groups::Span{GpuGroup}
    device_bytes::Int
    host_work_bytes::Int  # of the vendor's drivers
    staging_bytes::Int
end

function round_order(methods::Vector{GpuMethod}, batch::Batch, chosen::Span{Int}, allocations)
    function key(block)
        m, n = size(oriented_input(batch, block))
        return (group_key(methods, chosen[block], m, n)..., -m * n)
    end
    return sorted_blocks((a, b) -> key(a) < key(b), chosen, allocations)
end

"What the kernels report of all blocks, and the space that each group then has to itself."
@inline round_layout(arena::Arena, batch::Batch, count::Int) =
    (status=carve(arena, Status, count),
        asymmetries=carve(arena, Asymmetry, min(count, length(batch.asymmetries))),
        rest=remainder(arena))

"The longest run from `first` on that shares a key and keeps within `budget`, or else one block."
function next_group(methods::Vector{GpuMethod}, batch::Batch, chosen::Span{Int}, order::Span{Int},
    first::Int, budget::Int)
    position, (rows, cols) = chosen[order[first]], size(oriented_input(batch, order[first]))
    method, key, last = methods[position], group_key(methods, position, rows, cols), first
    options = batch.options
    own_bytes(m, n) = method.maker == BLOCKED ? blocked_bytes(options, m, n) :
        (3m * n + (options.form.is_full || method.squares_U) * m * m) * element_bytes(options.dtype)
    bytes = own_bytes(rows, cols)
    while last < length(order) && last - first + 1 < most_members(method)
        m, n = size(oriented_input(batch, order[last+1]))
        group_key(methods, chosen[order[last+1]], m, n) == key || break
        # Only a vendor's blocks are padded.
        bytes = method.maker != VENDOR ? bytes + own_bytes(m, n) :
            (last - first + 2) * own_bytes(max(m, rows), max(n, cols))
        method.maker == OWN || bytes <= budget || break
        rows, cols, last = max(m, rows), max(n, cols), last + 1
    end
    return GpuGroup(position, first:last, rows, cols, SolverReply(true, 0, 0))
end

function plan_round((; family, queue, methods)::Pipeline, handles::SolverHandles, batch::Batch,
    chosen::Span{Int}, budget::Int, allocations::Allocations)
    order = round_order(methods, batch, chosen, allocations)
    groups = allocate(allocations, GpuGroup, length(order))
    count, first, most_device, most_host, most_staged = 0, 1, 0, 0, 0
    while first <= length(order)
        group = next_group(methods, batch, chosen, order, first, budget)
        method, bytes = methods[group.method], 0
        if method.maker == VENDOR
            query = DriverCall(queue, handles, batch.options, method, group, NO_DEVICE_BATCH,
                DevicePointer(0), Span{UInt8}())
            work = run_driver(family, method, query)
            group = GpuGroup(group.method, group.members, group.rows, group.cols, work)
            bytes = query.tile_bytes + work.device_bytes
        elseif method.maker == THE_HOST
            bytes = host_method_bytes(batch, slice(order, group.members))
            most_staged = max(most_staged, bytes)
        elseif method.maker == BLOCKED
            bytes = sum(block -> blocked_bytes(batch, block), slice(order, group.members))
        end
        most_device, most_host = max(most_device, bytes), max(most_host, group.work.host_bytes)
        groups[count+=1], first = group, last(group.members) + 1
    end
    tables = layout_bytes(arena -> round_layout(arena, batch, length(order)))
    return Round(order, slice(groups, 1:count), tables + most_device, most_host, most_staged)
end
