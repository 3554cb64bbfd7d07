# Cuts the tree into chains, which run in slices.
#
# A chain starts with one tensor in memory, contracts it with one side after another, and puts the
# result in memory. An index that runs through from the start to the result can be cut into ranges,
# each of which goes through the whole chain by itself. So the tensors in between are never whole,
# and stay in the cache. The tree is cut where tensors are small, or where no such index is left.

struct ChainStep
    side::Int       # nodes of the tree
    result::Int
    folds::Bool     # whether the side is a constant that is folded into a copy
end

struct Chain
    start::Int
    steps::Span{ChainStep}
    root::Int
end

"The chains that compute the tree, in the order in which they run."
function cut_into_chains(memory::Allocations, network::Network, tree::Span{Node}, limits::Limits)
    parents, starts = repeated(memory, 0, length(tree)), tabulate(identity, memory, Int,
        length(tree))
    traffic = repeated(memory, 0.0, length(tree))
    for root in operand_count(network)+1:length(tree)
        parents[tree[root].left] = parents[tree[root].right] = root
        traffic[root], starts[root] = Inf, tree[root].left
        for start in 1:root-1
            tree[start].members & ~tree[root].members == 0 || continue
            cost = chain_traffic(network, tree, parents, traffic, start, root, limits)
            cost < traffic[root] && ((traffic[root], starts[root]) = (cost, start))
        end
    end
    chains = Growing{Chain}(memory)
    add_chains!(chains, network, tree, parents, starts, length(tree))
    return contents(chains)
end

sibling(tree::Span{Node}, parents::Span{Int}, node::Int) =
    tree[parents[node]].left + tree[parents[node]].right - node

is_foldable(network::Network, node::Int) =
    node <= operand_count(network) && is_sparse_constant(network, node)

"How many values the indices of a `pattern` have that run through to the `root`."
through_extent(pattern::Pattern, root::Pattern) = prod(pattern.legs; init=1.0) do leg
    has_index(root, leg.index) ? max(sum(Float64, leg.sizes; init=0.0), 1.0) : 1.0
end

"The same for their labels. A band is never cut, so this bounds the number of bands."
through_labels(pattern::Pattern, root::Pattern) = prod(pattern.legs; init=1.0) do leg
    has_index(root, leg.index) ? max(Float64(length(leg.sizes)), 1.0) : 1.0
end

"""
By estimate, the entries that pass through main memory for this chain and all below it. A tensor in
the chain counts in full if not even one value of the slices' indices fits the cache.
"""
function chain_traffic(network::Network, tree::Span{Node}, parents::Span{Int},
    traffic::Span{Float64}, start::Int, root::Int, limits::Limits)
    result, first_side = tree[root].pattern, sibling(tree, parents, start)
    has_bands = parents[start] != root && !is_foldable(network, first_side) &&
        tree[parents[start]].entries >= BANDED_GROWTH * tree[start].entries
    bands = has_bands ? through_labels(tree[first_side].pattern, result) : 1.0
    values = bands * through_extent(tree[start].pattern, result)
    spilled(node) = tree[node].entries * min(tree[node].entries / (values * limits.far), 1.0)
    total, node = traffic[start] + spilled(start) + 2tree[root].entries, start
    while node != root
        side, node = sibling(tree, parents, node), parents[node]
        total += traffic[side] + spilled(node)
        is_foldable(network, side) || (total += tree[side].entries)
    end
    # Slices write long runs of the result if they are cut along its slowest axes.
    rank = length(network.output)
    fastest = something(findlast(i -> has_index(tree[start].pattern, i), network.output), rank)
    root == length(tree) && (total += tree[root].entries * fastest / 4max(rank, 1))
    # A sparse constant is folded only as a side.
    return total + (is_foldable(network, start) ? tree[parents[start]].multiplications : 0.0)
end

function add_chains!(chains::Growing{Chain}, network::Network, tree::Span{Node}, parents::Span{Int},
    starts::Span{Int}, root::Int)::Nothing
    steps, node = Growing{ChainStep}(chains.memory), starts[root]
    is_leaf(tree[node]) || add_chains!(chains, network, tree, parents, starts, node)
    is_split = repeated(chains.memory, false, length(network.legs))
    while node != root
        side = sibling(tree, parents, node)
        is_leaf(tree[side]) || add_chains!(chains, network, tree, parents, starts, side)
        folds = is_foldable(network, side) &&
            keeps_long_moves(chains.memory, tree[parents[node]].pattern, tree[node].pattern,
                tree[side].pattern, is_split)
        folds && foreach(leg -> is_split[leg.index] = true, tree[side].pattern.legs)
        node = parents[node]
        add!(steps, ChainStep(side, node, folds))
    end
    add!(chains, Chain(starts[root], contents(steps), root))
    return nothing
end

"A constant is not folded if that makes more moves than this, with fewer entries each than that."
const FEW_MOVES, SHORT_MOVE = 2.0^15, 8.0

function keeps_long_moves(memory::Allocations, result::Pattern, given::Pattern, constant::Pattern,
    is_split::Span{Bool})
    return all((given, result)) do pattern
        axes = axes_where(leg -> is_split[leg.index] || has_index(constant, leg.index), memory,
            pattern)
        moves = sum(block -> extent(pattern, block, axes), 1:length(pattern); init=0.0)
        moves <= FEW_MOVES || entry_count(pattern) >= SHORT_MOVE * moves
    end
end

"For each index of the network, its `Positions` if this chain takes it position by position."
function chain_splits(memory::Allocations, network::Network, tree::Span{Node}, chain::Chain)
    splits = repeated(memory, UNSPLIT, length(network.legs))
    split!(leg) = is_split(splits[leg.index]) || (splits[leg.index] = Positions(memory, leg))
    split_traced!(node) = is_leaf(tree[node]) && foreach(network.operands[node].pattern.legs) do leg
        has_index(tree[node].pattern, leg.index) || split!(leg)
    end
    split_traced!(chain.start)
    before = chain.start
    for (; side, result, folds) in chain.steps
        split_traced!(side)
        for leg in tree[side].pattern.legs
            has_three_holders = has_index(tree[before].pattern, leg.index) &&
                has_index(tree[result].pattern, leg.index)
            (folds || has_three_holders) && split!(leg)
        end
        before = result
    end
    return splits
end
