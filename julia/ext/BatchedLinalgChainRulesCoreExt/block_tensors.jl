# The tangent of a `BlockTensor` is that of its `data`, so that it adds up like any struct's.

# ChainRulesCore allows a dictionary's own `Tangent` no fields, hence `Any`.
tangent_of(::BlockTensor, gradient) = Tangent{Any}(; structure=NoTangent(), gradient.data)

plain(tensor::BlockTensor) = tensor
with_sector_dicts(tensor::BlockTensor) = tensor
read_by_indexing(::Reverse, tensor::BlockTensor) = tensor, identity

"The cotangent `g` of a `result`, as a tensor with the same layout."
tensor_cotangent(g, result::BlockTensor) = filled(plain(g), result)

"The tangent of a `tensor`, from the gradient by its blocks."
tensor_tangent(tensor::BlockTensor, gradient) = tangent_of(tensor, as_gradient(tensor, gradient))

function ChainRulesCore.rrule(::typeof(batched_einsum), subscripts, operands...; keywords...)
    result, pullback = batched_einsum_pullback(subscripts, operands...; keywords...)
    return result,
        g -> (NoTangent(), NoTangent(), map(tangent_of, operands, pullback(plain(g)))...)
end

function ChainRulesCore.rrule(H::Contraction, operands...; keywords...)
    result, pullback = batched_einsum_pullback(H, operands...; keywords...)
    return result, g -> (NoTangent(), map(tangent_of, operands, pullback(plain(g)))...)
end

function ChainRulesCore.rrule(::Type{BlockTensor}, blocks)
    tensor = BlockTensor(blocks)
    return tensor,
        g -> (NoTangent(), tangent_of(blocks, operand_like(blocks, tensor_cotangent(g, tensor))))
end

ChainRulesCore.rrule(::typeof(copy), tensor::BlockTensor) =
    ChainRulesCore.rrule(BlockTensor, tensor)

function ChainRulesCore.rrule(::Type{BlockTensor}, data, labels, shapes; keywords...)
    tensor = BlockTensor(data, labels, shapes; keywords...)
    return tensor, g -> (NoTangent(), as_gradient(tensor, plain(g)).data, NoTangent(), NoTangent())
end

function ChainRulesCore.rrule(::typeof(with_data), given::BlockTensor, data)
    tensor = with_data(given, data)
    return tensor, g -> (NoTangent(), NoTangent(), as_gradient(tensor, plain(g)).data)
end

function ChainRulesCore.rrule(::Type{BlockTensor}, array::AbstractArray{<:Number}, legs)
    tensor = BlockTensor(array, legs)
    return tensor,
        g -> (NoTangent(), like_input(array, to_dense(tensor_cotangent(g, tensor))), NoTangent())
end

function ChainRulesCore.rrule(::typeof(to_dense), tensor::BlockTensor, legs...)
    array = to_dense(tensor, legs...)
    function dense_pullback(g)
        gradient = dense_gradient(tensor, get(legs, 1, nothing), filled(plain(g), array))
        return NoTangent(), tangent_of(tensor, gradient), map(Returns(NoTangent()), legs)...
    end
    return array, dense_pullback
end

function ChainRulesCore.rrule(::typeof(block_at), tensor::BlockTensor, position::Int)
    block, key = block_at(tensor, position), key_at(tensor, position)
    return block, g -> (NoTangent(), tensor_tangent(tensor, Dict(key => plain(g))), NoTangent())
end

# Each of these is its own adjoint.
function ChainRulesCore.rrule(f::Union{typeof(conj),typeof(-)}, tensor::BlockTensor)
    result = f(tensor)
    return result, g -> (NoTangent(), tensor_tangent(tensor, f(tensor_cotangent(g, result))))
end

function ChainRulesCore.rrule(f::Union{typeof(+),typeof(-)}, A::BlockTensor, B::BlockTensor)
    result = f(A, B)
    function sum_pullback(g)
        G = tensor_cotangent(g, result)
        return NoTangent(), tensor_tangent(A, G), tensor_tangent(B, f === (-) ? -G : G)
    end
    return result, sum_pullback
end

function ChainRulesCore.rrule(f::Union{typeof(*),typeof(/)}, tensor::BlockTensor, number::Number)
    result = f(tensor, number)
    function scaling_pullback(g)
        G = tensor_cotangent(g, result)
        slope = f === (*) ? dot(tensor.data, G.data) : -dot(result.data, G.data) / conj(number)
        return NoTangent(), tensor_tangent(tensor, f(G, conj(number))),
            number isa Real ? real(slope) : slope
    end
    return result, scaling_pullback
end

function ChainRulesCore.rrule(::typeof(*), number::Number, tensor::BlockTensor)
    result, pullback = ChainRulesCore.rrule(*, tensor, number)
    return result, g -> pullback(g)[[1, 3, 2]]
end

function ChainRulesCore.rrule(::typeof(norm), tensor::BlockTensor)
    value = norm(tensor)
    function norm_pullback(g)
        direction = without_gaps(tensor) / (iszero(value) ? one(value) : value)
        return NoTangent(), tensor_tangent(tensor, direction * real(something(plain(g), false)))
    end
    return value, norm_pullback
end

# These read no entries, or only those of constants.
const WithoutGradient = Union{Type{Contraction},typeof(block_legs),typeof(block_position),
    typeof(key_at)}

ChainRulesCore.rrule(f::WithoutGradient, arguments...; keywords...) =
    f(arguments...; keywords...), Returns(ntuple(Returns(NoTangent()), length(arguments) + 1))
