# Which thread takes which group. An operation forms its groups from shapes and options alone, never
# from the thread count, which is what makes the bits repeatable.

struct Kernel
    name::Name
    "Whether it finds the values first, and then only the vectors that are wanted."
    has_two_steps::Bool
    can_share::Bool  # whether it lets a `Crew` help
end

Kernel(name::String; has_two_steps=false, can_share=false) =
    Kernel(as_name(name), has_two_steps, can_share)

"Blocks that one thread takes together, padded to `rows` × `cols`."
struct Group
    kernel::Kernel
    is_shared::Bool     # whether it has loops with which a `Crew` can help
    members::Span{Int}
    rows::Int
    cols::Int
    nanoseconds::Float64
    crew::Crew
end

Group(kernel::Kernel, members::Span{Int}, rows::Int, cols::Int, nanoseconds::Real;
    is_shared=false) = Group(kernel, is_shared, members, rows, cols, nanoseconds, ALONE)

with_help((; kernel, is_shared, members, rows, cols, nanoseconds)::Group, crew::Crew) =
    Group(kernel, is_shared, members, rows, cols, nanoseconds, crew)

struct Schedule
    groups::Span{Group}     # costliest first
    workers::Int
    scratch_bytes::Int      # per worker
    helpers::Int            # further threads, which take no group but only help with others'
    shared::Int             # how many groups they can help with
end

"Waking a thread takes about this much work to pay."
const NANOSECONDS_PER_THREAD = 40_000
"Cheaper groups than this keep their order, and with it the cache."
const UNSORTED_NANOSECONDS = 25_000

total_cost(groups::Span{Group}) = sum(group -> group.nanoseconds, groups; init=0.0)

"Run the first `count` groups of `buffer`, which has twice that room, on as many threads as pay."
function schedule_groups(buffer::Span{Group}, count::Int, threads::Int, scratch::Int)
    groups = stable_sort!(slice(buffer, 1:count), slice(buffer, count+1:2count),
        (a, b) -> a.nanoseconds > max(b.nanoseconds, UNSORTED_NANOSECONDS))
    paying = threads == 1 ? 1.0 : total_cost(groups) / NANOSECONDS_PER_THREAD
    worthwhile = paying < 2 ? 1 : unsafe_trunc(Int, min(paying, threads, usable_cores()))
    workers = max(1, min(worthwhile, count))
    shared = Base.count(group -> group.is_shared, groups)
    helpers = shared > 0 && workers < min(worthwhile, MOST_PARTS) ?
        max(min(worthwhile, MOST_PARTS, cores_within_quota()) - workers, 0) : 0
    return Schedule(groups, workers, scratch, helpers, shared)
end

"""
A schedule with a group for each block, of which `measure(block)` gives rows, columns and cost. A
kernel that can share does so by `with_products`.
"""
function schedule_each(measure::F, kernel::Kernel, job::Job, scratch::Int) where {F}
    count = block_count(job)
    blocks, buffer = allocate(job.allocations, Int, count), allocate(job.allocations, Group, 2count)
    for block in 1:count
        blocks[block] = block
        rows, cols, cost = measure(block)
        buffer[block] = Group(kernel, slice(blocks, block:block), rows, cols, cost;
            is_shared=kernel.can_share && product_parts(max(rows, cols)) > 1)
    end
    return schedule_groups(buffer, count, job.settings.threads, scratch)
end

"Items are joined until a group has about this much work, and larger ones cut into parts of this."
const RUN_NANOSECONDS, PART_NANOSECONDS = 20_000, 200_000

"""
A schedule for `items` of very unequal cost. `measure(item)` gives that, and the most parts that it
can be cut into. A group is a run of items, or part number `rows` of `cols` of a single one.
"""
function schedule_runs(measure::F, kernel::Kernel, job::Job, items::Span{Int},
    scratch::Int) where {F}
    count = length(items)
    parts_of = allocate(job.allocations, Int, count)
    measures = allocate(job.allocations, Float64, count)
    room = 1
    for item in 1:count
        measures[item], most = measure(items[item])
        parts = clamp(measures[item] / PART_NANOSECONDS, 1, clamp(most, 1, MOST_CUTS))
        parts_of[item] = unsafe_trunc(Int, parts)
        room += measures[item] < PART_NANOSECONDS ? 0 : parts_of[item] + 1
    end
    room += unsafe_trunc(Int, min(sum(measures) / RUN_NANOSECONDS, count))
    buffer, groups, first, cost = allocate(job.allocations, Group, 2room), 0, 1, 0.0
    for item in 1:count
        parts, cost = parts_of[item], cost + measures[item]
        cost < RUN_NANOSECONDS && item < count && measures[item+1] < PART_NANOSECONDS && continue
        for part in 1:parts
            groups += 1
            buffer[groups] = Group(kernel, slice(items, first:item), part, parts, cost / parts)
        end
        first, cost = item + 1, 0.0
    end
    return schedule_groups(buffer, groups, job.settings.threads, scratch)
end

const MOST_CUTS = 256

"The part of `1:count` that falls to a group of `schedule_runs`."
part_of((; rows, cols)::Group, count::Int) = part_range(count, rows, cols)

# A sweep's counter has the first cache line of the scratch to itself, and the board the second.
sweep_bytes(schedule::Schedule) = 2ALIGNMENT + schedule.workers * schedule.scratch_bytes

"A row for each group, and what the schedule of so many `blocks` and one sweep over it allocate."
function Summary(schedule::Schedule, blocks::Int, flops::Float64, allocations::Allocations)
    rows = allocate(allocations, PlanRow, length(schedule.groups))
    map!(group -> PlanRow(group.kernel.name, length(group.members), group.rows, group.cols), rows,
        schedule.groups)
    bytes = sweep_bytes(schedule) + blocks * (sizeof(Int) + 2sizeof(Group))
    return Summary(bytes, flops, rows, Span{Int}())
end
