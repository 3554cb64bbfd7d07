# The way of a call from Julia, the same for every public function.

"Run `f(job)` on a job whose operands are still empty, and name the user's block on failure."
function with_job(f, description::Description, container, count::Int, T::Type, device::Device,
    keywords::Keywords, others::Int=count)
    (; driver, threads, gives_nan, tables, labels) = keywords
    settings = Settings(dtype_of(T), device.platform, device.ordinal, driver, threads, gives_nan,
        container isa Stacked, labels === nothing ? 1 : length(labels))
    failure = try
        return GC.@preserve tables with_allocations() do allocations
            options = map!(Span, allocate(allocations, Table, length(tables)), tables)
            inputs = new_operands(allocations, description.inputs, count, others)
            results = Results(allocations, description, count, settings.groups)
            f(Job(description, settings, options, inputs, results, allocations))
        end
    catch error
        error isa Failure ? error : rethrow()
    end
    throw(public_error(failure, container, description, device.platform))
end

"Julia as the `Caller` of a job."
mutable struct Context
    const job::Job
    const container::Any
    const items::Vector         # the blocks as given
    const arrays::Vector        # the same, or copies that the core can read
    const stacks::Bool
    const out::Any
    const results::Vector{Any}  # one container per output
    const held::Vector{Any}     # everything else that the job points into
    workers::Vector{Task}
end

# An exception passes through the C call, since all frames between here and its handler are Julia's.
function serve(address::Ptr{Cvoid}, service::Service, argument::Int)
    context = unsafe_pointer_to_objref(address)::Context
    if service == PROVIDE_OUTPUTS
        make_outputs!(context, Span{Int}(Ptr{Int}(argument), block_count(context.job)))
    elseif service == START_WORKERS
        team = unsafe_load(Ptr{Team}(argument))
        foreach(i -> push!(context.workers, Threads.@spawn work_in(team, i + 1)), 1:team.helpers)
    elseif service == JOIN_WORKERS
        # The workers use memory that is freed on return, so not even Ctrl-C may leave them behind.
        disable_sigint(() -> foreach(Base._wait, context.workers))
        empty!(context.workers)
    elseif service == ALLOCATE
        buffer = try
            new_array(context.arrays[1], UInt8, (argument,))
        catch error
            is_out_of_memory(error) ? (return 0) : rethrow()
        end
        return Int(data_pointer(last(push!(context.held, buffer))))::Int
    elseif service == FREE
        filter!(x -> eltype(x) !== UInt8 || Int(data_pointer(x)) != argument, context.held)
    else
        @warn unsafe_string(Ptr{UInt8}(argument))
    end
    return 0
end

const SERVICES = bits(PROVIDE_OUTPUTS, START_WORKERS, JOIN_WORKERS, ALLOCATE, FREE, WARN)

function run_in(context::Context, @nospecialize(operation), planned::Ptr, services, device::Device)
    caller = Caller(@cfunction(serve, Int, (Ptr{Cvoid}, Service, Int)),
        pointer_from_objref(context), services, context.out !== nothing, device.stream)
    return GC.@preserve context run_job(operation, caller, context.job, planned)
end

factorize(operation::Operation, blocks; out=nothing, keywords...) =
    factorize(operation, blocks, out, Dict{Symbol,Any}(keywords))

function factorize(@nospecialize(operation::Operation), blocks, out, given::Dict{Symbol,Any})
    description = operation.description::Description
    ndim, cuts = length(description.inputs[1].sides), decides_ranks(description)
    container, items = unwrap(blocks, ndim)
    T, device, arrays = prepare(container, items, ndim)
    cuts && out !== nothing && refuse("out is not a keyword of a truncation")
    count = item_blocks(container, items)
    keywords = Keywords(description, container, count, given)
    stacks = gives_stacks(description, container, keywords.padded)
    results = using_device(device, arrays) do
        with_job(description, container, count, T, device, keywords) do job
            context = Context(job, container, items, arrays, stacks, out, [], [], Task[])
            describe!(job.inputs[1], arrays, ndim)
            status = run_in(context, operation, plan_job(operation, job), SERVICES, device)
            status == SUCCESS || throw_block_error(job.results.status, container)
            isempty(description.outputs) &&
                push!(context.results, wrap(container, collect(job.results.ranks)))
            errors, labels = real(T).(job.results.errors), keywords.labels
            cuts || return context.results
            return push!(context.results, labels === nothing ? errors[1] : Dict(labels .=> errors))
        end
    end
    return public_result(description, results)
end
