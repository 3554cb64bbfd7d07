# The way of a call from Julia, the same for every public function. It is type-stable, and with
# given outputs on the host it leaves the heap alone.

"Run `f(job)` on a job whose operands are still empty, and name the user's block on failure."
function with_job(f::F, description::Description, container, count::Int, ::Type{T}, device::Device,
    keywords::NamedTuple, others::Int=count) where {F,T}
    failure = try
        return with_allocations() do allocations
            f(new_job(allocations, description, container, count, others, dtype_of(T), device,
                keywords))
        end
    catch error
        error isa Failure ? error : rethrow()
    end
    throw(public_error(failure, container, description, device.platform))
end

"What the core may ask for beyond threads: outputs whose widths it decides, and memory on a GPU."
mutable struct Context
    const provide::Any          # takes the widths, unless it is `nothing`
    const like::Any             # an array on the device
    const buffers::Vector{Any}
end

# They are kept with the calling task, so that a call needs no `Context` to have workers.
workers() = get!(Vector{Task}, task_local_storage(), workers)::Vector{Task}

# An exception passes through the C call, since all frames between here and its handler are Julia's.
function serve(address::Ptr{Cvoid}, service::Service, argument::Int)
    context() = unsafe_pointer_to_objref(address)::Context
    if service == PROVIDE_OUTPUTS
        context().provide(Ptr{Int}(argument))
    elseif service == START_WORKERS
        team = unsafe_load(Ptr{Team}(argument))
        foreach(i -> push!(workers(), Threads.@spawn work_in(team, i + 1)), 1:team.helpers)
    elseif service == JOIN_WORKERS
        # The workers use memory that is freed on return, so not even Ctrl-C may leave them behind.
        disable_sigint(() -> foreach(Base._wait, workers()))
        empty!(workers())
    elseif service == ALLOCATE
        buffer = try
            new_array(context().like, UInt8, (argument,))
        catch error
            is_out_of_memory(error) ? (return 0) : rethrow()
        end
        return Int(data_pointer(last(push!(context().buffers, buffer))))::Int
    elseif service == FREE
        buffers = context().buffers
        free_workspace!(popat!(buffers, findlast(x -> Int(data_pointer(x)) == argument, buffers)))
    else
        @warn unsafe_string(Ptr{UInt8}(argument))
    end
    return 0
end

"Run a `planned` job on the device of `like`. Without `provide`, its outputs are described already."
function run_planned(operation::Operation, job::Job, planned::Ptr, device::Device, like,
    checks_overlap::Bool, provide=nothing)
    context = device.platform == CPU && provide === nothing ? nothing : Context(provide, like, [])
    caller = caller_for(context, checks_overlap, device)
    try
        return GC.@preserve context run_job(operation, caller, job, planned)
    finally
        context === nothing || foreach(free_workspace!, context.buffers)
    end
end

@noinline function caller_for(context::Union{Context,Nothing}, checks_overlap::Bool, device::Device)
    services = bits(START_WORKERS, JOIN_WORKERS, WARN)
    context === nothing || (services |= bits(ALLOCATE, FREE))
    context === nothing || context.provide === nothing || (services |= bits(PROVIDE_OUTPUTS))
    return Caller(@cfunction(serve, Int, (Ptr{Cvoid}, Service, Int)),
        context === nothing ? C_NULL : pointer_from_objref(context), services, checks_overlap,
        device.stream)
end

factorize(operation::Operation, containers...; keywords...) =
    factorize(typed(operation), containers...; keywords...)

"The public result of an operation on its `containers`, one for each input."
function factorize(signature::Typed, containers::Vararg{Any,N}; out=nothing, keywords...) where {N}
    return public_result(named_result(signature, containers, out, values(keywords)))
end

public_result(result::NamedTuple) = length(result) == 1 ? only(result) : result

function named_result(signature::Typed, containers::Tuple, out, keywords::NamedTuple)
    inputs = Inputs(signature, unwrap_inputs(signature, containers))
    return first(run_operation(signature, inputs, out, keywords))
end

"""
Return the result by name, and for a truncation each block's rank. The inputs after the first have
`others` blocks.
"""
function run_operation(signature::Typed, inputs::Inputs{T}, out, keywords::NamedTuple,
    others::Int=inputs.count) where {T}
    (; container, count, device) = inputs
    truncates(signature) && !(out isa Union{Nothing,Decided}) &&
        refuse("out is not a keyword of a truncation")
    kind = output_kind(signature, container, keywords)
    outputs, ranks, errors = using_device(device, first(inputs.items)) do
        with_job(job -> run_on_inputs(signature, job, inputs, kind, out),
            signature.operation.description, container, count, T, device, keywords, others)
    end
    truncates(signature) || return outputs, nothing
    labels = block_labels(container, count, keywords)
    error = labels === nothing ? real(T)(errors[1]) :
        Dict{eltype(labels),real(T)}(zip(unique(labels), errors))
    return (; outputs..., error), ranks
end

"Return the outputs by name, and a truncation's rank for each block and error for each group."
function run_on_inputs(signature::Typed, job::Job, inputs::Inputs, kind, out)
    (; container, arrays, device), (; operation) = inputs, signature
    map(Tuple(signature.inputs), arrays) do slot, items
        describe!(job.inputs[slot.position], items, block_ndims(slot))
    end
    planned, like = plan_job(operation, job), first_array(first(arrays))
    make(widths) = make_outputs!(job, signature.outputs, inputs, kind, out, widths)
    function run(provide, checks_overlap::Bool)
        status = GC.@preserve arrays run_planned(operation, job, planned, device, like,
            checks_overlap, provide)
        status == SUCCESS || throw_block_error(job.results.status, container)
    end
    by_name(made) = NamedTuple{keys(signature.outputs)}(map(first, made))
    if !truncates(signature)
        made = make(Table())
        may_overlap = out !== nothing && !lie_apart(arrays..., map(last, made)...)
        GC.@preserve made run(nothing, may_overlap)
        return by_name(made), nothing, nothing
    elseif isempty(signature.outputs)
        run(nothing, false)
        ranks = collect(job.results.ranks)
        return (; ranks=wrap(container, ranks)), ranks, collect(job.results.errors)
    end
    decided = Ref{Base.promote_op(make, Table)}()
    run(widths -> decided[] = make(Table(widths, block_count(job))), false)
    return by_name(decided[]), collect(job.results.ranks), collect(job.results.errors)
end
