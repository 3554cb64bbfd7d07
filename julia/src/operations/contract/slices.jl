# Cuts a chain into slices.
#
# A *unit* is one tuple of labels on the start's indices that run through. Small units share a
# slice, and a large one is cut into boxes. Where the first step is nearly an outer product, as in a
# corner of CTMRG, even one value of those indices is too much. Then the first side's tuples are
# sorted into *bands* too, and a unit is a tuple together with a band.

"Bands copy the start once for each, so the first step has to grow it at least by this factor."
const BANDED_GROWTH = 8.0

"""
Each slice reads all sides, so it should have this many values of its indices. The larger number is
for sides that do not stay in the near cache. For the threads' sake it may have the smallest.
"""
const FEWEST_VALUES, NEAR_VALUES, FAR_VALUES = 24.0, 48.0, 192.0

"So many multiplications are worth a thread's while."
const SHARED_WORK = 2.0^21

"Tables grow with the slices, so beyond this number the slices grow instead."
const MOST_SLICES = 4096.0

struct Units
    tuples::Tuples          # of the start
    side_tuples::Tuples     # of the first side, if there are bands
    side_bands::Span{Int}   # for each of those
    bands::Int
end

unit_count(units::Units) = length(units.tuples) * units.bands
tuple_of(units::Units, unit::Int) = (unit - 1) ÷ units.bands + 1
band_of(units::Units, unit::Int) = (unit - 1) % units.bands + 1

"Some `units`, or box number `part` of the `parts` into which a single one is cut."
struct Slice
    units::Span{Int}
    part::Int
    parts::Span{Int}    # for each axis of the units' tuples, or none
end

through_axes(memory::Allocations, pattern::Pattern, root::Pattern) =
    axes_where(leg -> has_index(root, leg.index), memory, pattern)

value_count(pattern::Pattern, tuples::Tuples) =
    sum(block -> extent(pattern, block, tuples.axes), tuples.leaders; init=0.0)

peak_entries(tree::Span{Node}, chain::Chain) =
    maximum(step -> tree[step.result].entries, chain.steps; init=tree[chain.start].entries)

"`start` is the pattern of the chain's start, with any legs that are traced."
function Units(memory::Allocations, tree::Span{Node}, chain::Chain, start::Pattern, limits::Limits)
    root = tree[chain.root].pattern
    tuples = Tuples(memory, start.labels, through_axes(memory, start, root))
    plain = Units(tuples, tuples, Table(), 1)
    length(chain.steps) > 1 && !chain.steps[1].folds || return plain
    side, grown = tree[chain.steps[1].side].pattern, tree[chain.steps[1].result]
    per_value = 2peak_entries(tree, chain) / max(value_count(start, tuples), 1)
    axes = axes_where(leg -> has_index(root, leg.index) && !has_index(start, leg.index), memory,
        side)
    per_value * FEWEST_VALUES > limits.far && !isempty(axes) || return plain
    side_tuples = Tuples(memory, side.labels, axes)
    bands, count = row_classes(memory, side_tuples.numbers, length(side_tuples),
        Buckets(memory, Tuples(memory, side.labels, other_axes(memory, side, axes))))
    least_growth = max(BANDED_GROWTH, count / 2)
    pays = count > 1 && grown.entries >= least_growth * tree[chain.start].entries &&
        length(tuples) * count <= 4length(grown.pattern)
    return pays ? Units(tuples, side_tuples, bands, count) : plain
end

"The unit of each block of a tensor in the chain, or 0 if it has none."
function units_in(memory::Allocations, units::Units, pattern::Pattern, start::Pattern,
    side::Pattern)
    found = look_up(memory, units.tuples, pattern.labels,
        matching_axes(memory, pattern, start, units.tuples.axes))
    units.bands == 1 && return found
    in_side = look_up(memory, units.side_tuples, pattern.labels,
        matching_axes(memory, pattern, side, units.side_tuples.axes))
    return map!(found, found, in_side) do tuple, side_tuple
        tuple == 0 ? 0 : (tuple - 1) * units.bands + units.side_bands[side_tuple]
    end
end

