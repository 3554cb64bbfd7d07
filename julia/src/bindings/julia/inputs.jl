# From the containers of a call, one for each input of its operation, to blocks that the core reads.

"""
The checked inputs of a call that computes in the type `T`. Each has `count` blocks, in the order of
the first. `items` and `arrays` have an entry per input.
"""
struct Inputs{T,C,I<:Tuple,A<:Tuple}
    container::C    # what the blocks are called, and the kind of the results
    count::Int
    items::I        # as given
    arrays::A       # the same, or copies that the core can read
    device::Device
end

Inputs{T}(container::C, count::Int, items::I, arrays::A, device::Device) where {T,C,I,A} =
    Inputs{T,C,I,A}(container, count, items, arrays, device)

"The kind and the items of each of the `containers`."
function unwrap_inputs(signature::Typed, containers::Tuple)
    slots, names = Tuple(signature.inputs), keys(signature.inputs)
    leading = unwrap(first(containers), block_ndims(first(slots)))
    container, count = first(leading), item_blocks(leading...)
    others = map(Base.tail(slots), Base.tail(names), Base.tail(containers)) do slot, name, given
        kind, items = unwrap(given, block_ndims(slot))
        matched(container, count, kind, items, given, (first(names), name))
    end
    return (leading, others...)
end

"""
The `kind` and the `items` of a further input, which was `given` as a container, in the order of the
first input's `container` of `count` blocks. `names` has those of the two inputs.
"""
function matched(container, count::Int, kind, items, given, names::NTuple{2,Symbol})
    leading, name = names
    are_alike(container, kind) || refuse(leading, " and ", name, " must be containers of one kind")
    if container isa Stacked
        container.axes == kind.axes || throw(DimensionMismatch("$leading has the batch axes " *
            "$(container.axes) and $name has $(kind.axes); pass stacks with the same ones"))
        return kind, items
    end
    item_blocks(kind, items) == count || refuse(leading, " has ", count, " blocks and ", name,
        " has ", item_blocks(kind, items), "; pass one of each for every block")
    container isa Keyed || return kind, items
    return container, narrowed(each_block(container, count, by_key(given, kind, items), name))
end

function Inputs(signature::Typed, unwrapped::Tuple)
    slots, items = Tuple(signature.inputs), map(last, unwrapped)
    count = item_blocks(first(unwrapped)...)
    T = Base.promote_typeof(map((slot, input) -> working_zero(slot, input...), slots, unwrapped)...)
    devices = map(input -> common_device(input...), unwrapped)
    device = first(devices)
    count == 0 || all(==(device), devices) ||
        refuse(join(keys(signature.inputs), " and "), " are on different devices; move them to one")
    arrays = readable_inputs(T, slots, items, device)
    return Inputs{T}(joint_kind(map(first, unwrapped)...), count, items, arrays, device)
end

"Zero in the working type of one input. A tuple of the types themselves would not be inferred."
function working_zero(slot::TypedSlot, container, items)
    T = common_type(container, items, block_ndims(slot))
    T <: Real || element_type(slot, T) <: Complex ||
        refuse("spectra must be real; pass their magnitudes")
    return zero(T)
end

readable_inputs(::Type{T}, slots::Tuple, items::Tuple, device::Device) where {T} =
    map((slot, given) -> all_readable(element_type(slot, T), given, device), slots, items)
