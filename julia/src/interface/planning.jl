"""
What a call would do. `shapes` mirrors its result with sizes in place of arrays. `shapes`,
`workspace_bytes` and `flops` are upper bounds where the data decides. It shows as a table.
"""
struct Plan
    shapes::Any
    workspace_bytes::Int
    flops::Float64
    rows::Vector{PlanRow}
end

const OPERATIONS = Dict{Function,Operation}(
    batched_svd_compact => SVD_COMPACT, batched_svd_full => SVD_FULL, batched_svd_vals => SVD_VALS,
    batched_svd_trunc => SVD_TRUNC, batched_eigh_full => EIGH_FULL, batched_eigh_vals => EIGH_VALS,
    batched_eigh_trunc => EIGH_TRUNC, batched_qr_compact => QR_COMPACT, batched_lq_compact => LQ_COMPACT)

"""
    plan(f, shapes, T; driver=:auto, threads=nothing, device=:cpu)

The [`Plan`](@ref) for calling `f`, one of the `batched_` functions, on blocks of element type `T`.
`shapes` is a container of `(m, n)`, or the size of a stack. `device` is `:cpu`, or any array that
lies on the GPU in question. Nothing is factored.
"""
function plan(f, shapes, T::Type; driver=:auto, threads=nothing, device=:cpu)
    operation = get(() -> throw(ArgumentError("$f is not one of the batched_ functions")), OPERATIONS, f)
    working_type(T) === nothing && throw(ArgumentError("blocks cannot have element type $T"))
    device isa AbstractArray || choice(:device, device, (:cpu,))
    like = device isa AbstractArray ? device : Float64[]
    stacked = shapes isa Tuple{Integer,Integer,Vararg{Integer}}
    container, sizes = stacked ? (Stacked(shapes[3:end]), fill(shapes[1:2], prod(shapes[3:end]))) : unwrap(shapes, 2)
    for (i, size) in enumerate(sizes)
        size isa Tuple{Integer,Integer} && all(>=(0), size) || throw(ArgumentError(
            "block $(repr(block_name(container, i))) has shape $(repr(size)); pass (rows, columns)"))
    end
    outputs = Any[
        stacked && !is_truncating(operation) ? (output_dims(operation, factor, shapes[1:2]...)..., shapes[3:end]...) :
        wrap(container, [output_dims(operation, factor, Int.(size)...) for size in sizes])
        for factor in returned_factors(operation)]
    is_truncating(operation) && push!(outputs, ())
    options = Options(operation, working_type(T), driver, true, threads)
    return on_device_of(like) do
        translating_failures(container) do allocations
            inputs = map!(size -> View(C_NULL, size..., 0, 0), allocate(allocations, View, length(sizes)), sizes)
            summary = summarize(Job(options, inputs, allocations), device_of(like), HostTuning())
            Plan(public_result(operation, outputs), summary.workspace_bytes, summary.flops, collect(summary.rows))
        end
    end
end

function Base.show(io::IO, ::MIME"text/plain", plan::Plan)
    println(io, rpad("kernel", 22), lpad("shape", 12), lpad("groups", 8), lpad("blocks", 8))
    key(row) = (String(collect(Iterators.takewhile(!=(0), row.kernel))), "$(row.rows)x$(row.cols)")
    totals = foldl((sums, row) -> mergewith!(+, sums, Dict(key(row) => [1, row.blocks])), plan.rows; init=Dict())
    for (kernel, shape) in unique(map(key, plan.rows))
        println(io, rpad(kernel, 22), lpad(shape, 12), lpad.(totals[(kernel, shape)], 8)...)
    end
    print(io, "workspace: ", plan.workspace_bytes, " bytes, flops: ", round(plan.flops; sigdigits=3))
end

Base.show(io::IO, plan::Plan) = show(io, MIME"text/plain"(), plan)
