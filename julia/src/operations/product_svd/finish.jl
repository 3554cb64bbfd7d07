# The whole run: the iteration, the joint truncation, and the way back from the bases.

plan_on_cpu(::TruncatingProduct, ::Job) = C_NULL

"Only the widths are known beforehand. The spectra decide all else."
summarize_on_cpu(::TruncatingProduct, job::Job, _) = with_decision(NO_WORK, job, 0)
summarize_on_gpu(::TruncatingProduct, job::Job, _) = with_decision(NO_WORK, job, 0)

function run_on_cpu(operation::TruncatingProduct, caller::Caller, job::Job, _)
    rule, kept = Rule(job), kept_factors(Chain(operation, caller, job))
    will_raise(job) || deliver!(caller, job, rule, kept)
end

"The kept factors are made on the host, and uploaded."
function run_on_gpu(operation::TruncatingProduct, caller::Caller, job::Job, _)
    (; description, allocations, results), queue, rule = job, Queue(caller, job), Rule(job)
    refuse_capture(queue, MUST_USE_HOST)
    kept = kept_factors(Chain(operation, caller, job))
    will_raise(job) && return
    widths = rule.pads ? most_kept(job, rule) : results.ranks
    provide_outputs!(caller, job, widths)
    outputs = new_operands(allocations, description.outputs, block_count(job))
    for (slot, output) in zip(description.outputs, outputs)
        set_shapes!(output, slot, job.settings.dtype, job.inputs, widths)
    end
    buffer = allocate(allocations, UInt8, lay_out!(outputs, Ptr{UInt8}(0)))
    lay_out!(outputs, buffer.data)
    deliver!(NOBODY, Job(description, job.settings, job.options, job.inputs,
        Results(outputs, results.status, results.ranks, results.errors), allocations), rule, kept)
    workspace = require_on_device(queue, length(buffer))
    run_and_wait(queue) do
        upload(queue, workspace, buffer)
        transfer_operands(queue, job, description.outputs, results.outputs, outputs, buffer,
            workspace, false)
    end
end

@noinline function deliver!(caller::Caller, job::Job, rule::Rule, kept::Factors)
    norms = repeated(job.allocations, ZERO_NORM, job.settings.groups)
    for (block, values) in enumerate(kept.values), i in values.rows:-1:1
        group, value = group_of(rule, block), value_in(values, i, job.settings.dtype)
        norms[group] = add_value(norms[group], value, weight(rule, block))
    end
    map!(norm -> rule.normalizes && norm.sum > 0 ? norm : UNIT_NORM, norms, norms)
    delivery = Delivery(caller, job, rule, norms)
    with_eltype(job.settings.dtype) do T
        foreach(block -> copy_kept!(T, delivery, block, kept, block), 1:block_count(job))
    end
end

"Set the job's ranks, errors and status, and return what each block keeps, before any scaling."
@noinline function kept_factors(chain::Chain)
    (; job), memory, dtype = chain, chain.job.allocations, chain.host.dtype
    rule, count, leaders = Rule(job), block_count(job), find_leaders(memory, chain)
    widths = first_widths(memory, chain, rule, leaders)
    iterates = tabulate(block -> widths[block] > 0, memory, Bool, count)
    subspaces = tabulate(memory, Subspace, count) do block
        iterates[block] || return Subspace()
        widened(memory, Subspace(), product_size(chain, block)[2], widths[block], dtype)
    end
    iterate!(chain, rule, subspaces, leaders, iterates)
    reduced, faults = repeated(memory, UNREDUCED, count), repeated(memory, SUCCESS, count)
    while true
        reduce_all!(memory, chain, reduced, faults, subspaces, leaders, iterates)
        kept = truncate_jointly!(chain, each_view(leader -> reduced[leader].core, memory, leaders))
        rule.grows && form_unresolved!(chain, rule, subspaces, leaders, iterates, kept) && continue
        regrade!(memory, chain, reduced, leaders, kept) && continue
        for (block, leader) in enumerate(leaders)
            faults[leader] == SUCCESS || (job.results.status[block] = faults[leader])
        end
        add_tails!(memory, chain, rule, subspaces, leaders, iterates)
        expand!(memory, chain, kept, tabulate(b -> reduced[leaders[b]], memory, Reduced, count))
        return kept
    end
