# The truncation rule, which decides what is kept, for all languages and devices. It sees only
# spectra. docs/truncation.md states it for users, and rule.cu repeats it on a GPU.

const LIMITS = (:maxrank, :atol, :rtol, :maxerror, :maxrelerror, :minrank, :multiplet_tol)

const RULE_OPTIONS = [Option(:groups, GROUPS), Option(:weights, WEIGHTS),
    Option(:block_maxrank, PER_BLOCK), Option(:multiplet, (:shrink, :grow)),
    Option.(LIMITS, PER_GROUP)...]

"The values of `absorb`, and for each the powers of the values that the two factors take up."
const ABSORB = (nothing, :left, :right, :both, :inverse)
const POWERS = ((0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (0.5, 0.5), (-0.5, -0.5))

const SCALING_OPTIONS = [Option(:normalize, (false, true)), Option(:absorb, ABSORB)]

"`value^power` for those powers, but 0 for 1/0. keep.cu has the same."
function share(value::R, power::Float64) where {R}
    (power == 0 || power == 1) && return power == 0 ? one(R) : value
    return power > 0 || value == 0 ? sqrt(value) : inv(sqrt(value))
end

"What concerns all groups. The limits of each are read when it is cut."
struct Rule
    grows::Bool
    normalizes::Bool
    pads::Bool
    powers::NTuple{2,Float64}
    block_maxrank::Span{Float64}
    weights::Span{Float64}
    groups::Span{Int}
    divisors::Span{Float64}
    widths::Span{Float64}
end

Rule(job::Job) = Rule(chosen(job, :multiplet) == 1, chosen(job, :normalize) == 1,
    chosen(job, :padded) == 1, POWERS[chosen(job, :absorb)+1], numbers(job, :block_maxrank),
    numbers(job, :weights), option(job, :groups), numbers(job, :divisor), numbers(job, :width))

"A table for each of the `LIMITS`, and from those the numbers for one group."
limit_tables(job::Job) = NamedTuple{LIMITS}(map(name -> numbers(job, name), LIMITS))
limits_of(tables::NamedTuple, group::Int) = map(table -> entry(table, group, UNSET), tables)

cap(limit::Float64) = limit == UNSET ? Inf : limit
weight(rule::Rule, block::Integer) = entry(rule.weights, Int(block), 1.0)
group_of(rule::Rule, block::Int) = entry(rule.groups, block, 1)
power_of(rule::Rule, factor::Role) = rule.powers[factor == RIGHT_VECTORS ? 2 : 1]

"The function from a block to how many values it has. The inputs are blocks, or whole factors."
function spectrum_lengths(job::Job)
    position = find_role(job.description.inputs, VALUES)
    has_spectra, inputs = position !== nothing, views(job.inputs[something(position, 1)])
    return block -> has_spectra ? inputs[block].rows : min(size(inputs[block])...)
end

"A `width` beyond this would overflow the sizes of its outputs."
const MOST_WIDTH = 2.0^31

"For each block, the most values that the rule could keep, whatever they are."
function most_kept(job::Job, rule::Rule)
    widths, maxranks = allocate(job.allocations, Int, block_count(job)), numbers(job, :maxrank)
    spectrum_length = spectrum_lengths(job)
    for block in eachindex(widths)
        count, given = spectrum_length(block), entry(rule.widths, block, UNSET)
        require(given < MOST_WIDTH, "a width is out of range")
        maxrank = cap(entry(maxranks, group_of(rule, block), UNSET))
        most = unsafe_trunc(Int, min(count, cap(entry(rule.block_maxrank, block, UNSET))))
        # Adds up as `most_fitting` does, so that the two round alike.
        width, total = maxrank == Inf ? most : 0, 0.0
        while width < most && (total += weight(rule, block)) <= maxrank
            width += 1
        end
        widths[block] = given != UNSET && rule.pads ? unsafe_trunc(Int, given) :
            rule.grows ? count : width
    end
    shares_width = rule.pads && job.settings.is_stack != 0
    return shares_width ? fill!(widths, maximum(widths; init=0)) : widths
end

"The 2-norm `scale * sqrt(sum)`, accumulated without overflow, underflow or drift."
struct Norm
    scale::Float64      # a power of two
    sum::Float64
    lost::Float64       # Kahan's compensation
end

const ZERO_NORM = Norm(floatmin(Float64), 0.0, 0.0)
const UNIT_NORM = Norm(1.0, 1.0, 0.0)

function add_value(norm::Norm, value::Float64, weight::Float64)
    (; scale, sum, lost) = norm
    if value > 2scale
        new_scale = ldexp(1.0, exponent(value))
        sum, lost, scale = sum * (scale / new_scale)^2, lost * (scale / new_scale)^2, new_scale
    end
    term = weight * (value / scale)^2 - lost
    return Norm(scale, sum + term, ((sum + term) - sum) - term)
end

magnitude(norm::Norm, factor=1.0) = norm.scale * (factor * sqrt(norm.sum))
normalized(value::Real, norm::Norm) = value / norm.scale / sqrt(norm.sum)

struct RankedValue
    value::Float64
    block::Int32
    group::Int32
end

"""
Set the job's ranks and errors from the magnitudes of `spectra`, on the host and in any order.
A block that has failed keeps nothing, and one with NaN or Inf fails here. Return for each group the
norm that its kept values are divided by. `hidden` may have for each group the norm of further
values, which are discarded.
"""
function decide!(job::Job, rule::Rule, spectra::Span{View}, hidden::Span{Norm}=Span{Norm}())
    (; status, ranks, errors), (; dtype, groups) = job.results, job.settings
    tables = limit_tables(job)
    fill!(ranks, 0)
    fill!(errors, 0.0)
    divisors = fill!(allocate(job.allocations, Norm, groups), UNIT_NORM)
    largest_error = real_dtype(dtype) == FLOAT32 ? Float64(floatmax(Float32)) : floatmax(Float64)
    each_group(ranked_values(rule, spectra, job, job.allocations)) do group, values
        block, limits = Int(values[1].block), limits_of(tables, group)
        cut = find_cut!(ranks, values, entry(hidden, group, ZERO_NORM), rule, limits)
        errors[group], kept = apply_cut!(ranks, cut, rule)
        if errors[group] > largest_error
            job.settings.gives_nan != 0 ? (errors[group] = NaN) : (status[block] = OVERFLOW)
        end
        given = entry(rule.divisors, group, UNSET)
        if given > 0
            divisors[group] = Norm(given, 1.0, 0.0)
        elseif rule.normalizes && kept.sum > 0
            divisors[group] = kept
        end
    end
    spoil_errors!(job, rule)
    return divisors
end

"Call `f(group, values)` for each group that has any."
@inline function each_group(f::F, ranked::Span{RankedValue}) where {F}
    first = 1
    while first <= length(ranked)
        group, last = Int(ranked[first].group), first
        while last < length(ranked) && ranked[last+1].group == group
            last += 1
        end
        f(group, slice(ranked, first:last))
        first = last + 1
    end
end

"Make the error of each group with a failed block NaN."
function spoil_errors!(job::Job, rule::Rule)
    for (block, status) in enumerate(job.results.status)
        status == SUCCESS || (job.results.errors[group_of(rule, block)] = NaN)
    end
end

@inline function magnitude_at(spectrum::View, i::Int, single::Bool)
    at = address(Float64, spectrum, i)
    return abs(single ? Float64(unsafe_load(Ptr{Float32}(at))) : unsafe_load(at))
end

"All magnitudes by group, descending within each, equal ones in block order."
function ranked_values(rule::Rule, spectra::Span{View}, job::Job, allocations::Allocations)
    (; dtype, groups), status = job.settings, job.results.status
    ranked = allocate(allocations, RankedValue, sum(spectrum -> spectrum.rows, spectra; init=0))
    single, total = real_dtype(dtype) == FLOAT32, 0
    for (block, spectrum) in enumerate(spectra)
        status[block] == SUCCESS || continue
        for i in 1:spectrum.rows
            value = magnitude_at(spectrum, i, single)
            isfinite(value) || (status[block] = NONFINITE_INPUT)
            ranked[total+i] = RankedValue(value, block, group_of(rule, block))
        end
        status[block] == SUCCESS && (total += spectrum.rows)
    end
    ranked, spare = slice(ranked, 1:total), allocate(allocations, RankedValue, total)
    total > 64 && sort_roughly!(ranked, spare, groups, allocations)
    precedes(a, b) = (a.group < b.group) | ((a.group == b.group) & (a.value > b.value))
    return stable_sort!(ranked, spare, precedes)
end

# A float's bits grow like its logarithm. Values far below the largest share the last bucket.
function sort_roughly!(ranked::Span{RankedValue}, spare, groups::Int, allocations::Allocations)
    level(x) = reinterpret(Int, x.value)
    bottom, top = extrema(level, ranked)
    count, depth = length(ranked), min(top - bottom, 128 << 52)
    shift = 64 - leading_zeros(depth ÷ count)
    starts = allocate(allocations, Int, max(count, groups))
    distribute!(spare, ranked, slice(starts, 1:count),
        x -> min((top - level(x)) >> shift + 1, count))
    if groups == 1
        unsafe_copyto!(ranked.data, spare.data, count)
    else
        distribute!(ranked, spare, slice(starts, 1:groups), x -> Int(x.group))
    end
    return nothing
end

# In the order of `fewest_within`, so that the reported error keeps its bound to the last bit.
function add_values(norm::Norm, values::Span{RankedValue}, rule::Rule)
    for i in length(values):-1:1
        norm = add_value(norm, values[i].value, weight(rule, values[i].block))
    end
    return norm
end

"The first `kept` of the `candidates` stay. Further values below `level` would not change that."
struct CutPoint
    candidates::Span{RankedValue}
    discarded::Norm     # all that is no candidate
    kept::Int
    level::Float64
end

"Also counts one group's candidates into `ranks`."
function find_cut!(ranks::Span{Int}, values::Span{RankedValue}, hidden::Norm, rule::Rule, limits)
    threshold, bound = value_threshold(values, limits), error_bound(values, hidden, rule, limits)
    candidates, discarded = apply_block_maxrank!(ranks, values, hidden, rule)
    above = count(x -> x.value > threshold, candidates)
    within = fewest_within(bound, candidates, discarded, rule)
    least, maxrank = fewest_reaching(limits.minrank, candidates, rule), cap(limits.maxrank)
    chosen = min(max(min(above, within), least), most_fitting(maxrank, candidates, rule))
    kept = protect_multiplet(chosen, least, candidates, limits.multiplet_tol, rule.grows)

    # A value that is not known yet can change the cut in two ways. First, it can join those that
    # are chosen, unless the limits would take no further one.
    maxrank_is_reached = isempty(rule.weights) && chosen + 1 > maxrank
    minrank_is_met = least <= chosen
    joins_from = if maxrank_is_reached || (minrank_is_met && within <= chosen)
        Inf
    elseif minrank_is_met && above <= chosen
        threshold
    else
        value_at(candidates, chosen + 1)    # which was too heavy, but a lighter one may fit
    end
    # Second, it can displace the last of them, or belong to that one's multiplet.
    tolerance = clamp(limits.multiplet_tol, 0, 1)
    last_value = value_at(candidates, max(chosen, kept))
    displaces_from = tolerance == 1 ? 0.0 : last_value * (1 - tolerance)
    return CutPoint(candidates, discarded, kept, max(min(joins_from, displaces_from), 0.0))
end

"The value at a `position` of a descending list, which is Inf before its start and 0 after its end."
function value_at(values::Span{RankedValue}, position::Int)
    position == 0 && return Inf
    return position <= length(values) ? values[position].value : 0.0
end

"Set the ranks of one group's blocks. Return its error and the norm of what it keeps."
function apply_cut!(ranks::Span{Int}, (; candidates, discarded, kept)::CutPoint, rule::Rule)
    dropped = slice(candidates, kept+1:length(candidates))
    foreach(x -> ranks[Int(x.block)] -= 1, dropped)
    return magnitude(add_values(discarded, dropped, rule)),
        add_values(ZERO_NORM, slice(candidates, 1:kept), rule)
end

scaled_limit(relative::Float64, scale::Float64) = scale == 0 ? 0.0 : relative * scale

value_threshold(values::Span{RankedValue}, (; atol, rtol)) =
    rtol == UNSET ? atol : max(atol, scaled_limit(rtol, values[1].value))

function error_bound(values::Span{RankedValue}, hidden::Norm, rule::Rule, (; maxerror, maxrelerror))
    maxrelerror == UNSET && return maxerror
    total = add_values(hidden, values, rule)
    return max(maxerror, total.sum == 0 ? 0.0 : magnitude(total, maxrelerror))
end

"Move the values that their block may keep to the front, and count them into `ranks`."
function apply_block_maxrank!(ranks::Span{Int}, values::Span{RankedValue}, hidden::Norm, rule::Rule)
    count, discarded = 0, hidden
    for x in values
        block = Int(x.block)
        if ranks[block] + 1 <= cap(entry(rule.block_maxrank, block, UNSET))
            ranks[block] += 1
            values[count+=1] = x
        else
            discarded = add_value(discarded, x.value, weight(rule, block))
        end
    end
    return slice(values, 1:count), discarded
end

# Sums from the small end: subtracting the kept weight from the total would lose small errors.
function fewest_within(bound::Float64, values::Span{RankedValue}, discarded::Norm, rule::Rule)
    bound == UNSET && return length(values)
    for kept in length(values):-1:1
        discarded = add_value(discarded, values[kept].value, weight(rule, values[kept].block))
        magnitude(discarded) <= bound || return kept
    end
    return 0
end

function fewest_reaching(minrank::Float64, values::Span{RankedValue}, rule::Rule)
    kept, total = 0, 0.0
    while kept < length(values) && total < minrank
        total += weight(rule, values[kept+=1].block)
    end
    return kept
end

function most_fitting(maxrank::Float64, values::Span{RankedValue}, rule::Rule)
    total = 0.0
    for (position, x) in enumerate(values)
        (total += weight(rule, x.block)) <= maxrank || return position - 1
    end
    return length(values)
end

function protect_multiplet(kept::Int, least::Int, values::Span{RankedValue}, tolerance, grows)
    tolerance == UNSET && return kept
    close(larger, smaller) = larger - smaller <= scaled_limit(tolerance, larger)
    moved = kept
    while 0 < moved < length(values) && close(values[moved].value, values[moved+1].value)
        moved += grows ? 1 : -1
    end
    return grows || moved >= max(least, 1) ? moved : kept
end
