# The way of a call whose blocks meet by a table, such as products and copies.

"The plan of a table that never changes. Copies of its owner share it."
mutable struct KeptPlan
    const allocations::Allocations
    planned::Ptr{Cvoid}
end

KeptPlan() = finalizer(kept -> free_all(kept.allocations), KeptPlan(Allocations(), C_NULL))

Base.deepcopy_internal(kept::KeptPlan, ::IdDict) = kept

"The words of the option `scale`, and the type that it promotes `T` to."
function scale_words(scale, rows::Int, T::Type)
    factors = scale === nothing ? Float64[] : vec(collect(scale))
    eltype(factors) <: Number && (scale isa Union{Nothing,Number} || length(factors) == rows) ||
        refuse("scale must be one number, or one for each of the $rows rows")
    return collect(reinterpret(Int, ComplexF64.(factors))), eltype(factors) <: Real ? T : complex(T)
end

"""
Run `operation` on `inputs`, a `(count, items)` each, and on the same pair for the output, which
`make_output(widths)` returns unless the caller has given it as `out`. Return that pair.
"""
function run_tabled(make_output, @nospecialize(operation::Operation), noun::String, inputs, out,
    T::Type, device::Device, given::Dict{Symbol,Any}; kept=nothing)
    description, (count, like) = operation.description, inputs[1]
    keywords = Keywords(description, Listed(), count, given)
    return using_device(device, like) do
        with_job(description, Rows(noun), count, T, device, keywords, inputs[end][1]) do job
            (; settings, options, allocations, results) = job
            for (operand, slot, (_, items)) in zip(job.inputs, description.inputs, inputs)
                describe!(operand, items, length(slot.sides))
            end
            if kept !== nothing && kept.planned == C_NULL
                kept.planned = plan_job(operation,
                    Job(description, settings, options, job.inputs, results, kept.allocations))
            end
            planned = kept === nothing ? plan_job(operation, job) : kept.planned
            output = @something out make_output(summarize_job(operation, job, planned).widths)
            ndim = length(description.outputs[1].sides)
            results.outputs[1] = Operand(allocations, output[1], ndim)
            describe!(results.outputs[1], output[2], ndim)
            context = Context(job, Listed(), like, like, false, out, [], [inputs, output, kept], [])
            run_in(context, operation, planned, SERVICES & ~bits(PROVIDE_OUTPUTS), device)
            output
        end
    end
end

"Refuse an `out` whose `items` cannot take results of type `T` on this `device`."
function check_out(items::Union{Vector,Nothing}, accumulate, T::Type, device::Device)
    items === nothing && return accumulate == true && refuse("accumulate adds to out; pass that")
    for (i, item) in enumerate(items)
        A = item isa Packed ? item.data : item
        A isa AbstractArray{T} && is_strided(A) && device_of(A) == device ||
            refuse("out must hold strided $T arrays on the inputs' device, but number $i ",
                "is $(summary(A))")
    end
end

"The [`Plan`](@ref) for inputs with blocks of these `sizes`. `shapes(widths)` gives its shapes."
function plan_tabled(shapes, operation::Operation, noun::String, sizes, T::Type, device, given::Dict)
    description, count = operation.description, length(sizes[1])
    return on_planned_device(T, device) do T, device
        keywords = Keywords(description, Listed(), count, given)
        with_job(description, Rows(noun), count, T, device, keywords, length(sizes[end])) do job
            for (operand, own) in zip(job.inputs, sizes)
                map!(size -> View(C_NULL, size..., 0, 0), views(operand), own)
            end
            (; workspace_bytes, flops, rows, widths) =
                summarize_job(operation, job, plan_job(operation, job))
            Plan(shapes(widths), workspace_bytes, flops, collect(rows))
        end
    end
end
