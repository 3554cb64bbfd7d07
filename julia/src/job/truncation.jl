# The truncation rule: the one place, for all languages and devices, that decides what is kept.
# It sees only spectra. docs/truncation.md states it for users.

@enum Absorb::Int32 ABSORB_NONE ABSORB_LEFT ABSORB_RIGHT ABSORB_BOTH

"A limit that was not given."
const UNSET = -1.0

"Validated limits. An empty span stands for an argument that was not given."
struct Rule
    atol::Float64
    rtol::Float64
    maxerror::Float64
    maxrelerror::Float64
    minrank::Float64
    multiplet_tol::Float64
    grow::Bool
    normalize::Bool
    absorb::Absorb
    maxrank::Span{Float64}          # per group, so its length is the number of groups
    block_maxrank::Span{Float64}
    weights::Span{Float64}
    groups::Span{Int}               # per block, counted from 1
end

const NO_RULE = Rule(UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, false, false, ABSORB_NONE,
    Span{Float64}(), Span{Float64}(), Span{Float64}(), Span{Int}())

weight(rule::Rule, block::Integer) = isempty(rule.weights) ? 1.0 : rule.weights[Int(block)]
group_of(rule::Rule, block::Int) = isempty(rule.groups) ? 1 : rule.groups[block]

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
        grown = ldexp(1.0, exponent(value))
        sum, lost, scale = sum * (scale / grown)^2, lost * (scale / grown)^2, grown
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

struct Decision
    ranks::Span{Int}        # per block
    errors::Span{Float64}   # per group
    divisors::Span{Norm}    # per group: what `normalize` divides by
end

const NO_DECISION = Decision(Span{Int}(), Span{Float64}(), Span{Norm}())

"An upper bound on what `decide` allocates: there are no more groups than blocks."
decision_bytes(blocks::Int, values::Int) =
    2allocation_bytes(RankedValue, values) + allocation_bytes(Int, max(values, blocks)) +
    allocation_bytes(Int, blocks) + allocation_bytes(Float64, blocks + 1) +
    allocation_bytes(Norm, blocks + 1)

"""
Apply `rule` to the magnitudes of `spectra`, which lie on the host, in any order. A block that has
failed keeps nothing, and makes its group's error NaN. One with NaN or Inf fails here.
"""
function decide(rule::Rule, spectra::Span{View}, status::Span{Status}, options::Options,
    allocations::Allocations)
    dtype = options.dtype
    ranked = ranked_values(rule, spectra, status, dtype, allocations)
    groups = length(rule.maxrank)
    ranks = allocate(allocations, Int, length(spectra); zeroed=true)
    errors = allocate(allocations, Float64, groups; zeroed=true)
    divisors = fill!(allocate(allocations, Norm, groups), UNIT_NORM)
    largest_error = real_dtype(dtype) == FLOAT32 ? Float64(floatmax(Float32)) : floatmax(Float64)
    first = 1
    while first <= length(ranked)
        group, block, last = Int(ranked[first].group), Int(ranked[first].block), first
        while last < length(ranked) && ranked[last+1].group == group
            last += 1
        end
        errors[group], kept = cut_group!(ranks, slice(ranked, first:last), rule, group)
        if errors[group] > largest_error
            options.gives_nan ? (errors[group] = NaN) : (status[block] = OVERFLOW)
        end
        rule.normalize && kept.sum > 0 && (divisors[group] = kept)
        first = last + 1
    end
    return Decision(ranks, spoil_errors!(errors, rule, status), divisors)
end

"Make the error of each group with a failed block NaN."
function spoil_errors!(errors::Span{Float64}, rule::Rule, status::Span{Status})
    for block in eachindex(status)
        status[block] == SUCCESS || (errors[group_of(rule, block)] = NaN)
    end
    return errors
end

"All magnitudes by group, descending within each, equal ones in block order."
function ranked_values(rule::Rule, spectra::Span{View}, status::Span{Status}, dtype::DType,
    allocations::Allocations)
    ranked = allocate(allocations, RankedValue, sum(spectrum -> spectrum.rows, spectra; init=0))
    single, total = real_dtype(dtype) == FLOAT32, 0
    for (block, spectrum) in enumerate(spectra)
        status[block] == SUCCESS || continue
        for i in 1:spectrum.rows
            value = single ? Float64(unsafe_load(address(Float32, spectrum, i))) :
                unsafe_load(address(Float64, spectrum, i))
            isfinite(value) || (status[block] = NONFINITE_INPUT)
            ranked[total+i] = RankedValue(abs(value), block, group_of(rule, block))
        end
        status[block] == SUCCESS && (total += spectrum.rows)
    end
    ranked, spare = slice(ranked, 1:total), allocate(allocations, RankedValue, total)
    total > 64 && sort_roughly!(ranked, spare, length(rule.maxrank), allocations)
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

"Set the ranks of one group's blocks. Return its error and the norm of what it keeps."
function cut_group!(ranks::Span{Int}, values::Span{RankedValue}, rule::Rule, group::Int)
    threshold, bound = value_threshold(values, rule), error_bound(values, rule)
    candidates, discarded = apply_block_maxrank!(ranks, values, rule)
    kept = min(count(x -> x.value > threshold, candidates),
        fewest_within(bound, candidates, discarded, rule))
    least = fewest_reaching(rule.minrank, candidates, rule)
    kept = min(max(kept, least), most_fitting(rule.maxrank[group], candidates, rule))
    kept = protect_multiplet(kept, least, candidates, rule)
    dropped = slice(candidates, kept+1:length(candidates))
    foreach(x -> ranks[Int(x.block)] -= 1, dropped)
    return magnitude(add_values(discarded, dropped, rule)),
        add_values(ZERO_NORM, slice(candidates, 1:kept), rule)
end

scaled_limit(relative::Float64, scale::Float64) = scale == 0 ? 0.0 : relative * scale

value_threshold(values::Span{RankedValue}, rule::Rule) =
    rule.rtol == UNSET ? rule.atol : max(rule.atol, scaled_limit(rule.rtol, values[1].value))

function error_bound(values::Span{RankedValue}, rule::Rule)
    rule.maxrelerror == UNSET && return rule.maxerror
    total = add_values(ZERO_NORM, values, rule)
    return max(rule.maxerror, total.sum == 0 ? 0.0 : magnitude(total, rule.maxrelerror))
end

"Move the values that their block may keep to the front, and count them into `ranks`."
function apply_block_maxrank!(ranks::Span{Int}, values::Span{RankedValue}, rule::Rule)
    count, discarded = 0, ZERO_NORM
    for x in values
        block = Int(x.block)
        if isempty(rule.block_maxrank) || ranks[block] + 1 <= rule.block_maxrank[block]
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

function protect_multiplet(kept::Int, least::Int, values::Span{RankedValue}, rule::Rule)
    rule.multiplet_tol == UNSET && return kept
    close(larger, smaller) = larger - smaller <= scaled_limit(rule.multiplet_tol, larger)
    moved = kept
    while 0 < moved < length(values) && close(values[moved].value, values[moved+1].value)
        moved += rule.grow ? 1 : -1
    end
    return rule.grow || moved >= max(least, 1) ? moved : kept
end
