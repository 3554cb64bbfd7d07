# Which blocks iterate, with how many columns, and which are formed after all.
#
# No block knows its rank beforehand. So after each step the rule is applied to the Ritz values of
# all blocks, and gives a level that each has to resolve. Further values, such as those of the
# formed blocks, only raise that level. All costs count multiplications.

"The steps that a block with a steep spectrum takes, the check included."
const EXPECTED_STEPS = 5

"Truncating an m×n block costs so many times m n min(m, n), unless its spectrum is flat."
const TRUNCATION_COST = 0.5

"The products that form a block are faster than a step's thin ones, by about this factor."
const FORMING_SPEED = 1.3

"An iteration that has taken so many steps is not converging."
const MOST_STEPS = 40

step_cost(chain::Chain, block::Int, width::Real) =
    width * (column_cost(chain, block) + 5.0 * width * max(product_size(chain, block)...))

function formed_cost(chain::Chain, block::Int)
    m, n = product_size(chain, block)
    multiplications = forming_cost(chain, block) + TRUNCATION_COST * m * n * min(m, n)
    return chain.reluctance * multiplications / FORMING_SPEED
end

"The columns for a block that keeps so many values."
width_for(rank::Real) = aligned(2unsafe_trunc(Int, ceil(rank)) + PROBES, 4)

"Without a limit on its rank, a block starts as if it kept so many values."
const FIRST_RANK = 8

"The first width of each leader, or 0 if it is formed. Blocks share a group's rank by their sides."
function first_widths(memory::Allocations, chain::Chain, rule::Rule, leaders::Span{Int})
    (; job), count = chain, length(leaders)
    widths, most, tables = repeated(memory, 0, count), most_kept(job, rule), limit_tables(job)
    side(block) = min(product_size(chain, block)...)
    totals = repeated(memory, 0.0, job.settings.groups)
    foreach(block -> totals[group_of(rule, block)] += weight(rule, block) * side(block), 1:count)
    for block in 1:count
        limits, leader = limits_of(tables, group_of(rule, block)), leaders[block]
        share = cap(limits.maxrank) * side(block) / max(totals[group_of(rule, block)], 1)
        rank = min(side(block) == 0 ? 0.0 : share, most[block],
            cap(entry(rule.block_maxrank, block, UNSET)))
        rank >= side(block) && max(limits.atol, limits.rtol) > 0 && (rank = Float64(FIRST_RANK))
        # A bound on the error needs all values.
        needs_all = max(limits.maxerror, limits.maxrelerror) != UNSET || length(chain.forms) == 1
        expected = needs_all ? side(block) : max(min(rank, side(block)), 4)
        widths[leader] = max(widths[leader], width_for(expected))
    end
    return map!(widths, 1:count) do block
        cost = EXPECTED_STEPS * step_cost(chain, block, widths[block])
        pays = 2widths[block] <= side(block) && cost < formed_cost(chain, block)
        pays ? widths[block] : 0
    end
end

"For each leader: a value below this level changes nothing that it or its twins keep."
function find_levels(memory::Allocations, job::Job, rule::Rule, subspaces::Span{Subspace},
    leaders::Span{Int})
    count, tables = length(leaders), limit_tables(job)
    spectra = tabulate(block -> subspaces[leaders[block]].values, memory, View, count)
    by_group, ranks = repeated(memory, 0.0, job.settings.groups), repeated(memory, 0, count)
    each_group(ranked_values(rule, spectra, job, memory)) do group, values
        by_group[group] = find_cut!(ranks, values, ZERO_NORM, rule, limits_of(tables, group)).level
    end
    levels = repeated(memory, Inf, count)
    for (block, leader) in enumerate(leaders)
        levels[leader] = min(levels[leader],
            block_level(subspaces[leader], block, by_group[group_of(rule, block)], job, rule))
    end
    return levels
end

"Nothing after the last value that a block may keep matters. Its first may set `rtol`'s scale."
function block_level(subspace::Subspace, block::Int, level::Float64, job::Job, rule::Rule)
    most = clamp(cap(entry(rule.block_maxrank, block, UNSET)), 1, subspace.values.rows + 1.0)
    return max(level, ritz_value(subspace, unsafe_trunc(Int, most), job.settings.dtype))
end

values_above(subspace::Subspace, level::Float64, dtype::DType) =
    count(i -> ritz_value(subspace, i, dtype) >= level, 1:subspace.values.rows)

"Whether the block keeps about all that its basis holds, so that its level says little yet."
is_saturated(subspace::Subspace, level::Float64, dtype::DType) =
    values_above(subspace, level, dtype) > width(subspace) - PROBES

function is_done(subspace::Subspace, level::Float64, sides::NTuple{2,Int}, dtype::DType)
    # The first step had no graded basis, so the basis that it gave does not resolve small values.
    subspace.steps > 3 || !is_graded(level, ritz_value(subspace, 1, dtype), dtype) || return false
    # Below the noise, the formed product would not tell values apart either.
    is_noise = subspace.ceiling <= noise_floor(subspace, sides, dtype) &&
        values_above(subspace, level, dtype) < width(subspace)
    return subspace.ceiling < level || is_noise
end

