# What Julia has to know of an operation to infer its results.

"Input or output number `position` of an operation, whose blocks have `N` axes."
struct TypedSlot{N,element}
    position::Int
    sides::NTuple{N,Side}
end

block_ndims(::TypedSlot{N}) where {N} = N

"The type of a slot's entries in a call that computes in `T`."
element_type(::TypedSlot{N,element}, ::Type{T}) where {N,element,T} =
    element == SAME ? T : element == REAL ? real(T) : complex(T)

"""
The size of one block of an `output`. `input_size(i)` is that of its block in input number `i`, and
`width` its `DECIDED_SIDE`, if it has one.
"""
block_size(input_size::F, output::TypedSlot, width::Int) where {F} = map(output.sides) do side
    side.input > 0 && return input_size(side.input)[side.axis]
    return side === DECIDED_SIDE ? width : minimum(input_size(1))
end

"An operation with its `TypedSlot`s by name, and with whether it `truncates`, as part of the type."
struct Typed{O<:Operation,Inputs<:NamedTuple,Outputs<:NamedTuple,truncates}
    operation::O
    inputs::Inputs
    outputs::Outputs
end

function typed(@nospecialize(operation::Operation))
    description = operation.description::Description
    inputs, outputs = typed(description.inputs), typed(description.outputs)
    return Typed{typeof(operation),typeof(inputs),typeof(outputs),description.truncates}(
        operation, inputs, outputs)
end

function typed(slots::Vector{Slot})
    return (; (slot.name => TypedSlot{length(slot.sides),slot.element}(position, Tuple(slot.sides))
               for (position, slot) in enumerate(slots))...)
end

"`typed` of a constant operation, worked out once, when the code is read."
macro typed(name::Symbol)
    return typed(getglobal(__module__, name))
end

truncates(::Typed{O,Inputs,Outputs,does}) where {O,Inputs,Outputs,does} = does
