export Contraction, ContractionOperator, flatten, unflatten

"""
    H = Contraction(subscripts, operands...; constants=(), optimize=nothing)
    H(operands...; out=nothing, threads=nothing)

One plan of [`batched_einsum`](@ref), which is called with the operands that are not `constants`.
Those must have the labels and shapes that it was made with. Several tasks may call it at once.

The operands at the positions `constants` are copied now, and get no gradient. They are laid out
once, and one that is mostly zeros, such as an MPO tensor, costs no product. `H.flops` counts the
real operations of a call, and `H.workspace_bytes` what the plan and a call take beside the copies.
"""
struct Contraction
    subscripts::String
    network::Network
    free::Vector{Int}
    vectors::Vector{Any}    # the constants' data, and `nothing` for the other operands
    element_type::Type
    flops::Float64
    workspace_bytes::Int
end

Contraction(subscripts::AbstractString, operands...; constants=(), optimize=nothing) =
    new_contraction(String(subscripts), operands, constants, optimize)

Base.@nospecializeinfer function new_contraction(subscripts::String, @nospecialize(operands::Tuple),
    @nospecialize(constants), @nospecialize(optimize))
    count, names = length(operands), operand_names(length(operands))
    parsed, path = Subscripts(subscripts, count), checked_path(optimize, count)
    applicable(iterate, constants) && all(i -> i isa Integer && 1 <= i <= count, constants) ||
        refuse("constants must be positions among the $count operands, not $(repr(constants))")
    fixed = intersect(1:count, Int[constants...])
    tensors = BlockTensor[(i in fixed ? copied_tensor : as_tensor)(operands[i], names[i])
                          for i in 1:count]
    vectors = Any[tensor.data for tensor in tensors]
    nonzeros = mapreduce(i -> listed_nonzeros(i, on_host(vectors[i])), vcat, fixed; init=Int[])
    # A later operand in another layout is copied into the planned one, where no blocks may overlap.
    structures = Structure[densely(tensor.structure) for tensor in tensors]
    network = Network(parsed, names, structures; path, constants=fixed, nonzeros)
    (T, like), free = type_and_place(vectors), setdiff(1:count, fixed)
    (; flops, workspace_bytes) = kept_plan(network.contracting, T, like, device_of(like), vectors)
    vectors[free] .= nothing
    return Contraction(subscripts, network, free, vectors, T, flops, workspace_bytes)
end

Base.show(io::IO, H::Contraction) = print(io, "Contraction(", repr(H.subscripts), ")")

(H::Contraction)(operands...; out=nothing, threads=nothing) =
    run_call(planned_call(H, operands, threads), out, threads)

batched_einsum!(H::Contraction, arguments...; threads=nothing) =
    H(Base.front(arguments)...; out=last(arguments), threads)

function batched_einsum_pullback(H::Contraction, operands...; threads=nothing)
    call = planned_call(H, operands, threads)
    result = run_call(call, nothing, threads)
    return result, call_pullback(call, result, operands, H.free, threads)
end

Base.@nospecializeinfer function planned_call(H::Contraction, @nospecialize(operands::Tuple),
    threads)
    (; network, free, vectors) = H
    length(operands) == length(free) || refuse("the contraction takes $(length(free)) operands ",
        "beside its constants, not $(length(operands))")
    given = copy(vectors)
    for (position, operand) in zip(free, operands)
        name = network.names[position]
        given[position] =
            as_planned(as_tensor(operand, name), network.structures[position], name, threads)
    end
    return NetworkCall(network, given, network.result)
end

"The `tensor`'s vector in the `planned` layout."
function as_planned(tensor::BlockTensor, planned::Structure, name::String, threads)
    tensor.structure == planned && return tensor.data
    (; moves, stray, lacking) =
        rearrangement(tensor.structure, planned, (name, "the planned $name"))
    stray == lacking == 0 && return batched_copy(tensor.data, moves; size=planned.reach, threads)
    difference = stray == 0 ? "lacks the block $(repr(block_key(planned, lacking))), which it had" :
        "has the block $(repr(key_at(tensor, stray))), which it lacked"
    refuse("$name $difference when the Contraction was made; make a new one, or use a ",
        "ContractionOperator")
end

"""
    ContractionOperator(H; threads=nothing)

A [`Contraction`](@ref) as a square matrix `A`, where one operand is free and the result has its
axes. It acts on vectors that hold every block which repeated application reaches, in a private
order. It has `size`, `eltype`, `A * x`, `A(x)`, `mul!(y, A, x)`, [`flatten`](@ref) and
[`unflatten`](@ref).
"""
struct ContractionOperator{T,N}
    contraction::Contraction
    network::Network
    threads::Union{Int,Nothing}
end

function ContractionOperator(H::Contraction; threads=nothing)
    length(H.free) == 1 || refuse("an operator has one free operand, not $(length(H.free)); ",
        "name the others in constants")
    network = closed(H.network, only(H.free))
    return ContractionOperator{H.element_type,ndims(network.result)}(H, network,
        threads === nothing ? nothing : thread_count(threads))
end

Base.size(A::ContractionOperator) = (A.network.result.reach, A.network.result.reach)
Base.size(A::ContractionOperator, axis::Integer) = axis <= 2 ? size(A)[axis] : 1
Base.eltype(::Type{<:ContractionOperator{T}}) where {T} = T

Base.show(io::IO, A::ContractionOperator) = print(io, "ContractionOperator(", A.contraction, ")")

function check_vector(A::ContractionOperator, x::AbstractVector, name::String)
    length(x) == size(A, 1) ||
        throw(DimensionMismatch("$name has $(length(x)) entries; pass $(size(A, 1))"))
    return item_type(Stacked(()), x, 1, 1)
end

function LinearAlgebra.mul!(y::AbstractVector, A::ContractionOperator, x::AbstractVector)
    check_vector(A, y, "the result")
    T = promote_type(eltype(A), check_vector(A, x, "the vector"))
    vectors = copy(A.contraction.vectors)
    vectors[only(A.contraction.free)] = only(all_readable(T, (x,), device_of(x)))
    return contract!(y, A.network.contracting, vectors, A.threads)
end

function Base.:*(A::ContractionOperator, x::AbstractVector)
    T = promote_type(eltype(A), check_vector(A, x, "the vector"))
    y = array_beside(x, T, (length(x),))
    LinearAlgebra.mul!(y, A, x)
    return y
end

(A::ContractionOperator)(x::AbstractVector) = A * x

"""
    flatten(A::ContractionOperator, tensor)

The vector of a tensor with any of the operator's blocks.
"""
function flatten(A::ContractionOperator, tensor)
    given, space = as_tensor(tensor, "the tensor"), A.network.result
    (; moves, stray) = rearrangement(given.structure, space, ("the tensor", "the operator"))
    stray == 0 || refuse("the tensor has a block $(repr(key_at(given, stray))), which the ",
        "operator cannot reach; make the Contraction with that block")
    return batched_copy(given.data, moves; size=space.reach, A.threads)
end

"""
    unflatten(A::ContractionOperator, x)

The [`BlockTensor`](@ref) with all of the operator's blocks, as views of `x`.
"""
function unflatten(A::ContractionOperator{T,N}, x::AbstractVector) where {T,N}
    check_vector(A, x, "the vector")
    return on_structure(A.network.result, x, Val(N))
end
