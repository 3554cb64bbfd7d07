# The factors of all blocks, wherever they lie, as something that multiplies panels on the host.
#
# A panel that nears the ends of the range is scaled by a power of two. So only a product that is
# itself out of range overflows, whatever the scales of its factors.

struct Chain
    host::Host
    job::Job
    factors::Span{View}
    forms::Table
    reluctance::Float64
end

function Chain(operation::TruncatingProduct, caller::Caller, job::Job)
    chain = Chain(Host(caller, job), job, views(job.inputs[2]), option(job, :forms),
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

is_on_host(chain::Chain) = chain.job.settings.platform == CPU

"For each block the first that has the same factors, bit for bit. On a GPU that is itself."
function find_leaders(memory::Allocations, chain::Chain)
    count, element = block_count(chain.job), element_bytes(chain.host.dtype)
    leaders, order, spare = ntuple(_ -> tabulate(identity, memory, Int, count), Val(3))
    is_on_host(chain) || return leaders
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
the largest entry of each Y well within range, as that of X has to be.
"""
apply!(memory::Allocations, chain::Chain, blocks::Span{Int}, Y::Span{View}, X::Span{View},
    is_adjoint::Bool) =
    is_on_host(chain) ? apply_stepwise!(memory, chain, blocks, Y, X, is_adjoint) :
    apply_on_device!(memory, chain, blocks, Y, X, is_adjoint)

"The factor that a panel meets in this `step`, and what is done to it."
position_at(chain::Chain, step::Int, is_adjoint::Bool) =
    is_adjoint ? step : length(chain.forms) + 1 - step
form_at(chain::Chain, step::Int, is_adjoint::Bool) =
    chain.forms[position_at(chain, step, is_adjoint)] ⊻ (is_adjoint ? ADJOINT : AS_IS)

"The host looks at the panels after each factor. The first `skipped` of those are left out."
function apply_stepwise!(memory::Allocations, chain::Chain, blocks::Span{Int}, Y::Span{View},
    X::Span{View}, is_adjoint::Bool, skipped::Int=0)
    count, dtype = length(chain.forms), chain.host.dtype
    powers = repeated(memory, 0, length(blocks))
    with_allocations() do scratch
        longest(i) = maximum(k -> maximum(factor_size(chain, blocks[i], k)), 1:count)
        room(i) = new_panel(scratch, longest(i), X[i].cols, dtype)
        spares = ntuple(Val(2)) do spare
            is_needed = count - skipped > spare
            tabulate(i -> is_needed ? room(i) : NO_VIEW, scratch, View, length(blocks))
        end
        sources = keep(scratch, X)
        for step in skipped+1:count
            position = position_at(chain, step, is_adjoint)
            height(i) = factor_size(chain, blocks[i], position)[1+is_adjoint]
            spare = spares[2-(step-skipped)%2]
            target = step == count ? Y : tabulate(scratch, View, length(blocks)) do i
                window(spare[i], 1:height(i), 1:X[i].cols)
            end
            factors = each_view(block -> factor_of(chain, block, position), scratch, blocks)
            form = form_at(chain, step, is_adjoint)
            apply_in_range!(scratch, chain, target, factors, form, sources, powers)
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

function apply_in_range!(memory::Allocations, chain::Chain, Y::Span{View}, A::Span{View}, form::Int,
    X::Span{View}, powers::Span{Int})
    dtype = chain.host.dtype
    half = half_range(dtype)
    multiply_anywhere!(chain, Y, A, form, X)
    largest = tabulate(i -> largest_entry(Y[i], dtype), memory, Float64, length(Y))
    # A factor near the ends of the range overflows, or loses digits, even on entries near 1.
    is_extreme(i) = !(largest[i] > ldexp(1.0, -3half ÷ 2)) && powers[i] != NOT_FINITE
    again = positions_where(is_extreme, memory, length(Y))
    shift(i) = isnan(largest[i]) ? -half : half
    shifted = each_view(memory, again) do i
        copy = new_panel(memory, size(X[i])..., dtype)
        copy_scaled!(copy, X[i], shift(i), dtype)
        powers[i] -= shift(i)
        copy
    end
    multiply_anywhere!(chain, each_view(i -> Y[i], memory, again),
        each_view(i -> A[i], memory, again), form, shifted)
    foreach(i -> largest[i] = largest_entry(Y[i], dtype), again)
    for i in 1:length(Y)
        excess = excess_power(largest[i], dtype)
        if NOT_FINITE in (excess, powers[i])
            powers[i] = NOT_FINITE
        else
            copy_scaled!(Y[i], Y[i], -excess, dtype)
            powers[i] += excess
        end
    end
end

"Y = op(A) X, for factors `A` where the caller has them."
function multiply_anywhere!(chain::Chain, Y::Span{View}, A::Span{View}, form::Int, X::Span{View})
    isempty(Y) && return
    is_on_host(chain) && return multiply!(chain.host, Y, A, X, (form, AS_IS))
    with_allocations() do memory
        multiply_on_device!(memory, chain, Y, A, repeated(memory, form, 1), X)
    end
    return
end

"The multiplications that it takes to form a block, starting at its narrower end."
function forming_cost(chain::Chain, block::Int)
    m, n = product_size(chain, block)
    start = factor_size(chain, block, m < n ? 1 : length(chain.forms))
    return (column_cost(chain, block) - prod(Float64, start)) * min(m, n)
end

"Form these `blocks` into `products`, and note in `faults` those that fail."
function form!(memory::Allocations, chain::Chain, blocks::Span{Int}, products::Span{View},
    faults::Span{Status})
    dtype = chain.host.dtype
    for is_adjoint in (false, true)
        chosen = blocks_where(block -> is_wide(chain, block) == is_adjoint, memory, blocks)
        tall = each_view(memory, chosen) do block
            m, n = product_size(chain, block)
            new_panel(memory, max(m, n), min(m, n), dtype)
        end
        with_allocations() do scratch
            powers = form_tall!(scratch, chain, chosen, tall, is_adjoint)
            for (block, product, power) in zip(chosen, tall, powers)
                power == NOT_FINITE || copy_scaled!(product, product, power, dtype, is_adjoint)
                products[block] = is_adjoint ? transpose(product) : product
                faults[block] = power == NOT_FINITE ? NONFINITE_INPUT :
                    power > 0 && isnan(largest_entry(product, dtype)) ? OVERFLOW : SUCCESS
            end
        end
    end
end

"It starts from the factor at the narrow end."
function form_tall!(memory::Allocations, chain::Chain, blocks::Span{Int}, tall::Span{View},
    is_adjoint::Bool)
    is_on_host(chain) || return apply_on_device!(memory, chain, blocks, tall, NO_PANELS, is_adjoint)
    dtype, count = chain.host.dtype, length(chain.forms)
    powers = repeated(memory, 0, length(blocks))
    position, form = position_at(chain, 1, is_adjoint), form_at(chain, 1, is_adjoint)
    starts = tabulate(memory, View, length(blocks)) do i
        given = factor_of(chain, blocks[i], position)
        factor = isodd(form) ? transpose(given) : given
        powers[i] = excess_power(largest_entry(factor, dtype), dtype)
        conjugates = form >= 2 && is_complex(dtype)
        count > 1 && powers[i] == 0 && !conjugates && return factor
        copy = count == 1 ? tall[i] : new_panel(memory, size(factor)..., dtype)
        copy_scaled!(copy, factor, powers[i] == NOT_FINITE ? 0 : -powers[i], dtype, conjugates)
        copy
    end
    further = apply_stepwise!(memory, chain, blocks, tall, starts, is_adjoint, 1)
    return map!((a, b) -> NOT_FINITE in (a, b) ? NOT_FINITE : a + b, powers, powers, further)
end
