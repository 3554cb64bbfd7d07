# The plan for the CPU: a pure function of shapes, dtype and options. Groups and kernels do not
# depend on the thread count, which is what makes the bits repeatable.

@enum Kernel::Int32 begin
    EMPTY_KERNEL
    LANES_KERNEL
    PANEL_KERNEL
    JACOBI_KERNEL
    GESDD_KERNEL
    GESVD_KERNEL
    GEBRD_KERNEL
    SYEVD_KERNEL
    SYEV_KERNEL
    GEQRF_KERNEL
    PULLBACK_KERNEL
end

const KERNEL_NAMES = ("empty", "lanes", "panel", "gesvdj", "gesdd", "gesvd", "gebrd", "syevd",
    "syev", "geqrf", "pullback")

kernel_name(kernel::Kernel) = KERNEL_NAMES[Int(kernel)+1]

"Whether a kernel finds the values first, and then only the vectors that are wanted."
has_two_steps(kernel::Kernel) = kernel == PANEL_KERNEL || kernel == GEBRD_KERNEL

"Blocks that one thread factors together, padded to `rows` × `cols` after orientation."
struct Group
    kernel::Kernel
    members::Span{Int}
    rows::Int
    cols::Int
    cost::Float64
    blas_threads::Int
end

struct CpuPlan
    groups::Span{Group}     # costliest first
    threaded::Int           # so many leading groups run one by one, with threaded BLAS
    workers::Int
    scratch_bytes::Int      # per worker
    kept_bytes::Int         # from the first step of a truncation to its second
end

"The kernel for a block that shares no lane group."
function single_kernel(options::Options, tuning::Tuning, m::Int, n::Int)
    (; operation, driver) = options
    (driver == GESVDJ || driver == JACOBI) && return JACOBI_KERNEL
    driver == GESVD && return GESVD_KERNEL
    driver == GESDD && return GESDD_KERNEL
    driver == SYEVD && return SYEVD_KERNEL
    most_bytes = min(m, n) < BUNDLE ? tuning.thin_panel_bytes :
        is_qr(operation) ? tuning.panel_qr_bytes : tuning.panel_bytes
    element_bytes(options.dtype) * m * n <= most_bytes && return PANEL_KERNEL
    is_qr(operation) && return GEQRF_KERNEL
    is_eigh(operation) && return SYEVD_KERNEL
    # gesdd takes a QR first, which wins on tall blocks.
    return driver == GESVDX || 4m <= 9n ? GEBRD_KERNEL : GESDD_KERNEL
end

"The most entries that a block may have on lanes."
function lanes_area(options::Options, tuning::Tuning)
    options.driver == AUTO || options.driver == HOST || return 0
    return tuning.lanes_tile_bytes ÷ (element_bytes(options.dtype) *
        lane_count(options.dtype, tuning))
end

fits_lanes(area::Int, tuning::Tuning, m::Int, n::Int) =
    min(m, n) <= tuning.lanes_side && m * n <= area

"The best way to group the blocks from one position of the order to its end."
struct Choice
    total::Float64
    count::Int
    lanes::Bool
end

"Sides from this on are not told apart before the last sort."
const SORTED_SIDE = 64

"An upper bound on what `plan_cpu` allocates."
planning_bytes(count::Int) = allocation_bytes(Int, 2count + SORTED_SIDE + 1) +
    allocation_bytes(Choice, count + 1) + allocation_bytes(Group, 2count)

"""
Block numbers by descending oriented columns, then rows, which puts nearby shapes together. A long
batch is sorted piece by piece, so that a group's blocks lie near each other in memory.
"""
function order_by_shape(job::Job, tuning::Tuning)
    count = length(job.inputs)
    buffer = allocate(job.allocations, Int, 2count + SORTED_SIDE + 1)
    starts = slice(buffer, 2count+1:length(buffer))
    foreach(block -> buffer[block] = block, 1:count)
    @inline key(block) = reverse(size(oriented_input(job, block)))
    bucket(side) = max(SORTED_SIDE - side, 0) + 1
    for first in 1:tuning.sorted_blocks:count
        piece = first:min(first + tuning.sorted_blocks - 1, count)
        order, spare = slice(buffer, piece), slice(buffer, count+1:count+length(piece))
        if length(piece) > SORTED_SIDE && any(block -> key(block) != key(first), piece)
            distribute!(spare, order, starts, block -> bucket(key(block)[2]))
            distribute!(order, spare, starts, block -> bucket(key(block)[1]))
        end
        stable_sort!(order, spare, (a, b) -> key(a) > key(b))
    end
    return slice(buffer, 1:count)
end

