# A permutation of a tensor's pieces as tables of moves.

permuted((sides, strides, offset)::Piece, order) =
    (map(axis -> sides[axis], order), map(axis -> strides[axis], order), offset)

dense_piece(sides::Dims, offset::Int) = (sides, dense_strides(sides, :F), offset)

function moves_between(from::Vector{Piece{N}}, to::Vector{Piece{N}}, scale=nothing) where {N}
    field(pieces, i) = [piece[i] for piece in pieces]
    return Moves(as_rows(field(to, 1)), field(from, 3), as_rows(field(from, 2)), field(to, 3),
        as_rows(field(to, 2)); scale)
end

"""
Where a matrix mixes the pieces of a family, they are gathered as the columns of a block of
`sources`, multiplied by the `matrices`, and scattered from the columns of `targets`.
"""
struct Recoupling{T}
    gather::Moves{Nothing}
    scatter::Moves{Nothing}
    matrices::Packed{T,2,Vector{T}}
    sources::Vector{Dims{2}}
    targets::Vector{Dims{2}}
end

held_bytes(plan::Recoupling) =
    held_bytes(plan.gather) + held_bytes(plan.scatter) + sizeof(plan.matrices.data)

"`from` and `to` are all pieces of the source and the target, with axes in the target's order."
function plan_moves(families::Vector{<:Family}, from::Vector{Piece{N}}, to::Vector{Piece{N}},
    ::Type{T}) where {N,T}
    read = [from[position] for family in families for position in family.sources]
    written = [to[position] for family in families for position in family.targets]
    if all(family -> length(family.matrix) == 1, families)
        phases = [only(family.matrix) for family in families]
        return moves_between(read, written, all(isone, phases) ? nothing : phases)
    end
    shapes(axis) = Dims{2}[(prod(first(to[first(targets)])), size(matrix, axis))
        for (; targets, matrix) in families]
    return Recoupling{T}(moves_between(read, back_to_back(read)),
        moves_between(back_to_back(written), written),
        pack(Matrix{T}[transpose(family.matrix) for family in families]), shapes(2), shapes(1))
end

function back_to_back(pieces::Vector{Piece{N}}) where {N}
    ends = cumsum(map(prod ∘ first, pieces))
    return [dense_piece(sides, stop - prod(sides)) for ((sides,), stop) in zip(pieces, ends)]
end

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

"`target = α * (source, moved by the plan) + β * target`, on flat arrays."
function add_moved!(target::AbstractVector{T}, source, plan, α, β) where {T}
    iszero(β) || isone(β) || (target .*= T(β))
    carry_out!(target, source, plan, T(α), !iszero(β), TensorKit.get_num_transformer_threads())
    return nothing
end
