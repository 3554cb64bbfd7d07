# A truncation on a GPU: the whole factorization into staging, the decision, and one launch that
# copies what is kept. The host decides, unless the factorization was deferred.

function run_on_gpu((; whole)::Truncated, caller::Caller, job::Job, _)
    pipeline, rule = Pipeline(whole.family, caller, job), Rule(job)
    queue, staged = pipeline.queue, staged_batch(Options(whole.form, job), job)
    staging = require_on_device(queue, staging_bytes(staged))
    stage_outputs!(staged, staging)
    may_defer = rule.pads && job.settings.gives_nan != 0 && offers(caller, PROVIDE_ERRORS) &&
        block_count(job) > 0
    factor_on_gpu!(pipeline, staged, may_defer) || return cut_by_host(queue, job, rule, staged)
    outputs = provide_kept!(caller, job, rule)
    decision = decide_on_gpu(queue, job, rule, staged.outputs.values)
    keep_leading(queue, job, rule, staged.outputs, outputs, decision...)
end

function cut_by_host(queue::Queue, job::Job, rule::Rule, staged::Batch)
    refuse_unhermitian!(staged, job)
    divisors = decide!(job, rule, fetch_spectra(queue, staged.outputs.values, job))
    will_raise(job) && return
    outputs = provide_kept!(queue.caller, job, rule)
    table, parts = new_table(arena -> decision_layout(arena, job), job.allocations)
    map!(rank -> rank % Int32, parts.ranks, job.results.ranks)
    map!(norm -> (norm.scale, norm.sum), parts.divisors, divisors)
    with_table(queue, table) do address
        keep_leading(queue, job, rule, staged.outputs, outputs, address,
            part_at(address, table, parts.divisors))
    end
    wait_for(queue)
end

function summarize_on_gpu((; whole)::Truncated, job::Job, planned)
    tables = layout_bytes(arena -> (deciding_layout(arena, job); cut_layout(arena, job))) +
        block_count(job) * sizeof(KeptItem)
    return with_decision(summarize_on_gpu(whole, job, planned), job,
        2tables + staging_bytes(staged_batch(Options(whole.form, job), job)))
end

function run_on_gpu(::Ranks, caller::Caller, job::Job, _)
    spectra, element = views(job.inputs[1]), real_bytes(job.settings.dtype)
    follows(i) = spectra[i].data == spectra[i-1].data + spectra[i-1].rows * element
    require(all(follows, 2:length(spectra)), "spectra on a GPU have to lie end to end")
    decide!(job, Rule(job), fetch_spectra(Queue(caller, job), spectra, job))
end

summarize_on_gpu(ranks::Ranks, job::Job, planned) = summarize_on_cpu(ranks, job, planned)

"Copy values that lie end to end to the host."
function fetch_spectra(queue::Queue, remote::Span{View}, job::Job)
    isempty(remote) && return remote
    count = sum(spectrum -> spectrum.rows, remote)
    buffer = allocate(job.allocations, UInt8, count * real_bytes(job.settings.dtype))
    run_and_wait(() -> download(queue, buffer, remote[1].data), queue)
    return map!(view -> shifted(view, Int(buffer.data) - Int(remote[1].data)),
        allocate(job.allocations, View, length(remote)), remote)
end

"As in keep.cu."
struct KeptItem
    whole::NTuple{3,Placed}
    kept::NTuple{3,Placed}
    group::Int
end

function keep_leading(queue::Queue, job::Job, rule::Rule, staged::Factors, outputs::Factors,
    ranks::DevicePointer, divisors::DevicePointer)
    items = allocate(job.allocations, KeptItem, block_count(job))
    isempty(items) && return
    origins = (staged.values[1].data, map(own -> origin_of(outputs[own]), instances(Factor))...)
    for block in eachindex(items)
        placed(factors, own, origin) =
            Placed(by_columns(entry(factors[own], block, NO_VIEW), own), origins, origin)
        items[block] = KeptItem(map(own -> placed(staged, own, 1), instances(Factor)),
            map(own -> placed(outputs, own, origin_number(own)), instances(Factor)),
            group_of(rule, block) - 1)
    end
    entries = maximum(item -> maximum(own -> prod(size(own.relative)), item.kept), items)
    with_table(queue, items) do table
        launch(queue, TRUNCATION_PROGRAM, "keep_leading", by_items(length(items), 3, entries),
            table, origins, ranks, divisors, rule.powers...)
    end
end
