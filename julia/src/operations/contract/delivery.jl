# The last copy of a slice, into its part of the chain's result.

struct Destination
    tensor::Tensor
    blocks::Tuples
    "The tuples on the indices that no operand has. The gradient of a trace repeats along those."
    repeats::SparseConstant
end

function Destination(memory::Allocations, tensor::Tensor, root::Node)
    pattern = tensor.pattern
    missing = axes_where(leg -> !has_index(root.pattern, leg.index), memory, pattern)
    repeats = isempty(missing) ? ONE :
        Pattern(memory, pattern, Tuples(memory, pattern.labels, missing))
    return Destination(tensor, Tuples(memory, pattern.labels, all_axes(memory, pattern)),
        all_ones(memory, repeats))
end

"Append the stage, and return how many entries it writes. Blocks that the result lacks are dropped."
function deliver!(memory::Allocations, writer::Writer, given::Tensor, destination::Destination,
    splits::Span{Positions}, box::Box)
    target, has_repeats = destination.tensor, rank_of(destination.repeats.pattern) > 0
    tensor = has_repeats ? fold(Returns(true), memory, given, destination.repeats) : given
    pattern, rank = tensor.pattern, rank_of(tensor.pattern)
    in_target = matching_axes(memory, target.pattern, pattern, all_axes(memory, pattern))
    labels = Labels(memory, rank, length(pattern))
    for block in 1:length(pattern), axis in 1:rank
        positions, label = splits[pattern.legs[axis].index], pattern.labels[block, axis]
        labels[block, in_target[axis]] = is_split(positions) ? positions.owners[label] : label
    end
    found = look_up(memory, destination.blocks, labels, destination.blocks.axes)
    long, strides = axes_where(leg -> leg.is_long, memory, pattern), allocate(memory, Int, rank)
    written = 0
    for block in 1:length(pattern)
        found[block] > 0 && extent(pattern, block) > 0 || continue
        window = destination.blocks.leaders[found[block]]
        offset = target.windows[window, 0]
        for axis in 1:rank
            index = pattern.legs[axis].index
            split = splits[index]
            position = !is_split(split) ? skipped(box, index) :
                pattern.labels[block, axis] - 1 - split.before[labels[block, in_target[axis]]]
            strides[axis] = stride_of(target, window, in_target[axis])
            offset += position * strides[axis]
        end
        add_moves!(writer, tensor, block, long, offset, strides)
        written += unsafe_trunc(Int, extent(pattern, block))
    end
    finish_moves!(writer, tensor.buffer, target.buffer)
    return written
end
