# A truncation on a GPU: the whole factorization into staging, the decision, and one launch that
# copies what is kept. The host decides, unless the factorization was deferred.

function run_on_gpu((; whole)::Truncated, caller::Caller, job::Job, _)
    pipeline, rule = Pipeline(whole.family, caller, job), Rule(job)
    queue, staged = pipeline.queue, staged_batch(Options(whole.form, job), job)
    staging = require_on_device(queue, staging_bytes(staged))
    stage_outputs!(staged, staging)
    is_deferred = factor_on_gpu!(pipeline, staged, can_decide_on_gpu(queue, job, rule))
    is_deferred && return cut_on_gpu(queue, job, rule, staged.outputs)
    refuse_unhermitian!(staged, job)
    cut_by_host(queue, job, rule, staged.outputs)
end

"Whether the call needs nothing of the decision on the host, and so need not wait for it."
can_decide_on_gpu(queue::Queue, job::Job, rule::Rule) = rule.pads && isempty(rule.divisors) &&
    job.settings.gives_nan != 0 && offers(queue.caller, PROVIDE_ERRORS) && block_count(job) > 0 &&
    is_sound(() -> decides_as_host(queue), queue, "decide_ranks", "calls wait for the host to cut")

"Cut the `whole` factors, whose values lie end to end."
function cut_on_gpu(queue::Queue, job::Job, rule::Rule, whole::Factors)
    outputs = provide_kept!(queue.caller, job, rule)
    errors = DevicePointer(ask(queue.caller, PROVIDE_ERRORS, job.settings.groups))
    decision = decide_on_gpu(queue, job, rule, whole.values, errors)
    keep_leading(job.allocations, queue, rule, whole, outputs, decision...)
end

"The same, but the host waits for the values and decides."
function cut_by_host(queue::Queue, job::Job, rule::Rule, whole::Factors)
    divisors = decide!(job, rule, fetch_spectra(queue, whole.values, job))
    will_raise(job) || deliver_on_gpu(queue, job, rule, whole, divisors)
    return nothing
end

"Copy into the outputs what the host has decided to keep, and wait for that."
function deliver_on_gpu(queue::Queue, job::Job, rule::Rule, whole::Factors, divisors::Span{Norm})
    outputs = provide_kept!(queue.caller, job, rule)
    require_room(outputs, job)
    table, parts = new_table(arena -> decision_layout(arena, job), job.allocations)
    map!(rank -> rank % Int32, parts.ranks, job.results.ranks)
    map!(norm -> (norm.scale, norm.sum), parts.divisors, divisors)
    with_table(queue, table) do address
        keep_leading(job.allocations, queue, rule, whole, outputs, address,
            part_at(address, table, parts.divisors))
    end
    wait_for(queue)
end

"What the decision and the copy take. A table is there twice if the ring has no room for it."
gpu_cut_bytes(job::Job) = 2block_count(job) * sizeof(KeptItem) +
    2layout_bytes(arena -> (deciding_layout(arena, job); cut_layout(arena, job)))

summarize_on_gpu((; whole)::Truncated, job::Job, planned) =
    with_decision(summarize_on_gpu(whole, job, planned), job,
        gpu_cut_bytes(job) + staging_bytes(staged_batch(Options(whole.form, job), job)))

function run_on_gpu(::Ranks, caller::Caller, job::Job, _)
    queue = Queue(caller, job)
    spectra = end_to_end(queue, views(job.inputs[1]), job)
    decide!(job, Rule(job), fetch_spectra(queue, spectra, job))
end

summarize_on_gpu(::Ranks, job::Job, _) = extended(NO_WORK, gathering_bytes(job))

"The `spectra` on a GPU if they lie end to end, or else copies in its workspace that do."
function end_to_end(queue::Queue, spectra::Span{View}, job::Job)
    element = real_bytes(job.settings.dtype)
    is_dense(spectrum) = spectrum.rows <= 1 || spectrum.row_stride == element
    follows(i) = spectra[i].data == spectra[i-1].data + spectra[i-1].rows * element
    all(is_dense, spectra) && all(follows, 2:length(spectra)) && return spectra
    next = workspace = require_on_device(queue, value_count(job) * element)
    origins = (origin_of(spectra), workspace, workspace, workspace)
    copies = allocate(job.allocations, View, length(spectra))
    gathers = allocate(job.allocations, Transfer, length(spectra))
    for (block, spectrum) in enumerate(spectra)
        copies[block] = View(next, spectrum.rows, 1, element, 0)
        gathers[block] =
            Transfer(Placed(spectrum, origins, 1), Placed(copies[block], origins, 2), true)
        next += spectrum.rows * element
    end
    transfer(queue, gathers, origins)
    return copies
end

"What that takes, with the copy of the values on the host."
gathering_bytes(job::Job) = block_count(job) * (2sizeof(View) + 2sizeof(Transfer)) +
    2value_count(job) * real_bytes(job.settings.dtype)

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

function keep_leading(memory::Allocations, queue::Queue, rule::Rule, whole::Factors,
    outputs::Factors, ranks::DevicePointer, divisors::DevicePointer)
    isempty(whole.values) && return
    can_launch(queue, "keep_leading", keep_probes) ?
        launch_keeping(memory, queue, rule, whole, outputs, ranks, divisors) :
        keep_by_host(memory, queue, rule, whole, outputs, ranks, divisors)
end

function launch_keeping(memory::Allocations, queue::Queue, rule::Rule, whole::Factors,
    outputs::Factors, ranks::DevicePointer, divisors::DevicePointer)
    items = allocate(memory, KeptItem, length(whole.values))
    origins = (origin_of(whole.values), map(role -> origin_of(outputs[role]), FACTOR_ROLES)...)
    for block in eachindex(items)
        placed(factors, role, origin) =
            Placed(by_columns(entry(factors[role], block, NO_VIEW), role), origins, origin)
        items[block] = KeptItem(map(role -> placed(whole, role, 1), FACTOR_ROLES),
            map(role -> placed(outputs, role, origin_number(role)), FACTOR_ROLES),
            group_of(rule, block) - 1)
    end
    entries = maximum(item -> maximum(factor -> prod(size(factor.relative)), item.kept), items)
    with_table(queue, items) do table
        launch(queue, TRUNCATION_PROGRAM, "keep_leading", by_items(length(items), 3, entries),
            table, origins, ranks, divisors, rule.powers...)
    end
end
