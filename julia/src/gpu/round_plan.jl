# The plan of one round, in which each unfinished block tries one method: its groups, and the
# workspace that they use one after another.

"The tiles of one group stay within this, unless a single block is larger."
const GROUP_BYTES = 256 << 20

# XsyevBatched has refused more than about 32000 matrices. HIP bounds a launch's threads.
most_members(method::GpuMethod) = is_own(method) ? 1 << 20 : 1 << 14

"Blocks up to this side share groups with others of their size class."
const PADDED_SIDE = 64

"Blocks with equal keys can share a group."
function group_key(method::GpuMethod, m::Int, n::Int)
    is_vendors(method) || return (Int(method), 0, 0)
    takes_padding(method) && m <= PADDED_SIDE && return (Int(method), nextpow(2, max(m, 8)), 0)
    return (Int(method), m, n)
end

struct GpuGroup
    method::GpuMethod
    "Positions in the round's order."
    members::UnitRange{Int}
    "The largest sides after orientation."
    rows::Int
    cols::Int
    "The driver's workspace, or its refusal of the group."
    work::SolverReply
end

struct Round
    "Block numbers, group by group and largest first."
    order::Span{Int}
    groups::Span{GpuGroup}
    device_bytes::Int
    host_work_bytes::Int
end

round_bytes(count::Int) = allocation_bytes(Int, 2count) + allocation_bytes(GpuGroup, count)

function round_order(job::Job, methods::Span{GpuMethod}, allocations::Allocations)
    buffer, count = allocate(allocations, Int, 2length(methods)), 0
    for block in eachindex(methods)
        methods[block] == NO_METHOD || (buffer[count+=1] = block)
    end
    function key(block)
        m, n = size(oriented_input(job, block))
        return (group_key(methods[block], m, n)..., -m * n)
    end
    return stable_sort!(slice(buffer, 1:count), slice(buffer, count+1:2count),
        (a, b) -> key(a) < key(b))
end

"The tables of all groups, and the space that each then has to itself."
@inline round_layout(arena::Arena, job::Job, count::Int) =
    (items=carve(arena, Item, count), status=carve(arena, Status, count),
        asymmetries=carve(arena, Asymmetry, min(count, length(job.asymmetries))),
        rest=remainder(arena))

@inline function tiles_layout(arena::Arena, options::Options, group::GpuGroup)
    (; operation, dtype) = options
    (; method, rows, cols) = group
    per_block(bytes) = carve(arena, UInt8, bytes * length(group.members)).data
    element, k = element_bytes(dtype), min(rows, cols)
    # Several drivers write U and V even if told not to, and gesvdjBatched always writes a square U.
    left_cols =
        !is_svd(operation) ? 0 : operation == SVD_FULL || method == CU_GESVDJ_BATCHED ? rows : cols
    A, U = per_block(rows * cols * element), per_block(rows * left_cols * element)
    V = per_block(is_svd(operation) ? cols * cols * element : 0)
    tiles = Tiles(A, U, V, per_block(k * real_bytes(dtype)), per_block(sizeof(Cint)),
        per_block(MEASURES_BYTES), per_block(max(cols, left_cols) * NOTE_BYTES), rows, cols,
        left_cols)
    spare = Spare(per_block(k * element), per_block(k * sizeof(Cint)), per_block(sizeof(Cint)))
    return (; tiles, spare, work=remainder(arena))
end

function SolverCall(gpu::Gpu, handles::SolverHandles, options::Options, group::GpuGroup, layout,
    work::Work)
    wants_full = options.operation == SVD_FULL && has_full_U(group.method)
    return SolverCall(gpu, handles, options.dtype, layout.tiles, layout.spare,
        length(group.members), has_vectors(options.operation), wants_full, work)
end

function query_work(gpu::Gpu, handles::SolverHandles, options::Options, group::GpuGroup)
    is_vendors(group.method) || return group.work
    call = SolverCall(gpu, handles, options, group, tiles_layout(Arena(C_NULL), options, group),
        SIZE_QUERY)
    factoring = run_solver(group.method, call)
    is_geqrf(group.method) || return factoring
    forming = form_Q(call)
    return SolverReply(factoring.succeeded && forming.succeeded,
        max(factoring.device_bytes, forming.device_bytes), 0)
end

function device_bytes(job::Job, order::Span{Int}, group::GpuGroup)
    is_own(group.method) && return 0
    group.method == ON_HOST && return host_method_bytes(job, slice(order, group.members))
    return layout_bytes(arena -> tiles_layout(arena, job.options, group)) + group.work.device_bytes
end

"""
The longest run from `first` on that shares a key and keeps within `budget`, with one block at
least.
"""
function next_group(job::Job, methods::Span{GpuMethod}, order::Span{Int}, first::Int, budget::Int)
    method, (rows, cols) = methods[order[first]], size(oriented_input(job, order[first]))
    key, last, element = group_key(method, rows, cols), first, element_bytes(job.options.dtype)
    squares_U = job.options.operation == SVD_FULL || method == CU_GESVDJ_BATCHED
    while last < length(order) && last - first + 1 < most_members(method)
        m, n = size(oriented_input(job, order[last+1]))
        group_key(methods[order[last+1]], m, n) == key || break
        m, n = max(m, rows), max(n, cols)
        # Blocks for the host are not padded, and come largest first.
        area = method == ON_HOST ? prod(size(job.inputs[order[first]])) : m * n
        is_own(method) || (last - first + 2) * (3area + squares_U * m * m) * element <= budget ||
            break
        rows, cols, last = m, n, last + 1
    end
    return GpuGroup(method, first:last, rows, cols, SolverReply(true, 0, 0))
end

function plan_round(gpu::Gpu, handles::SolverHandles, job::Job, methods::Span{GpuMethod},
    budget::Int, allocations::Allocations)
    order = round_order(job, methods, allocations)
    groups = allocate(allocations, GpuGroup, length(order))
    count, first, most_device, most_host = 0, 1, 0, 0
    while first <= length(order)
        draft = next_group(job, methods, order, first, budget)
        work = query_work(gpu, handles, job.options, draft)
        group =
            groups[count+=1] = GpuGroup(draft.method, draft.members, draft.rows, draft.cols, work)
        most_device = max(most_device, device_bytes(job, order, group))
        most_host, first = max(most_host, work.host_bytes), last(group.members) + 1
    end
    tables = layout_bytes(arena -> round_layout(arena, job, length(order)))
    return Round(order, slice(groups, 1:count), tables + most_device, most_host)
end
