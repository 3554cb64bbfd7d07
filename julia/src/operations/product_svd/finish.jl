# The whole run: the iteration, the joint truncation, and the way back from the bases.

plan_on_cpu(::TruncatingProduct, ::Job) = C_NULL

"Only the widths are known beforehand. The spectra decide all else."
summarize_on_cpu(::TruncatingProduct, job::Job, _) = with_decision(NO_WORK, job, 0)
summarize_on_gpu(::TruncatingProduct, job::Job, _) = with_decision(NO_WORK, job, 0)

function run_on_cpu(operation::TruncatingProduct, caller::Caller, job::Job, _)
    rule, kept = Rule(job), kept_factors(Chain(operation, caller, job))
    will_raise(job) && return
    delivery = Delivery(caller, job, rule, divisors(job, rule, kept.spectra))
    with_eltype(job.settings.dtype) do T
        foreach(block -> copy_kept!(T, delivery, block, kept.factors, block), 1:block_count(job))
    end
end

function run_on_gpu(operation::TruncatingProduct, caller::Caller, job::Job, _)
    queue, rule = Queue(caller, job), Rule(job)
    refuse_capture(queue, MUST_STEER)
    kept = kept_factors(Chain(operation, caller, job))
    will_raise(job) && return
    deliver_on_gpu(queue, job, rule, kept.factors, divisors(job, rule, kept.spectra))
end

const MUST_STEER = "wait for the GPU to steer its iteration; make this call outside of the graph"

"For each group, the norm that its kept values are divided by."
@noinline function divisors(job::Job, rule::Rule, spectra::Span{View})
    norms = repeated(job.allocations, ZERO_NORM, job.settings.groups)
    for (block, values) in enumerate(spectra), i in values.rows:-1:1
        group, value = group_of(rule, block), value_in(values, i, job.settings.dtype)
        norms[group] = add_value(norms[group], value, weight(rule, block))
    end
    return map!(norm -> rule.normalizes && norm.sum > 0 ? norm : UNIT_NORM, norms, norms)
end

"Set the job's ranks, errors and status, and return what each block keeps, before any scaling."
@noinline function kept_factors(chain::Chain)
    (; job), memory = chain, chain.job.allocations
    rule, count, leaders = Rule(job), block_count(job), find_leaders(memory, chain)
    widths = first_widths(memory, chain, rule, leaders)
    iterates = tabulate(block -> widths[block] > 0, memory, Bool, count)
    subspaces = repeated(memory, Subspace(), count)
    widen!(memory, chain, subspaces, widths)
    iterate!(chain, rule, subspaces, leaders, iterates)
    reduced, faults = repeated(memory, UNREDUCED, count), repeated(memory, SUCCESS, count)
    while true
        reduce_all!(memory, chain, reduced, faults, subspaces, leaders, iterates)
        shared = tabulate(block -> reduced[leaders[block]], memory, Reduced, count)
        kept = truncate_jointly!(chain, shared)
        rule.grows && form_unresolved!(chain, rule, subspaces, leaders, iterates, kept) && continue
        regrade!(memory, chain, reduced, leaders, kept) && continue
        for (block, leader) in enumerate(leaders)
            faults[leader] == SUCCESS || (job.results.status[block] = faults[leader])
        end
        add_tails!(memory, chain, rule, subspaces, leaders, iterates)
        expand!(memory, chain, kept.factors, shared)
        return kept
    end
end

"The ordinary truncation by the job's rule. It is padded, since then its outputs can be given."
function truncate_jointly!(chain::Chain, reduced::Span{Reduced})
    (; job, place), memory, count = chain, chain.job.allocations, length(reduced)
    cores = tabulate(block -> reduced[block].core, memory, View, count)
    with_bases = positions_where(block -> reduced[block].kind != FORMED, memory, count)
    driver = is_host(place) || isempty(with_bases) ? usual_driver(place) :
        driver_for_graded(place, job, each_view(block -> cores[block], memory, with_bases))
    table(name) = name === :padded ? repeated(memory, 1, 1) :
        name in (:absorb, :normalize) ? Table() : option(job, name)
    kept = Factors(ntuple(_ -> allocate(memory, View, count), Val(3))...)
    joint = nested_job(table, place, memory, TRUNCATION, (cores,),
        (kept.left, kept.values, kept.right), job.settings.groups, driver)
    for (block, width) in enumerate(most_kept(joint, Rule(joint)))
        kept.left[block] = transpose(new_panel(place, memory, width, cores[block].rows))
        kept.values[block] = new_values(place, memory, width)
        kept.right[block] = new_panel(place, memory, width, cores[block].cols)
    end
    fill!(joint.results.errors, 0.0)
    run_nested(SVD_TRUNC, place, joint)
    copyto!(job.results.errors, joint.results.errors)
    for block in 1:count
        rank = job.results.ranks[block] = joint.results.ranks[block]
        job.results.status[block] = joint.results.status[block]
        kept.left[block] = first_columns(kept.left[block], rank)
        kept.values[block] = window(kept.values[block], 1:rank, 1:1)
        kept.right[block] = window(kept.right[block], 1:rank, 1:cores[block].cols)
    end
    return Kept(kept, last(fetched(place, memory, NO_VIEWS, kept.values)))
end

"""
A multiplet that grows through the values of formed blocks may end below the level that the others
have resolved. Take those off the iteration, and return whether there were any.
"""
function form_unresolved!(chain::Chain, rule::Rule, subspaces::Span{Subspace}, leaders::Span{Int},
    iterates::Span{Bool}, kept::Kept)
    (; job), dtype, before = chain, dtype_of(chain), count(iterates)
    levels = repeated(job.allocations, Inf, job.settings.groups)
    tolerances = numbers(job, :multiplet_tol)
    for (block, values) in enumerate(kept.spectra)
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
    (; job, place), errors = chain, chain.job.results.errors
    blocks = positions_where(block -> iterates[block], memory, length(leaders))
    tails = each_view(block -> subspaces[block].tail, memory, blocks)
    project_out!(place, memory, tails,
        each_view(block -> left_basis(subspaces[block]), memory, blocks))
    norms = frobenius_norms(place, memory, tails)
    for (block, leader) in enumerate(leaders)
        iterates[leader] || continue
        subspace, group = subspaces[leader], group_of(rule, block)
        outside = hypot(norms[searchsortedfirst(blocks, leader)] / sqrt(TAIL_COLUMNS),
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
