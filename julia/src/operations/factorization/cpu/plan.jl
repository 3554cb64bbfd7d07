# The groups of a batch and their kernels: a pure function of shapes, dtype and options.
#
# All blocks of one shape get one kernel, and a lane's bits depend on its block alone. So equal
# blocks get equal bits.

const EMPTY_KERNEL, LANES_KERNEL = Kernel("empty"), Kernel("lanes")
const PANEL_KERNEL = Kernel("panel"; has_two_steps=true, can_share=true)
const FOLD_KERNEL = Kernel("fold"; has_two_steps=true, can_share=true)

function fits_panel(tuning::Tuning, dtype::DType, m::Int, n::Int)
    min(m, n) < BUNDLE && element_bytes(dtype) * m * n > tuning.thin_panel_bytes && return false
    return max(m, n) <= tuning.panel_side && strip_is_small(tuning, dtype, m, n)
end

"A strip has many vectors however few the block has, and must not dwarf a large block."
strip_is_small(::Tuning{width}, dtype::DType, m::Int, n::Int) where {width} =
    2width * m <= max(4element_bytes(dtype) * m * n, 4 << 20)

"""
Whether it pays to take a QR before the reduction of a large block. With vectors that is also when
its reflectors and its stack together take no more than twice its size, which a truncation may keep.
"""
is_tall(form::Form, m::Int, n::Int) = form.has_vectors ? m >= 4n : m > 2.25n

"Whether to fold a block."
function is_thin(tuning::Tuning, (; form, dtype)::Options, m::Int, n::Int)
    form.is_full && return false
    bytes, (; fold_bytes, thin_side) = element_bytes(dtype) * m * n, tuning
    form.has_values && is_tall(form, m, n) && n <= tuning.panel_side &&
        bytes > (form.has_vectors ? 2 : 4) * fold_bytes && return true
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

"The best ways to group the blocks from one position of the order to its end."
struct Choice
    # The least costs, by where the block before has gone. One of the same shape has to follow it.
    after_lanes::Float64
    after_single::Float64
    count::Int      # of the lane group that would start here
    lanes::Bool     # whether that is best, if the choice is free
end

"Sides from this on are not told apart before the last sort."
const SORTED_SIDE = 64

"""
Whether a block is a tiny one of a long batch. Those are sorted piece by piece, so that a group's
blocks lie near each other in memory. They all go on lanes, so that the pieces agree.
"""
@inline is_in_pieces(batch::Batch, tuning::Tuning, (m, n)::Dims{2}) =
    length(batch.inputs) > tuning.sorted_blocks && max(m, n) <= tuning.tiny_side

"Block numbers by descending oriented columns, then rows, which puts nearby shapes together."
function order_by_shape(batch::Batch, tuning::Tuning)
    count = length(batch.inputs)
    buffer = allocate(batch.allocations, Int, 2count + SORTED_SIDE + 1)
    order, spare, starts = slice(buffer, 1:count), slice(buffer, count+1:2count),
        slice(buffer, 2count+1:length(buffer))
    others = tiny = 0
    for block in 1:count
        is_in_pieces(batch, tuning, size(batch.inputs[block])) ? (spare[tiny+=1] = block) :
            (order[others+=1] = block)
    end
    unsafe_copyto!(pointer(order, others + 1), spare.data, tiny)
    sort_by_shape!(slice(order, 1:others), spare, starts, batch)
    for first in others+1:tuning.sorted_blocks:count
        piece = first:min(first + tuning.sorted_blocks - 1, count)
        sort_by_shape!(slice(order, piece), spare, starts, batch)
    end
    return order
end

function sort_by_shape!(blocks::Span{Int}, room::Span{Int}, starts::Span{Int}, batch::Batch)
    @inline key(block) = reverse(size(oriented_input(batch, block)))
    bucket(side) = max(SORTED_SIDE - side, 0) + 1
    spare = slice(room, eachindex(blocks))
    if length(blocks) > SORTED_SIDE && any(block -> key(block) != key(blocks[1]), blocks)
        distribute!(spare, blocks, starts, block -> bucket(key(block)[2]))
        distribute!(blocks, spare, starts, block -> bucket(key(block)[1]))
    end
    stable_sort!(blocks, spare, (a, b) -> key(a) > key(b))
end

@inline shape_at(batch::Batch, order::Span{Int}, position::Int) =
    size(oriented_input(batch, order[position]))

@inline repeats_shape(batch::Batch, order::Span{Int}, position::Int) =
    1 < position <= length(order) &&
    shape_at(batch, order, position) == shape_at(batch, order, position - 1)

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
    choices = allocate(batch.allocations, Choice, count + 1)
    choices[count+1] = Choice(0, 0, 0, false)
    shape, equal, alone, together = (0, 0), 0, 0.0, 0.0
    for start in count:-1:1
        if equal == 0
            shape = shape_at(batch, order, start)
            together = lanes_cost(shape...)
            must_join = together < Inf && is_in_pieces(batch, tuning, shape)
            alone = must_join ? Inf : cost(single_model, shape...)
        end
        equal += 1
        (m, n), group_cost, on_lanes, members = shape, together, Inf, 1
        # A group takes all the blocks that it can without padding.
        for size in min(equal, width):min(width, count - start + 1)
            rows, cols = size > equal ? shape_at(batch, order, start + size - 1) : shape
            min(rows, cols) > 0 && group_cost < Inf || break
            if rows > m || cols > n
                m, n = max(m, rows), max(n, cols)
                group_cost = lanes_cost(m, n)
            end
            total = group_cost - (width - size) * idle_saving + choices[start+size].after_lanes
            total <= on_lanes && ((on_lanes, members) = (total, size))
        end
        single = alone + choices[start+1].after_single
        if repeats_shape(batch, order, start)
            choices[start] = Choice(on_lanes, single, members, false)
        else
            best = min(on_lanes, single)
            choices[start], equal = Choice(best, best, members, on_lanes <= single), 0
        end
    end
    return choices
end

"Whether all blocks of the shape that begins at `start` may pause."
function all_may_pause(may_pause::Span{Bool}, batch::Batch, order::Span{Int}, start::Int)
    while entry(may_pause, order[start], false)
        repeats_shape(batch, order, start += 1) || return true
    end
    return false
end

"`may_pause[block]` says that a truncation may need only the first steps of its reduction."
function plan_batch(family::Family, batch::Batch, may_pause::Span{Bool}=Span{Bool}())
    options, order = batch.options, order_by_shape(batch, family.tuning)
    choices = choose_groups(family, batch, order)
    buffer = allocate(batch.allocations, Group, 2length(order))
    count, start, scratch_bytes, last = 0, 1, 0, (EMPTY_KERNEL, 0, 0)
    lanes = pauses = false
    while start <= length(order)
        if !repeats_shape(batch, order, start)
            lanes, pauses = choices[start].lanes, all_may_pause(may_pause, batch, order, start)
        end
        members = slice(order, start:start+(lanes ? choices[start].count : 1)-1)
        group = buffer[count+=1] = make_group(family, batch, members, lanes, pauses)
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
