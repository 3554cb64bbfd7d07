export batched_tensordot, batched_tensordot_pullback

"""
    batched_tensordot(A, B, axes; threads=nothing)

Contract two block-sparse tensors, which map tuples of labels, one per axis, to arrays. `axes` is a
pair of lists of axes, or a number of `A`'s last and `B`'s first. Blocks meet where their contracted
labels are equal. The result maps the free labels, `A`'s first, to views of one new vector. It is a
[`BlockTensor`](@ref) if either tensor is one.
"""
Base.@constprop :aggressive function batched_tensordot(A, B, axes; threads=nothing)
    has_tensor(A, B) && return result_tensor(tensordot_call(A, B, axes), threads)
    (first_keys, a), (second_keys, b) = labelled(A, "A"), labelled(B, "B")
    tells_rank(a) && tells_rank(b) || return SectorDict(Tuple[], Dict{Tuple,Array}())
    packs = (pack(a), pack(b))
    keys, ranks = (first_keys, second_keys), map(block_rank, packs)
    paired = pairing(keys, map(X -> X.shapes, packs), contracted_axes(axes, ranks...))
    N = sum(ranks) - 2 * (axes isa Integer ? Int(axes) : length(first(axes)))
    return paired_result(paired, packs, keys, Val(N), Val(A isa Dict), threads)
end

has_tensor(A, B) = A isa BlockTensor || B isa BlockTensor

function tensordot_call(A, B, axes)
    names = ["A", "B"]
    tensors = as_tensors((A, B), names)
    ranks = (block_rank(tensors[1]), block_rank(tensors[2]))
    inner = contracted_axes(axes, ranks...)
    return cached_call(() -> Subscripts(ranks, inner), inner, names, tensors, Vector{Int}[])
end

function contracted_axes(axes, ranks::Vararg{Int,2})
    inner = axes isa Integer ? (ranks[1]-axes+1:ranks[1], 1:axes) : axes
    lists = map(listed -> vec(collect(Int, listed)), Tuple(inner))
    fits(listed, rank) = allunique(listed) && listed ⊆ 1:rank
    length(lists) == 2 && length(lists[1]) == length(lists[2]) && all(map(fits, lists, ranks)) ||
        refuse("axes must name as many distinct axes of A as of B, not $(repr(axes))")
    return lists
end

"""
The network of two plain dictionaries. In those a label may have several sizes, as long as the
blocks that meet fit, and the result has its blocks in the order in which they first get a product.
"""
struct Pairing
    input_keys::NTuple{2,Vector}
    keys::Vector
    leaders::Vector{NTuple{2,Int}}  # for each block of the result, a pair that has its labels
    free::NTuple{2,Vector{Int}}
    shapes::Vector
    contracting::Contracting
end

held_bytes(paired::Pairing) = held_bytes(paired.contracting) +
    KEY_BYTES * (length(paired.keys) + sum(length, paired.input_keys))

function pairing(keys::NTuple{2,Vector}, shapes::NTuple{2,Vector}, inner)
    cache_key = (:tensordot, keys, shapes, inner)
    return get!(() -> Pairing(keys, shapes, inner, cache_key), PLAN_CACHE, cache_key)::Pairing
end

function Pairing(keys::NTuple{2,Vector}, shapes::NTuple{2,Vector}, inner, cache_key)
    ranks = map(fieldcount ∘ eltype, shapes)
    subscripts, free = Subscripts(ranks, inner), map((r, i) -> setdiff(1:r, i), ranks, inner)
    # To the core, each size of a label is another label.
    known = [Dict{Tuple{Any,Int},Int}() for _ in 1:index_count(subscripts)]
    sizes = [Int[] for _ in known]
    code(index, label, size) =
        get!(() -> length(push!(sizes[index], size)), known[index], (label, size))
    operands = map(subscripts.operands, keys, shapes) do indices, labels, sides
        codes = Int[code(index, key[axis], shape[axis])
                    for (axis, index) in enumerate(indices), (key, shape) in zip(labels, sides)]
        Indexed(indices, codes, sizes)
    end
    leaders = leading_pairs(keys, shapes, inner, free)
    left, right = operands
    codes = [left.codes[free[1], first.(leaders)]; right.codes[free[2], last.(leaders)]]
    return Pairing(keys, joined_keys(leaders, free, keys), leaders, free,
        Vector{Dims{size(codes, 1)}}(joined_keys(leaders, free, shapes)),
        Contracting(Wiring(; sizes, operands, subscripts.output, codes), cache_key))
end

