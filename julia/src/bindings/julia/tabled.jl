# The way of a call whose blocks meet by a table, such as products and copies.

"The plan of a table that never changes. Copies of its owner share it."
mutable struct KeptPlan
    const allocations::Allocations
    planned::Ptr{Cvoid}
    last_use::UInt64
end

KeptPlan() = finalizer(kept -> free_all(kept.allocations), KeptPlan(Allocations(), C_NULL, 0))

Base.deepcopy_internal(kept::KeptPlan, ::IdDict) = kept

"Plan the `job` into memory that outlives it."
function plan_into!(kept::KeptPlan, operation::Operation, job::Job)
    (; description, settings, options, inputs, results) = job
    return kept.planned =
        plan_job(operation, Job(description, settings, options, inputs, results, kept.allocations))
end

"The answer of an operation that is only planned, for input vectors of these `lengths`."
function ask(question::Operation, name::String, lengths::Vector{Int}, keywords::NamedTuple)
    # The narrowest type refuses only what none could hold.
    return with_job(question.description, Named(name), length(lengths), Float32, HOST_DEVICE,
        keywords) do job
        describe_sizes!(job.inputs[1], tuple.(lengths, 1))
        collect(summarize_job(question, job, plan_job(question, job)).widths)
    end::Vector{Int}
end

"`scale` as `Scales`, checked against the number of `rows`."
function checked_scales(scale, rows::Int)
    scale isa Union{Nothing,Number} && return Scales(scale)
    factors = scale isa AbstractArray ? scale : collect(scale)
    eltype(factors) <: Number && length(factors) == rows ||
        refuse("scale must be one number, or one for each of the $rows rows")
    return Scales(factors)
end

"The type that the factors promote `T` to."
scaled_type(::Type{T}, ::Scales{S}) where {T,S} =
    S === Nothing || eltype(S) <: Real ? T : complex(T)

"""
Run `operation` on `inputs`, a `(count, items)` each, and on the same pair for the output, which
`make_output(widths)` returns unless the caller has given it as `out`. Return that pair.
"""
function run_tabled(make_output::F, operation::Operation, noun::String, inputs::Tuple, out,
    ::Type{T}, device::Device, keywords::NamedTuple, kept=nothing) where {F,T}
    description, (count, items) = operation.description, first(inputs)
    ndim = length(description.outputs[1].sides)
    return using_device(device, items) do
        with_job(description, Rows(noun), count, T, device, keywords, last(inputs)[1]) do job
            (; allocations, results) = job
            map(inputs, ntuple(identity, length(inputs))) do (_, arrays), position
                describe!(job.inputs[position], arrays, ndim)
            end
            kept !== nothing && kept.planned == C_NULL && plan_into!(kept, operation, job)
            kept === nothing || (kept.last_use = time_ns())
            planned = kept === nothing ? plan_job(operation, job) : kept.planned
            output = @something out make_output(summarize_job(operation, job, planned).widths)
            results.outputs[1] = Operand(allocations, output[1], ndim)
            describe!(results.outputs[1], output[2], ndim)
            GC.@preserve inputs output kept run_planned(operation, job, planned, device,
                first_array(items), out !== nothing)
            output
        end
    end
end

"Refuse an `out` whose `items` cannot take results of type `T` on this `device`."
function check_out(items, accumulate, ::Type{T}, device::Device) where {T}
    items === nothing && return accumulate == true && refuse("accumulate adds to out; pass that")
    for (i, item) in enumerate(items)
        A = item isa Packed ? item.data : item
        is_writable(T, A, device) ||
            refuse("out must hold strided $T arrays on the inputs' device, but number $i ",
                "is $(summary(A))")
    end
end

"The [`Plan`](@ref) for inputs with blocks of these `sizes`. `shapes(widths)` gives its shapes."
plan_tabled(shapes, operation::Operation, noun::String, arguments...) =
    plan_tabled(shapes, operation, Rows(noun), arguments...)

function plan_tabled(shapes, operation::Operation, rows::Union{Rows,Named}, sizes, T::Type, device,
    keywords)
    description, count = operation.description, length(sizes[1])
    return on_planned_device(T, device) do T, device
        with_job(description, rows, count, T, device, keywords, length(sizes[end])) do job
            foreach(describe_sizes!, job.inputs, sizes)
            found = summarize_job(operation, job, plan_job(operation, job))
            Plan(shapes(found.widths), found.workspace_bytes, found.flops, collect(found.rows))
        end
    end::Plan
end
