# Cotangents and gradients of block tensors. Each is a tensor with the same layout, whose `data` is
# the gradient by that, so blocks that share entries add up.

function check_cotangent(g, expected::Dims, name::String)
    g isa AbstractArray && size(g) == expected || throw(DimensionMismatch("the cotangent of " *
        "$name is $(summary(g)); pass an array of size $expected, or `nothing` for zero"))
    return g
end

filled(::Nothing, C::BlockTensor) = with_data(C, zero_array(C.data, working_type(eltype(C.data))))
filled(g::NamedTuple, C::BlockTensor) = filled(get(g, :data, nothing), C)
filled(g::AbstractVector{<:Number}, C::BlockTensor) =
    with_data(C, check_cotangent(g, size(C.data), "a tensor's data"))

function filled(g::BlockTensor, C::BlockTensor)
    have_one_layout(g, C) && return g
    names = ("the cotangent", "its tensor")
    return with_data(C, rearranged(g, C.structure, names; size=length(C.data)))
end

function filled(g::AbstractDict, C::BlockTensor)
    present = [key => block for (key, block) in g if block !== nothing]
    return filled(isempty(present) ? nothing : copied_tensor(present, "the cotangent"), C)
end

filled(g, ::BlockTensor) = refuse("the cotangent of a BlockTensor is a $(typeof(g)); pass a ",
    "tensor, a dictionary of blocks, a vector like its data, or `nothing` for zero")

flat_cotangent(g, C::BlockTensor) = filled(g, C).data
flat_cotangent(g, C::AbstractArray{<:Number,0}) =
    vec(check_cotangent(g isa Number ? fill!(new_array(C, float(typeof(g)), ()), g) : filled(g, C),
        (), "a result without axes"))

as_gradient(X::BlockTensor, G) = with_data(X, like_input(X.data, filled(G, X).data))

"The gradient by an `operand`, in its kind of container, from that by each of its blocks."
operand_like(operand::BlockTensor, G::BlockTensor) = as_gradient(operand, G)
operand_like(operand, G::BlockTensor) = isempty(operand) ? map_arrays(identity, operand) :
    map_entries((key, X) -> like_input(X, copy(G[key])), operand)

"The gradient by a `tensor`, from the cotangent `g` of `to_dense(tensor, legs)`."
function dense_gradient(tensor::BlockTensor, legs, g)
    structure, wanted = dense_layout(tensor, legs)
    check_cotangent(g, dense_size(wanted), "the dense array")
    return as_gradient(tensor, out_of_dense(g, structure, wanted, length(tensor.data)))
end
