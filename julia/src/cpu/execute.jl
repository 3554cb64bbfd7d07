# Runs a CPU plan: workers take groups from one counter, costliest first.

"What a truncation carries from its first sweep to its second."
struct Staging
    outputs::Outputs                    # untruncated factors
    reductions::Span{Ptr{UInt8}}        # per group; null unless its vectors are still to come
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
    group.kernel == PULLBACK_KERNEL &&
        return pull_back_block!(T, job, sweep.cotangents, group, scratch)
    truncating = is_truncating(job.options.operation)
    working = truncating ? with_outputs(job, staging.outputs) : job
    kept = truncating ? staging.reductions[index] : Ptr{UInt8}(0)
    (; ranks, divisors) = staging.decision
    if !isempty(ranks)
        source = staging.outputs
        if kept != C_NULL
            vectors_later!(T, job, group, kept, tuning, scratch)
            if job.status[group.members[1]] == SUCCESS
                source = Outputs(job.outputs.left, source.values, job.outputs.right)
            end
            retry_if_unconverged!(T, working, group.members, group, tuning, scratch)
        end
        for block in group.members
            divisor = divisors[isempty(staging.groups) ? 1 : staging.groups[block]]
            job.status[block] == SUCCESS &&
                unpack_truncated!(T, job, source, block, staging.absorb, divisor)
        end
    elseif kept == C_NULL
        factor_group!(T, working, group, tuning, scratch)
    else
        values_first!(T, working, group, kept, tuning, scratch)
        job.status[group.members[1]] == SUCCESS || (staging.reductions[index] = C_NULL)
        retry_if_unconverged!(T, working, group.members, group, tuning, scratch)
    end
    return nothing
end

with_outputs(job::Job, outputs::Outputs) =
    Job(job.options, job.inputs, outputs, job.status, job.allocations)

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
    check_blocks(job.status)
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
        return Span{Float64}()
    end
    plan = plan_cpu(job, tuning)
    scratch = allocate(allocations, UInt8, scratch_bytes(plan))
    staged = with_outputs(job, Outputs(allocations, options.operation, length(job.inputs)))
    stage_outputs!(staged, allocate(allocations, UInt8, staging_bytes(staged)).data)
    reductions = allocate_reductions(job, plan, tuning)
    staging(decision) = Staging(staged.outputs, reductions, rule.absorb, rule.groups, decision)
    sweep_groups(caller, job, plan, tuning, staging(NO_DECISION), scratch)
    decision = decide(rule, staged.outputs.values, options.dtype, allocations)
    provide_outputs!(caller, job, decision.ranks)
    sweep_groups(caller, job, plan, tuning, staging(decision), scratch)
    return decision.errors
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
    return bytes + outputs_bytes(operation, count) + allocation_bytes(UInt8, staging_bytes(job)) +
        allocation_bytes(Ptr{UInt8}, count) + allocation_bytes(UInt8, plan.kept_bytes) +
        decision_bytes(count, values)
end
