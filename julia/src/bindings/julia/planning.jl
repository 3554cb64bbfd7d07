export plan, Plan

"""
What a call would do. `shapes` mirrors its result with sizes in place of arrays. `shapes`,
`workspace_bytes` and `flops` are upper bounds where the data decides. It shows as a table.
For a factorization on a GPU, `placement` names the method of each block, such as `:host`.
"""
struct Plan
    shapes::Any
    workspace_bytes::Int
    flops::Float64
    rows::Vector{PlanRow}
    placement::Any
end

Plan(shapes, workspace_bytes, flops, rows) = Plan(shapes, workspace_bytes, flops, rows, nothing)

kernel_name(row::PlanRow) = String(filter(!iszero, collect(row.kernel)))

"""
    plan(f, shapes, T; device=:cpu, keywords...)

The [`Plan`](@ref) for calling `f`, one of the `batched_` functions, with these `keywords` on blocks
of element type `T`. `shapes` is a container of `(m, n)`, or the size of a stack. `device` is
`:cpu`, or any array that lies on the GPU in question. Nothing is factored. A function of two
containers takes a pair of such `shapes`, which for `batched_matmul` are vectors or `Packed`. For
`batched_copy` it is the `Moves`. `batched_einsum` and `batched_tensordot` take a tuple with a
dictionary from labels to sizes for each operand, and the keyword `subscripts` or `axes`.
"""
function plan(f, shapes, T::Type; device=:cpu, keywords...)
    operation = get(() -> refuse("$f is not one of the batched_ functions"), FUNCTIONS, f)
    return on_planned_device(T, device) do T, device
        plan_call(operation, shapes, T, device, values(keywords))
    end::Plan
end

"Call `f` with the working type, and with the `Device` that a user's `device` means."
function on_planned_device(f, T::Type, device)
    working_type(T) === nothing && refuse("blocks cannot have element type $T")
    device isa AbstractArray || choice(:device, device, (:cpu,))
    like = device isa AbstractArray ? device : Float64[]
    return on_device_of(() -> f(working_type(T), device_of(like)), like)
end

function plan_call(operation, shapes, T::Type, device::Device, keywords::NamedTuple)
    @nospecialize
    signature = typed(operation)
    container, sizes, stack_sides = input_shapes(keys(signature.inputs), shapes)
    kind, count = output_kind(signature, container, keywords), length(first(sizes))
    return with_job(operation.description, container, count, T, device, keywords) do job
        foreach(describe_sizes!, job.inputs, sizes)
        (; workspace_bytes, flops, rows, widths, placement) =
            summarize_job(operation, job, plan_job(operation, job))
        outputs = map(signature.outputs) do output
            from_items(kind, collect(output_sizes(output, kind, job, stack_sides, widths)))
        end
        truncates(signature) && (outputs = (; outputs..., error=()))
        methods = [row == 0 ? :empty : Symbol(kernel_name(rows[row])) for row in placement]
        Plan(public_result(outputs), workspace_bytes, flops, collect(rows),
            device.platform == CPU ? nothing : container isa Stacked ? methods :
                wrap(container, methods))
    end
end

describe_sizes!(operand::Operand, sizes::Vector) =
    map!(size -> View(C_NULL, size..., 0, 0), views(operand), sizes)

"""
For inputs with these `names`, the kind of container that `shapes` stands for, each input's sizes in
the order of the first, and if they are stacks the first two sides of each.
"""
function input_shapes(names::Tuple, shapes)
    given = length(names) == 1 ? (shapes,) : shapes
    given isa Union{Tuple,AbstractVector} && length(given) == length(names) &&
        !any(part -> part isa Number, given) ||
        refuse("shapes must be a tuple, with those of ", join(names, " and of "))
    unwrapped = map(unwrap_shapes, Tuple(given))
    container, count = unwrapped[1][1], length(unwrapped[1][2])
    sizes = map(unwrapped, names) do (kind, listed), name
        collect(Dims{2}, last(matched(container, count, kind, listed, listed, (names[1], name))))
    end
    return container, sizes, container isa Stacked ? map(size -> Dims(size[1:2]), Tuple(given)) : ()
end

"The kind of container that `shapes` stands for, and each block's size."
function unwrap_shapes(shapes::Tuple{Integer,Integer,Vararg{Integer}})
    all(>=(0), shapes) || refuse("a stack cannot have size $shapes")
    m, n, axes... = Dims(shapes)
    return Stacked(axes), fill((m, n), prod(axes))
end

function unwrap_shapes(shapes)
    container, sizes = unwrap_as_vectors(shapes, 2)
    for (i, size) in enumerate(sizes)
        size isa Tuple{Integer,Integer} && all(>=(0), size) ||
            refuse(block_label(container, i), " has shape $(repr(size)); pass (rows, columns)")
    end
    return container, convert(Vector{Dims{2}}, sizes)
end

function Base.show(io::IO, ::MIME"text/plain", plan::Plan)
    line(kernel, shape, groups, blocks) =
        println(io, rpad(kernel, 22), lpad(shape, 12), lpad(groups, 8), lpad(blocks, 8))
    key(row) = (kernel_name(row), "$(row.rows)x$(row.cols)")
    totals = Dict{Tuple{String,String},Tuple{Int,Int}}()
    for row in plan.rows
        totals[key(row)] = get(totals, key(row), (0, 0)) .+ (1, row.blocks)
    end
    line("kernel", "shape", "groups", "blocks")
    foreach(name -> line(name..., totals[name]...), unique(map(key, plan.rows)))
    print(io, "workspace: $(plan.workspace_bytes) bytes, flops: ", round(plan.flops; sigdigits=3))
end

Base.show(io::IO, plan::Plan) = show(io, MIME"text/plain"(), plan)