end

"The ordinary truncation by the job's rule. It is padded, since then its outputs can be given."
function truncate_jointly!(chain::Chain, cores::Span{View})
    (; job, host), memory, count = chain, chain.job.allocations, length(cores)
    table(name) = name === :padded ? repeated(memory, 1, 1) :
        name in (:absorb, :normalize) ? Table() : option(job, name)
    kept = Factors(ntuple(_ -> allocate(memory, View, count), Val(3))...)
    joint = nested_job(table, memory, host, TRUNCATION, (cores,),
        (kept.left, kept.values, kept.right), job.settings.groups)
    for (block, width) in enumerate(most_kept(joint, Rule(joint)))
        kept.left[block] = transpose(new_panel(memory, width, cores[block].rows, host.dtype))
        kept.values[block] = new_values(memory, width, host.dtype)
        kept.right[block] = new_panel(memory, width, cores[block].cols, host.dtype)
    end
    fill!(joint.results.errors, 0.0)
    run_nested(SVD_TRUNC, host, joint)
    copyto!(job.results.errors, joint.results.errors)
    for block in 1:count
        rank = job.results.ranks[block] = joint.results.ranks[block]
        job.results.status[block] = joint.results.status[block]
        kept.left[block] = first_columns(kept.left[block], rank)
        kept.values[block] = window(kept.values[block], 1:rank, 1:1)
        kept.right[block] = window(kept.right[block], 1:rank, 1:cores[block].cols)
    end
    return kept
end

"""
A multiplet that grows through the values of formed blocks may end below the level that the others
have resolved. Take those off the iteration, and return whether there were any.
"""
function form_unresolved!(chain::Chain, rule::Rule, subspaces::Span{Subspace}, leaders::Span{Int},
    iterates::Span{Bool}, kept::Factors)
    (; job), dtype, before = chain, chain.host.dtype, count(iterates)
    levels = repeated(job.allocations, Inf, job.settings.groups)
    tolerances = numbers(job, :multiplet_tol)
    for (block, values) in enumerate(kept.values)
        values.rows > 0 || continue
        group, last = group_of(rule, block), value_in(values, values.rows, dtype)
        levels[group] = min(levels[group], last * (1 - clamp(entry(tolerances, group, 0.0), 0, 1)))
    end
    for (block, leader) in enumerate(leaders)
        level = block_level(subspaces[leader], block, levels[group_of(rule, block)], job, rule)
        iterates[leader] &= is_done(subspaces[leader], level, product_size(chain, block), dtype)
    end
    return count(iterates) < before
end

"""
Add to the errors what lies outside the bases. The tail's columns estimate the part outside the left
one. If that is V, the check has measured the rest.
"""
function add_tails!(memory::Allocations, chain::Chain, rule::Rule, subspaces::Span{Subspace},
    leaders::Span{Int}, iterates::Span{Bool})
    (; job, host), errors = chain, chain.job.results.errors
    blocks = positions_where(block -> iterates[block], memory, length(leaders))
    project_out!(memory, host, each_view(block -> subspaces[block].tail, memory, blocks),
        each_view(block -> left_basis(subspaces[block]), memory, blocks))
    for (block, leader) in enumerate(leaders)
        iterates[leader] || continue
        subspace, group = subspaces[leader], group_of(rule, block)
        outside = hypot(frobenius_norm(memory, subspace.tail, host.dtype) / sqrt(TAIL_COLUMNS),
            has_V_on_the_left(subspace) * subspace.residual)
        errors[group] = hypot(errors[group], sqrt(weight(rule, block)) * outside)
    end
    # The joint truncation marks an error that overflows by NaN, which the caller may not want.
    for block in 1:length(leaders)
        is_spoilt = isnan(errors[group_of(rule, block)]) && job.settings.gives_nan == 0
        is_spoilt && !will_raise(job) && (job.results.status[block] = OVERFLOW)
    end
    spoil_errors!(job, rule)
end
