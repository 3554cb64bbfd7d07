# Runs a CPU plan: workers take groups from one counter, costliest first.

"What a truncation carries from its first sweep to its second."
struct Staging
    outputs::Outputs                    # all values, and all vectors of the one-step kernels
    reductions::Span{Ptr{UInt8}}        # per group; null unless it holds a first step's result
    absorb::Absorb
    groups::Span{Int}
    decision::Decision
end

const NO_STAGING = Staging(Outputs(Span{View}(), Span{View}(), Span{View}()), Span{Ptr{UInt8}}(),
    ABSORB_NONE, Span{Int}(), NO_DECISION)

"What a pullback starts from. An empty view stands for zeros, and a negative broadening for none."
struct Cotangents
    factors::Outputs
    broadening::Float64
end

const NO_COTANGENTS = Cotangents(NO_STAGING.outputs, -1)

"One pass of all workers over the groups `next[]` to `last`."
struct Sweep{Tu<:Tuning}
    job::Job
    plan::CpuPlan
    tuning::Tu
    staging::Staging
    cotangents::Cotangents
    scratch::Ptr{UInt8}
    next::Ptr{Int}
    last::Int
end

function claim_group(sweep::Sweep)
    index = unsafe_load(sweep.next, :monotonic)
    while true
        index, claimed = unsafe_replace!(sweep.next, index, index + 1, :monotonic, :monotonic)
        claimed && return index
    end
end

"Make the workers stop after their present groups."
cancel(sweep::Sweep) = unsafe_store!(sweep.next, sweep.last + 1, :monotonic)

function work(sweep::Sweep, caller::Union{Caller,Nothing}, worker::Int)
    scratch = sweep.scratch + (worker - 1) * sweep.plan.scratch_bytes
    finish_outputs!(caller, sweep.job)
    while (index = claim_group(sweep)) <= sweep.last
        run_group!(sweep, index, scratch)
        check_interrupt(caller)
    end
end

@noinline function run_group!(sweep::Sweep, index::Int, scratch::Ptr{UInt8})
    with_eltype(T -> run_group!(T, sweep, index, scratch), sweep.job.options.dtype)
    return nothing
end

function run_group!(::Type{T}, sweep::Sweep, index::Int, scratch::Ptr{UInt8}) where {T}
    (; job, tuning, staging) = sweep
    group = sweep.plan.groups[index]
    if group.kernel == PULLBACK_KERNEL
        pull_back_block!(T, job, sweep.cotangents, group, scratch)
    elseif !is_truncating(job.options.operation)
        factor_group!(T, job, group, tuning, scratch)
    elseif isempty(staging.decision.ranks)
        find_spectra!(T, with_outputs(job, staging.outputs), staging, index, group, tuning, scratch)
    else
        deliver_kept!(T, job, staging, index, group, tuning, scratch)
    end
    return nothing
end

"A truncation's first sweep. A kernel of one step finds all vectors too."
function find_spectra!(::Type{T}, staged::Job, staging::Staging, index::Int, group::Group, tuning,
    scratch) where {T}
    has_two_steps(group.kernel) || return factor_group!(T, staged, group, tuning, scratch)
    values_first!(T, staged, group, staging.reductions[index], tuning, scratch)
    staged.status[group.members[1]] == SUCCESS || (staging.reductions[index] = C_NULL)
    retry_if_unconverged!(T, staged, group.members, group, tuning, scratch)
end

"Its second sweep. A kernel of two steps finds the kept vectors now, in the caller's arrays."
function deliver_kept!(::Type{T}, job::Job, staging::Staging, index::Int, group::Group, tuning,
    scratch) where {T}
    (; members), source = group, staging.outputs
    if has_two_steps(group.kernel) && job.status[members[1]] == SUCCESS
        source = Outputs(job.outputs.left, source.values, job.outputs.right)
        direct, reduction = with_outputs(job, source), staging.reductions[index]
        reduction == C_NULL ? give_up!(job, members[1]) :
            vectors_later!(T, direct, group, reduction, tuning, scratch)
        retry_if_unconverged!(T, direct, members, group, tuning, scratch)
    end
    for block in members
        divisor = staging.decision.divisors[isempty(staging.groups) ? 1 : staging.groups[block]]
        job.status[block] == SUCCESS &&
            unpack_truncated!(T, job, source, block, staging.absorb, divisor)
    end
end

# The counter has the first cache line of the scratch to itself.
scratch_bytes(plan::CpuPlan) = ALIGNMENT + plan.workers * plan.scratch_bytes

