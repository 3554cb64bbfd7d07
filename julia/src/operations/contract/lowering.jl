# Writes the program of one chain: a round that lays out its sides, and one with its slices.

"A step's side, as all slices use it. A folded one has only its `constant`."
struct Side
    constant::SparseConstant
    pattern::Pattern
    inner::Tuples
    factor::Factor
    links::Buckets  # of the factor, by inner tuple
end

"What all slices of a chain share."
struct Lowering
    writer::Writer
    tree::Span{Node}
    chain::Chain
    splits::Span{Positions}
    bundles::Growing{Bundle}
    box::Box
    band_leg::Leg   # without labels, if there are no bands
end

"The index of a band's leg, which the start and the first side share."
const BAND = 0

"""
Append the rounds that compute the `chain` into `target`. `tensors` has the nodes in memory, and
the operands that are `constants` are laid out once. Each slice takes its tables from `pool`.
"""
function lower!(memory::Allocations, writer::Writer, network::Network, tree::Span{Node},
    chain::Chain, tensors::Span{Tensor}, target::Tensor, constants::Members, pool::Span{UInt8})
    limits, start = writer.limits, tensors[chain.start]
    units = Units(memory, tree, chain, start.pattern, limits)
    lowering = Lowering(writer, tree, chain, chain_splits(memory, network, tree, chain),
        Growing{Bundle}(memory), repeated(memory, WHOLE, length(network.legs)),
        Leg(BAND, repeated(memory, 1, units.bands > 1 ? units.bands : 0)))
    sides, buffers_before = allocate(memory, Side, length(chain.steps)), length(writer.buffers)
    for is_constant in (true, false)
        for (position, step) in enumerate(chain.steps)
            is_constant == (is_leaf(tree[step.side]) && constants & member(step.side) != 0) ||
                continue
            sides[position] = step.folds ? folded_side(memory, lowering, network, step.side) :
                laid_out_side(memory, lowering, tensors[step.side], position, units,
                    new_buffer!(writer, is_constant ? KEPT : SHARED))
        end
        share_out!(writer)
        finish_round!(writer; is_constant)
    end
    blocks = Buckets(memory, units.tuples)
    destination = Destination(memory, target, tree[chain.root])
    shared_bundles, written = length(lowering.bundles), 0
    for part in cut_into_slices(memory, tree, chain, start.pattern, units, limits)
        set_box!(lowering.box, part, start.pattern, units)
        written += with_allocations(pool) do scratch
            lower_slice!(scratch, lowering, sliced(scratch, lowering, start, blocks, units, part),
                sides, destination)
        end
        shorten!(lowering.bundles, shared_bundles)
    end
    is_covered = written == writer.buffers[target.buffer].entries
    finish_round!(writer; cleared=is_covered ? 0 : target.buffer)
    foreach(buffer -> release!(writer, buffer), buffers_before+1:length(writer.buffers))
    foreach(step -> release!(writer, tensors[step.side].buffer), chain.steps)
    release!(writer, start.buffer)
end

function folded_side(memory::Allocations, lowering::Lowering, network::Network, operand::Int)
    unused = allocate(memory, Side, 1; zeroed=true)[1]
    return Side(SparseConstant(memory, network, operand, lowering.splits), unused.pattern,
        unused.inner, unused.factor, unused.links)
end

"A tensor in memory, as the chain takes it: cut to the box, split, and with its traces taken."
function entering(memory::Allocations, lowering::Lowering, tensor::Tensor, node::Int,
    bands::Span{Int}, band_leg::Leg)
    part = split_up(memory, tensor, lowering.splits, lowering.box, band_leg, bands)
    open = lowering.tree[node].pattern
    rank_of(open) == rank_of(tensor.pattern) && return part
    return fold(leg -> leg.index == BAND || has_index(open, leg.index), memory, part,
        all_ones(memory, ONE))
end

"Whether a leg stays after the step at this `position`."
stays(lowering::Lowering, position::Int, leg::Leg) = is_bundle(leg) ||
    has_index(lowering.tree[lowering.chain.steps[position].result].pattern, leg.index)

"Whether no side from this `position` on has the leg, so that it only runs through."
function runs_through((; tree, chain)::Lowering, position::Int, leg::Leg)
    is_held(step) = has_index(tree[step.side].pattern, leg.index)
    return !any(is_held, slice(chain.steps, position:length(chain.steps)))
end

function lines_of(memory::Allocations, lowering::Lowering, pattern::Pattern, axes::Span{Int},
    position::Int)
    bundled = positions_where(i -> runs_through(lowering, position, pattern.legs[axes[i]]), memory,
        length(axes))
    return Lines(memory, pattern, axes, map!(i -> axes[i], bundled, bundled), lowering.bundles)
end

