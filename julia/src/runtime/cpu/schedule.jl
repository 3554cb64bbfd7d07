# Which thread takes which group. An operation forms its groups from shapes and options alone, never
# from the thread count, which is what makes the bits repeatable.

struct Kernel
    name::Name
    can_thread::Bool  # whether it spends its time in BLAS, which can use all threads on one block
    "Whether it finds the values first, and then only the vectors that are wanted."
    has_two_steps::Bool
    can_share::Bool  # whether it lets a `Crew` help
end

Kernel(name::String; can_thread=false, has_two_steps=false, can_share=false) =
    Kernel(as_name(name), can_thread, has_two_steps, can_share)

"Blocks that one thread takes together, padded to `rows` × `cols`."
struct Group
    kernel::Kernel
    is_shared::Bool     # whether it has loops with which a `Crew` can help
    members::Span{Int}
    rows::Int
    cols::Int
    nanoseconds::Float64
    blas_threads::Int
    crew::Crew
end

Group(kernel::Kernel, members::Span{Int}, rows::Int, cols::Int, nanoseconds::Real;
    is_shared=false) = Group(kernel, is_shared, members, rows, cols, nanoseconds, 1, ALONE)

with_help((; kernel, is_shared, members, rows, cols, nanoseconds)::Group, blas_threads,
    crew::Crew) = Group(kernel, is_shared, members, rows, cols, nanoseconds, blas_threads, crew)

struct Schedule
    groups::Span{Group}     # costliest first
    threaded::Int           # so many leading groups run one by one, with threaded BLAS
    workers::Int
    scratch_bytes::Int      # per worker
    helpers::Int            # further threads, which take no group but only help with others'
    shared::Int             # how many groups they can help with
end

"Only blocks with a longer side than this may use threaded BLAS, which changes the bits."
const THREADED_SIDE = 512
"Threaded BLAS leaves about this, over the shorter side, of a block's work serial."
const SERIAL_SIDE = 300
"Waking a thread takes about this much work to pay."
const NANOSECONDS_PER_THREAD = 40_000
"Cheaper groups than this keep their order, and with it the cache."
const UNSORTED_NANOSECONDS = 25_000

total_cost(groups::Span{Group}) = sum(group -> group.nanoseconds, groups; init=0.0)

"Run the first `count` groups of `buffer`, which has twice that room, on as many threads as pay."
function schedule_groups(buffer::Span{Group}, count::Int, threads::Int, scratch::Int)
    groups = stable_sort!(slice(buffer, 1:count), slice(buffer, count+1:2count),
        (a, b) -> a.nanoseconds > max(b.nanoseconds, UNSORTED_NANOSECONDS))
    threads = threads == 1 || total_cost(groups) < 2NANOSECONDS_PER_THREAD ? 1 : min(threads,
        max(groups[1].rows, groups[1].cols) > THREADED_SIDE ? cores_within_quota() : usable_cores())
    threaded, shared_cost = give_all_threads!(groups, threads)
    worthwhile = unsafe_trunc(Int, min(shared_cost / NANOSECONDS_PER_THREAD, threads))
    workers = max(1, min(worthwhile, count - threaded))
    shared = Base.count(group -> group.is_shared, groups)
    helpers = shared > 0 && workers < min(worthwhile, MOST_PARTS) ?
        max(min(worthwhile, MOST_PARTS, cores_within_quota()) - workers, 0) : 0
    return Schedule(groups, threaded, workers, scratch, helpers, shared)
end

"A schedule with a group for each block, of which `measure(block)` gives rows, columns and cost."
function schedule_each(measure::F, kernel::Kernel, job::Job, scratch::Int) where {F}
    count = block_count(job)
    blocks, buffer = allocate(job.allocations, Int, count), allocate(job.allocations, Group, 2count)
    for block in 1:count
        blocks[block] = block
        buffer[block] = Group(kernel, slice(blocks, block:block), measure(block)...)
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

"""
Let so many of the largest blocks run one by one on threaded BLAS that the call ends soonest. After
each of them, the others would take as long as the next block, or as their share of all the work.
Return that number, and the cost of the others.
"""
function give_all_threads!(groups::Span{Group}, threads::Int)
    rest = total_cost(groups)
    cost_of(index) = index > length(groups) ? 0.0 : groups[index].nanoseconds
    count, shared, soonest, elapsed = 0, rest, max(cost_of(1), rest / threads), 0.0
    for (index, (; kernel, rows, cols, nanoseconds)) in enumerate(groups)
        threads > 1 && max(rows, cols) > THREADED_SIDE && kernel.can_thread || break
        serial = clamp(SERIAL_SIDE / min(rows, cols), 0.1, 0.9)
        elapsed += nanoseconds * (serial + (1 - serial) / threads)
        rest -= nanoseconds
        finish = elapsed + max(cost_of(index + 1), rest / threads)
        finish < soonest && ((count, shared, soonest) = (index, max(rest, 0.0), finish))
    end
    foreach(index -> groups[index] = with_help(groups[index], threads, ALONE), 1:count)
    return count, shared
end

# A sweep's counter has the first cache line of the scratch to itself, and the board the second.
sweep_bytes(schedule::Schedule) = 2ALIGNMENT + schedule.workers * schedule.scratch_bytes

"A row for each group, and what the schedule of so many `blocks` and one sweep over it allocate."
function Summary(schedule::Schedule, blocks::Int, flops::Float64, allocations::Allocations)
    rows = allocate(allocations, PlanRow, length(schedule.groups))
    map!(own -> PlanRow(own.kernel.name, length(own.members), own.rows, own.cols), rows,
        schedule.groups)
    bytes = sweep_bytes(schedule) + blocks * (sizeof(Int) + 2sizeof(Group))
    return Summary(bytes, flops, rows, Span{Int}())
end
