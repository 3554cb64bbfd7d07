# A truncation on the CPU, in two sweeps with the decision between them.
#
# The first finds all values. A kernel of one step finds all vectors with them, into staging, and
# the second sweep copies the kept ones from there. A kernel of two steps keeps its reduction
# instead, and in the second sweep finds only the kept vectors, in the caller's arrays. The first
# sweep is repeated while reductions that have paused have to go on.

cut_options(truncated::Truncated, job::Job) = Options(truncated.whole.form, job; is_cut=true)

struct TruncationPlan
    schedule::Schedule
    first_steps::Span{Int}
end

function plan_on_cpu(truncated::Truncated, job::Job)
    family, batch = truncated.whole.family, Batch(cut_options(truncated, job), job)
    steps = first_steps(job, family.tuning)
    schedule = plan_batch(family, batch, early_pauses(job, steps))
    return keep(job.allocations, TruncationPlan(schedule, steps))
end

function summarize_on_cpu(truncated::Truncated, job::Job, planned::Ptr)
    family, schedule = truncated.whole.family, unsafe_load(Ptr{TruncationPlan}(planned)).schedule
    staged = staged_batch(cut_options(truncated, job), job)
    pausing_bytes = (4sizeof(Int) + 1 + 2sizeof(Norm) + TWIN_BYTES_PER_BLOCK) * block_count(job)
    return with_decision(summarize_batch(family, staged, schedule), job,
        pausing_bytes + staging_bytes(staged, deferred_blocks(staged, schedule)) +
        sum(group -> kept_bytes(family, staged, group), schedule.groups; init=0))
end

function run_on_cpu(truncated::Truncated, caller::Caller, job::Job, planned::Ptr)
    family = truncated.whole.family
    (; schedule, first_steps) = unsafe_load(Ptr{TruncationPlan}(planned))
    staged, rule = staged_batch(cut_options(truncated, job), job), Rule(job)
    deferred, scratch = deferred_blocks(staged, schedule), new_scratch(schedule, job.allocations)
    stage_outputs!(staged, allocate(job.allocations, UInt8, staging_bytes(staged, deferred)).data,
        deferred)
    partials = PartialReductions(schedule.groups, allocate_reductions(family, staged, schedule),
        staged.status, find_twins(staged, schedule.groups))
    first, spectra = FindingValues(family, staged, partials, false), staged.outputs.values
    set_first_goals!(partials, first_steps)
    sweep!(first, caller, schedule, job.settings.dtype, scratch)
    refuse_unhermitian!(staged, job)
    while !(isempty(first_steps) || will_raise(job)) &&
        with_allocations(memory -> raise_goals!(partials, job, rule, spectra, memory))
        again = FindingValues(family, staged, partials, true)
        sweep!(again, caller, schedule, job.settings.dtype, scratch)
    end
    divisors = decide!(job, rule, spectra, hidden_norms(partials, job, rule, job.allocations))
    will_raise(job) && return
    second = Delivering(first, Delivery(caller, job, rule, divisors),
        vector_sources(partials.twins, schedule.groups, job))
    sweep!(second, caller, schedule, job.settings.dtype, scratch)
    with_eltype(T -> deliver_twins!(T, second), job.settings.dtype)
    # A block may fail only now, when its outputs have their width.
    fill_failed_on_cpu!(job, rule.pads ? 0.0 : NaN)
    spoil_errors!(job, rule)
end

"For each block, whether its vectors wait for the decision."
function deferred_blocks(batch::Batch, schedule::Schedule)
    deferred = allocate(batch.allocations, Bool, length(batch.inputs))
    for group in schedule.groups, block in group.members
        deferred[block] = group.kernel.has_two_steps
    end
    return deferred
end

function kept_bytes(family::Family, batch::Batch, (; kernel, rows, cols)::Group)
    kernel.has_two_steps || return 0
    (; form, dtype) = batch.options
    return with_eltype(T -> bytes_of_steps(family, T, kernel, form, rows, cols)[1], dtype)
end

function allocate_reductions(family::Family, batch::Batch, (; groups)::Schedule)
    reductions = allocate(batch.allocations, Ptr{UInt8}, length(groups))
    bytes = sum(group -> kept_bytes(family, batch, group), groups; init=0)
    next = allocate(batch.allocations, UInt8, bytes).data
    for (index, group) in enumerate(groups)
        reductions[index], next = next, next + kept_bytes(family, batch, group)
    end
    return reductions
end

struct FindingValues{F}
    family::F
    staged::Batch
    partials::PartialReductions
    resumes::Bool
end

function run_group!(task::FindingValues, ::Type{T}, group::Group, index::Int, scratch) where {T}
    (; family, staged), (; reductions) = task, task.partials
    task.resumes && !has_to_go_on(task.partials, index) && return
    group.kernel.has_two_steps || return factor_group!(family, T, staged, group, scratch)
    first_step!(family, T, staged, group, reductions[index], scratch)
    staged.status[group.members[1]] == SUCCESS || (reductions[index] = C_NULL)
    retry_if_unconverged!(family, T, staged, group.members, group, scratch)
end

struct Delivering{F}
    found::FindingValues{F}
    delivery::Delivery
    sources::Span{Int}      # see `vector_sources`
end

"A kernel of two steps finds the kept vectors in the outputs."
found_in_place((; found, delivery)::Delivering) =
    Factors(delivery.outputs.left, found.staged.outputs.values, delivery.outputs.right)

function run_group!(task::Delivering, ::Type{T}, group::Group, index::Int, scratch) where {T}
    (; family, staged), members = task.found, group.members
    source, reductions = staged.outputs, task.found.partials.reductions
    if group.kernel.has_two_steps
        source, twin = found_in_place(task), entry(task.sources, members[1], 0)
        direct = with_outputs(staged, source)
        if twin in (0, members[1]) && wants_vectors(direct, group)
            # Without a reduction the values came from a retry, and so do the vectors.
            reductions[index] == C_NULL ? give_up!(direct, members[1]) :
                second_step!(family, T, direct, group, reductions[index], scratch)
            retry_if_unconverged!(family, T, direct, members, group, scratch)
        end
        twin == 0 || return
    end
    for block in members
        copy_kept!(T, task.delivery, block, source, block)
    end
end

"A source comes last, since it absorbs its values in place."
function deliver_twins!(::Type{T}, task::Delivering) where {T}
    status = task.found.staged.status
    for (block, source) in enumerate(task.sources)
        source in (0, block) && continue
        status[block] == SUCCESS && (status[block] = status[source])
        copy_kept!(T, task.delivery, block, found_in_place(task), source)
    end
    for (block, source) in enumerate(task.sources)
        source == block && copy_kept!(T, task.delivery, block, found_in_place(task), source)
    end
end
