# The results of a call from Julia: new arrays, or the user's own once they have been checked.

output_names(description::Description) = Tuple(slot.name for slot in description.outputs)

"In place of `out` for a truncation: `make(widths)` returns it, once those are decided."
struct Decided{F}
    make::F
end

"The kind of container for the results. A truncation's ranks differ, unless it is `padded`."
function output_kind(signature::Typed, container, keywords::NamedTuple)
    container isa Stacked && cuts(signature) && get(keywords, :padded, false) != true ||
        return container
    length(container.axes) > 1 &&
        refuse("a truncation takes one batch axis at most; reshape the array, or pass padded=true")
    return container isa Stacked{0} ? container : Listed()
end

"The size of each block of an output, or that of a whole stack for one of the size `like`."
output_sizes(output::Output, _, job::Job, _, widths::Table) =
    Mapped{Dims{length(output.sides)}}(1:block_count(job)) do block
        block_size(output, size(views(job.inputs[1])[block]), widths, block)
    end

output_sizes(output::Output, kind::Stacked, ::Job, like::Dims, widths::Table) =
    ((block_size(output, (like[1], like[2]), widths, 1)..., kind.axes...),)

"Describe the outputs to the job. Return each one's container, and the items that must stay alive."
function make_outputs!(job::Job, outputs::NamedTuple, blocks::Blocks{T}, kind, out,
    widths::Table) where {T}
    like = first_array(blocks.arrays)
    return map(Tuple(outputs), given_outputs(outputs, out, widths)) do output, given
        S, sizes = element_type(output, T), output_sizes(output, kind, job, size(like), widths)
        items = out === nothing ? new_items(kind, like, S, sizes) :
            checked_items(blocks, given, S, sizes)
        describe!(job.results.outputs[output.position], items, length(output.sides))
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
function checked_items(blocks::Blocks, given, ::Type{S}, sizes) where {S}
    given isa Packed && !(blocks.container isa Stacked) ||
        return checked_blocks(blocks, given, S, sizes)
    fits = length(given) == length(sizes) && all(splat(==), zip(given.shapes, sizes)) &&
        is_writable(S, given.data, blocks.device)
    fits && return (given,)
    checked_blocks(blocks, given, S, sizes)     # names the block, if one is at fault
    isempty(given) || refuse("the data of an output must be a strided $S vector")
    return (given,)
end

function checked_blocks(blocks::Blocks, given, ::Type{S}, sizes) where {S}
    (; container, device) = blocks
    items = container isa Stacked ? (given,) :
        each_block(container, length(sizes), given, "an output")
    for (i, (item, expected)) in enumerate(zip(items, sizes))
        A = length(expected) == 1 ? diagonal_or_self(item) : item
        is_writable(S, A, device) && size(A) == expected ||
            refuse("an output for $(item_label(container, i)) must be a strided $S array of size ",
                "$expected on the blocks' device, not $(summary(item))")
    end
    blocks.items === blocks.arrays || check_copied_inputs(blocks, items)
    return items
end

"`check_overlap` cannot see the memory of the blocks that had to be copied."
function check_copied_inputs(blocks::Blocks, outputs)
    buffers = Set{UInt}()
    for (item, array) in zip(blocks.items, blocks.arrays)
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
