# A back end of TensorOperations that permutes a tensor by tables of moves. TensorKit keeps a
# *transformer* for each permutation between two spaces, which lists the pieces; we plan it once.

struct Backend <: TO.AbstractBackend end

const DEFAULT = TO.DefaultBackend()

BatchedLinalg.BatchedBackend() = Backend()

Base.show(io::IO, ::Backend) = print(io, "BatchedBackend()")

# Arrays have no blocks to batch, so they get the default.
TO.tensoradd!(C::AbstractArray, A::AbstractArray, p::TO.Index2Tuple, conj::Bool, α::Number,
    β::Number, ::Backend, allocator) = TO.tensoradd!(C, A, p, conj, α, β, DEFAULT, allocator)
TO.tensortrace!(C::AbstractArray, A::AbstractArray, p::TO.Index2Tuple, q::TO.Index2Tuple,
    conj::Bool, α::Number, β::Number, ::Backend, allocator) =
    TO.tensortrace!(C, A, p, q, conj, α, β, DEFAULT, allocator)
TO.tensorcontract!(C::AbstractArray, A::AbstractArray, pA::TO.Index2Tuple, conjA::Bool,
    B::AbstractArray, pB::TO.Index2Tuple, conjB::Bool, pAB::TO.Index2Tuple, α::Number, β::Number,
    ::Backend, allocator) =
    TO.tensorcontract!(C, A, pA, conjA, B, pB, conjB, pAB, α, β, DEFAULT, allocator)

# TensorKit keeps no transformer for an adjoint, and works one out each time. A copy is cheaper.
TensorKit.braid!(target::TensorMap, source::AdjointTensorMap, p::TO.Index2Tuple,
    levels::TO.IndexTuple, α::Number, β::Number, backend::Backend, allocator) =
    TensorKit.braid!(target, copy(source), p, levels, α, β, backend, allocator)
transpose!(target::TensorMap, source::AdjointTensorMap, p::TO.Index2Tuple, α::Number, β::Number,
    backend::Backend, allocator) = transpose!(target, copy(source), p, α, β, backend, allocator)

"A strided piece of a flat array, with axes in the target's order: sides, strides and offset."
const Piece{N} = Tuple{Dims{N},Dims{N},Int}

permuted((sides, strides, offset)::Piece, order) =
    (map(axis -> sides[axis], order), map(axis -> strides[axis], order), offset)

dense_piece(sides::Dims, offset::Int) = (sides, dense_strides(sides, :F), offset)

function moves_between(from::Vector{Piece{N}}, to::Vector{Piece{N}}, scale=nothing) where {N}
    field(pieces, i) = [piece[i] for piece in pieces]
    return Moves(as_rows(field(to, 1)), field(from, 3), as_rows(field(from, 2)), field(to, 3),
        as_rows(field(to, 2)); scale)
end

# With abelian symmetries, each piece goes to one other, times a phase.
function plan_permutation((; data)::AbelianTreeTransformer{C,N}, order, ::Type) where {C,N}
    phases = map(first, data)
    return moves_between(Piece{N}[permuted(from, order) for (_, _, from) in data],
        Piece{N}[to for (_, to, _) in data], all(isone, phases) ? nothing : phases)
end

"""
Otherwise a matrix mixes the pieces of a family. They are gathered as the columns of a block of
`sources`, multiplied by the `matrices`, and scattered from the columns of `targets`.
"""
struct Recoupling{T}
    gather::Moves{Nothing}
    scatter::Moves{Nothing}
    matrices::Packed{T,2,Vector{T}}
    sources::Vector{Dims{2}}
    targets::Vector{Dims{2}}
end

function plan_permutation((; data)::GenericTreeTransformer{C,N}, order, ::Type{T}) where {C,N,T}
    from, gathered, mixed, to = ntuple(_ -> Piece{N}[], 4)
    column!(pieces, sides) = push!(pieces,
        dense_piece(sides, isempty(pieces) ? 0 : pieces[end][3] + prod(pieces[end][1])))
    for (_, (new_sides, targets), (sides, sources)) in data
        for place in sources
            push!(from, permuted((sides, place...), order))
            column!(gathered, new_sides)
        end
        for place in targets
            push!(to, (new_sides, place...))
            column!(mixed, new_sides)
        end
    end
    shapes(axis) = Dims{2}[(prod(sides), size(U, axis)) for (U, (sides, _), _) in data]
    return Recoupling{T}(moves_between(from, gathered), moves_between(mixed, to),
        pack(Matrix{T}[transpose(U) for (U, _, _) in data]), shapes(2), shapes(1))
end

held_bytes(plan::Recoupling) =
    held_bytes(plan.gather) + held_bytes(plan.scatter) + sizeof(plan.matrices.data)

function carry_out!(target, source, moves::Moves, α, accumulate::Bool, threads::Int)
    isone(α) ? batched_copy!(source, moves, target; accumulate, threads) :
        batched_copy!(source, rescaled(moves, α), target; accumulate, threads)
end

function carry_out!(target, source, plan::Recoupling, α, accumulate::Bool, threads::Int)
    sources = new_packed(source, eltype(source), plan.sources, :F)
    targets = new_packed(source, eltype(source), plan.targets, :F)
    batched_copy!(source, plan.gather, sources.data; threads)
    batched_matmul!(sources, plan.matrices, targets; threads)
    carry_out!(target, targets.data, plan.scatter, α, accumulate, threads)
end

function permute_pieces!(target, source, p, transformer, α, β)
    isempty(target) && return nothing
    T = eltype(target)
    plan = get!(() -> plan_permutation(transformer, (p[1]..., p[2]...), T), PLAN_CACHE,
        (transformer, T))
    iszero(β) || isone(β) || (target .*= T(β))
    carry_out!(target, source, plan, T(α), !iszero(β), TensorKit.get_num_transformer_threads())
    return nothing
end

"Whether we serve these buffers, whose pieces get factors of the type `C`."
is_served(target, source, ::Type{C}) where {C} = eltype(target) === eltype(source) &&
    eltype(target) <: (C <: Real ? BlasFloat : Union{ComplexF32,ComplexF64}) &&
    target isa HostVector && source isa HostVector

for Transformer in (AbelianTreeTransformer, GenericTreeTransformer)
    @eval function TensorKit.add_transform_kernel!(target::DenseVector, source::DenseVector, p,
        transformer::$Transformer{C}, α, β, ::Backend, allocator, scheduler) where {C}
        is_served(target, source, C) && return permute_pieces!(target, source, p, transformer, α, β)
        return invoke(TensorKit.add_transform_kernel!,
            Tuple{DenseVector,DenseVector,Any,$Transformer,Vararg{Any,5}}, target, source, p,
            transformer, α, β, DEFAULT, allocator, scheduler)
    end
end
