# Block tensors as vectors. Where the layouts are equal, nothing is done per block.

Base.conj(tensor::BlockTensor) = with_data(tensor, conj(tensor.data))
Base.:-(tensor::BlockTensor) = with_data(tensor, -tensor.data)
Base.:*(tensor::BlockTensor, factor::Number) = with_data(tensor, tensor.data * factor)
Base.:*(factor::Number, tensor::BlockTensor) = tensor * factor
Base.:/(tensor::BlockTensor, divisor::Number) = with_data(tensor, tensor.data / divisor)

have_one_layout(A::BlockTensor, B::BlockTensor) =
    A.structure == B.structure && length(A.data) == length(B.data)

Base.:+(A::BlockTensor, B::BlockTensor) = combined(+, A, B)
Base.:-(A::BlockTensor, B::BlockTensor) = combined(-, A, B)

"`f` of the two tensors' vectors, over the union of their blocks."
function combined(f::F, A::BlockTensor, B::BlockTensor) where {F}
    have_one_layout(A, B) && return with_data(A, f(A.data, B.data))
    names = ("the right tensor", "the left tensor")
    (; united) = compare(B.structure, A.structure, names)
    data = f(rearranged(A, united, names), rearranged(B, united, names))
    return on_structure(united, data, Val(max(block_rank(A), block_rank(B))))
end

"The `tensor`, or a copy, whose `data` has each block's entries once and nothing else."
function without_gaps(tensor::BlockTensor)
    (; is_back_to_back, reach) = tensor.structure
    return is_back_to_back && length(tensor.data) == reach ? tensor : BlockTensor(tensor)
end

function LinearAlgebra.norm(tensor::BlockTensor, p::Real=2)
    (; data) = without_gaps(tensor)
    found = LinearAlgebra.norm(data, p)
    R = typeof(found)
    (sqrt(floatmin(R)) / eps(R) < found < Inf || isnan(found) || p != 2) && return found
    # Not every GPU library scales the squares, which may have overflowed or vanished.
    return LinearAlgebra.norm(on_host(data))::R
end
