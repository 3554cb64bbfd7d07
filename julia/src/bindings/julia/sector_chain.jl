# The sectors of a product of block-sparse matrices, found without forming it.
#
# A *position* lies before, between or after the factors, and each label there is a *node*. Blocks
# link nodes. Of those that lie on a way from a row to a column, the linked ones make a sector.

"The product of the `tensors` in these `forms`, as one matrix."
function chain_matrix(tensors::Vector{Any}, forms::Vector{Symbol})
    structures = Structure[matrix_structure(X, "factor $i") for (i, X) in enumerate(tensors)]
    orders = [form === :N ? [1, 2] : [2, 1] for form in forms]
    numberings = [Numbering() for _ in 0:length(tensors)]
    codes = map(eachindex(tensors), structures, orders) do position, structure, order
        renumbered!(numberings[order.+(position-1)], structure, "factor $position")[order, :]
    end
    legs, key = numbered_legs(numberings), (:chain, structures, orders)
    fusion = get!(() -> fuse_chain(structures, orders, legs, codes), PLAN_CACHE, key)
    return Matricized(legs[1:1], legs[end:end], fusion, key)
end

function matrix_structure(@nospecialize(factor), name::String)
    factor isa BlockTensor || refuse("$name is no BlockTensor, as others are; make it one")
    structure = with_rank(factor.structure, 2)
    ndims(structure) == 2 || refuse("$name has $(ndims(structure)) axes; pass matrices")
    return structure
end

"For each factor, the blocks that contribute to the product. `links` has their two nodes."
function live_blocks(links::Vector{Matrix{Int}}, nodes::Int)
    from_rows, to_columns = falses(nodes), falses(nodes)
    from_rows[links[1][1, :]] .= true
    to_columns[links[end][2, :]] .= true
    for (forward, backward) in zip(links, reverse(links))
        from_rows[forward[2, from_rows[forward[1, :]]]] .= true
        to_columns[backward[1, to_columns[backward[2, :]]]] .= true
    end
    return [findall(from_rows[link[1, :]] .& to_columns[link[2, :]]) for link in links]
end

"`codes` has, for each factor, those of its blocks on the `legs` before it and after it."
function fuse_chain(structures::Vector{Structure}, orders::Vector{Vector{Int}}, legs::Vector{Leg},
    codes::Vector{Matrix{Int}})
    sizes = reduce(vcat, [leg.sizes for leg in legs])
    firsts = cumsum([0; [length(leg.sizes) for leg in legs]])
    all_links = [pairs .+ firsts[position:position+1] for (position, pairs) in enumerate(codes)]
    live = live_blocks(all_links, length(sizes))
    links = [pairs[:, blocks] for (pairs, blocks) in zip(all_links, live)]
    # As one square matrix over all nodes, whose lines are sorted by sector.
    linked, leg = reduce(hcat, links), Leg(collect(eachindex(sizes)), sizes)
    whole = Fusion(Structure([leg, leg], linked), linked, [1], [2], true)
    nodes = vec(whole.rows.codes)
    positions = [searchsortedlast(firsts, node - 1) for node in nodes]
    sides = zeros(Int, sector_count(whole), length(legs))
    sector_of, start_of = zero(sizes), zero(sizes)
    for (node, sector, position) in zip(nodes, whole.rows.sectors, positions)
        sector_of[node], start_of[node] = sector, sides[sector, position]
        sides[sector, position] += sizes[node]
    end
    function lines(position::Int)
        found = nodes[positions.==position]
        return Lines(sector_of[found], start_of[found], permutedims(found .- firsts[position]))
    end
    gatherings = map(eachindex(links), links, orders) do position, pairs, order
        shapes = Dims{2}[Tuple(row) for row in eachrow(sides[:, order.+(position-1)])]
        Gathering(structures[position], live[position], shapes, sector_of[pairs[1, :]],
            start_of[pairs[order, :]])
    end
    return Fusion(lines(1), lines(length(legs)), gatherings)
end

"Into matrices of these `shapes`. Each of the `blocks` has its sector, and its corner in that."
function Gathering(structure::Structure, blocks::Vector{Int}, shapes::Vector{Dims{2}},
    sectors::Vector{Int}, corners::Matrix{Int})
    # Each is a matrix already.
    length(blocks) == length(shapes) &&
        return Gathering(shapes, structure.offsets[blocks[sortperm(sectors)]], nothing)
    offsets, pieces = back_to_back(shapes), shape_table(structure)[blocks, :]
    heights, units = first.(shapes[sectors]), ones(Int, length(blocks))
    starts = offsets[sectors] + corners[1, :] + corners[2, :] .* heights
    return Gathering(shapes, offsets,
        Moves(pieces, structure.offsets[blocks], [units pieces[:, 1]], starts, [units heights]))
end
