# The factors of all blocks, as something that multiplies panels.
#
# A panel that nears the ends of the range is scaled by a power of two. So only a product that is
# itself out of range overflows, whatever the scales of its factors.

struct Chain
    place::Place
    job::Job
    factors::Span{View}
    forms::Table
    reluctance::Float64
end

function Chain(operation::TruncatingProduct, caller::Caller, job::Job)
    chain = Chain(Place(caller, job), job, views(job.inputs[2]), option(job, :forms),
        operation.reluctance)
    require(length(chain.forms) > 0 && all(in(0:3), chain.forms) &&
        length(chain.factors) == length(chain.forms) * block_count(job), "the forms do not fit")
    for (block, product) in enumerate(views(job.inputs[1]))
        side = product.rows
        for position in 1:length(chain.forms)
            rows, cols = factor_size(chain, block, position)
            rows == side || fail(SIDES_DIFFER; index=block)
            side = cols
        end
        side == product.cols || fail(SIDES_DIFFER; index=block)
    end
    return chain
end

factor_of(chain::Chain, block::Int, position::Int) =
    chain.factors[(position-1)*block_count(chain.job)+block]

function factor_size(chain::Chain, block::Int, position::Int)
    sides = size(factor_of(chain, block, position))
    return isodd(chain.forms[position]) ? reverse(sides) : sides
end

product_size(chain::Chain, block::Int) = size(views(chain.job.inputs[1])[block])
is_wide(chain::Chain, block::Int) = <(product_size(chain, block)...)

"The multiplications that it takes to apply a block to one vector."
column_cost(chain::Chain, block::Int) =
    sum(position -> prod(Float64, factor_size(chain, block, position)), 1:length(chain.forms))

dtype_of(chain::Chain) = dtype_of(chain.place)

"For each block the first that has the same factors, bit for bit. On a GPU that is itself."
function find_leaders(memory::Allocations, chain::Chain)
    count, element = block_count(chain.job), element_bytes(dtype_of(chain))
    leaders, order, spare = ntuple(_ -> tabulate(identity, memory, Int, count), Val(3))
    is_host(chain.place) || return leaders
    function precedes(a, b)
        for position in 1:length(chain.forms)
            A, B = factor_of(chain, a, position), factor_of(chain, b, position)
            bits_precede(A, B, element) && return true
            bits_precede(B, A, element) && return false
        end
        return false
    end
    stable_sort!(order, spare, precedes)
    for i in 2:count
        precedes(order[i-1], order[i]) || (leaders[order[i]] = leaders[order[i-1]])
    end
    return leaders
end

"In place of the power of a panel that has met NaN or Inf."
const NOT_FINITE = typemax(Int)

"""
For each of the `blocks`, Y = 2^-power × M X, or the same with Mᴴ. Return the powers, which keep
the largest entry of each Y well within range, as that of X has to be. The first `skipped` factors
on the way are left out.
"""
function apply!(memory::Allocations, chain::Chain, blocks::Span{Int}, Y::Span{View}, X::Span{View},
    is_adjoint::Bool, skipped::Int=0)
    powers = repeated(memory, 0, length(blocks))
    (isempty(blocks) || skipped == length(chain.forms)) && return powers
    # A look at the panels costs the host little, but a GPU a wait.
    rest = is_host(chain.place) ? tabulate(identity, memory, Int, length(blocks)) :
        apply_at_once!(memory, chain, blocks, Y, X, is_adjoint, skipped, powers)
    chosen = tabulate(k -> blocks[rest[k]], memory, Int, length(rest))
    found = apply_stepwise!(memory, chain, chosen, each_view(i -> Y[i], memory, rest),
        each_view(i -> X[i], memory, rest), is_adjoint, skipped)
    foreach(k -> powers[rest[k]] = found[k], eachindex(rest))
    return powers
end

"The factor that a panel meets in this `step`, and what is done to it."
position_at(chain::Chain, step::Int, is_adjoint::Bool) =
    is_adjoint ? step : length(chain.forms) + 1 - step
form_at(chain::Chain, step::Int, is_adjoint::Bool) =
    chain.forms[position_at(chain, step, is_adjoint)] ⊻ (is_adjoint ? ADJOINT : AS_IS)

factors_at(memory::Allocations, chain::Chain, blocks::Span{Int}, step::Int, is_adjoint::Bool) =
    each_view(b -> factor_of(chain, b, position_at(chain, step, is_adjoint)), memory, blocks)

"The rows of a panel after this `step`."
height_after(chain::Chain, block::Int, step::Int, is_adjoint::Bool) =
    factor_size(chain, block, position_at(chain, step, is_adjoint))[1+is_adjoint]

