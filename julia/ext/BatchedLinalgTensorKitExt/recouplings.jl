# What a permutation does to a symmetric tensor's pieces, its `subblocks`. That depends only on the
# sectors. TensorKit's own tables of it are private and keep changing, so we read it off the result
# of permuting a *probe*: a tensor with the same sectors, in which each piece is one number.

"A strided piece of a flat array: sides, strides and offset."
const Piece{N} = Tuple{Dims{N},Dims{N},Int}

function pieces(t::TensorMap{T}) where {T}
    start = pointer(t.data)
    return Piece{numind(t)}[(size(part), strides(part), Int(pointer(part) - start) ÷ sizeof(T))
        for (_, part) in subblocks(t)]
end

"""
The positions of the pieces that have the same sector on each leg. `matrix[j, i]` is the share of
source `i` in target `j`. With abelian symmetries it is one phase.
"""
struct Family{C}
    sources::Vector{Int}
    targets::Vector{Int}
    matrix::Matrix{C}
end

held_bytes(families::Vector{<:Family}) =
    sum(family -> 256 + 2sizeof(family.sources) + sizeof(family.matrix), families; init=256)

"A back end for probes. It compiles far sooner than the default."
struct OneNumber <: TO.AbstractBackend end

function TO.tensoradd!(C::AbstractArray, A::AbstractArray, ::TO.Index2Tuple, conjugates::Bool,
    α::Number, β::Number, ::OneNumber, allocator)
    share = α * (conjugates ? conj(only(A)) : only(A))
    C[begin] = iszero(β) ? share : share + β * C[begin]
    return C
end

leg_sectors((out, into)) = (out.uncoupled..., map(dual, into.uncoupled)...)

"The families, with their matrices still to be filled."
function group_pieces(target::TensorMap, source::TensorMap{C}, order::Dims{N}) where {C,N}
    members, numbers = NTuple{2,Vector{Int}}[], Dict{NTuple{N,sectortype(source)},Int}()
    for (position, (trees, _)) in enumerate(subblocks(source))
        legs = leg_sectors(trees)
        number = get!(() -> length(push!(members, ([], []))), numbers, map(i -> legs[i], order))
        push!(members[number][1], position)
    end
    for (position, (trees, _)) in enumerate(subblocks(target))
        push!(members[numbers[leg_sectors(trees)]][2], position)
    end
    return [Family(from, to, zeros(C, length(to), length(from))) for (from, to) in members]
end

"The families of `f!(target, source, indices...)`, for probes in these spaces."
function probe_families(f!::F, target_space, source_space, indices::Tuple) where {F}
    C = sectorscalartype(sectortype(source_space)) <: Real ? Float64 : ComplexF64
    target, source = zeros(C, target_space), zeros(C, source_space)
    families = group_pieces(target, source, axis_order(indices))
    from, to = (map(piece -> last(piece) + 1, pieces(t)) for t in (source, target))
    # Families do not mix, so one permutation shows a column of every matrix.
    for column in 1:maximum(family -> length(family.sources), families; init=0)
        shown = filter(family -> column <= length(family.sources), families)
        fill!(source.data, 0)
        foreach(family -> source.data[from[family.sources[column]]] = 1, shown)
        f!(target, source, indices..., true, false, OneNumber(), TO.DefaultAllocator())
        for (; targets, matrix) in shown, (row, position) in enumerate(targets)
            matrix[row, column] = target.data[to[position]]
        end
    end
    return families
end

"The source's axis for each of the target's. The first of the `indices` is always the permutation."
axis_order(((out, into),)::Tuple) = (out..., into...)

function families_of(f!::F, target::TensorMap, source::TensorMap, indices::Tuple) where {F}
    spaces = (shrunk(space(target), 1), shrunk(space(source), 1))
    return get!(() -> probe_families(f!, spaces..., indices), PLAN_CACHE,
        (Family, f!, spaces, indices))
end