"For each block of the result, the first pair that adds to it. All pairs have to fit."
function leading_pairs(keys::NTuple{2,Vector}, (a, b)::NTuple{2,Vector}, inner, free)
    partners, results, leaders = Dict{Tuple,Vector{Int}}(), Dict{Tuple,Tuple}(), NTuple{2,Int}[]
    foreach(j -> push!(get!(Vector{Int}, partners, keys[2][j][inner[2]]), j), eachindex(b))
    for i in eachindex(a), j in get(partners, keys[1][i][inner[1]], Int[])
        shape = (a[i][free[1]]..., b[j][free[2]]...)
        earlier = get!(results, (keys[1][i][free[1]]..., keys[2][j][free[2]]...)) do
            push!(leaders, (i, j))
            shape
        end
        a[i][inner[1]] == b[j][inner[2]] && earlier == shape ||
            refuse("blocks $(keys[1][i]) of A and $(keys[2][j]) of B do not fit each other, or an ",
                "earlier pair; give each label of an axis one size")
    end
    return leaders
end

"The keys of the result, made of the labels in `keys`."
joined_keys(leaders, free, (left, right)) =
    isempty(leaders) ? Tuple[] : [(left[i][free[1]]..., right[j][free[2]]...) for (i, j) in leaders]

"A plan serves all labels that are equal, such as `1` and `1.0`. The caller gets its own back."
result_keys(paired::Pairing, keys) = all(map(are_identical, paired.input_keys, keys)) ?
    paired.keys : joined_keys(paired.leaders, paired.free, keys)

label_type(::Vector{A}, ::Vector{B}) where {A,B} = Union{eltype(A),eltype(B)}

"The dictionary that a contraction gives, which has `N` axes."
function paired_result(paired::Pairing, (left, right), input_keys, ::Val{N}, ::Val{hashed},
    threads) where {N,hashed}
    (; offsets, reach) = paired.contracting.result
    T, vectors = promote_type(eltype(left.data), eltype(right.data)), Any[left.data, right.data]
    data = array_beside(left.data, T, (reach,))
    contract!(data, paired.contracting, vectors, threads)
    blocks = map(offsets, paired.shapes::Vector{Dims{N}}) do offset, shape
        reshape(view(data, offset .+ (1:prod(shape))), shape)
    end
    L, keys = label_type(input_keys...), result_keys(paired, input_keys)
    Keys = Vector{NTuple{N,L}}
    return wrap(Keyed{hashed}(isconcretetype(L) ? convert(Keys, keys)::Keys : keys), blocks)
end

"[`batched_tensordot`](@ref), and the function from its cotangent to those of `A` and `B`."
function batched_tensordot_pullback(A, B, axes; threads=nothing)
    if has_tensor(A, B)
        call = tensordot_call(A, B, axes)
        tensor = result_tensor(call, threads)
        return tensor, call_pullback(call, tensor, (A, B), [1, 2], threads)
    end
    C = batched_tensordot(A, B, axes; threads)
    return C, Pullback(gC -> paired_gradients((A, B), axes, filled(gC, C), threads))
end

function paired_gradients(tensors::Tuple, axes, gC::AbstractDict, threads)
    isempty(gC) && return map(X -> zeros_like(X, entry_type(X)), tensors)
    given = map(labelled, tensors, ("A", "B"))
    keys, packs = map(first, given), map(pack ∘ last, given)
    paired = pairing(keys, map(X -> X.shapes, packs),
        contracted_axes(axes, map(block_rank, packs)...))
    for (key, shape) in zip(paired.keys, paired.shapes)
        check_cotangent(gC[key], shape, "block $(repr(key))")
    end
    cotangent, vectors = pack([gC[key] for key in paired.keys]).data, Any[X.data for X in packs]
    return map(tensors, packs, (1, 2)) do X, packed, position
        data = operand_gradient(paired.contracting, vectors, position, cotangent, threads)
        as_gradient(X, map(copy, with_data(packed, data)))
    end
end

function plan(::typeof(batched_tensordot), shapes, T::Type; axes, device=:cpu, threads=nothing)
    shapes isa Union{Tuple,AbstractVector} && length(shapes) == 2 ||
        refuse("shapes must be a tuple, with a dictionary from labels to sizes for A and for B")
    given = map(labelled_sizes, Tuple(shapes), ("A", "B"))
    keys, sizes = map(first, given), map(last, given)
    any(isempty, keys) && return Plan(SectorDict(Dict{Tuple,Tuple}()), 0, 0.0, PlanRow[])
    paired = Pairing(keys, sizes, contracted_axes(axes, map(length ∘ first, sizes)...), nothing)
    result = wrap(Keyed{false}(paired.keys), paired.shapes)
    return plan_contraction(paired.contracting.wiring, result, T, device, threads)
end
