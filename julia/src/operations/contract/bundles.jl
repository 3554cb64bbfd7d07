# Legs that only run through to the result are fused into one, a *bundle*, for the rest of a chain.
#
# The blocks of a CTMRG corner with several charges have some tens of entries, and there are
# hundreds of thousands of them. Tuples of labels that have the same blocks otherwise become one
# label, so the steps in between have few blocks with long runs. Only the last copy undoes that.

struct Bundle
    members::Pattern    # the tuples of the legs that were fused
    by_label::Buckets   # the members of each of the bundle's labels
    starts::Span{Int}   # for each member, the positions of its label before it
end

"A bundle's leg has as its index minus its position in the list of bundles."
is_bundle(leg::Leg) = leg.index < 0

"Append the bundle of these `axes`. Return its leg, and for each block its label and start."
function add_bundle!(bundles::Growing{Bundle}, memory::Allocations, pattern::Pattern,
    axes::Span{Int})
    tuples = Tuples(memory, pattern.labels, axes)
    rest = Tuples(memory, pattern.labels, other_axes(memory, pattern, axes))
    labels, count = row_classes(memory, tuples.numbers, length(tuples), Buckets(memory, rest))
    members, sizes = Pattern(memory, pattern, tuples), repeated(memory, 0, count)
    starts = tabulate(memory, Int, length(tuples)) do tuple
        start = sizes[labels[tuple]]
        sizes[labels[tuple]] += unsafe_trunc(Int, extent(members, tuple))
        start
    end
    position = add!(bundles, Bundle(members, Buckets(memory, labels, count), starts))
    by_block(table) = tabulate(block -> table[tuples.numbers[block]], memory, Int, length(pattern))
    return Leg(-position, sizes), by_block(labels), by_block(starts)
end

"The same windows, with every bundle split into its legs again."
function unbundled(memory::Allocations, tensor::Tensor, bundles::Growing{Bundle})
    while (axis = findfirst(is_bundle, tensor.pattern.legs)) !== nothing
        tensor = unbundled(memory, tensor, axis, bundles[-tensor.pattern.legs[axis].index])
    end
    return tensor
end

function unbundled(memory::Allocations, tensor::Tensor, axis::Int, bundle::Bundle)
    (; members, by_label, starts), given = bundle, tensor.pattern
    kept = positions_where(!=(axis), memory, rank_of(given))
    legs = joined_legs(memory, given, kept, members, all_axes(memory, members))
    members_in(block) = by_label[given.labels[block, axis]]
    blocks = sum(block -> length(members_in(block)), 1:length(given); init=0)
    count = sum(i -> length(members_in(i)) * length(terms_of(tensor, i)), 1:length(given); init=0)
    (columns, long), labels = long_columns(memory, legs), Labels(memory, length(legs), blocks)
    result = Tensor(Pattern(legs, labels), tensor.buffer, Windows(memory, long, count), columns,
        allocate(memory, Term, count), repeated(memory, 0, blocks + 1), tensor.is_needed,
        tensor.is_scaled)
    row = 0
    for block in 1:length(given), part in members_in(block)
        row += 1
        copy_labels!(labels, row, 0, given.labels, block, kept)
        copy_labels!(labels, row, length(kept), members.labels, part, 1:rank_of(members))
        result.ends[row+1] = result.ends[row]
        for (; window, origin, factor) in terms_of(tensor, block)
            new, step = (result.ends[row+1] += 1), stride_of(tensor, window, axis)
            result.terms[new] = Term(new, origin, factor)
            result.windows[new, 0] = tensor.windows[window, 0] + starts[part] * step
            foreach(i -> set_stride!(result, new, i, stride_of(tensor, window, kept[i])),
                1:length(kept))
            dense_strides!((i, stride) -> set_stride!(result, new, length(kept) + i, stride),
                members, part, 1:rank_of(members), step)
        end
    end
    return result
end