function sweep_groups(caller::Caller, job::Job, plan::CpuPlan, tuning::Tuning, staging::Staging,
    scratch::Span{UInt8}, cotangents::Cotangents=NO_COTANGENTS)
    next = Ptr{Int}(scratch.data)
    one_by_one = (1, plan.threaded, 1)
    together = (plan.threaded + 1, length(plan.groups), plan.workers)
    for (first, last, workers) in (one_by_one, together)
        first <= last || continue
        unsafe_store!(next, first)
        sweep = Sweep(job, plan, tuning, staging, cotangents, scratch.data + ALIGNMENT, next, last)
        workers == 1 ? work(sweep, caller, 1) : run_workers(caller, sweep, workers)
    end
    # What a worker could not throw, it has left in the status.
    foreach(status -> status == SUCCESS || is_block_fault(status) || fail(status), job.status)
end

"Factor a job whose outputs are set, and whose operation does not truncate."
function factor_on_cpu!(caller::Caller, job::Job, tuning::Tuning)
    plan = plan_cpu(job, tuning)
    scratch = allocate(job.allocations, UInt8, scratch_bytes(plan))
    sweep_groups(caller, job, plan, tuning, NO_STAGING, scratch)
end

function execute_on_cpu(caller::Caller, job::Job, rule::Rule, tuning::Tuning)
    (; options, allocations) = job
    if !is_truncating(options.operation)
        provide_outputs!(caller, job, Span{Int}())
        factor_on_cpu!(caller, job, tuning)
        refuse_unhermitian!(job, rule)
        fill_failed_on_cpu!(job)
        return Span{Float64}()
    end
    plan = plan_cpu(job, tuning)
    scratch = allocate(allocations, UInt8, scratch_bytes(plan))
    deferred = deferred_blocks(job, plan)
    staged = with_outputs(job, Outputs(allocations, options.operation, length(job.inputs)))
    stage_outputs!(staged, allocate(allocations, UInt8, staging_bytes(staged, deferred)).data,
        deferred)
    reductions = allocate_reductions(job, plan, tuning)
    staging(decision) = Staging(staged.outputs, reductions, rule.absorb, rule.groups, decision)
    sweep_groups(caller, job, plan, tuning, staging(NO_DECISION), scratch)
    refuse_unhermitian!(job, rule)
    decision = decide(rule, staged.outputs.values, job.status, options, allocations)
    will_raise(job) && return decision.errors
    provide_outputs!(caller, job, decision.ranks)
    sweep_groups(caller, job, plan, tuning, staging(decision), scratch)
    fill_failed_on_cpu!(job)
    return spoil_errors!(decision.errors, rule, job.status)
end

function fill_failed_on_cpu!(job::Job)
    (; operation, dtype, gives_nan) = job.options
    gives_nan || return
    for block in eachindex(job.status), factor in returned_factors(operation)
        job.status[block] == SUCCESS && continue
        with_eltype(T -> fill_nan!(T, job.outputs[factor][block]), factor_dtype(dtype, factor))
    end
end

"For each block, whether its vectors wait for the truncation's decision."
function deferred_blocks(job::Job, plan::CpuPlan)
    deferred = allocate(job.allocations, Bool, length(job.inputs))
    for group in plan.groups, block in group.members
        deferred[block] = has_two_steps(group.kernel)
    end
    return deferred
end

function kept_bytes(job::Job, group::Group, tuning::Tuning)
    (; kernel, rows, cols), (; operation, dtype) = group, job.options
    has_two_steps(kernel) || return 0
    return with_eltype(T -> two_step_bytes(T, kernel, operation, rows, cols, tuning)[1], dtype)
end

function allocate_reductions(job::Job, plan::CpuPlan, tuning::Tuning)
    reductions = allocate(job.allocations, Ptr{UInt8}, length(plan.groups))
    next = allocate(job.allocations, UInt8, plan.kept_bytes).data
    for (index, group) in enumerate(plan.groups)
        bytes = kept_bytes(job, group, tuning)
        reductions[index] = bytes == 0 ? C_NULL : next
        next += bytes
    end
    return reductions
end

# Room for the few small records that a caller keeps beside a job.
const BOOKKEEPING_BYTES = 4096

"All that `execute_on_cpu` allocates for a job, its outputs aside."
function workspace_bytes(job::Job, plan::CpuPlan)
    operation, count = job.options.operation, length(job.inputs)
    bytes = job_bytes(operation, count) + planning_bytes(count) +
        allocation_bytes(UInt8, scratch_bytes(plan)) + BOOKKEEPING_BYTES
    is_truncating(operation) || return bytes
    values = sum(input -> min(size(input)...), job.inputs; init=0)
    return bytes + outputs_bytes(operation, count) + allocation_bytes(Bool, count) +
        allocation_bytes(UInt8, staging_bytes(job, deferred_blocks(job, plan))) +
        allocation_bytes(Ptr{UInt8}, count) + allocation_bytes(UInt8, plan.kept_bytes) +
        decision_bytes(count, values)
end
