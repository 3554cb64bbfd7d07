# The way of a call from Julia, the same for every public function.

# Not parametric, so that the back ends are compiled once for all element types and containers.
struct JuliaCaller <: Caller
    eltype::DataType
    container::Union{Listed,Keyed,Stacked}
    items::Vector           # the blocks as given
    arrays::Vector          # the same, or copies that the core can read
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

function Options(operation::Operation, ::Type{T}, driver, fix_gauge, threads; uplo=nothing,
    on_error=:raise) where {T}
    threads === nothing || (threads isa Integer && threads >= 1) ||
        refuse("threads must be a positive integer, not $(repr(threads))")
    known = findfirst(==(Symbol(driver)), DRIVER_SYMBOLS)
    # The core answers NO_SUCH_DRIVER with those that the function has.
    number = known === nothing ? NO_SUCH_DRIVER : Driver(known - 1)
    triangle = choice(:uplo, uplo isa Char ? Symbol(uplo) : uplo, (nothing, :L, :U))
    return Options(operation, dtype_of(T), number, switch(:fix_gauge, fix_gauge),
        min(something(threads, Threads.nthreads()), MOST_THREADS), Triangle(triangle - 1),
        choice(:on_error, on_error, (:raise, :nan)) == 2)
end

"More than any machine has cores for."
const MOST_THREADS = 4096

const DRIVER_SYMBOLS = map(driver_symbol, instances(Driver))

function factorize(operation::Operation, blocks; driver=:auto, fix_gauge=true, threads=nothing,
    broadening=nothing, out=nothing, uplo=nothing, on_error=:raise, rule=(;), tuning=HostTuning())
    limit(:broadening, broadening)
    container, items = unwrap(blocks, 2)
    T, device, arrays = prepare(container, items, 2)
    count = block_count(container, items)
    options = Options(operation, T, driver, fix_gauge, threads; uplo, on_error)
    owned = is_truncating(operation) ? OwnedRule(container, count; rule...) : NO_OWNED_RULE
    caller = JuliaCaller(T, container, items, arrays, out, [], Any[arrays, owned])
    using_device(device, arrays) do
        translating_failures(container) do allocations
            run_call(caller, options, owned, device, tuning, count, allocations)
        end
    end
    return public_result(operation, caller.results)
end

function run_call(caller::JuliaCaller, options::Options, owned::OwnedRule, device::Device,
    tuning::Tuning, count::Int, allocations::Allocations)
    held = caller.held
    GC.@preserve held begin
        inputs = describe!(allocate(allocations, View, count), caller.arrays, 2)
        job = Job(options, inputs, allocations)
        errors = execute(caller, job, owned.rule, device, tuning)
        options.gives_nan || check_blocks(job.status, caller.container)
        is_truncating(options.operation) &&
            push!(caller.results, public_errors(real(caller.eltype), owned, errors))
    end
    return nothing
end