"""
By estimate, the age at which a basis of this `width` passes its check. The spectrum is taken to go
on falling, somewhat more slowly than it did.
"""
function age_when_done(subspace::Subspace, level::Float64, width::Int, dtype::DType)
    value(i) = max(ritz_value(subspace, i, dtype), floatmin(Float64))
    known, rounding = subspace.values.rows - PROBES ÷ 2, epsilon(dtype) * value(1)
    slope = 0.7 * (log(value(known ÷ 2)) - log(value(known))) / (known - known ÷ 2)
    beyond(i) = i <= known ? value(i) : value(known) * exp(-slope * (i - known))
    outside, wanted = beyond(width - PROBES ÷ 2), clamp(level, 4rounding, value(1))
    gain, margin = log(wanted / outside), log(wanted / beyond(width - PROBES + 1))
    outside <= rounding && return 2.0
    min(gain, margin) > 0 || return Inf
    # Each step gains on the residuals, and takes a further root of the probes' excess.
    return max(1 + log(outside / rounding) / gain, 1 + log(4 / LEAST_PROBE_NORM) / margin, 2)
end

"A saturated basis whose values fall by less than this is on a flat spectrum."
const FLAT_FALL = 0.5

"The first step shows a flat spectrum if its triangle's diagonal falls by less than this."
const FLAT_START = 0.02

begins_flat(chain::Chain, (; steps, diagonal_ends)::Subspace) =
    steps == 1 && diagonal_ends[2] > chain.reluctance * FLAT_START * diagonal_ends[1]

"The width with which a block that has triplets goes on, or 0 if it is to be formed."
function next_width(chain::Chain, block::Int, subspace::Subspace, level::Float64, is_settled::Bool)
    dtype, now = dtype_of(chain), width(subspace)
    formed = formed_cost(chain, block)
    spent = subspace.spent / now * step_cost(chain, block, now)
    fits(width) = 2width <= min(product_size(chain, block)...)
    spent < formed && subspace.steps < MOST_STEPS || return 0
    if is_saturated(subspace, level, dtype)
        last_kept = ritz_value(subspace, now - PROBES, dtype)
        is_flat = last_kept >= FLAT_FALL * ritz_value(subspace, 1, dtype)
        pays = fits(2now) && EXPECTED_STEPS * step_cost(chain, block, 2now) < formed
        return pays && !is_flat ? 2now : 0
    end
    function remaining(width)
        age = width == now ? subspace.age : 0
        steps = ceil(age_when_done(subspace, level, width, dtype)) + 1 - age
        return max(steps, 1) * step_cost(chain, block, width)
    end
    best = now
    for wider in (now + PROBES, aligned(3now ÷ 2 + PROBES ÷ 2, 4), 2now, 3now)
        fits(wider) && remaining(wider) < remaining(best) && (best = wider)
    end
    # While other blocks grow, the level still rises.
    return !is_settled ? now : remaining(best) < formed ? best : 0
end

"""
Iterate until each leader that `iterates` is done. Those that are better formed leave that set, but
their Ritz values go on raising the levels.
"""
function iterate!(chain::Chain, rule::Rule, subspaces::Span{Subspace}, leaders::Span{Int},
    iterates::Span{Bool})
    next_round(memory) = take_round!(memory, chain, rule, subspaces, leaders, iterates)
    while with_scratch(next_round, chain.place)
    end
end

"Return whether any block had more to do."
function take_round!(memory::Allocations, chain::Chain, rule::Rule, subspaces::Span{Subspace},
    leaders::Span{Int}, iterates::Span{Bool})
    (; job), dtype, count = chain, dtype_of(chain), length(leaders)
    levels = find_levels(memory, job, rule, subspaces, leaders)
    active = positions_where(memory, count) do block
        iterates[block] &&
            !is_done(subspaces[block], levels[block], product_size(chain, block), dtype)
    end
    isempty(active) && return false
    started = blocks_where(block -> subspaces[block].steps > 0, memory, active)
    foreach(block -> iterates[block] = false, advance!(memory, chain, subspaces, started))
    foreach(block -> iterates[block] &= !begins_flat(chain, subspaces[block]), active)
    known = blocks_where(b -> iterates[b] && has_triplets(subspaces[b]), memory, active)
    steer!(memory, chain, subspaces, known, iterates,
        find_levels(memory, job, rule, subspaces, leaders), length(known) == length(active))
    stepping = blocks_where(block -> iterates[block], memory, active)
    foreach(block -> iterates[block] = false, take_step!(memory, chain, subspaces, stepping))
    check!(memory, chain, subspaces,
        blocks_where(b -> iterates[b] && has_triplets(subspaces[b]), memory, known))
    return true
end

function steer!(memory::Allocations, chain::Chain, subspaces::Span{Subspace}, blocks::Span{Int},
    iterates::Span{Bool}, levels::Span{Float64}, are_all_known::Bool)
    dtype, widths = dtype_of(chain), repeated(memory, 0, length(subspaces))
    is_settled = are_all_known && !any(b -> is_saturated(subspaces[b], levels[b], dtype), blocks)
    for block in blocks
        widths[block] = next_width(chain, block, subspaces[block], levels[block], is_settled)
        iterates[block] = widths[block] > 0
    end
    widen!(memory, chain, subspaces, widths)
end