"""
Go through all factors without scaling, and only then look at the panels. An underflow in between
need not show in the result, so those count too. Return the positions of the blocks that have neared
the ends of the range, and set the `powers` of the others.
"""
@noinline function apply_at_once!(memory::Allocations, chain::Chain, blocks::Span{Int},
    Y::Span{View}, X::Span{View}, is_adjoint::Bool, skipped::Int, powers::Span{Int})
    (; place), dtype, count, steps = chain, dtype_of(chain), length(blocks), length(chain.forms)
    return with_scratch(place) do scratch
        panels = tabulate(scratch, View, (steps - skipped) * count) do j
            i, step = mod1(j, count), skipped + cld(j, count)
            rows = height_after(chain, blocks[i], step, is_adjoint)
            step == steps ? Y[i] : new_panel(place, scratch, rows, X[i].cols)
        end
        after(step) = step == skipped ? X :
            slice(panels, (step-skipped-1)*count+1:(step-skipped)*count)
        for step in skipped+1:steps
            multiply!(place, after(step), factors_at(scratch, chain, blocks, step, is_adjoint),
                after(step - 1), (form_at(chain, step, is_adjoint), AS_IS))
        end
        largest = largest_entries(place, scratch, panels)
        is_in_range(j) = isempty(panels[j]) || largest[j] > ldexp(1.0, -half_range(dtype))
        is_safe(i) = all(is_in_range, i:count:length(panels))
        perform_each!(place, scratch, Scaling, count) do i
            powers[i] = is_safe(i) ? excess_power(largest[end-count+i], dtype) : 0
            scaling(Y[i], Y[i], -powers[i])
        end
        positions_where(!is_safe, memory, count)
    end
end

"As `apply!`, with a look at the panels after each factor."
@noinline function apply_stepwise!(memory::Allocations, chain::Chain, blocks::Span{Int},
    Y::Span{View}, X::Span{View}, is_adjoint::Bool, skipped::Int)
    (; place), count, powers = chain, length(chain.forms), repeated(memory, 0, length(blocks))
    isempty(blocks) || with_scratch(place) do scratch
        longest(i) = maximum(k -> maximum(factor_size(chain, blocks[i], k)), 1:count)
        room(i) = new_panel(place, scratch, longest(i), X[i].cols)
        spares = ntuple(Val(2)) do spare
            is_needed = count - skipped > spare
            tabulate(i -> is_needed ? room(i) : NO_VIEW, scratch, View, length(blocks))
        end
        sources = keep(scratch, X)
        for step in skipped+1:count
            spare = spares[2-(step-skipped)%2]
            target = step == count ? Y : tabulate(scratch, View, length(blocks)) do i
                window(spare[i], 1:height_after(chain, blocks[i], step, is_adjoint), 1:X[i].cols)
            end
            factors = factors_at(scratch, chain, blocks, step, is_adjoint)
            form = form_at(chain, step, is_adjoint)
            apply_in_range!(place, scratch, target, factors, form, sources, powers)
            copyto!(sources, target)
        end
    end
    return powers
end

half_range(dtype::DType) = real_dtype(dtype) == FLOAT32 ? 64 : 512

"The power of two to take out of a panel with this `largest` entry. Well within range that is 0."
function excess_power(largest::Float64, dtype::DType)
    isnan(largest) && return NOT_FINITE
    return largest > 0 && abs(exponent(largest)) > half_range(dtype) ÷ 8 ? exponent(largest) : 0
end

"Y = op(A) X, less a power of two that is added to the `powers`."
function apply_in_range!(place::Place, memory::Allocations, Y::Span{View}, A::Span{View}, form::Int,
    X::Span{View}, powers::Span{Int})
    dtype = dtype_of(place)
    half = half_range(dtype)
    multiply!(place, Y, A, X, (form, AS_IS))
    largest = largest_entries(place, memory, Y)
    # A factor near the ends of the range overflows, or loses digits, even on entries near 1.
    is_extreme(i) = !(largest[i] > ldexp(1.0, -3half ÷ 2)) && powers[i] != NOT_FINITE
    again = positions_where(is_extreme, memory, length(Y))
    shifted = each_view(i -> new_panel(place, memory, size(X[i])...), memory, again)
    perform_each!(place, memory, Scaling, length(again)) do k
        shift = isnan(largest[again[k]]) ? -half : half
        powers[again[k]] -= shift
        scaling(shifted[k], X[again[k]], shift)
    end
    redone = each_view(i -> Y[i], memory, again)
    multiply!(place, redone, each_view(i -> A[i], memory, again), shifted, (form, AS_IS))
    foreach((i, found) -> largest[i] = found, again, largest_entries(place, memory, redone))
    perform_each!(place, memory, Scaling, length(Y)) do i
        excess = excess_power(largest[i], dtype)
        powers[i] = add_powers(powers[i], excess)
        scaling(Y[i], Y[i], powers[i] == NOT_FINITE ? 0 : -excess)
    end
end

add_powers(a::Int, b::Int) = NOT_FINITE in (a, b) ? NOT_FINITE : a + b

"Give the `panels` their `powers` back."
restore!(place::Place, memory::Allocations, panels::Span{View}, powers::Span{Int},
    conjugates::Bool=false) = perform_each!(place, memory, Scaling, length(panels)) do i
    scaling(panels[i], panels[i], powers[i] == NOT_FINITE ? 0 : powers[i], conjugates)
end
