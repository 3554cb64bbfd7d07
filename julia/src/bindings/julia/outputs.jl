# The results of a call from Julia: new arrays, or the user's own once they have been checked.

output_names(description::Description) = Tuple(slot.name for slot in description.outputs)

function public_result(description::Description, results::Vector)
    length(results) == 1 && return results[1]
    names = isempty(description.outputs) ? (:ranks,) : output_names(description)
    return NamedTuple{decides_ranks(description) ? (names..., :error) : names}(Tuple(results))
end

"The size of each block of an output."
function block_sizes(job::Job, slot::Slot, widths::Span{Int}, ::Val{ndim}) where {ndim}
    shaped = Operand(job.allocations, block_count(job), ndim)
    set_shapes!(shaped, slot, job.settings.dtype, job.inputs, widths)
    return [ntuple(axis -> sides(shaped[block])[axis], Val(ndim)) for block in 1:shaped.count]
end

"The size of a stack of them, for a stack of blocks of the size `like`. It may have no block."
stack_size(slot::Slot, like::Dims, widths::Span{Int}) = (map(slot.sides) do side
    side.input > 0 ? like[side.axis] :
        side === DECIDED_SIDE && !isempty(widths) ? widths[1] : min(like[1], like[2])
end..., like[3:end]...)

function make_outputs!(context::Context, widths::Span{Int})
    (; job, container, arrays, stacks, out) = context
    T, description = WORKING_TYPES[Int(job.settings.dtype)+1], job.description
    like = isempty(arrays) ? Matrix{T}(undef, 0, 0) : arrays[1]
    for (slot, output, given) in
        zip(description.outputs, job.results.outputs, given_outputs(description, out))

        S, ndim = slot.is_real ? real(T) : T, length(slot.sides)
        dims = stacks ? [stack_size(slot, size(like), widths)] :
            block_sizes(job, slot, widths, Val(ndim))
        items = out !== nothing ? checked_outputs(context, given, like, S, dims) :
            container isa Flat ? [new_packed(like, S, dims, container.order)] :
            new_arrays(like, S, Val(ndim), dims)
        is_one = stacks || container isa Flat
        out === nothing && (given = is_one ? only(items) : wrap(container, items))
        push!(context.results, given)
        push!(context.held, items)
        describe!(output, items, ndim)
    end
end

"One container per output."
function given_outputs(description::Description, out)
    names = output_names(description)
    (out === nothing || length(names) == 1) && return Iterators.repeated(out)
    out isa Union{Tuple,NamedTuple,AbstractVector} && length(out) == length(names) ||
        refuse("the outputs must be a tuple ($(join(names, ", ")))")
    out isa NamedTuple || return out
    # Outputs under other names take the places that are left, in their order.
    others = Iterators.Stateful(output for (name, output) in pairs(out) if !(name in names))
    return [haskey(out, name) ? out[name] : popfirst!(others) for name in names]
end

new_arrays(like, ::Type{S}, ::Val{ndim}, dims::Vector) where {S,ndim} =
    isempty(dims) ? Array{S,ndim}[] : [new_array(like, S, size) for size in dims]

function checked_outputs(context::Context, given, like, ::Type{S}, dims::Vector) where {S}
    (; container) = context
    if given isa Packed{S} && given.shapes == dims && is_strided(given.data)
        device_of(given) == device_of(like) && return [given]
    end
    items = container isa Stacked ? [given] : per_block(container, length(dims), given, "an output")
    device, copied = device_of(like), memory_of_copied(context.items, context.arrays)
    for (i, (A, expected)) in enumerate(zip(items, dims))
        A isa AbstractArray{S} && size(A) == expected && is_strided(A) && device_of(A) == device ||
            refuse("an output for $(item_label(container, i)) must be a strided $S array of size ",
                "$expected on the blocks' device, not $(summary(A))")
        isempty(A) || !any(in(copied), Base.dataids(A)) || fail(OUTPUT_OVERLAPS_INPUT; index=i)
    end
    return items
end

"The buffers under the blocks that had to be copied, which `check_overlap` therefore cannot see."
function memory_of_copied(items::Vector, arrays::Vector)
    buffers = Set{UInt}()
    for (item, array) in zip(items, arrays)
        item === array || item isa Packed || isempty(item) ||
            union!(buffers, Base.dataids(item))
    end
    return buffers
end
