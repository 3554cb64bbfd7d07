# A truncation on a GPU: the whole factorization into staging, its values to the host for the
# decision, and one launch that copies what is kept.

function run_on_gpu((; whole)::Truncated, caller::Caller, job::Job)
    pipeline, rule = Pipeline(whole.family, caller, job), Rule(job)
    queue, staged = pipeline.queue, staged_batch(Options(whole.form, job), job)
    table = require_on_device(queue, table_bytes(job) + staging_bytes(staged))
    stage_outputs!(staged, table + table_bytes(job))
    factor_on_gpu!(pipeline, staged)
    refuse_unhermitian!(staged, job)
    divisors = decide!(job, rule, fetch_spectra(queue, staged.outputs.values, job))
    will_raise(job) && return
    transfers = kept_parts(provide_kept!(caller, job, rule), staged.outputs, job, rule, divisors)
    run_and_wait(() -> transfer(queue, transfers, table), queue)
end

table_bytes(job::Job) = aligned(3block_count(job) * sizeof(Transfer))

summarize_on_gpu((; whole)::Truncated, job::Job) = with_decision(summarize_on_gpu(whole, job), job,
    2table_bytes(job) + staging_bytes(staged_batch(Options(whole.form, job), job)) +
    value_count(job) * sizeof(Float64))

"Copy the staged values, which lie end to end, to the host."
function fetch_spectra(queue::Queue, remote::Span{View}, job::Job)
    isempty(remote) && return remote
    buffer = allocate(job.allocations, UInt8, value_count(job) * real_bytes(job.settings.dtype))
    run_and_wait(() -> download(queue, buffer, remote[1].data), queue)
    return map!(view -> shifted(view, Int(buffer.data) - Int(remote[1].data)),
        allocate(job.allocations, View, length(remote)), remote)
end

function kept_parts(outputs::Factors, staged::Factors, job::Job, rule::Rule, divisors::Span{Norm})
    transfers, count = allocate(job.allocations, Transfer, 3block_count(job)), 0
    for factor in instances(Factor), (block, target) in enumerate(outputs[factor])
        isempty(target) && continue
        source = leading_part(staged[factor][block], factor, job.results.ranks[block])
        divisor = divisors[group_of(rule, block)]
        transfers[count+=1] = Transfer(by_columns(source, factor), by_columns(target, factor),
            factor == VALUES, staged.values[block].data, divisor.scale, sqrt(divisor.sum),
            power_of(rule, factor), 0.0)
    end
    return slice(transfers, 1:count)
end
