# The groups of a batch and their kernels: a pure function of shapes, dtype and options.

const EMPTY_KERNEL, LANES_KERNEL = Kernel("empty"), Kernel("lanes")
const PANEL_KERNEL = Kernel("panel"; has_two_steps=true, can_share=true)
const FOLD_KERNEL = Kernel("fold"; has_two_steps=true, can_share=true)

function fits_panel(tuning::Tuning, dtype::DType, m::Int, n::Int)
    most = min(m, n) < BUNDLE ? tuning.thin_panel_bytes : tuning.panel_bytes
    return element_bytes(dtype) * m * n <= most && min(m, n) <= tuning.panel_side &&
        strip_is_small(tuning, dtype, m, n)
end

"A strip has many vectors however few the block has, and must not dwarf a large block."
strip_is_small(::Tuning{width}, dtype::DType, m::Int, n::Int) where {width} =
    2width * m <= max(4element_bytes(dtype) * m * n, 4 << 20)

"Whether it pays to take a QR before the reduction, once the cache no longer holds the block."
is_tall(m::Int, n::Int) = m > 2.25n

"Whether to fold a block."
function is_thin(tuning::Tuning, (; form, dtype)::Options, m::Int, n::Int)
    form.is_full && return false
    bytes, (; fold_bytes, thin_side) = element_bytes(dtype) * m * n, tuning
    form.has_values && is_tall(m, n) && n <= tuning.panel_side &&
        bytes > (form.has_vectors ? tuning.tall_bytes : 4fold_bytes) && return true
    n <= tuning.fold_side && m >= tuning.fold_aspect * max(n, BUNDLE) || return false
    fits_panel(tuning, dtype, m, n) || return true
    form.has_vectors || return n >= BUNDLE || bytes > fold_bytes
    # The way back factors each chunk again, and a QR has no second reduction to save.
    return form.has_values ? n <= thin_side || bytes > fold_bytes :
        n <= 4thin_side && bytes > 4fold_bytes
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

"""
Block numbers by descending oriented columns, then rows, which puts nearby shapes together. A long
batch is sorted piece by piece, so that a group's blocks lie near each other in memory.
"""
function order_by_shape(batch::Batch, tuning::Tuning)
    count = length(batch.inputs)
    buffer = allocate(batch.allocations, Int, 2count + SORTED_SIDE + 1)
    starts = slice(buffer, 2count+1:length(buffer))
    foreach(block -> buffer[block] = block, 1:count)
    @inline key(block) = reverse(size(oriented_input(batch, block)))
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

"""
Cut `order` into lane groups and single blocks at the least cost. Going backwards, each position
either stands alone or starts a group of up to `width` blocks, before the best cut of the rest.
"""
function choose_groups(family::Family, batch::Batch, order::Span{Int})
    options, tuning = batch.options, family.tuning
    lanes_model, single_model = cost_models(family, options)
    count, width = length(order), lane_count(options.dtype, tuning)
    area, most_rows = lanes_area(options, tuning), most_lane_rows(family)
    @inline lanes_cost(m, n) = min(m, n) > 0 && m <= most_rows && fits_lanes(area, tuning, m, n) ?
        tuning.lanes_penalty * cost(lanes_model, m, n) : Inf
    # The model's constant is that of setting up each member.
    idle_saving = tuning.lanes_penalty * lanes_model[1] / width
    @inline shape(position) = size(oriented_input(batch, order[position]))
    choices = allocate(batch.allocations, Choice, count + 1)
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
            total = group_cost - (width - size) * idle_saving + choices[start+size].total
            total <= best.total && (best = Choice(total, size, true))
        end
        choices[start] = best
    end
    return choices
end

"`may_pause[block]` says that a truncation may need only the first steps of its reduction."
function plan_batch(family::Family, batch::Batch, may_pause::Span{Bool}=Span{Bool}())
    options, order = batch.options, order_by_shape(batch, family.tuning)
    choices = choose_groups(family, batch, order)
    buffer = allocate(batch.allocations, Group, 2length(order))
    count, start, scratch_bytes, last = 0, 1, 0, (EMPTY_KERNEL, 0, 0)
    while start <= length(order)
        members = slice(order, start:start+choices[start].count-1)
        group = buffer[count+=1] = make_group(family, batch, members, choices[start].lanes,
            entry(may_pause, members[1], false))
        if (group.kernel, group.rows, group.cols) != last
            last = (group.kernel, group.rows, group.cols)
            scratch_bytes = max(scratch_bytes, group_bytes(family, options, last...))
        end
        start += length(members)
    end
    return schedule_groups(buffer, count, options.threads, scratch_bytes)
end

function make_group(family::Family, batch::Batch, members::Span{Int}, lanes::Bool, may_pause::Bool)
    m = n = 0
    for block in members
        m, n = max.((m, n), size(oriented_input(batch, block)))
    end
    kernel = min(m, n) == 0 ? EMPTY_KERNEL : lanes ? LANES_KERNEL :
        may_pause ? PANEL_KERNEL : single_kernel(family, batch.options, m, n)
    model = cost_models(family, batch.options)[lanes ? 1 : 2]
    # The models leave out the further columns of a square basis.
    extra = batch.options.form.is_full ? max(m - n, 0) : 0
    return Group(kernel, members, m, n, cost(model, m, n) + extra * m * (1.5 + n / 16);
        is_shared=kernel.can_share && part_count(m * (n + extra)) > 1)
end

"Golub and Van Loan's counts for the methods with QR iteration, which exceed the others'."
group_flops(family::Family, options::Options, blocks::Int, m::Int, n::Int, kernel::Name) =
    (is_complex(options.dtype) ? 4 : 1) * blocks *
    block_flops(family, options.form, Float64(m), Float64(n), kernel)

function summarize_batch(family::Family, batch::Batch, schedule::Schedule)
    flops = sum(schedule.groups; init=0.0) do (; kernel, members, rows, cols)
        group_flops(family, batch.options, length(members), rows, cols, kernel.name)
    end
    count = length(batch.inputs)
    return extended(Summary(schedule, count, flops, batch.allocations),
        count * (sizeof(Int) + sizeof(Choice)) + asymmetry_bytes(batch))
end

plan_on_cpu((; family, form)::Factorization, job::Job) =
    keep(job.allocations, plan_batch(family, Batch(Options(form, job), job)))

summarize_on_cpu((; family, form)::Factorization, job::Job, planned::Ptr) =
    summarize_batch(family, Batch(Options(form, job), job), unsafe_load(Ptr{Schedule}(planned)))
