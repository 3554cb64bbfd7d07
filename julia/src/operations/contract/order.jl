# The order of the pairwise contractions, and the tree that they form.
#
# The search goes through all subsets of the tensors. It first judges a contraction by densities, as
# if blocks were spread evenly, which is about right for symmetric tensors. Where there are few
# blocks, or much work is at stake, it searches again and counts on the blocks themselves.

"An operand, or the contraction of two earlier nodes."
struct Node
    left::Int   # 0 for an operand
    right::Int
    members::Members
    pattern::Pattern
    entries::Float64
    multiplications::Float64
end

is_leaf(node::Node) = node.left == 0

"Two sets of operands that are contracted with each other."
const Merger = NTuple{2,Members}

"The search takes 3ⁿ steps for n tensors. More than these are first merged greedily."
const MOST_SEARCHED = 12

"Counting may look at so many blocks, or at one for every so many multiplications at stake."
const COUNTED_BLOCKS, MULTIPLICATIONS_PER_BLOCK = 20_000.0, 20_000.0

"Of two orders with the same operations, this weight prefers the one with smaller tensors."
const ENTRY_WEIGHT = 1e-6

"The nodes in an order in which they can be computed: the operands first, and the result last."
function contraction_tree(memory::Allocations, job::Job, network::Network)
    leaves = tabulate(i -> leaf(memory, network, i), memory, Node, operand_count(network))
    isempty(option(job, :path)) ||
        return grown_tree(memory, job, network, leaves, given_order(memory, job, leaves))
    tree = grown_tree(memory, job, network, leaves, estimated_order(memory, network, leaves))
    3 <= length(leaves) <= MOST_SEARCHED || return tree
    counted = counted_order(memory, network, leaves, tree)
    return isempty(counted) ? tree : grown_tree(memory, job, network, leaves, counted)
end

"An operand after its traces."
function leaf(memory::Allocations, network::Network, operand::Int)
    given = network.operands[operand].pattern
    open = axes_where(leg -> is_open(network, member(operand), leg.index), memory, given)
    pattern = length(open) == rank_of(given) ? given :
        Pattern(memory, given, Tuples(memory, given.labels, open))
    return Node(0, 0, member(operand), pattern, entry_count(pattern), 0.0)
end

outcome(memory::Allocations, network::Network, meeting::Meeting, members::Members) =
    Outcome(leg -> is_open(network, members, leg.index), memory, meeting)

function grown_tree(memory::Allocations, job::Job, network::Network, leaves::Span{Node},
    order::Span{Merger})
    nodes = allocate(memory, Node, length(leaves) + length(order))
    copyto!(nodes, leaves)
    for (step, merger) in enumerate(order)
        earlier = slice(nodes, 1:length(leaves)+step-1)
        left, right = map(set -> something(findfirst(x -> x.members == set, earlier)), merger)
        meeting, members = Meeting(memory, nodes[left].pattern, nodes[right].pattern), |(merger...)
        result = outcome(memory, network, meeting, members)
        bytes = result.count * TABLE_BYTES_PER_BLOCK
        result.count < typemax(Label) && fits_in_memory(job, bytes) ||
            refuse_size(bytes + result.entries * element_bytes(job.settings.dtype))
        nodes[length(earlier)+1] = Node(left, right, members, Pattern(memory, result),
            result.entries, multiplications(memory, meeting))
    end
    return nodes
end

"Each step of a path takes tensors out of the list, and appends their contraction."
function given_order(memory::Allocations, job::Job, leaves::Span{Node})
    remaining, count = tabulate(member, memory, Members, length(leaves)), length(leaves)
    reader, order = Reader(job, :path), Growing{Merger}(memory)
    while !is_done(reader)
        positions, merged = take_rows!(reader), Members(0)
        isempty(positions) && refuse_path("has a step of optimize without tensors; leave it out")
        for position in positions
            0 <= position < count && remaining[position+1] != 0 || refuse_path(BAD_STEP)
            merged == 0 || add!(order, (merged, remaining[position+1]))
            merged, remaining[position+1] = merged | remaining[position+1], 0
        end
        count = drop_empty!(slice(remaining, 1:count)) + 1
        remaining[count] = merged
    end
    count == 1 || refuse_path("has several tensors left after the steps of optimize; add steps")
    return contents(order)
end

const BAD_STEP = "has a step of optimize that names a tensor twice, or one that is not left; " *
    "see numpy.einsum_path"

refuse_path(message::String) = fail(BAD_ROW; index=1, message)

"Move the sets that are not empty to the front, and return their number."
function drop_empty!(sets::Span{Members})
    count = 0
    for set in sets
        set == 0 || (sets[count+=1] = set)
    end
    return count
end

"""
For each subset of `count` tensors, as bits, the least total of `cost(left, right)` below `bound`,
and the right part of its last contraction. `parts` is filled as the search goes.
"""
function search!(cost::F, totals::Span{Float64}, parts::Span{Int}, bound::Float64) where {F}
    for set in 1:length(totals)
        others = part = parts[set] = set & (set - 1)
        best = others == 0 ? 0.0 : bound
        while part > 0
            known = totals[set⊻part] + totals[part]
            if known < best && (total = known + cost(set ⊻ part, part)) < best
                best, parts[set] = total, part
            end
            part = (part - 1) & others
        end
        totals[set] = best < bound ? best : Inf
    end
end

"Append the mergers that make the subset `set` of these `groups`, and return its operands."
function add_mergers!(order::Growing{Merger}, groups::Span{Members}, parts::Span{Int},
    set::Int)::Members
    ispow2(set) && return groups[trailing_zeros(set)+1]
    left = add_mergers!(order, groups, parts, set ⊻ parts[set])
    right = add_mergers!(order, groups, parts, parts[set])
    add!(order, (left, right))
    return left | right
