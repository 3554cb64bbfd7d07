# Makes a truncation that keeps k values of an m×n block cost O(m n k).
#
# Each large block's reduction pauses after a few steps (kernels/partial_reduction.jl). The values
# found so far are lower bounds, so the cut that the rule makes of them is one too. Every block that
# cannot prove to have no other value above that cut goes on until it can, and the cut is made
# again. A block far below the cut never resumes. With a flat spectrum the reduction just reaches
# its end, so no step is ever wasted, and nothing is random.

"The steps before a block's first pause, or `typemax` if it should go to the end at once."
function first_steps(job::Job, tuning::Tuning)
    blocks, allocations = views(job.inputs[1]), job.allocations
    side(block) = min(size(blocks[block])...)
    takes_panels = job.settings.driver == AUTO || job.settings.driver == HOST
    takes_panels && any(block -> side(block) >= tuning.pausing_side, eachindex(blocks)) ||
        return Span{Int}()
    rule, tables = Rule(job), limit_tables(job)
    totals = allocate(allocations, Int, job.settings.groups; zeroed=true)
    foreach(block -> totals[group_of(rule, block)] += side(block), eachindex(blocks))
    return map!(allocate(allocations, Int, length(blocks)), eachindex(blocks)) do block
        group, n = group_of(rule, block), side(block)
        n >= max(tuning.pausing_side, 1) || return typemax(Int)
        (; maxrank, atol, rtol, maxerror, maxrelerror) = limits_of(tables, group)
        # The largest blocks tend to keep more than their share.
        expected = min(cap(maxrank) * min(1.25n / totals[group], 1),
            cap(entry(rule.block_maxrank, block, UNSET)),
            max(atol, rtol, maxerror, maxrelerror) > 0 ? tuning.spare_steps : n)
        worthwhile(expected + tuning.spare_steps, n)
    end
end

"Beyond three quarters of the steps, a pause saves less on values and vectors than it costs."
worthwhile(steps::Real, n::Int) = 4steps <= 3n ? unsafe_trunc(Int, steps) : typemax(Int)

"For `plan_batch`. A panel is slower than a fold, unless it may well stop early."
early_pauses(job::Job, steps::Span{Int}) =
    map!(allocate(job.allocations, Bool, length(steps)), eachindex(steps)) do block
        steps[block] <= min(size(views(job.inputs[1])[block])...) ÷ 4
    end

"The reductions that the `groups` have kept."
struct PartialReductions
    groups::Span{Group}
    reductions::Span{Ptr{UInt8}}    # null once a first step has failed
    status::Span{Status}
    twins::Span{Span{Int}}
end

is_panel(partials::PartialReductions, index::Int) = partials.groups[index].kernel == PANEL_KERNEL
block_at(partials::PartialReductions, index::Int) = partials.groups[index].members[1]
partial_at((; groups, reductions)::PartialReductions, index::Int) =
    kept_partial(groups[index], reductions[index])

has_paused(partials::PartialReductions, index::Int) =
    is_panel(partials, index) && partials.reductions[index] != C_NULL &&
    partials.status[block_at(partials, index)] == SUCCESS && is_paused(partial_at(partials, index))

has_to_go_on(partials::PartialReductions, index::Int) =
    has_paused(partials, index) && partial_at(partials, index).goal[1].steps > 0

function set_first_goals!(partials::PartialReductions, steps::Span{Int})
    for index in eachindex(partials.groups)
        goal = Goal(0.0, entry(steps, block_at(partials, index), typemax(Int)))
        is_panel(partials, index) && set_out!(partial_at(partials, index), goal)
    end
    share_goals!(is_panel, partials)
end

"Give the farthest of their goals to all twins that take part."
function share_goals!(takes_part::F, partials::PartialReductions) where {F}
    for twins in partials.twins
        level, steps = Inf, 0
        for index in twins
            takes_part(partials, index) || continue
            goal = partial_at(partials, index).goal[1]
            goal.steps > 0 && ((level, steps) = (min(level, goal.level), max(steps, goal.steps)))
        end
        for index in twins
            steps > 0 && takes_part(partials, index) || continue
            partial_at(partials, index).goal[1] = Goal(level, steps)
        end
    end
end

"For each group, the norm of all that its paused blocks have not found. Empty if none is paused."
function hidden_norms(partials::PartialReductions, job::Job, rule::Rule, allocations::Allocations)
    any(index -> has_paused(partials, index), eachindex(partials.groups)) || return Span{Norm}()
    norms = fill!(allocate(allocations, Norm, job.settings.groups), ZERO_NORM)
    for index in eachindex(partials.groups)
        has_paused(partials, index) || continue
        block, hidden = block_at(partials, index), hidden_norm(partial_at(partials, index))
        group = group_of(rule, block)
        norms[group] = add_value(norms[group], hidden, weight(rule, block))
    end
    return norms
end

"Rounding must not move a kept value below the level."
const LEVEL_SHARE = 1 - 2.0^-10

"""
Cut the `spectra` as they stand, and give each paused block its next goal. Return whether any has to
go on. One that need not gets a goal of no steps.
"""
function raise_goals!(partials::PartialReductions, job::Job, rule::Rule, spectra::Span{View},
    memory::Allocations)
    hidden, tables = hidden_norms(partials, job, rule, memory), limit_tables(job)
    isempty(hidden) && return false
    levels, ranks = allocate(memory, Float64, job.settings.groups), fill!(job.results.ranks, 0)
    each_group(ranked_values(rule, spectra, job, memory)) do group, values
        cut = find_cut!(ranks, values, hidden[group], rule, limits_of(tables, group))
        levels[group] = cut.level
    end
    is_single = real_dtype(job.settings.dtype) == FLOAT32
    for index in eachindex(partials.groups)
        has_paused(partials, index) || continue
        block = block_at(partials, index)
        # Nothing after the last value that the block itself may keep matters either.
        most, n = max(cap(entry(rule.block_maxrank, block, UNSET)), 1), spectra[block].rows
        last = most <= n ? magnitude_at(spectra[block], unsafe_trunc(Int, most), is_single) : 0.0
        # Subnormal values are rounded by more than the share allows for.
        level = max(levels[group_of(rule, block)], last) * LEVEL_SHARE -
            (is_single ? Float64(floatmin(Float32)) : floatmin(Float64))
        set_next_goal!(partial_at(partials, index), max(level, 0.0), n)
    end
    share_goals!(has_paused, partials)
    return any(index -> has_to_go_on(partials, index), eachindex(partials.groups))
end

function set_next_goal!(partial::PartialReduction, unscaled::Float64, n::Int)
    (; steps, remainder), level = partial.stage[1], inv(partial.terms[1].unscale)(unscaled)
    # The level may rise with the next cut, so a block does not go all the way to this one.
    most = worthwhile((level > 0 ? 3 : 2) * steps, n)
    partial.goal[1] = Goal(level, resolves(partial, steps, remainder, level) ? 0 : most)
    return nothing
end
