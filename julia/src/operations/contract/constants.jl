# Indices that are taken position by position, and the sparse constants that need this.
#
# An MPO tensor has about one nonzero for each value of its contracted indices. A product with it
# would mostly multiply zeros, and need a copy before and after. So each position on its indices
# gets a label of its own, and its entries become the factors of the next copy. The same serves a
# trace, which is a sum of windows, and an index with three holders, which then is only a label.

"A constant is folded if it has at most so many nonzeros for each row of a square matrix its size."
const FOLDED_TERMS = 4

nonzero_count(network::Network, operand::Int) = length(network.nonzeros[operand]) ÷ 3

function is_sparse_constant(network::Network, operand::Int)
    is_listed(network.nonzeros[operand]) || return false
    indices = network.subscripts[operand]
    is_diagonal = length(indices) == 1 &&
        count_ones(network.holders[indices[1]]) + (indices[1] in network.output) > 2
    dense = prod(index -> sum(Float64, network.legs[index].sizes; init=0.0), indices; init=1.0)
    return is_diagonal || nonzero_count(network, operand) <= FOLDED_TERMS * sqrt(dense)
end

"An index with a label for each position."
struct Positions
    leg::Leg
    before::Span{Int}   # for each of the index's own labels, the positions before it
    owners::Span{Int}   # for each position, that label
end

"For an index that keeps its labels."
const UNSPLIT = Positions(Leg(0, Table(), false), Table(), Table())

is_split(positions::Positions) = positions.leg.index > 0

function Positions(memory::Allocations, leg::Leg)
    count = sum(Float64, leg.sizes; init=0.0)
    count < typemax(Label) || refuse_size(count * TABLE_BYTES_PER_BLOCK)
    before, owners = allocate(memory, Int, length(leg.sizes)), Growing{Int}(memory)
    for label in 1:length(leg.sizes)
        before[label] = length(owners)
        fill!(extend!(owners, leg.sizes[label]), label)
    end
    return Positions(Leg(leg.index, repeated(memory, 1, length(owners))), before, contents(owners))
end

"`splits` has the `Positions` of each index, and all of this operand's are split."
function SparseConstant(memory::Allocations, network::Network, operand::Int,
    splits::Span{Positions})
    indices, given = network.subscripts[operand], network.operands[operand].pattern
    axes = tabulate(i -> axis_of(given, indices[i]), memory, Int, length(indices))
    labels, values = Growing{Label}(memory), Growing{ComplexF64}(memory)
    each_nonzero(network, operand) do row, position, value
        found, is_diagonal = fill!(extend!(labels, rank_of(given)), 0), true
        for i in length(indices):-1:1
            position, place = divrem(position, network.legs[indices[i]].sizes[row[1+i]+1])
            label = splits[indices[i]].before[row[1+i]+1] + place + 1
            is_diagonal &= found[axes[i]] in (0, label)
            found[axes[i]] = label % Label
        end
        is_diagonal ? add!(values, value) : shorten!(labels, length(labels) - length(found))
    end
    legs = tabulate(axis -> splits[given.legs[axis].index].leg, memory, Leg, rank_of(given))
    return SparseConstant(Pattern(legs, Labels(contents(labels), length(legs), length(values))),
        contents(values))
end

"An operand without the blocks that are known to be all zeros."
function without_zero_blocks(memory::Allocations, network::Network, operand::Int)
    tensor, listed = network.operands[operand], network.nonzeros[operand]
    is_listed(listed) || return tensor
    pattern = tensor.pattern
    return subset(memory, tensor, positions_where(memory, length(pattern)) do block
        start = tensor.windows[block, 0]
        reach = sum(axis -> (side_of(pattern, block, axis) - 1) * stride_of(tensor, block, axis),
            1:rank_of(pattern); init=start)
        first_listed_from(listed, start) < first_listed_from(listed, reach + 1)
    end)
end

"The range of a label that a slice takes, by index. Without one it takes the whole label."
const Box = Span{UnitRange{Int}}

const WHOLE = 0:-1

"The positions of a box before its range."
skipped(box::Box, index::Int) = max(first(box[index]) - 1, 0)

"""
The part of a tensor in memory that lies in a `box`, with the `splits` applied. Empty blocks go.
With `bands`, there is a first leg with that label for each block.
"""
function split_up(memory::Allocations, tensor::Tensor, splits::Span{Positions}, box::Box,
    band_leg::Leg, bands::Span{Int})
    given, extra = tensor.pattern, Int(!isempty(band_leg.sizes))
    cut = Pattern(tabulate(axis -> cut_leg(memory, given.legs[axis], box), memory, Leg,
        rank_of(given)), given.labels)
    legs = tabulate(memory, Leg, extra + rank_of(given)) do axis
        axis <= extra && return band_leg
        leg = cut.legs[axis-extra]
        is_split(splits[leg.index]) ? splits[leg.index].leg : leg
    end
    split_axes = axes_where(leg -> is_split(splits[leg.index]), memory, given)
    pieces(block) = extent(cut, block) == 0 ? 0 : unsafe_trunc(Int, extent(cut, block, split_axes))
    count = sum(pieces, 1:length(given); init=0)
    count < typemax(Label) || refuse_size(Float64(count) * TABLE_BYTES_PER_BLOCK)
    labels, row = Labels(memory, length(legs), count), 0
    result = plain_tensor(memory, Pattern(legs, labels), tensor.buffer)
    for block in 1:length(given), piece in 0:pieces(block)-1
        window, row = terms_of(tensor, block)[1].window, row + 1
        offset, rest = tensor.windows[window, 0], piece
        extra == 0 || (labels[row, 1] = bands[block])
        for axis in rank_of(given):-1:1
            index, label = given.legs[axis].index, given.labels[block, axis]
            position, stride = skipped(box, index), stride_of(tensor, window, axis)
            if is_split(splits[index])
                side = side_of(cut, block, axis)
                rest, place = side == 1 ? (rest, 0) : divrem(rest, side)
                position += place
                label = splits[index].before[label] + position + 1
            end
            labels[row, extra+axis] = label
            offset += position * stride
            set_stride!(result, row, extra + axis, stride)
        end
        result.windows[row, 0] = offset
    end
    return result
end

"A slice with a range has only one label on that index."
cut_leg(memory::Allocations, leg::Leg, box::Box) = box[leg.index] === WHOLE ? leg :
    Leg(leg.index, repeated(memory, length(box[leg.index]), length(leg.sizes)))
