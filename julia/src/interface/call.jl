# The way of a call from Julia, the same for every public function.

# Not parametric, so that the back ends are compiled once for all element types and containers.
struct JuliaCaller <: Caller
    eltype::DataType
    container::Union{Listed,Keyed,Stacked}
    arrays::Vector
    out::Any
    results::Vector{Any}    # one container per factor
    held::Vector{Any}       # everything that the job points into
end

function run_workers(caller::JuliaCaller, sweep::Sweep, count::Int)
    tasks = [Threads.@spawn work(sweep, nothing, worker) for worker in 2:count]
    try
        work(sweep, caller, 1)
    finally
        # The workers use memory that is freed on return, so not even Ctrl-C may leave them behind.
        cancel(sweep)
        disable_sigint(() -> foreach(Base._wait, tasks))
    end
    foreach(wait, tasks)
end

output_dims(operation::Operation, factor::Factor, m::Int, n::Int, rank::Int=min(m, n)) =
    factor_shape(operation, factor, m, n, rank)[1:(factor == VALUES ? 1 : 2)]

function provide_outputs!(caller::JuliaCaller, job::Job, ranks::Span{Int})
    (; container, arrays, out) = caller
    T, operation = caller.eltype, job.options.operation
    stacked = container isa Stacked && !is_truncating(operation)
    like = isempty(arrays) ? Matrix{T}(undef, 0, 0) : arrays[1]
    for (position, factor) in enumerate(returned_factors(operation))
        S, ndim = factor == VALUES ? (real(T), 1) : (T, 2)
        dims = stacked ? [(output_dims(operation, factor, size(like)[1:2]...)..., container.axes...)] :
            factor == VALUES ? [(output_shape(job, factor, block, ranks)[1],) for block in eachindex(job.inputs)] :
            [output_shape(job, factor, block, ranks) for block in eachindex(job.inputs)]
        given = out === nothing ? nothing : has_vectors(operation) ? out[position] : out
        items = given === nothing ? new_arrays(like, S, Val(ndim), dims) : checked_outputs(caller, given, like, S, dims)
        push!(caller.held, items)
        push!(caller.results, given !== nothing ? given : stacked ? only(items) : wrap(container, items))
        describe!(job.outputs[factor], items, ndim)
    end
    out === nothing || check_overlap(job)
    return nothing
end

new_arrays(like, ::Type{S}, ::Val{ndim}, dims::Vector) where {S,ndim} =
    isempty(dims) ? Array{S,ndim}[] : [new_array(like, S, size) for size in dims]

function checked_outputs(caller::JuliaCaller, given, like, ::Type{S}, dims::Vector) where {S}
    (; container) = caller
    items = container isa Stacked ? [given] : per_block(container, length(dims), given, "an output")
    for (i, (A, expected)) in enumerate(zip(items, dims))
        A isa AbstractArray{S} && size(A) == expected && is_strided(A) && device_of(A) == device_of(like) && continue
        label = container isa Stacked ? "" : " for block $(repr(block_name(container, i)))"
        throw(ArgumentError("an output$label must be a strided $S array of size $expected on the " *
                            "blocks' device, not $(summary(A))"))
    end
    return items
end

function Options(operation::Operation, ::Type{T}, driver, fix_gauge, threads) where {T}
    threads === nothing || (threads isa Integer && threads >= 1) ||
        throw(ArgumentError("threads must be a positive integer, not $(repr(threads))"))
    known = findfirst(==(Symbol(driver)), DRIVER_SYMBOLS)
    # An unknown name becomes a number that no function has, and the core lists those it does have.
    number = known === nothing ? reinterpret(Driver, Int32(31)) : Driver(known - 1)
    return Options(operation, dtype_of(T), number, choice(:fix_gauge, fix_gauge, (false, true)) == 2,
        something(threads, Threads.nthreads()))
end

const DRIVER_SYMBOLS = map(driver_symbol, instances(Driver))

"Run `f(allocations)`, turning a `Failure` into the exception that names the user's block."
function translating_failures(f, container)
    failure = try
        return with_allocations(f)
    catch error
        error isa Failure ? error : rethrow()
    end
    throw(public_error(failure, failure.index == 0 ? nothing : block_name(container, failure.index)))
end

function result_names(operation::Operation)
    names = is_svd(operation) ? (:U, :S, :Vh) : is_eigh(operation) ? (:D, :V) :
        operation == QR_COMPACT ? (:Q, :R) : (:L, :Q)
    return is_truncating(operation) ? (names..., :error) : names
end

public_result(operation::Operation, results::Vector) =
    has_vectors(operation) ? NamedTuple{result_names(operation)}(Tuple(results)) : results[1]

function factorize(operation::Operation, blocks; driver=:auto, fix_gauge=true, threads=nothing,
    out=nothing, rule=(;), tuning=HostTuning())
    container, items = unwrap(blocks, 2)
    T, device, arrays = prepare(container, items, 2)
    truncating, count = is_truncating(operation), block_count(container, items)
    truncating && container isa Stacked && length(container.axes) > 1 &&
        throw(ArgumentError("a truncation takes one batch axis at most; reshape the array"))
    out === nothing || !has_vectors(operation) || length(out) == length(result_names(operation)) ||
        throw(ArgumentError("the outputs must be a tuple ($(join(result_names(operation), ", ")))"))
    options = Options(operation, T, driver, fix_gauge, threads)
    owned = truncating ? OwnedRule(container, count; rule...) : OwnedRule(NO_RULE, (), nothing)
    caller = JuliaCaller(T, container, arrays, out, [], Any[arrays, owned])
    run() = translating_failures(allocations -> run_call(caller, options, owned, device, tuning, count, allocations), container)
    device.platform == CPU ? run() : on_device_of(run, arrays[1])
    return public_result(operation, caller.results)
end

function run_call(caller::JuliaCaller, options::Options, owned::OwnedRule, device::Device, tuning::Tuning,
    count::Int, allocations::Allocations)
    held = caller.held
    GC.@preserve held begin
        inputs = describe!(allocate(allocations, View, count), caller.arrays, 2)
        errors = execute(caller, Job(options, inputs, allocations), owned.rule, device, tuning)
        is_truncating(options.operation) && push!(caller.results, public_errors(real(caller.eltype), owned, errors))
    end
    return nothing
end
