# A contraction in the caller's terms: subscripts, and tensors with any labels.

struct Network
    subscripts::Subscripts
    names::Vector{String}
    structures::Vector{Structure}
    contracting::Contracting
    result::Structure
end

held_bytes(network::Network) = held_bytes(network.contracting) + held_bytes(network.result) +
    sum(held_bytes, network.structures)

"A numbering of the labels for each index, and the operands in their terms."
function numbered(subscripts::Subscripts, names::Vector{String}, structures::Vector{Structure})
    numberings = [Numbering() for _ in 1:index_count(subscripts)]
    operands = map(subscripts.operands, names, structures) do indices, name, given
        structure = with_rank(given, length(indices))
        ndims(structure) == length(indices) || refuse("$name has $(ndims(structure)) axes, but ",
            "$(length(indices)) subscripts; give each axis one")
        codes = renumbered!(numberings[indices], structure, name)
        Indexed(indices, codes, structure.offsets, structure.reach)
    end
    return numberings, operands
end

"A given `result` lies back to back. The other keywords are those of `Wiring`."
function Network(subscripts::Subscripts, names::Vector{String}, structures::Vector{Structure};
    result=nothing, cache_key=nothing, keywords...)
    (numberings, operands), (; output) = numbered(subscripts, names, structures), subscripts
    codes = result === nothing ? nothing : renumbered!(numberings[output], result, "the result")
    sizes = Vector{Int}[numbering.leg.sizes for numbering in numberings]
    contracting = Contracting(Wiring(; sizes, operands, output, codes, keywords...), cache_key)
    return Network(subscripts, names, structures, contracting,
        @something result Structure(numbered_legs(numberings[output]), contracting.result.codes))
end

"The result with the very labels of these `structures`, which equal the network's."
function result_for(network::Network, structures::Vector{Structure})
    all(map((a, b) -> have_identical_labels(a.legs, b.legs), structures, network.structures)) &&
        return network.result
    numberings, _ = numbered(network.subscripts, network.names, structures)
    return with_legs(network.result, numbered_legs(numberings[network.subscripts.output]))
end

"With the operand at this `position`, and the result, on every block that they reach."
function closed(network::Network, position::Int)
    (; subscripts, names), (; path, constants, nonzeros) = network, network.contracting.wiring
    structures, reached = copy(network.structures), network.result
    while true
        (; positions, united) =
            compare(reached, structures[position], ("the result", names[position]))
        structures[position] = united
        all(>(0), positions) &&
            return Network(subscripts, names, structures; path, constants, nonzeros, result=united)
        reached = Network(subscripts, names, structures; path).result
    end
end

"A network, the vectors that it is about to get, and the structure of what it gives for them."
struct NetworkCall
    network::Network
    vectors::Vector{Any}
    result::Structure
end

"`subscripts()` makes what this `description` stands for, unless the network is in the cache."
function cached_call(subscripts, description, names::Vector{String}, tensors::Vector{BlockTensor},
    path::Vector{Vector{Int}})
    structures = Structure[tensor.structure for tensor in tensors]
    cache_key = (:network, description, path, structures)
    network = get!(PLAN_CACHE, cache_key) do
        Network(subscripts(), names, structures; path, cache_key)
    end::Network
    return NetworkCall(network, Any[tensor.data for tensor in tensors],
        result_for(network, structures))
end

Base.@nospecializeinfer as_tensors(@nospecialize(operands), names::Vector{String}) =
    BlockTensor[as_tensor(operands[i], names[i]) for i in eachindex(names)]

result_tensor((; network, vectors, result)::NetworkCall, threads) =
    on_structure(result, contracted(network.contracting, vectors, threads))

"A tensor, or without axes an array, which is `out` if that is given."
function run_call(call::NetworkCall, @nospecialize(out), threads)
    (; network, vectors, result) = call
    if ndims(result) == 0
        out === nothing && return contracted(network.contracting, vectors, threads, ())
        out isa AbstractArray{<:Number,0} ||
            refuse("the result has no axes; out must be an array of size ()")
        contract!(vec(out), network.contracting, vectors, threads)
        return out
    end
    out === nothing && return result_tensor(call, threads)
    out isa BlockTensor || refuse("out must be a BlockTensor, not a $(typeof(out))")
    out.structure.is_back_to_back ||
        refuse("the blocks of out do not lie back to back; pass BlockTensor(out)")
    target = view(out.data, 1:out.structure.reach)
    if out.structure == result
        contract!(target, network.contracting, vectors, threads)
        return out
    end
    (; moves, stray) = rearrangement(result, out.structure, ("the result", "out"))
    stray == 0 ||
        refuse("out lacks the block $(repr(block_key(result, stray))); pass an earlier result")
    batched_copy!(contracted(network.contracting, vectors, threads), moves, target; threads)
    return out
end

"""
The function from the cotangent of the `result` of a `call` to the gradients by the `operands`,
which stand at these `positions`.
"""
call_pullback(call::NetworkCall, result, operands::Tuple, positions, threads) =
    Pullback(g -> call_gradients(call, flat_cotangent(g, result), operands, positions, threads))

Base.@nospecializeinfer function call_gradients((; network, vectors)::NetworkCall,
    @nospecialize(cotangent), @nospecialize(operands::Tuple), positions, threads)
    gradients = []
    for (i, position) in enumerate(positions)
        blocks = operand_gradient(network.contracting, vectors, position, cotangent, threads)
        structure = densely(network.structures[position])
        push!(gradients, operand_like(operands[i], on_structure(structure, blocks)))
    end
    return Tuple(gradients)
end

"The keys and the sizes from a dictionary of sizes, which errors call by this `name`."
function labelled_sizes(shapes, name::String)
    shapes isa BlockTensor && return collect(keys(shapes)), map(size, values(shapes))
    container, sizes = unwrap_as_vectors(shapes, 0)
    is_size(size) = size isa Tuple && all(side -> side isa Integer && side >= 0, size)
    (container isa Keyed || isempty(sizes)) && all(is_size, sizes) ||
        refuse("the shapes of $name must map tuples of labels to the sizes of blocks")
    isempty(sizes) && return Tuple[], Dims{0}[]
    check_keys(container.keys, sizes, name)
    return container.keys, Vector{Dims{length(sizes[1])}}(sizes)
end

"The [`Plan`](@ref) of a contraction whose result has these `shapes`."
plan_contraction(wiring::Wiring, shapes, T::Type, device, threads) =
    plan_tabled(Returns(shapes), CONTRACT, Named("the contraction"), [tuple.(reaches(wiring), 1)],
        T, device, (; core_options(wiring)..., threads))
