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
    batched_svd_compact => SVD_COMPACT,
    batched_svd_full => SVD_FULL,
    batched_svd_vals => SVD_VALS,
    batched_svd_trunc => SVD_TRUNC,
    batched_eigh_full => EIGH_FULL,
    batched_eigh_vals => EIGH_VALS,
    batched_eigh_trunc => EIGH_TRUNC,
    batched_qr_compact => QR_COMPACT,
    batched_lq_compact => LQ_COMPACT)

"""
    plan(f, shapes, T; driver=:auto, threads=nothing, device=:cpu)

The [`Plan`](@ref) for calling `f`, one of the `batched_` functions, on blocks of element type `T`.
`shapes` is a container of `(m, n)`, or the size of a stack. `device` is `:cpu`, or any array that
lies on the GPU in question. Nothing is factored.
"""
function plan(f, shapes, T::Type; driver=:auto, threads=nothing, device=:cpu)
    operation = get(() -> refuse("$f is not one of the batched_ functions"), OPERATIONS, f)
    working_type(T) === nothing && refuse("blocks cannot have element type $T")
    device isa AbstractArray || choice(:device, device, (:cpu,))
    like = device isa AbstractArray ? device : Float64[]
    container, sizes = unwrap_shapes(shapes)
    outputs = map(returned_factors(operation)) do factor
        gives_stacks(operation, container) ? stack_dims(operation, factor, Dims(shapes)) :
            wrap(container, [output_dims(operation, factor, size...) for size in sizes])
    end
    result = public_result(operation, is_truncating(operation) ? Any[outputs..., ()] : outputs)
    options = Options(operation, working_type(T), driver, true, threads)
    return on_device_of(like) do
        translating_failures(container) do allocations
            inputs = allocate(allocations, View, length(sizes))
            map!(size -> View(C_NULL, size..., 0, 0), inputs, sizes)
            summary = summarize(Job(options, inputs, allocations), device_of(like), HostTuning())
            Plan(result, summary.workspace_bytes, summary.flops, collect(summary.rows))
        end
    end
end

"The kind of container that `shapes` stands for, and each block's size."
function unwrap_shapes(shapes::Tuple{Integer,Integer,Vararg{Integer}})
    all(>=(0), shapes) || refuse("a stack cannot have size $shapes")
    m, n, axes... = Dims(shapes)
    return Stacked(axes), fill((m, n), prod(axes))
end

function unwrap_shapes(shapes)
    container, sizes = unwrap(shapes, 2)
    for (i, size) in enumerate(sizes)
        size isa Tuple{Integer,Integer} && all(>=(0), size) ||
            refuse(block_label(container, i), " has shape $(repr(size)); pass (rows, columns)")
    end
    return container, convert(Vector{Dims{2}}, sizes)
end

function Base.show(io::IO, ::MIME"text/plain", plan::Plan)
    line(kernel, shape, groups, blocks) =
        println(io, rpad(kernel, 22), lpad(shape, 12), lpad(groups, 8), lpad(blocks, 8))
    key(row) = (String(filter(!iszero, collect(row.kernel))), "$(row.rows)x$(row.cols)")
    totals = Dict{Tuple{String,String},Tuple{Int,Int}}()
    for row in plan.rows
        totals[key(row)] = get(totals, key(row), (0, 0)) .+ (1, row.blocks)
    end
    line("kernel", "shape", "groups", "blocks")
    foreach(name -> line(name..., totals[name]...), unique(map(key, plan.rows)))
    print(io, "workspace: $(plan.workspace_bytes) bytes, flops: ", round(plan.flops; sigdigits=3))
end

Base.show(io::IO, plan::Plan) = show(io, MIME"text/plain"(), plan)
