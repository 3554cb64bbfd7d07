export batched_tensordot, batched_tensordot_pullback

"Which blocks meet in a contraction, as matrices. The moves bring the contracted axes together."
struct Contraction
    input_keys::NTuple{2,Vector}
    keys::Vector
    leaders::Vector{NTuple{2,Int}}  # for each block of the result, a pair that has its labels
    free::NTuple{2,Vector{Int}}
    shapes::Vector
    pairs::Matrix{Int}
    moves::NTuple{2,Moves{Nothing}}
    matrices::NTuple{2,Vector{Dims{2}}}
end

held_bytes(planned::Contraction) = 4sizeof(planned.pairs) + sum(held_bytes, planned.moves)

"""
    batched_tensordot(A, B, axes; threads=nothing)

Contract two block-sparse tensors, which map tuples of labels, one per axis, to arrays. `axes` is a
pair of lists of axes, or a number of `A`'s last and `B`'s first. Blocks meet where their contracted
labels are equal. The result maps the free labels, `A`'s first, to views of one new vector.
"""
Base.@constprop :aggressive function batched_tensordot(A, B, axes; threads=nothing)
    (first_keys, a), (second_keys, b) = labelled(A, "A"), labelled(B, "B")
    tells_rank(a) && tells_rank(b) || return SectorDict(Tuple[], Dict{Tuple,Array}())
    packs = (pack(a), pack(b))
    keys, ranks = (first_keys, second_keys), map(block_rank, packs)
    planned = contraction(keys, packs, contracted_axes(axes, ranks...))
    N = sum(ranks) - 2 * (axes isa Integer ? Int(axes) : length(first(axes)))
    return contract(planned, packs, keys, Val(N), Val(A isa Dict), threads)
end

tells_rank(blocks::Vector{A}) where {A} =
    isconcretetype(A) && A <: AbstractArray || !isempty(blocks)

block_rank(::Packed{T,N}) where {T,N} = N

function contraction(keys::NTuple{2,Vector}, packs::NTuple{2,Packed}, inner)
    key = (keys, packs[1].shapes, packs[2].shapes, inner)
    return get!(() -> Contraction(keys, packs, inner), PLAN_CACHE, key)::Contraction
end

"The keys of the result, made of the labels in `keys`."
joined_keys(leaders, free, (left, right)) =
    isempty(leaders) ? Tuple[] : [(left[i][free[1]]..., right[j][free[2]]...) for (i, j) in leaders]

are_identical(a::Vector, b::Vector) = all(splat(===), zip(a, b))

"A plan serves all labels that are equal, such as `1` and `1.0`. The caller gets its own back."
result_keys(plan::Contraction, keys) = all(map(are_identical, plan.input_keys, keys)) ? plan.keys :
    joined_keys(plan.leaders, plan.free, keys)

label_type(::Vector{A}, ::Vector{B}) where {A,B} = Union{eltype(A),eltype(B)}

"The result of a contraction, which has `N` axes."
function contract(planned::Contraction, packs, input_keys, ::Val{N}, ::Val{hashed},
    threads) where {N,hashed}
    left, right = map(packs, planned.moves, planned.matrices) do X, moves, sizes
        Packed(batched_copy(X.data, moves; size=length(X.data), threads), sizes, X.offsets, :F)
    end
    (; data, offsets) = batched_matmul(left, right; planned.pairs, threads)
    blocks = map(offsets, planned.shapes::Vector{Dims{N}}) do offset, shape
        reshape(view(data, offset .+ (1:prod(shape))), shape)
    end
    L, keys = label_type(input_keys...), result_keys(planned, input_keys)
    Keys = Vector{NTuple{N,L}}
    return wrap(Keyed{hashed}(isconcretetype(L) ? convert(Keys, keys)::Keys : keys), blocks)
end