function cut_into_slices(memory::Allocations, tree::Span{Node}, chain::Chain, start::Pattern,
    units::Units, limits::Limits)
    side = isempty(chain.steps) ? ONE : tree[chain.steps[1].side].pattern
    values = max(value_count(start, units.tuples), 1) *
        (units.bands == 1 ? 1.0 : max(value_count(side, units.side_tuples), 1))
    sides = sum(step -> step.folds ? 0.0 : tree[step.side].entries, chain.steps; init=0.0)
    wanted = 2peak_entries(tree, chain) / values * (sides <= limits.near ? NEAR_VALUES : FAR_VALUES)
    room = clamp(wanted, limits.near, limits.far)
    total = MOVE_WORK * tree[chain.start].entries +
        sum(step -> step_work(tree, step), chain.steps; init=0.0)
    # A lone product has nothing to keep in the cache, which would make up for thin slices.
    fewest = length(chain.steps) == 1 && sides > limits.near ? FAR_VALUES : FEWEST_VALUES
    for_threads = min(total / SHARED_WORK, values / fewest, limits.shares)
    if 2peak_entries(tree, chain) <= room && for_threads < 2 && units.bands == 1
        every = tabulate(identity, memory, Int, unit_count(units))
        return repeated(memory, Slice(every, 1, Table()), 1)
    end
    shares, order = measure_units(memory, tree, chain, start, side, units)
    parts = min(max(2peak_entries(tree, chain) / room, for_threads), MOST_SLICES)
    map!(share -> share * parts, shares, shares)
    return filled_slices(memory, start, units, order, shares)
end

step_work(tree::Span{Node}, step::ChainStep) =
    (step.folds ? 0.0 : tree[step.result].multiplications) + MOVE_WORK * tree[step.result].entries

"""
For each unit, its share of the chain's largest tensor, which stands for its share of the work too.
Also the units in an order in which those with the same blocks are neighbours, since their products
can be joined. A unit that has no entries in that tensor is left out.
"""
function measure_units(memory::Allocations, tree::Span{Node}, chain::Chain, start::Pattern,
    side::Pattern, units::Units)
    first = units.bands > 1 ? chain.steps[1].result : chain.start
    largest = foldl(chain.steps; init=first) do node, step
        tree[step.result].entries > tree[node].entries ? step.result : node
    end
    pattern, shares = tree[largest].pattern, repeated(memory, 0.0, unit_count(units))
    found = units_in(memory, units, pattern, start, side)
    for block in 1:length(pattern)
        found[block] > 0 && (shares[found[block]] += extent(pattern, block) / tree[largest].entries)
    end
    found = first == largest ? found : units_in(memory, units, tree[first].pattern, start, side)
    order = alike_in_a_row(memory, tree[first].pattern, found, start, side, units)
    kept = positions_where(i -> shares[order[i]] > 0, memory, length(order))
    return shares, map!(i -> order[i], kept, kept)
end

function alike_in_a_row(memory::Allocations, pattern::Pattern, found::Span{Int}, start::Pattern,
    side::Pattern, units::Units)
    is_sliced(leg) = axis_of(start, leg.index) in units.tuples.axes ||
        units.bands > 1 && axis_of(side, leg.index) in units.side_tuples.axes
    rest = Tuples(memory, pattern.labels, axes_where(!is_sliced, memory, pattern))
    columns = map!((column, unit) -> unit == 0 ? 0 : column, rest.numbers, rest.numbers, found)
    return Buckets(memory, row_classes(memory, found, unit_count(units),
        Buckets(memory, columns, length(rest)))...).items
end

"`shares` has the part of a slice that each unit fills."
function filled_slices(memory::Allocations, start::Pattern, units::Units, order::Span{Int},
    shares::Span{Float64})
    slices, small = Growing{Slice}(memory), allocate(memory, Int, length(order))
    first, last, filled = 1, 0, 0.0
    for (position, unit) in enumerate(order)
        if shares[unit] > 1
            parts = box_counts(memory, start, units.tuples, tuple_of(units, unit), shares[unit])
            for part in 1:prod(parts)
                add!(slices, Slice(slice(order, position:position), part, parts))
            end
            continue
        end
        if filled + shares[unit] > 1
            add!(slices, Slice(slice(small, first:last), 1, Table()))
            first, filled = last + 1, 0.0
        end
        small[last+=1] = unit
        filled += shares[unit]
    end
    first <= last && add!(slices, Slice(slice(small, first:last), 1, Table()))
    return contents(slices)
end

"Into how many ranges each axis of a tuple is cut. The slowest go first, which keeps runs long."
function box_counts(memory::Allocations, start::Pattern, tuples::Tuples, tuple::Int, share::Float64)
    parts = allocate(memory, Int, length(tuples.axes))
    for (i, axis) in enumerate(tuples.axes)
        side = side_of(start, tuples.leaders[tuple], axis)
        parts[i] = unsafe_trunc(Int, clamp(ceil(share), 1, side))
        share /= parts[i]
    end
    return parts
end

"Set the ranges of a slice on the indices that run through."
function set_box!(box::Box, (; units, part, parts)::Slice, start::Pattern, all_units::Units)
    (; axes, leaders), rest = all_units.tuples, part - 1
    fill!(box, WHOLE)
    for i in length(parts):-1:1
        rest, place = divrem(rest, parts[i])
        side = side_of(start, leaders[tuple_of(all_units, units[1])], axes[i])
        box[start.legs[axes[i]].index] = part_range(side, place + 1, parts[i])
    end
end
