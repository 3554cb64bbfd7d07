# The results of a call from Julia: new arrays, or the user's own once they have been checked.

function result_names(operation::Operation)
    names = is_svd(operation) ? (:U, :S, :Vh) : is_eigh(operation) ? (:D, :V) :
        operation == QR_COMPACT ? (:Q, :R) : (:L, :Q)
    return is_truncating(operation) ? (names..., :error) : names
end

public_result(operation::Operation, results::Vector) =
    has_vectors(operation) ? NamedTuple{result_names(operation)}(Tuple(results)) : results[1]

output_dims(operation::Operation, factor::Factor, m::Int, n::Int) =
    factor_shape(operation, factor, m, n)[1:(factor == VALUES ? 1 : 2)]

function provide_outputs!(caller::JuliaCaller, job::Job, ranks::Span{Int})
    (; container, arrays) = caller
    T, operation = caller.eltype, job.options.operation
    stacked = gives_stacks(operation, container)
    like = isempty(arrays) ? Matrix{T}(undef, 0, 0) : arrays[1]
    for (factor, given) in zip(returned_factors(operation), given_outputs(operation, caller.out))
        S, ndim = factor == VALUES ? (real(T), 1) : (T, 2)
        dims = stacked ? [stack_dims(operation, factor, size(like))] : all_dims(job, factor, ranks)
        if caller.out === nothing
            items = new_arrays(like, S, Val(ndim), dims)
            push!(caller.results, stacked ? only(items) : wrap(container, items))
        else
            items = checked_outputs(caller, given, like, S, dims)
            push!(caller.results, given)
        end
        push!(caller.held, items)
        describe!(job.outputs[factor], items, ndim)
    end
    caller.out === nothing || check_overlap(job)
    return nothing
end

"One container per factor."
function given_outputs(operation::Operation, out)
    out === nothing && return Iterators.repeated(nothing)
    has_vectors(operation) || return (out,)
    names = result_names(operation)
    out isa Union{Tuple,NamedTuple,AbstractVector} && length(out) == length(names) ||
        refuse("the outputs must be a tuple ($(join(names, ", ")))")
    out isa NamedTuple || return out
    # Outputs under other names take the places that are left, in their order.
    others = Iterators.Stateful(output for (name, output) in pairs(out) if !(name in names))
    return [haskey(out, name) ? out[name] : popfirst!(others) for name in names]
end

stack_dims(operation::Operation, factor::Factor, dims::Dims) =
    (output_dims(operation, factor, dims[1], dims[2])..., dims[3:end]...)

function all_dims(job::Job, factor::Factor, ranks::Span{Int})
    shapes = [output_shape(job, factor, block, ranks) for block in eachindex(job.inputs)]
    return factor == VALUES ? [(rows,) for (rows, _) in shapes] : shapes
end

new_arrays(like, ::Type{S}, ::Val{ndim}, dims::Vector) where {S,ndim} =
    isempty(dims) ? Array{S,ndim}[] : [new_array(like, S, size) for size in dims]

function checked_outputs(caller::JuliaCaller, given, like, ::Type{S}, dims::Vector) where {S}
    (; container) = caller
    items = container isa Stacked ? [given] : per_block(container, length(dims), given, "an output")
    device, copied = device_of(like), memory_of_copied(caller.items, caller.arrays)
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
        item === array || isempty(item) || union!(buffers, Base.dataids(item))
    end
    return buffers
end
