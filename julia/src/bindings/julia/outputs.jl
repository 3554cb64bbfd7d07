# The results of a call from Julia: new arrays, or the user's own once they have been checked.

"In place of `out` for a truncation: `make(widths)` returns it, once those are decided."
struct Decided{F}
    make::F
end

"The kind of container for the results. A truncation's ranks differ, unless it is `padded`."
function output_kind(signature::Typed, container, keywords::NamedTuple)
    container isa Stacked && truncates(signature) && get(keywords, :padded, false) != true ||
        return container
    length(container.axes) > 1 &&
        refuse("a truncation takes one batch axis at most; reshape the array, or pass padded=true")
    return container isa Stacked{0} ? container : Listed()
end

"""
The size of each block of an `output`, or that of a whole stack. A stack may have no block, so
`stack_sides` has the first two sides of each input.
"""
output_sizes(output::TypedSlot{N}, _, job::Job, stack_sides::Tuple, widths::Table) where {N} =
    Mapped{Dims{N}}(1:block_count(job)) do block
        block_size(i -> size(views(job.inputs[i])[block]), output, entry(widths, block, 0))
    end

function output_sizes(output::TypedSlot{N}, kind::Stacked, ::Job, stack_sides::Tuple,
    widths::Table) where {N}
    width = entry(widths, 1, minimum(first(stack_sides)))
    return ((block_size(i -> stack_sides[i], output, width)..., kind.axes...),)
end

"Describe the outputs to the job. Return each one's container, and the items that must stay alive."
function make_outputs!(job::Job, outputs::NamedTuple, inputs::Inputs{T}, kind, out,
    widths::Table) where {T}
    likes = map(first_array, inputs.arrays)
    stack_sides = map(A -> (size(A, 1), size(A, 2)), likes)
    return map(Tuple(outputs), given_outputs(outputs, out, widths)) do output, given
        S, sizes = element_type(output, T), output_sizes(output, kind, job, stack_sides, widths)
        items = out === nothing ? new_items(kind, first(likes), S, sizes) :
            checked_items(inputs, given, S, sizes)
        describe!(job.results.outputs[output.position], items, block_ndims(output))
        return (out === nothing ? from_items(kind, items) : given), items
    end
end

new_items(_, like, ::Type{S}, sizes) where {S} = [new_array(like, S, size) for size in sizes]
new_items(kind::Flat, like, ::Type{S}, sizes) where {S} =
    [new_packed(like, S, collect(sizes), kind.order)]

from_items(kind, items::Vector) = kind isa Union{Stacked,Flat} ? only(items) : wrap(kind, items)

"One container per output."
function given_outputs(outputs::NamedTuple{names}, out, widths::Table) where {names}
    out isa Decided && return out.make(widths)
    (out === nothing || length(names) == 1) && return ntuple(Returns(out), Val(length(names)))
    out isa Union{Tuple,NamedTuple,AbstractVector} && length(out) == length(names) ||
        refuse("the outputs must be a tuple ($(join(names, ", ")))")
    return out isa NamedTuple ? in_order(Val(names), out) : ntuple(i -> out[i], Val(length(names)))
end

"The fields of `out` in the order of `names`. Other names take the places left, in their order."
@generated function in_order(::Val{names}, out::NamedTuple{given}) where {names,given}
    others = [name for name in given if !(name in names)]
    return Expr(:tuple, (:(out.$(name in given ? name : popfirst!(others))) for name in names)...)
end

"The arrays in `given`, if they can take results of these `sizes`."
function checked_items(inputs::Inputs, given, ::Type{S}, sizes) where {S}
    given isa Packed && !(inputs.container isa Stacked) ||
        return checked_blocks(inputs, given, S, sizes)
    fits = length(given) == length(sizes) && all(splat(==), zip(given.shapes, sizes)) &&
        is_writable(S, given.data, inputs.device)
    fits && return (given,)
    checked_blocks(inputs, given, S, sizes)     # names the block, if one is at fault
    isempty(given) || refuse("the data of an output must be a strided $S vector")
    return (given,)
end

function checked_blocks(inputs::Inputs, given, ::Type{S}, sizes) where {S}
    (; container, device) = inputs
    items = container isa Stacked ? (given,) :
        each_block(container, length(sizes), given, "an output")
    for (i, (item, expected)) in enumerate(zip(items, sizes))
        A = length(expected) == 1 ? diagonal_or_self(item) : item
        is_writable(S, A, device) && size(A) == expected ||
            refuse("an output for $(item_label(container, i)) must be a strided $S array of size ",
                "$expected on the blocks' device, not $(summary(item))")
    end
    map(inputs.items, inputs.arrays) do originals, arrays
        originals === arrays || check_copied_inputs(originals, arrays, items)
    end
    return items
end

"`check_overlap` cannot see the memory of the blocks that had to be copied."
function check_copied_inputs(originals, arrays, outputs)
    buffers = Set{UInt}()
    for (item, array) in zip(originals, arrays)
        item === array || item isa Packed || isempty(item) || union!(buffers, Base.dataids(item))
    end
    for (i, A) in enumerate(outputs)
        isempty(A) || !any(in(buffers), Base.dataids(A)) || fail(OUTPUT_OVERLAPS_INPUT; index=i)
    end
end

"Whether each list is one dense array, and none meets another. That spares the core's exact check."
function lie_apart(lists::Vararg{Any,N}) where {N}
    all(map(items -> length(items) == 1 && diagonal_or_self(first(items)) isa Array, lists)) ||
        return false
    extents = map(lists) do items
        A = diagonal_or_self(first(items))
        (data_pointer(A), data_pointer(A) + sizeof(A))
    end
    return all(extents[i][2] <= extents[j][1] || extents[j][2] <= extents[i][1]
               for i in 2:N for j in 1:i-1)
end