function laid_out_side(memory::Allocations, lowering::Lowering, given::Tensor, position::Int,
    units::Units, buffer::Int)
    (; tree, chain), node = lowering, lowering.chain.steps[position].side
    has_bands = position == 1 && units.bands > 1
    bands = !has_bands ? Table() : look_up(memory, units.side_tuples, given.pattern.labels,
        matching_axes(memory, given.pattern, tree[node].pattern, units.side_tuples.axes))
    tensor = entering(memory, lowering, given, node, map!(i -> units.side_bands[i], bands, bands),
        has_bands ? lowering.band_leg : Leg(BAND, Table()))
    pattern, other = tensor.pattern,
        tree[position == 1 ? chain.start : chain.steps[position-1].result].pattern
    # The inner axes come in the other tensor's order, since that is copied for each slice.
    shared = axes_where(leg -> has_index(pattern, leg.index), memory, other)
    inner_axes = tabulate(memory, Int, has_bands + length(shared)) do i
        axis_of(pattern, i <= has_bands ? BAND : other.legs[shared[i-has_bands]].index)
    end
    inner = Tuples(memory, pattern.labels, with_long_runs!(inner_axes, pattern))
    outer_axes = other_axes(memory, pattern, inner_axes)
    lines = lines_of(memory, lowering, pattern, outer_axes, position + 1)
    factor = Factor(memory, lowering.writer, tensor, lines, Buckets(memory, inner), inner_axes,
        false, buffer)
    links = tabulate(i -> factor.links[i].inner, memory, Int, length(factor.links))
    return Side(all_ones(memory, ONE), pattern, inner, factor,
        Buckets(memory, links, length(inner)))
end

"The start's part in a slice. `blocks` has the start's by their tuple."
function sliced(memory::Allocations, lowering::Lowering, start::Tensor, blocks::Buckets,
    units::Units, part::Slice)
    chosen, bands = Growing{Int}(memory), Growing{Int}(memory)
    for unit in part.units, block in blocks[tuple_of(units, unit)]
        add!(chosen, block)
        add!(bands, band_of(units, unit))
    end
    return entering(memory, lowering, subset(memory, start, contents(chosen)), lowering.chain.start,
        contents(bands), lowering.band_leg)
end

"Append the task of one slice, and return how many entries of the result it writes."
function lower_slice!(memory::Allocations, lowering::Lowering, tensor::Tensor, sides::Span{Side},
    destination::Destination)
    (; writer, chain), planned = lowering, Growing{Multiplication}(memory, length(sides))
    for (position, side) in enumerate(sides)
        if chain.steps[position].folds
            can_fold(tensor, side.constant, writer.settings.dtype) ||
                (tensor = summed_up(memory, writer, tensor))
            tensor = fold(leg -> stays(lowering, position, leg), memory, tensor, side.constant)
        else
            factor = as_factor(memory, lowering, tensor, side, position)
            tensor, products = multiplied(memory, writer, factor, side.factor, side.links,
                other_half(writer, factor.buffer))
            add!(planned, products)
        end
    end
    written = deliver!(memory, writer, unbundled(memory, tensor, lowering.bundles), destination,
        lowering.splits, lowering.box)
    foreach(products -> list_products!(memory, writer, products), contents(planned))
    finish_task!(writer)
    return written
end

function as_factor(memory::Allocations, lowering::Lowering, given::Tensor, side::Side,
    position::Int)
    inner_axes = matching_axes(memory, given.pattern, side.pattern, side.inner.axes)
    partners = look_up(memory, side.inner, given.pattern.labels, inner_axes)
    meeting = positions_where(block -> partners[block] > 0, memory, length(partners))
    tensor = length(meeting) == length(partners) ? given : subset(memory, given, meeting)
    inner = Buckets(memory, map!(block -> partners[block], allocate(memory, Int, length(meeting)),
        meeting), length(side.inner))
    pattern = tensor.pattern
    lines = lines_of(memory, lowering, pattern,
        axes_where(leg -> stays(lowering, position, leg), memory, pattern), position)
    # The copy is fastest if it keeps the runs. But a narrow side leaves the kernel only our lines.
    run = fastest_axis(pattern) in inner_axes ? typical_run(pattern, inner_axes) : 0.0
    runs_inwards = run >= min(SHORT_RUN, typical_run(lines.pattern)) &&
        typical_width(side.factor) >= min(SHORT_RUN, typical_run(lines.pattern))
    return Factor(memory, lowering.writer, tensor, lines, inner, inner_axes, runs_inwards,
        other_half(lowering.writer, tensor.buffer))
end

"Terms multiply with each constant, so beyond this many for each block they are added up first."
const MOST_TERMS = 3

"Also the factors' products must stay normal numbers, where the entries' own products might."
function can_fold(tensor::Tensor, constant::SparseConstant, dtype::DType)
    tensor.is_scaled || return true
    length(tensor.terms) <= MOST_TERMS * length(tensor.pattern) || return false
    magnitude(x) = abs(real(x)) + abs(imag(x))
    factors = extrema(term -> magnitude(term.factor), tensor.terms; init=(1.0, 1.0))
    values = extrema(magnitude, constant.values; init=(1.0, 1.0))
    least = 4 * (real_dtype(dtype) == FLOAT32 ? Float64(floatmin(Float32)) : floatmin(Float64))
    return least <= factors[1] * values[1] && factors[2] * values[2] <= 1 / least
end

"A copy in the scratch, with one window for each block."
function summed_up(memory::Allocations, writer::Writer, tensor::Tensor)
    pattern, buffer = tensor.pattern, other_half(writer, tensor.buffer)
    copy, entries = dense_tensor(memory, pattern, buffer)
    long, strides = axes_where(leg -> leg.is_long, memory, pattern), all_axes(memory, pattern)
    reserve!(writer, buffer, entries)
    for block in 1:length(pattern)
        foreach(axis -> strides[axis] = stride_of(copy, block, axis), long)
        add_moves!(writer, tensor, block, long, copy.windows[block, 0], strides)
    end
    finish_moves!(writer, tensor.buffer, buffer)
    return copy
end