end

"The entries of a contraction's result."
struct Extent
    members::Members
    stored::Float64
    share::Float64      # of those that are multiplied
    is_sparse::Bool     # whether it is a constant that can be folded
end

function Extent(network::Network, members::Members, stored::Float64)
    operand = trailing_zeros(members) + 1
    is_sparse = ispow2(members) && is_sparse_constant(network, operand)
    share = is_sparse ? min(nonzero_count(network, operand) / max(stored, 1), 1.0) : 1.0
    return Extent(members, stored, share, is_sparse)
end

Extent(network::Network, node::Node) = Extent(network, node.members, node.entries)

"""
The operations of a contraction, from the multiplications of its whole blocks. Copies count only
where they decide between orders that multiply alike: a sparse constant costs nothing in a copy
that is made anyway, and of two large results one has to wait in main memory.
"""
@inline function operations(A::Extent, B::Extent, multiplications::Float64)
    needed = A.share * B.share * multiplications
    are_operands = ispow2(A.members) && ispow2(B.members)
    are_operands && (A.is_sparse || B.is_sparse) && return MOVE_WORK * needed
    waiting = ispow2(A.members) || ispow2(B.members) ? 0.0 : min(A.stored, B.stored)
    return needed + SPILL_WORK * max(waiting - NEAR_BYTES / sizeof(Float64), 0) +
        ENTRY_WEIGHT * (A.stored + B.stored)
end

function estimated_order(memory::Allocations, network::Network, leaves::Span{Node})
    extents = tabulate(memory, Float64, length(network.legs)) do index
        max(sum(Float64, network.legs[index].sizes; init=0.0), 1.0)
    end
    dense(members) = prod(i -> is_open(network, members, i) ? extents[i] : 1.0, 1:length(extents);
        init=1.0)
    densities = tabulate(i -> leaves[i].entries / dense(member(i)), memory, Float64, length(leaves))
    # One conservation law thins out a contraction as much as each of its tensors.
    stored(members) = dense(members) *
        minimum(i -> members & member(i) == 0 ? Inf : densities[i], 1:length(leaves))
    order = Growing{Merger}(memory)
    groups = merged_greedily!(stored, order, tabulate(member, memory, Members, length(leaves)))
    sets = 2^length(groups) - 1
    members_in(set) =
        mapreduce(i -> isodd(set >> (i - 1)) ? groups[i] : Members(0), |, 1:length(groups))
    sizes = tabulate(set -> Extent(network, members_in(set), stored(members_in(set))), memory,
        Extent, sets)
    roots = tabulate(set -> sqrt(dense(sizes[set].members)), memory, Float64, sets)
    parts = allocate(memory, Int, sets)
    search!(allocate(memory, Float64, sets), parts, Inf) do left, right
        A, B = sizes[left], sizes[right]
        contracted = roots[left] * roots[right] / roots[left|right]
        operations(A, B, A.stored * B.stored / contracted)
    end
    add_mergers!(order, groups, parts, sets)
    return contents(order)
end

"Contract the pairs that shrink most, until few enough `groups` are left. Return those."
function merged_greedily!(stored::F, order::Growing{Merger}, groups::Span{Members}) where {F}
    count = length(groups)
    while count > MOST_SEARCHED
        least, left, right = Inf, 1, 2
        for j in 2:count, i in 1:j-1
            growth = stored(groups[i] | groups[j]) / max(stored(groups[i]), stored(groups[j]), 1.0)
            growth < least && ((least, left, right) = (growth, i, j))
        end
        add!(order, (groups[left], groups[right]))
        groups[left], groups[right] = groups[left] | groups[right], 0
        count = drop_empty!(slice(groups, 1:count))
    end
    return slice(groups, 1:count)
end

"An order with fewer operations than the `tree`'s, or none if there is none or it takes too long."
function counted_order(memory::Allocations, network::Network, leaves::Span{Node}, tree::Span{Node})
    bound = sum(slice(tree, length(leaves)+1:length(tree))) do node
        operations(Extent(network, tree[node.left]), Extent(network, tree[node.right]),
            node.multiplications)
    end
    budget = repeated(memory, max(COUNTED_BLOCKS, bound / MULTIPLICATIONS_PER_BLOCK), 1)
    spend(blocks) = (budget[1] -= blocks) > 0
    order, sets = Growing{Merger}(memory), 2^length(leaves) - 1
    3^length(leaves) * sum(node -> length(node.pattern), tree) / length(tree) < budget[1] ||
        return contents(order)
    totals, parts = allocate(memory, Float64, sets), allocate(memory, Int, sets)
    nodes = repeated(memory, Node(0, 0, 0, ONE, 0.0, 0.0), sets)
    foreach(leaf -> nodes[leaf.members%Int] = leaf, leaves)
    function is_counted(set)
        nodes[set].members == 0 || return true
        meeting = Meeting(memory, nodes[set⊻parts[set]].pattern, nodes[parts[set]].pattern)
        result = outcome(memory, network, meeting, set % Members)
        spend(result.count) || return false
        nodes[set] = Node(0, 0, set % Members, Pattern(memory, result), result.entries, 0.0)
        return true
    end
    search!(totals, parts, bound) do left, right
        budget[1] > 0 && is_counted(left) && is_counted(right) || return Inf
        A, B = nodes[left], nodes[right]
        spend(length(A.pattern) + length(B.pattern)) || return Inf
        operations(Extent(network, A), Extent(network, B), with_allocations() do scratch
            multiplications(scratch, Meeting(scratch, A.pattern, B.pattern))
        end)
    end
    totals[sets] < bound &&
        add_mergers!(order, tabulate(member, memory, Members, length(leaves)), parts, sets)
    return contents(order)
end
