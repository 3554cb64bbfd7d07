# The self-checks of the decision and of the copy on a GPU, and the host's way to make that copy.

fetch_divisors(memory::Allocations, queue::Queue, divisors::DevicePointer, groups::Int) = map!(
    ((scale, sum),) -> Norm(scale, sum, 0.0), allocate(memory, Norm, groups),
    fetch_records(memory, queue, Ptr{NTuple{2,Float64}}(divisors), groups))

@noinline function keep_by_host(memory::Allocations, queue::Queue, rule::Rule, whole::Factors,
    outputs::Factors, remote_ranks::DevicePointer, divisors::DevicePointer)
    refuse_capture(queue, MUST_USE_HOST)
    count = length(whole.values)
    dtype_of(role) = factor_dtype(queue.dtype, role)
    ranks = fetch_records(memory, queue, Ptr{Int32}(remote_ranks), count)
    sources = for_each_factor(memory, whole) do X, role, _
        fetch_matrix(memory, queue, X, dtype_of(role))
    end
    padded = for_each_factor(memory, outputs) do X, role, _
        element = element_bytes(dtype_of(role))
        zeros = allocate(memory, UInt8, X.rows * X.cols * element; zeroed=true)
        column_major(zeros.data, X.rows, X.cols, element)
    end
    kept = for_each_factor(memory, padded) do X, role, block
        leading_part(X, role, Int(ranks[block]))
    end
    norms = fetch_divisors(memory, queue, divisors, maximum(rule.groups; init=1))
    delivery = Delivery(kept, rule, norms, repeated(memory, SUCCESS, count))
    for block in 1:count
        with_eltype(T -> copy_kept!(T, delivery, block, sources, block), queue.dtype)
    end
    for role in FACTOR_ROLES, (target, source) in zip(outputs[role], padded[role])
        store_matrix(memory, queue, target, source, dtype_of(role))
    end
end

"The views that `f(view, role, block)` gives."
@inline for_each_factor(f::F, memory::Allocations, factors::Factors) where {F} =
    Factors(map(FACTOR_ROLES) do role
        tabulate(block -> f(factors[role][block], role, block), memory, View, length(factors[role]))
    end...)

"A rule that pads and normalizes."
probing_rule(powers::NTuple{2,Float64}, weights::Span{Float64}, groups::Table) = Rule(false, true,
    true, powers, Span{Float64}(), weights, groups, Span{Float64}(), Span{Float64}())

"A block of 5 values keeps 3 in a width of 4. Each factor takes another power of them."
function keep_probes(memory::Allocations, queue::Queue, probes::Probes, on_device::Bool)
    single(number, rows, cols) = repeated(memory, probe(probes, number, rows, cols), 1)
    factors(first, k) = Factors(single(first, 37, k), single(first + 1, k, 1),
        single(first + 2, k, 6))
    whole, outputs = factors(1, 5), factors(4, 4)
    rule = probing_rule((1.0, -0.5), Span{Float64}(), Table())
    rank, divisor = repeated(memory, Int32(3), 1), repeated(memory, (0.5, 64.0), 1)
    with_table(queue, divisor) do divisors
        ranks = require_on_device(queue, sizeof(Int32))
        upload(queue, ranks, rank)
        on_device ? launch_keeping(memory, queue, rule, whole, outputs, ranks, divisors) :
            keep_by_host(memory, queue, rule, whole, outputs, ranks, divisors)
    end
end

"Some spectra with ties, and the limits of each of their three groups."
const PROBE_SPECTRA = (sides=(5, 70, 0, 23, 9, 4), groups=(1, 2, 2, 1, 3, 2),
    weights=(2.0, 1.0, 1.0, 1.0, 3.0, 0.5))
const PROBE_LIMITS = (maxrank=(14.0, UNSET, UNSET), maxerror=(UNSET, 9.0, UNSET),
    rtol=(UNSET, UNSET, 0.4), multiplet_tol=(UNSET, 0.01, UNSET))

"A job for `decide!` on those, which lie end to end on the host."
function probe_job(memory::Allocations, queue::Queue)
    (; sides, groups, weights), description = PROBE_SPECTRA, TRUNCATION_RANKS.description
    element, count = real_bytes(queue.dtype), length(sides)
    spectra = allocate(memory, View, count)
    next = allocate(memory, UInt8, sum(sides) * element).data
    for block in 1:count
        spectrum = spectra[block] = View(next, sides[block], 1, element, 0)
        with_eltype(queue.dtype) do T
            for i in 1:spectrum.rows
                unsafe_store!(address(real(T), spectrum, i), real(T)(60 ÷ (i + 1)))
            end
        end
        next += sides[block] * element
    end
    words(numbers) = tabulate(i -> reinterpret(Int, numbers[i]), memory, Int, length(numbers))
    options = tabulate(memory, Table, length(description.options)) do i
        name = description.options[i].name
        name === :groups ? words(groups) : name === :weights ? words(weights) :
            haskey(PROBE_LIMITS, name) ? words(PROBE_LIMITS[name]) : Table()
    end
    results = Results(memory, description, count, maximum(groups))
    fill!(results.status, SUCCESS)
    return Job(description, Settings(queue.dtype, CPU, 0, AUTO, 1, 1, 0, maximum(groups)), options,
        repeated(memory, Operand(spectra), 1), results, memory)
end

@noinline decides_as_host(queue::Queue) = with_allocations() do memory
    job, dtype = probe_job(memory, queue), real_dtype(queue.dtype)
    rule = probing_rule((0.0, 0.0), numbers(job, :weights), option(job, :groups))
    spectra, groups, element = views(job.inputs[1]), job.settings.groups, element_bytes(dtype)
    expected = decide!(job, rule, spectra)

    values = Span{UInt8}(spectra[1].data, value_count(job) * element)
    remote = require_on_device(queue, length(values) + groups * element)
    run_and_wait(() -> upload(queue, remote, values), queue)
    map!(spectrum -> shifted(spectrum, Int(remote) - Int(values.data)), spectra, spectra)
    remote_errors = View(remote + length(values), groups, 1, element, 0)
    remote_ranks, divisors = decide_on_gpu(queue, job, rule, spectra, remote_errors.data)
    ranks = fetch_records(memory, queue, Ptr{Int32}(remote_ranks), length(spectra))
    norms = fetch_divisors(memory, queue, divisors, groups)
    errors = fetch_matrix(memory, queue, remote_errors, dtype)

    is_near(x, y) = abs(x - y) <= (dtype == FLOAT32 ? 1e-6 : 1e-14) * y
    return all(block -> ranks[block] == job.results.ranks[block], eachindex(ranks)) &&
        all(1:groups) do group
            is_near(magnitude_at(errors, group, dtype == FLOAT32), job.results.errors[group]) &&
                is_near(magnitude(norms[group]), magnitude(expected[group]))
        end
end
