export batched_einsum, batched_einsum!, batched_einsum_pullback

"""
    batched_einsum(subscripts, operands...; optimize=nothing, threads=nothing, out=nothing)

Contract a network of tensors, each a [`BlockTensor`](@ref) or a dictionary as that takes. The
result is a `BlockTensor` with the blocks that got a product, or without a free axis an array of
size `()`. Plans are cached by subscripts, labels and shapes.

In `subscripts`, such as `"ab,bc->ac"`, each index stands twice. A tensor of one axis may be a
further holder, as singular values are. `optimize` is a path, such as `[(1, 2), (1, 2)]`: each step
takes those tensors out of the list, and appends their contraction. By default the order with the
fewest operations on these blocks is sought.
"""
batched_einsum(subscripts::AbstractString, operands...; optimize=nothing, threads=nothing,
    out=nothing) = run_call(einsum_call(subscripts, operands, optimize), out, threads)

Base.@nospecializeinfer function einsum_call(subscripts::AbstractString,
    @nospecialize(operands::Tuple), @nospecialize(optimize))
    text, count = String(subscripts), length(operands)
    count > 0 || refuse("a contraction needs an operand; pass one for each in the subscripts")
    names = operand_names(count)
    return cached_call(() -> Subscripts(text, count), text, names, as_tensors(operands, names),
        checked_path(optimize, count))
end

"""
    batched_einsum!(subscripts, operands..., out; keywords...)
    batched_einsum!(contraction, operands..., out; threads=nothing)

[`batched_einsum`](@ref), or the call of a [`Contraction`](@ref), into `out`. That has the result's
blocks, as an earlier result does, and any others become zero.
"""
batched_einsum!(subscripts::AbstractString, arguments...; keywords...) =
    batched_einsum(subscripts, Base.front(arguments)...; out=last(arguments), keywords...)

"""
    batched_einsum_pullback(subscripts, operands...; keywords...) -> result, pullback
    batched_einsum_pullback(contraction, operands...; threads=nothing) -> result, pullback

The result, and the function from its cotangent to a tuple with the gradient by each operand. The
cotangent of a `BlockTensor` is a dictionary or tensor with any of its blocks, or a vector like its
`data`. The gradient by one has its layout, and its `data` is the gradient by that.
"""
function batched_einsum_pullback(subscripts::AbstractString, operands...; optimize=nothing,
    threads=nothing)
    call = einsum_call(subscripts, operands, optimize)
    result = run_call(call, nothing, threads)
    return result, call_pullback(call, result, operands, collect(keys(operands)), threads)
end

function plan(::typeof(batched_einsum), shapes, T::Type; subscripts::AbstractString,
    optimize=nothing, device=:cpu, threads=nothing)
    shapes isa Union{Tuple,AbstractVector} ||
        refuse("shapes must be a tuple, with a dictionary from labels to sizes for each operand")
    count, names = length(shapes), operand_names(length(shapes))
    path = checked_path(optimize, count)
    structures = Structure[keyed_structure(labelled_sizes(given, name)..., nothing, name)
                           for (given, name) in zip(shapes, names)]
    (; contracting, result) = Network(Subscripts(subscripts, count), names, structures; path)
    keys = [block_key(result, block) for block in 1:length(result)]
    sizes = ndims(result) == 0 ? () :
        wrap(Keyed{false}(keys), [block_shape(result, block) for block in 1:length(result)])
    return plan_contraction(contracting.wiring, sizes, T, device, threads)
end