function labelled(tensor, name::String)
    container, blocks = unwrap_as_vectors(tensor, 0)
    container isa Keyed || isempty(blocks) || refuse("$name must map tuples of labels to arrays")
    keys = container isa Keyed ? container.keys : Tuple[]
    for (key, X) in zip(keys, blocks)
        key isa Tuple && X isa AbstractArray && length(key) == ndims(X) == ndims(blocks[1]) ||
            refuse("block $(repr(key)) of $name needs an array, with a label for each axis")
    end
    return keys, blocks
end

function contracted_axes(axes, ranks::Vararg{Int,2})
    inner = axes isa Integer ? (ranks[1]-axes+1:ranks[1], 1:axes) : axes
    lists = map(listed -> vec(collect(Int, listed)), Tuple(inner))
    fits(listed, rank) = allunique(listed) && listed ⊆ 1:rank
    length(lists) == 2 && length(lists[1]) == length(lists[2]) && all(map(fits, lists, ranks)) ||
        refuse("axes must name as many distinct axes of A as of B, not $(repr(axes))")
    return lists
end

function Contraction(keys::NTuple{2,Vector}, packs::NTuple{2,Packed}, inner::NTuple{2,Vector{Int}})
    a, b = map(X -> X.shapes, packs)
    free = map((X, i) -> setdiff(1:block_rank(X), i), packs, inner)
    partners, results, shapes, rows = Dict{Tuple,Vector{Int}}(), Dict{Tuple,Int}(), [], Int[]
    leaders = NTuple{2,Int}[]
    foreach(j -> push!(get!(Vector{Int}, partners, keys[2][j][inner[2]]), j), eachindex(b))
    for i in eachindex(a), j in get(partners, keys[1][i][inner[1]], Int[])
        shape = (a[i][free[1]]..., b[j][free[2]]...)
        k = get!(results, (keys[1][i][free[1]]..., keys[2][j][free[2]]...)) do
            push!(leaders, (i, j))
            length(push!(shapes, shape))
        end
        a[i][inner[1]] == b[j][inner[2]] && shapes[k] == shape ||
            refuse("blocks $(keys[1][i]) of A and $(keys[2][j]) of B do not fit each other, or an ",
                "earlier pair; give each label of an axis one size")
        push!(rows, i, j, k)
    end
    groups = ((free[1], inner[1]), (inner[2], free[2]))
    moves = map(packs, groups) do X, (rows, cols)
        order = [rows; cols]
        block_moves(X, Packed(X.data, [size[order] for size in X.shapes], X.offsets, :F), order)
    end
    matrices = map(packs, groups) do X, (rows, cols)
        [(prod(size[rows]), prod(size[cols])) for size in X.shapes]
    end
    return Contraction(keys, joined_keys(leaders, free, keys), leaders, free,
        Dims{sum(length, free)}[shapes...], permutedims(reshape(rows, 3, :)), moves, matrices)
end

"[`batched_tensordot`](@ref), and the function from its cotangent to those of `A` and `B`."
function batched_tensordot_pullback(A, B, axes; threads=nothing)
    C, tensors = batched_tensordot(A, B, axes; threads), (A, B)
    function gradient(position::Int, gC)
        isempty(C) && return zeros_like(tensors[position], entry_type(tensors[position]))
        ranks = map(X -> length(first(first(X))), tensors)
        inner = contracted_axes(axes, ranks...)
        free, other = map((rank, i) -> setdiff(1:rank, i), ranks, inner), 3 - position
        shared = (position == 1 ? length(free[1]) : 0) .+ eachindex(free[other])
        G = batched_tensordot(gC, map_arrays(conj, tensors[other]), (shared, free[other]); threads)
        # G has the free axes, and then the contracted ones in the other tensor's order.
        order = [free[position]; inner[position][sortperm(inner[other])]]
        return map_entries(tensors[position]) do key, X
            found = get(G, key[order], nothing)
            found === nothing ? zero_array(X, working_type(eltype(X))) :
                like_input(X, permutedims(found, invperm(order)))
        end
    end
    return C, gC -> (gradient(1, filled(gC, C)), gradient(2, filled(gC, C)))
end
