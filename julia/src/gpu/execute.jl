# A job on a GPU: rounds until every block has succeeded or has no method left, and a truncation
# around that. A block is unfinished while its status is NOT_CONVERGED.

struct Attempts
    "What each block tries in the coming round."
    methods::Span{GpuMethod}
    tried::Span{Int}
end

function Attempts(job::Job)
    count, is_full = length(job.inputs), job.options.operation == SVD_FULL
    for (block, input) in enumerate(job.inputs)
        has_entries = is_full ? max(size(input)...) > 0 : !isempty(input)
        has_entries && (job.status[block] = NOT_CONVERGED)
        # The kernels count entries with 32 bits, as do most of the vendors' drivers.
        (is_full ? max(size(input)...)^2 : prod(size(input))) < 2^30 || fail(OUT_OF_MEMORY)
    end
    return Attempts(allocate(job.allocations, GpuMethod, count),
        allocate(job.allocations, Int, count; zeroed=true))
end

attempts_bytes(count::Int) = allocation_bytes(GpuMethod, count) + allocation_bytes(Int, count)

"Give each unfinished block its next method, and return whether any has one."
function choose_methods!(attempts::Attempts, gpu::Gpu, job::Job)
    previous, method = (-1, -1, 0), NO_METHOD
    for block in eachindex(job.inputs)
        case = (size(oriented_input(job, block))..., attempts.tried[block])
        is_open = job.status[block] == NOT_CONVERGED
        is_open && case != previous &&
            ((previous, method) = (case, next_method(gpu, job.options, case...)))
        attempts.methods[block] = is_open ? method : NO_METHOD
    end
    return any(!=(NO_METHOD), attempts.methods)
end

mark_tried!(attempts::Attempts) =
    foreach(block -> attempts.tried[block] |= bits(attempts.methods[block]),
        eachindex(attempts.tried))

"Factor a job whose outputs are set, and whose operation does not truncate."
function factor_on_gpu!(caller::Caller, queue::Queue, job::Job, tuning::Tuning)
    attempts = Attempts(job)
    while choose_methods!(attempts, queue.gpu, job)
        check_new_methods!(caller, queue, job.options, attempts.methods, tuning) || continue
        run_round!(caller, queue, job, attempts.methods, tuning)
        mark_tried!(attempts)
    end
end

# A misaligned access would kill the context, and with it the user's run.
function check_alignment(views::Span{View}, dtype::DType)
    for view in views
        (Int(view.data) | view.row_stride | view.col_stride) % real_bytes(dtype) == 0 ||
            isempty(view) ||
            fail(DEVICE_FAULT; message="an array is not aligned to its elements; pass a copy of it")
    end
end

function provide_device_outputs!(caller::Caller, job::Job, ranks::Span{Int})
    provide_outputs!(caller, job, ranks)
    foreach(factor -> check_alignment(job.outputs[factor], job.options.dtype),
        (LEFT, VALUES, RIGHT))
end

function execute_on_gpu(caller::Caller, job::Job, rule::Rule, device::Device, tuning::Tuning)
    (; options, allocations) = job
    check_alignment(job.inputs, options.dtype)
    queue = Queue(find_gpu(device), device, options.dtype)
    if !is_truncating(options.operation)
        provide_device_outputs!(caller, job, Span{Int}())
        factor_on_gpu!(caller, queue, job, tuning)
        refuse_unhermitian!(job, rule)
        fill_failed_on_gpu!(caller, queue, job)
        return Span{Float64}()
    end
    staged = untruncated(job)
    layout_at(base) = truncation_layout(Arena(base), staged)
    layout = layout_at(require_on_device(caller, Int(layout_at(C_NULL).stop)))
    stage_outputs!(staged, layout.factors)
    factor_on_gpu!(caller, queue, staged, tuning)
    refuse_unhermitian!(job, rule)
    decision = decide(rule, fetch_spectra(queue, staged), job.status, options, allocations)
    will_raise(job) && return decision.errors
    provide_device_outputs!(caller, job, decision.ranks)
    transfers = kept_parts(job, staged, rule, decision)
    run_and_wait(() -> transfer(queue, transfers, layout.table), queue)
    return decision.errors
end

function fill_failed_on_gpu!(caller::Caller, queue::Queue, job::Job)
    factors, failed = returned_factors(job.options.operation), count(!=(SUCCESS), job.status)
    job.options.gives_nan && failed > 0 || return
    fills, filled = allocate(job.allocations, Transfer, failed * length(factors)), 0
    for block in eachindex(job.status), factor in factors
        job.status[block] == SUCCESS && continue
        fills[filled+=1] = Transfer(NO_VIEW, job.outputs[factor][block], C_NULL, 1, 1,
            factor == VALUES ? NAN_VALUES : NAN_VECTORS, 0)
    end
    table = require_on_device(caller, bytecount(fills))
    run_and_wait(() -> transfer(queue, fills, table), queue)
end

"The job that a truncation cuts from. It shares the truncation's status."
function untruncated(job::Job)
    whole = job.options.operation == SVD_TRUNC ? SVD_COMPACT : EIGH_FULL
    return Job(Options(job.options; operation=whole), job.inputs,
        Outputs(job.allocations, whole, length(job.inputs)), job.status, job.asymmetries,
        job.allocations)
end

@inline truncation_layout(arena::Arena, staged::Job) = (
    table=carve(arena, Transfer, 3length(staged.inputs)).data,
    factors=carve(arena, UInt8, staging_bytes(staged)).data,
    stop=remainder(arena))

value_count(job::Job) = sum(input -> min(size(input)...), job.inputs; init=0)

"Copy the staged values, which lie end to end, to the host."
function fetch_spectra(queue::Queue, staged::Job)
    remote, allocations = staged.outputs.values, staged.allocations
    spectra = allocate(allocations, View, length(remote))
    isempty(remote) && return spectra
    buffer = allocate(allocations, UInt8, value_count(staged) * real_bytes(staged.options.dtype))
    run_and_wait(() -> download(queue, buffer, remote[1].data), queue)
    foreach(block -> spectra[block] = shifted(remote[block],
        Int(buffer.data) - Int(remote[1].data)), eachindex(remote))
    return spectra
end

function kept_content(factor::Factor, absorb::Absorb)
    factor == VALUES && return VALUES_ALONE
    absorb == ABSORB_BOTH && return VECTORS_TIMES_ROOTS
    return absorb == (factor == LEFT ? ABSORB_LEFT : ABSORB_RIGHT) ? VECTORS_TIMES_VALUES : VECTORS
end

function kept_parts(job::Job, staged::Job, rule::Rule, decision::Decision)
    transfers, count = allocate(job.allocations, Transfer, 3length(job.inputs)), 0
    for block in eachindex(job.inputs), factor in returned_factors(job.options.operation)
        decision.ranks[block] > 0 || continue
        by_columns(view) = factor == RIGHT ? transpose(view) : view
        values, divisor = staged.outputs.values[block], decision.divisors[group_of(rule, block)]
        transfers[count+=1] = Transfer(by_columns(staged.outputs[factor][block]),
            by_columns(job.outputs[factor][block]), values.data, divisor.scale, sqrt(divisor.sum),
            kept_content(factor, rule.absorb), is_eigh(job.options.operation) ? values.rows : 0)
    end
    return slice(transfers, 1:count)
end
