# What the compiler has to know of an operation to infer its results.

"Output number `position` of an operation, whose blocks have `N` axes."
struct Output{N,element}
    position::Int
    sides::NTuple{N,Side}
end

element_type(::Output{N,element}, ::Type{T}) where {N,element,T} =
    element == SAME ? T : element == REAL ? real(T) : complex(T)

"The size of an output for an m×n block, which is number `block` of those that have `widths`."
block_size(output::Output, (m, n)::Dims{2}, widths::Table, block::Int) = map(output.sides) do side
    side.input > 0 ? (m, n)[side.axis] :
        side === DECIDED_SIDE && !isempty(widths) ? widths[block] : min(m, n)
end

"An operation with its `Output`s by name, and with whether it `cuts`, as part of the type."
struct Typed{O<:Operation,Outputs<:NamedTuple,cuts}
    operation::O
    outputs::Outputs
end

function typed(@nospecialize(operation::Operation))
    description = operation.description::Description
    outputs = (; (slot.name => Output{length(slot.sides),slot.element}(position, Tuple(slot.sides))
                  for (position, slot) in enumerate(description.outputs))...)
    return Typed{typeof(operation),typeof(outputs),description.truncates}(operation, outputs)
end

"`typed` of a constant operation, worked out once, when the code is read."
macro typed(name::Symbol)
    return typed(getglobal(__module__, name))
end

cuts(::Typed{O,Outputs,does}) where {O,Outputs,does} = does

"Blocks are matrices, except for the rule on spectra, which has no outputs."
input_axes(signature::Typed) = isempty(signature.outputs) ? 1 : 2