"Cut `order` into lane groups and single blocks at the least cost, by dynamic programming."
function choose_groups(job::Job, order::Span{Int}, tuning::Tuning)
    (; options) = job
    lanes_model, single_model = cost_models(options.operation, options.dtype)
    count, width = length(order), lane_count(options.dtype, tuning)
    area = lanes_area(options, tuning)
    most_rows = is_qr(options.operation) ? tuning.lanes_qr_rows : typemax(Int)
    @inline lanes_cost(m, n) = min(m, n) > 0 && m <= most_rows && fits_lanes(area, tuning, m, n) ?
        tuning.lanes_penalty * cost(lanes_model, m, n) : Inf
    @inline shape(position) = size(oriented_input(job, order[position]))
    choices = allocate(job.allocations, Choice, count + 1)
    choices[count+1] = Choice(0, 0, false)
    own, equal, alone, together = (-1, -1), 0, 0.0, 0.0
    for start in count:-1:1
        if shape(start) != own
            own, equal = shape(start), 0
            alone, together = cost(single_model, own...), lanes_cost(own...)
        end
        equal += 1
        best = Choice(alone + choices[start+1].total, 1, false)
        (m, n), group_cost = own, together
        # A group takes all the blocks that it can without padding.
        for size in min(equal, width):min(width, count - start + 1)
            rows, cols = size > equal ? shape(start + size - 1) : own
            min(rows, cols) > 0 && group_cost < Inf || break
            if rows > m || cols > n
                m, n = max(m, rows), max(n, cols)
                group_cost = lanes_cost(m, n)
            end
            total = group_cost + choices[start+size].total
            total <= best.total && (best = Choice(total, size, true))
        end
        choices[start] = best
    end
    return choices
end

function plan_cpu(job::Job, tuning::Tuning)
    (; options) = job
    order = order_by_shape(job, tuning)
    choices = choose_groups(job, order, tuning)
    buffer = allocate(job.allocations, Group, 2length(order))
    count, start, scratch_bytes, last = 0, 1, 0, (EMPTY_KERNEL, 0, 0)
    while start <= length(order)
        group = make_group(job, slice(order, start:start+choices[start].count-1),
            choices[start].lanes, tuning)
        if (group.kernel, group.rows, group.cols) != last
            last = (group.kernel, group.rows, group.cols)
            scratch_bytes = max(scratch_bytes, group_bytes(options, tuning, last...))
        end
        buffer[count+=1] = group
        start += length(group.members)
    end
    groups = costliest_first!(buffer, count, tuning)
    kept = is_truncating(options.operation) ?
        sum(group -> kept_bytes(job, group, tuning), groups; init=0) : 0
    return shared_out(groups, options.threads, tuning, scratch_bytes, kept)
end

"Sort the first `count` groups of `buffer`, which has room for twice as many."
costliest_first!(buffer::Span{Group}, count::Int, tuning::Tuning) =
    stable_sort!(slice(buffer, 1:count), slice(buffer, count+1:2count),
        (a, b) -> a.cost > max(b.cost, tuning.unsorted_cost))

"The plan that runs `groups`, costliest first, on as many of the `threads` as pay and have a core."
function shared_out(groups::Span{Group}, threads::Int, tuning::Tuning, scratch::Int, kept::Int)
    if sum(group -> group.cost, groups; init=0.0) > tuning.work_per_thread
        may_thread_blas = max(groups[1].rows, groups[1].cols) > tuning.threaded_side
        threads = min(threads, may_thread_blas ? cores_within_quota() : usable_cores())
    end
    threaded, shared_cost = give_all_threads!(groups, threads, tuning)
    worthwhile = unsafe_trunc(Int, min(shared_cost / tuning.work_per_thread, threads))
    workers = max(1, min(worthwhile, length(groups) - threaded))
    return CpuPlan(groups, threaded, workers, scratch, kept)
end

function make_group(job::Job, members::Span{Int}, lanes::Bool, tuning::Tuning)
    (; options) = job
    m = n = 0
    for block in members
        m, n = max.((m, n), size(oriented_input(job, block)))
    end
    kernel =
        min(m, n) == 0 ? EMPTY_KERNEL : lanes ? LANES_KERNEL : single_kernel(options, tuning, m, n)
    model = cost_models(options.operation, options.dtype)[lanes ? 1 : 2]
    return Group(kernel, members, m, n, cost(model, m, n), 1)
end

"""
Let so many of the largest blocks run one by one on threaded BLAS that the call ends soonest.
Return their number, and the cost of the rest.
"""
function give_all_threads!(groups::Span{Group}, threads::Int, tuning::Tuning)
    rest = sum(group -> group.cost, groups; init=0.0)
    span_from(index) = index > length(groups) ? 0.0 : groups[index].cost
    count, shared, soonest, elapsed = 0, rest, max(span_from(1), rest / threads), 0.0
    for (index, (; kernel, rows, cols, cost)) in enumerate(groups)
        threads > 1 && max(rows, cols) > tuning.threaded_side && kernel > JACOBI_KERNEL || break
        serial = clamp(tuning.serial_side / min(rows, cols), 0.1, 0.9)
        elapsed, rest = elapsed + cost * (serial + (1 - serial) / threads), rest - cost
        finish = elapsed + max(span_from(index + 1), rest / threads)
        finish < soonest && ((count, shared, soonest) = (index, max(rest, 0.0), finish))
    end
    for index in 1:count
        (; kernel, members, rows, cols, cost) = groups[index]
        groups[index] = Group(kernel, members, rows, cols, cost, threads)
    end
    return count, shared
end
